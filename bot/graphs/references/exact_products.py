"""Keeping ONNX Runtime's 8-bit products exact.

On a CPU with AVX2 and no VNNI, its uint8 by int8 product saturates. The session option against that works only with
the graph optimizer, which the reference leaves off. Its uint8 by uint8 product is exact everywhere.
"""

from collections.abc import Iterator
from typing import NamedTuple

from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper

from bot.graphs.model.editing import copy_of
from bot.graphs.model.graph import all_graphs, all_nodes, attribute, input_name

_SHIFT = 128


class _Operand(NamedTuple):
    """The positions of a quantized input and of its zero point."""

    data: int
    zero_point: int


# Each operator's left operand, or None if it quantizes that to uint8 itself, and its right ones.
_PRODUCTS: dict[str, tuple[_Operand | None, tuple[_Operand, ...]]] = {
    **dict.fromkeys(("MatMulInteger", "ConvInteger"), (_Operand(0, 2), (_Operand(1, 3),))),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "QGemm"), (_Operand(0, 2), (_Operand(3, 5),))),
    "MatMulIntegerToFloat": (_Operand(0, 4), (_Operand(1, 5),)),
    "QAttention": (_Operand(0, 6), (_Operand(1, 7),)),
    "DynamicQuantizeMatMul": (None, (_Operand(1, 3),)),
    "DynamicQuantizeLSTM": (None, (_Operand(1, 9), _Operand(2, 11))),
}


def with_exact_products(model: ModelProto) -> ModelProto:
    """Return the model, or a copy in which each int8 operand of a uint8 one is shifted to uint8 with its zero point."""
    if not any(node.op_type in _PRODUCTS for node in all_nodes(model)):
        return model
    model = copy_of(model)
    types = _known_types(model)
    for number, graph in reversed(list(enumerate(all_graphs(model.graph)))):  # inner ones first, as nodes are copied
        nodes = []
        for position, node in enumerate(graph.node):
            nodes += _shift_operands(node, types, f"/exact/{number}/{position}")
            nodes.append(copy_of(node))
        del graph.node[:]
        graph.node.extend(nodes)
    return model


def _known_types(model: ModelProto) -> dict[str, int]:
    types: dict[str, int] = {}
    for graph in all_graphs(model.graph):
        types.update(_declared_types(graph))
    for node in all_nodes(model):
        if node.op_type == "DynamicQuantizeLinear":
            types.update(dict.fromkeys(node.output[::2], TensorProto.UINT8))
        elif node.op_type == "QuantizeLinear" and not attribute(node, "output_dtype"):
            zero_point = input_name(node, 2)
            types[node.output[0]] = types.get(zero_point, 0) if zero_point else TensorProto.UINT8
        elif node.op_type == "Constant" and isinstance(value := attribute(node, "value"), TensorProto):
            types[node.output[0]] = value.data_type
    return types


def _declared_types(graph: GraphProto) -> Iterator[tuple[str, int]]:
    yield from ((item.name, item.type.tensor_type.elem_type) for item in (*graph.input, *graph.value_info))
    yield from ((tensor.name, tensor.data_type) for tensor in graph.initializer)


def _shift_operands(node: NodeProto, types: dict[str, int], prefix: str) -> list[NodeProto]:
    """Make the node read its int8 operands as uint8, and return the nodes that convert them."""

    def has_type(operand: _Operand, wanted: int) -> bool:
        return any(types.get(input_name(node, position)) == wanted for position in operand)

    left, rights = _PRODUCTS.get(node.op_type, (None, ()))
    if left and not has_type(left, TensorProto.UINT8):
        return []
    converters = []
    for position in (position for right in rights if has_type(right, TensorProto.INT8) for position in right):
        shifted = f"{prefix}/{position}"
        converters += _shifted(input_name(node, position), shifted)
        node.input.extend([""] * (position + 1 - len(node.input)))
        node.input[position] = shifted
    return converters


def _shifted(name: str, shifted: str) -> list[NodeProto]:
    """The nodes that add 128 to a tensor. A zero point that is left out is 0."""
    shift = helper.make_tensor("", TensorProto.INT32, [], [_SHIFT])
    nodes = [helper.make_node("Constant", [], [f"{shifted}/shift"], value=shift)]
    if name:
        nodes.append(helper.make_node("Cast", [name], [f"{shifted}/wide"], to=TensorProto.INT32))
        nodes.append(helper.make_node("Add", [f"{shifted}/wide", f"{shifted}/shift"], [f"{shifted}/sum"]))
    return [*nodes, helper.make_node("Cast", [nodes[-1].output[0]], [shifted], to=TensorProto.UINT8)]
