"""Small edits to ONNX's protobuf messages, for cutting and shrinking models."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter
from typing import Any, TypeVar

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from bot.graphs.model.graph import STANDARD_DOMAINS, reads, subgraphs, walk

Message = TypeVar("Message", ModelProto, NodeProto, TensorProto)

_OLDEST_IR_VERSION = 4  # Before this version, every weight had to be an input as well.


def copy_of(message: Message) -> Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def names_of(items: Iterable[ValueInfoProto | TensorProto]) -> list[str]:
    return [item.name for item in items]


def outputs_of(nodes: Iterable[NodeProto]) -> list[str]:
    """The names that these nodes produce. An optional output that is left out has no name, and is skipped."""
    return [name for node in nodes for name in node.output if name]


def renamed(names: Iterable[str], new_names: Mapping[str, str]) -> list[str]:
    return [new_names.get(name, name) for name in names]


def rename(node: NodeProto, new_names: Mapping[str, str]) -> None:
    """Change the names that a node reads, in its subgraphs too."""
    for inner in walk([node]):
        inner.input[:] = renamed(inner.input, new_names)
        for graph in subgraphs(inner):
            for item in graph.output:
                item.name = new_names.get(item.name, item.name)


def fixed_value_info(name: str, data: Any, declared: ValueInfoProto | None = None) -> ValueInfoProto:
    """Declare a value with the type and the exact shape of `data`. A declared type that is no tensor is kept."""
    if declared is not None and not declared.type.HasField("tensor_type"):
        return helper.make_value_info(name, declared.type)
    if not isinstance(data, list):
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
    element_type: int = TensorProto.FLOAT
    if data:
        element_type = helper.np_dtype_to_tensor_dtype(data[0].dtype)
    return helper.make_tensor_sequence_value_info(name, element_type, shape=None)


def with_graph(model: ModelProto, graph: GraphProto) -> ModelProto:
    """Make a model of `graph`, with only those functions and opsets of `model` that it uses."""
    unused_functions = {(function.domain, function.name): function for function in model.functions}
    used_functions = []
    domains = set(STANDARD_DOMAINS)
    nodes = list(walk(graph.node))
    for node in nodes:  # The list grows on the way, because a function may call others.
        domains.add(node.domain)
        function = unused_functions.pop((node.domain, node.op_type), None)
        if function is not None:
            used_functions.append(function)
            nodes += walk(function.node)
    return ModelProto(
        ir_version=max(model.ir_version, _OLDEST_IR_VERSION),
        opset_import=[opset for opset in model.opset_import if opset.domain in domains],
        graph=graph,
        functions=used_functions,
    )


def sort_nodes(graph: GraphProto) -> None:
    """Put each node after those that it reads from. A graph that is in order, or that has a cycle, stays as it is."""
    producers = {name: position for position, node in enumerate(graph.node) for name in node.output if name}
    sources = {
        position: [producers[name] for name in reads(node) if name in producers]
        for position, node in enumerate(graph.node)
    }
    if all(source < position for position, earlier in sources.items() for source in earlier):
        return
    with suppress(CycleError):
        nodes = [graph.node[position] for position in TopologicalSorter(sources).static_order()]
        del graph.node[:]
        graph.node.extend(nodes)
