"""Small questions about ONNX graphs, and conversions between ONNX's values and ours."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnx.external_data_helper import load_external_data_for_tensor

from bot.tensors.values import BITS, Array, Tensor, Value

UNNAMED = "unnamed_"
STANDARD_DOMAINS = ("", "ai.onnx")
_LONGEST_OPERATOR_NAME = 100
RANDOM = {"RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike", "Bernoulli", "Multinomial"}
_MOST_VALUES_IN_A_SMALL_TENSOR = 16


def subgraphs(node: NodeProto) -> list[GraphProto]:
    graphs = []
    for item in node.attribute:
        if item.HasField("g"):
            graphs.append(item.g)
        elif item.graphs:
            graphs.extend(item.graphs)
    return graphs


def walk(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """Every node, those in subgraphs before the node that holds them."""
    for node in nodes:
        for graph in subgraphs(node):
            yield from walk(graph.node)
        yield node


def all_graphs(graph: GraphProto) -> list[GraphProto]:
    graphs = [graph]
    for node in walk(graph.node):
        graphs += subgraphs(node)
    return graphs


def all_initializers(graph: GraphProto) -> Iterator[TensorProto]:
    for inner in all_graphs(graph):
        yield from inner.initializer


def all_nodes(model: ModelProto) -> list[NodeProto]:
    nodes = list(walk(model.graph.node))
    for function in model.functions:
        nodes.extend(walk(function.node))
    return nodes


def all_tensors(model: ModelProto) -> Iterator[TensorProto]:
    nodes = all_nodes(model)
    graphs = [model.graph]
    for node in nodes:
        graphs += subgraphs(node)
    for graph in graphs:
        yield from graph.initializer
        for sparse in graph.sparse_initializer:
            yield sparse.values
            yield sparse.indices
    for node in nodes:
        for item in node.attribute:
            if item.HasField("t"):
                yield item.t
            else:
                yield from item.tensors


def reads(node: NodeProto) -> list[str]:
    """The node's inputs, and what its subgraphs take from outside."""
    names = list(node.input)
    for graph in subgraphs(node):
        names += captured(graph)
    return [name for name in dict.fromkeys(names) if name]


def captured(graph: GraphProto) -> list[str]:
    """The names that a subgraph takes from the graphs around it."""
    defined = {item.name for item in graph.input}
    defined.update(tensor.name for tensor in graph.initializer)
    defined.update(name for node in graph.node for name in node.output)
    used = all_reads(graph.node) + [item.name for item in graph.output]
    return [name for name in dict.fromkeys(used) if name not in defined]


def ancestors(nodes: Sequence[NodeProto], names: Iterable[str]) -> list[int]:
    """Positions of the nodes that `names` depend on, nearest first."""
    producer_of = {name: position for position, node in enumerate(nodes) for name in node.output}
    found: dict[int, None] = {}  # a set that keeps its order
    queue = list(names)
    for name in queue:
        producer = producer_of.get(name)
        if producer is not None and producer not in found:
            found[producer] = None
            queue += reads(nodes[producer])
    return list(found)


def depths_of(nodes: Sequence[NodeProto]) -> list[int]:
    """For each node, the length of the longest chain of nodes that ends in it. Constant nodes do not count."""
    of_tensors: dict[str, int] = {}
    depths = []
    for node in nodes:
        deepest = max((of_tensors.get(name, 0) for name in reads(node)), default=0)
        depths.append(deepest + (node.op_type != "Constant"))
        of_tensors.update(dict.fromkeys(node.output, depths[-1]))
    return depths


def is_connected(nodes: Sequence[NodeProto]) -> bool:
    """Whether every node is linked to every other, through the tensors that they read and give."""
    groups: list[set[str]] = []
    for node in nodes:
        names = {*reads(node), *node.output} - {""}
        linked = [group for group in groups if group & names]
        groups = [group for group in groups if not group & names] + [names.union(*linked)]
    return len(groups) <= 1


def all_reads(nodes: Iterable[NodeProto]) -> list[str]:
    return [name for node in nodes for name in reads(node)]


def fed_inputs(graph: GraphProto) -> list[ValueInfoProto]:
    """The inputs that need a value. Old models list their weights as inputs too."""
    weights = {tensor.name for tensor in graph.initializer}
    weights.update(sparse.values.name for sparse in graph.sparse_initializer)
    return [item for item in graph.input if item.name not in weights]


def own_name(node: NodeProto) -> str:
    """The name that the model gives the node, and not one that the reference has made up."""
    is_own = isinstance(node.name, str) and not node.name.startswith(UNNAMED)  # bad UTF-8 comes as bytes
    return node.name if is_own else ""


def operator_name(node: NodeProto) -> str:
    """The node's operator, prefixed with its domain if ONNX has another operator of that name."""
    has_namesake = node.domain not in STANDARD_DOMAINS and onnx.defs.has(node.op_type)
    name = f"{node.domain}.{node.op_type}" if has_namesake else node.op_type
    return name[:_LONGEST_OPERATOR_NAME]


def attribute(node: NodeProto, name: str, default: Any = None) -> Any:
    for item in node.attribute:
        if item.name == name:
            return helper.get_attribute_value(item)
    return default


def input_name(node: NodeProto, position: int) -> str:
    """The name of the node's input at this position, or an empty string if it is left out."""
    if 0 <= position < len(node.input):
        return node.input[position]
    return ""


def main_opset(model: ModelProto) -> int:
    """The opset version of ONNX's own domain, or 0 if the model imports none."""
    return max((item.version for item in model.opset_import if item.domain in STANDARD_DOMAINS), default=0)


def with_own_weights(model: ModelProto, folder: Path) -> ModelProto:
    """A copy of the model that needs no external file."""
    copy = ModelProto()
    copy.CopyFrom(model)
    for tensor in all_tensors(copy):
        if tensor.external_data:
            load_external_data_for_tensor(tensor, str(folder))
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
    return copy


def tensor_type(item: ValueInfoProto) -> onnx.TypeProto.Tensor:
    """The type of a tensor, or of the tensors in a sequence or an optional."""
    declared = item.type
    while True:
        match declared.WhichOneof("value"):
            case "sequence_type":
                declared = declared.sequence_type.elem_type
            case "optional_type":
                declared = declared.optional_type.elem_type
            case _:
                return declared.tensor_type


def dtype_of(item: ValueInfoProto) -> np.dtype[Any]:
    element_type = tensor_type(item).elem_type or TensorProto.FLOAT
    return np.dtype(helper.tensor_dtype_to_np_dtype(element_type))


def is_float(dtype: np.dtype[Any]) -> bool:
    return "float" in dtype.name


def to_value(data: Any) -> Value:
    if data is None:
        return None
    if isinstance(data, list):
        return [Tensor.of(to_array(item)) for item in data]
    return Tensor.of(to_array(data))


def to_array(data: Any) -> Array:
    if isinstance(data, TensorProto):
        return numpy_helper.to_array(data)
    return np.asarray(data)


def from_value(value: Value) -> Any:
    """The value as arrays of its true type. NumPy knows the names of ml_dtypes' types, since onnx imports them."""
    if value is None:
        return None
    if isinstance(value, list):
        return [from_value(item) for item in value]
    if value.type == "string":
        return value.array
    if value.type in BITS:
        return value.array.view(value.type)
    return value.array.astype(value.type, copy=False)


def small_constants(graph: GraphProto) -> dict[str, list[int]]:
    """By name, the integer constants that are small enough to be shapes, axes or offsets."""
    constants = {}
    for tensor in all_initializers(graph):
        if _holds_a_few_integers(tensor):
            constants[tensor.name] = _flat_values(tensor)
    for node in walk(graph.node):
        if node.op_type == "Constant":
            name = node.output[0]
            value = attribute(node, "value")
            if value is not None and _holds_a_few_integers(value):
                constants[name] = _flat_values(value)
    return constants


def is_small(tensor: TensorProto) -> bool:
    """Whether the model file itself holds the tensor, and it could be a shape or a list of axes."""
    return math.prod(tensor.dims) <= _MOST_VALUES_IN_A_SMALL_TENSOR and not tensor.external_data


def _holds_a_few_integers(tensor: TensorProto) -> bool:
    return tensor.data_type in (TensorProto.INT32, TensorProto.INT64) and is_small(tensor)


def _flat_values(tensor: TensorProto) -> list[int]:
    values: list[int] = numpy_helper.to_array(tensor).ravel().tolist()
    return values
