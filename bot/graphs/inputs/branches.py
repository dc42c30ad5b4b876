"""Finding the inputs that choose an If's branch, and the values that may choose the other branch."""

import math
from collections.abc import Iterator, Sequence

from onnx import GraphProto, NodeProto, TensorProto, numpy_helper

from bot.graphs.model.graph import all_initializers, attribute, fed_inputs, reads, small_constants, walk

_COMPARING = {"Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"}
_LARGEST_THRESHOLD = 1e6
_MOST_NODES_BACK = 40  # A condition that is further from the inputs follows from the data, not from a switch.


def conditions(graph: GraphProto) -> list[str]:
    """The names of the conditions of the top-level Ifs, the only ones whose values the reference can return."""
    return [node.input[0] for node in graph.node if node.op_type == "If"]


class BranchInputs:
    def __init__(self, graph: GraphProto) -> None:
        nodes = list(walk(graph.node))
        self._producers = {name: node for node in nodes for name in node.output}
        self._inputs = {item.name for item in fed_inputs(graph)}
        self._constants = _rounded_thresholds(graph) | dict(small_constants(graph))
        outer = set(conditions(graph))
        # By the input's name, the constants that it is compared with on its way to a condition.
        self.switches: dict[str, list[int]] = {}
        self.inner_switches: set[str] = set()  # those that reach an If inside another node
        self.measured: dict[str, list[int]] = {}  # likewise, for the inputs whose shape reaches one
        for node in nodes:
            if node.op_type == "If":
                self._follow(node.input[0], is_inner=node.input[0] not in outer)

    def _follow(self, condition: str, *, is_inner: bool) -> None:
        queue = [(condition, False)]  # each with whether only its shape counts
        compared: list[int] = []
        for name, by_shape in queue:
            node = self._producers.get(name)
            if name in self._inputs:
                (self.measured if by_shape else self.switches).setdefault(name, []).extend(compared)
                if is_inner and not by_shape:
                    self.inner_switches.add(name)
            elif node is not None and len(queue) < _MOST_NODES_BACK:
                compared += self._compared_with(node)
                measures = by_shape or node.op_type in ("Shape", "Size")
                queue += [(source, measures) for source in reads(node) if (source, measures) not in queue]

    def _compared_with(self, node: NodeProto) -> list[int]:
        if node.op_type not in _COMPARING:
            return []
        return [value for name in node.input for value in self._constants.get(name, ())]


def _rounded_thresholds(graph: GraphProto) -> dict[str, list[int]]:
    """The constants that hold one float, by name, each rounded to an integer."""
    tensors = {tensor.name: tensor for tensor in all_initializers(graph)}
    for node in walk(graph.node):
        if node.op_type == "Constant" and isinstance(value := attribute(node, "value"), TensorProto):
            tensors[node.output[0]] = value
    thresholds = {}
    for name, tensor in tensors.items():
        if tensor.data_type == TensorProto.FLOAT and math.prod(tensor.dims) == 1 and not tensor.external_data:
            number = numpy_helper.to_array(tensor).item()
            if abs(number) < _LARGEST_THRESHOLD:
                thresholds[name] = [round(number)]
    return thresholds


def values_around(constants: Sequence[int]) -> Iterator[int]:
    """Yield values that may change a comparison with one of these constants.

    Half and twice a constant come early, since a model that asks "is it 16000?" has 8000 in mind.
    """
    for constant in constants:
        yield from (constant, constant // 2, constant * 2, constant + 1, constant - 1)
    yield from (0, 1, -1)
