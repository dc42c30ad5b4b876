"""Small questions about ONNX graphs, and conversions between ONNX's values and ours."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bot.tensors.values import BITS, Array, Tensor, Value

RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}


def subgraphs(node: NodeProto) -> list[GraphProto]:
    return [
        graph
        for attribute in node.attribute
        for graph in ([attribute.g] if attribute.HasField("g") else attribute.graphs)
    ]


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Every node, those in subgraphs before the node that holds them."""
    for node in nodes:
        for graph in subgraphs(node):
            yield from walk(graph.node)
        yield node


def all_graphs(graph: GraphProto) -> list[GraphProto]:
    return [graph, *(inner for node in walk(graph.node) for inner in subgraphs(node))]


def all_nodes(model: ModelProto) -> list[NodeProto]:
    return [*walk(model.graph.node), *(node for function in model.functions for node in walk(function.node))]


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    nodes = all_nodes(model)
    graphs = [model.graph, *(graph for node in nodes for graph in subgraphs(node))]
    for graph in graphs:
        yield from graph.initializer
        yield from (part for sparse in graph.sparse_initializer for part in (sparse.values, sparse.indices))
    for node in nodes:
        for item in node.attribute:
            yield from [item.t] if item.HasField("t") else item.tensors


def reads(node: NodeProto) -> list[str]:
    """The node's inputs, and what its subgraphs take from outside."""
    names = [*node.input, *(name for graph in subgraphs(node) for name in captured(graph))]
    return [name for name in dict.fromkeys(names) if name]


def captured(graph: GraphProto) -> list[str]:
    own = {item.name for item in graph.input} | {tensor.name for tensor in graph.initializer}
    own |= {name for node in graph.node for name in node.output}
    used = [*(name for node in graph.node for name in reads(node)), *(item.name for item in graph.output)]
    return [name for name in dict.fromkeys(used) if name not in own]


def ancestors(nodes: Sequence[NodeProto], names: Iterable[str]) -> list[int]:
    """Positions of the nodes that `names` depend on, nearest first."""
    producer = {name: index for index, node in enumerate(nodes) for name in node.output}
    found: dict[int, None] = {}
    queue = list(names)
    for name in queue:
        if (index := producer.get(name)) is not None and index not in found:
            found[index] = None
            queue += reads(nodes[index])
    return list(found)


def fed_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """Old models list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer} | {item.values.name for item in graph.sparse_initializer}
    return [item for item in graph.input if item.name not in weights]


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    return next((helper.get_attribute_value(item) for item in node.attribute if item.name == name), default)


def tensor_type(item: ValueInfoProto) -> onnx.TypeProto.Tensor:
    """Of a tensor, or of the tensors in a sequence or an optional."""
    kind = item.type
    while (field := kind.WhichOneof("value")) in ("sequence_type", "optional_type"):
        kind = getattr(kind, field).elem_type
    return kind.tensor_type


def dtype_of(item: ValueInfoProto) -> np.dtype[Any]:
    return np.dtype(helper.tensor_dtype_to_np_dtype(tensor_type(item).elem_type or TensorProto.FLOAT))


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def to_value(data: Any) -> Value:
    if data is None:
        return None
    if isinstance(data, list):
        return [Tensor.of(to_array(item)) for item in data]
    return Tensor.of(to_array(data))


def to_array(data: Any) -> Array:
    return numpy_helper.to_array(data) if isinstance(data, TensorProto) else np.asarray(data)


def from_value(value: Value) -> Any:
    """Arrays of the true type. Importing onnx has taught NumPy ml_dtypes' names."""
    if isinstance(value, list):
        return [from_value(item) for item in value]
    if value is None or value.type == "string":
        return value and value.array
    return value.array.view(value.type) if value.type in BITS else value.array.astype(value.type, copy=False)
