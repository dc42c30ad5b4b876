"""Definitions of the operators that real models hold, and that neither ONNX nor ONNX Runtime can expand."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from bot.graphs.model.graph import attribute, input_name

_EXACT_SUMS = "sums that float32 holds exactly, up to 16,777,216; larger ones are rounded"


class Definition(NamedTuple):
    nodes: Callable[[NodeProto], list[NodeProto]]
    words: str
    limit: str = ""


def _product_in_floats(operator: str, node: NodeProto) -> list[NodeProto]:
    """Subtract each operand's zero point and multiply in float32. The first two inputs are the operands."""
    (output,) = node.output
    nodes = []
    operands = []
    for position in (0, 1):
        operand = f"{output}/operand_{position}"
        nodes.append(helper.make_node("Cast", [node.input[position]], [operand], to=TensorProto.FLOAT))
        if zero_point := input_name(node, position + 2):
            nodes.append(helper.make_node("Cast", [zero_point], [f"{operand}/zero"], to=TensorProto.FLOAT))
            nodes.append(helper.make_node("Sub", [operand, f"{operand}/zero"], [f"{operand}/centred"]))
        operands.append(nodes[-1].output[0])
    product = helper.make_node(operator, operands, [f"{output}/product"])
    product.attribute.extend(node.attribute)
    return [*nodes, product, helper.make_node("Cast", product.output, [output], to=TensorProto.INT32)]


def _fused_matmul(node: NodeProto) -> list[NodeProto]:
    """Swap the last two axes of each transposed operand, multiply, and scale. The reference checks other uses."""
    (output,) = node.output
    nodes = []
    operands = list(node.input)
    for position, flag in enumerate(("transA", "transB")):
        if attribute(node, flag, 0):
            operands[position] = f"{output}/{flag}"
            nodes.append(
                helper.make_node("Einsum", [node.input[position]], [operands[position]], equation="...ij->...ji")
            )
    alpha = numpy_helper.from_array(np.array(attribute(node, "alpha", 1.0), np.float32))
    return [
        *nodes,
        helper.make_node("MatMul", operands, [f"{output}/product"]),
        helper.make_node("Constant", [], [f"{output}/alpha"], value=alpha),
        helper.make_node("Mul", [f"{output}/product", f"{output}/alpha"], [output]),
    ]


DEFINITIONS = {
    "MatMulInteger": Definition(partial(_product_in_floats, "MatMul"), "a MatMul in float32", _EXACT_SUMS),
    "ConvInteger": Definition(partial(_product_in_floats, "Conv"), "a Conv in float32", _EXACT_SUMS),
    "FusedMatMul": Definition(_fused_matmul, "a MatMul and a Mul"),
}
