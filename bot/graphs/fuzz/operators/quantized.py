"""Operators on quantized values: ONNX's own, and ONNX Runtime's."""

import numpy as np

from bot.core.migraphx.namesakes import MICROSOFT
from bot.graphs.fuzz.building.builder import SMALL, Form, GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import Shape, require, with_size
from bot.graphs.fuzz.building.values import Value
from bot.graphs.fuzz.operators.products import conv_parts, right_operand_shape

_SCALE = 0.0317  # no value of ours is a tie when it is divided by a small multiple of this
_RESULT_SCALE = 0.00713  # nor is a sum of products of those, by this one
_BYTES = ("int8", "uint8")


def quantizer(graph: GraphBuilder, shape: Shape, dtype: str, unit: float = _SCALE) -> tuple[Value, Value]:
    """A scale and a zero point, each of this shape."""
    scale = np.asarray(unit * graph.noise.integers(shape, 1, 4), np.float32)
    middle = 128 if dtype == "uint8" and not graph.is_thorough else 0
    may_shift = dtype != "int32" and "float" not in dtype
    shift = graph.noise.integers(shape, 0 if dtype.startswith("uint") else -5, 6) * graph.dice.pick(0, 0, may_shift)
    return graph.constant(scale), graph.constant(np.asarray(middle + shift).astype(dtype))


def _result_quantizer(graph: GraphBuilder, dtype: str) -> tuple[Value, Value]:
    zero_point = graph.dice.pick(100, 128) if dtype == "uint8" else graph.dice.pick(0, -7)
    return graph.constant(_RESULT_SCALE * graph.dice.pick(1, 3), "float32"), graph.constant(zero_point, dtype)


def quantize(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add a QuantizeLinear or a DequantizeLinear, for the whole tensor, for an axis or for blocks."""
    dice = graph.dice
    quantizes = operator == "QuantizeLinear"
    require(x.dtype == "float32" if quantizes else not x.is_float)
    dtype = dice.pick(*_BYTES, *_BYTES, "int16", "uint16") if quantizes else x.dtype
    axis = dice.axis(x.shape, least=2) if graph.opset >= 13 and dice.chance(0.5) else None
    shape: Shape = () if axis is None else (x.shape[axis],)
    block = None
    if axis is not None and graph.opset >= 21 and dice.chance(0.5):
        block = dice.between(2, x.shape[axis])
        shape = with_size(x.shape, axis, -(-x.shape[axis] // block))
    scale, zero_point = quantizer(graph, shape, dtype)
    written_axis = None if axis is None else dice.maybe_negative(axis, x.rank)
    return graph.node(operator, x, scale, dice.pick(zero_point, zero_point, None), axis=written_axis, block_size=block)


def _zero_points(graph: GraphBuilder, x: Value) -> list[Value]:
    return [graph.weight((), x.dtype) for _ in range(graph.dice.randrange(3))]


def matmul_integer(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank >= 2)
    other = graph.operand(right_operand_shape(graph.dice, x), x.dtype)
    return graph.node(operator, x, other, *_zero_points(graph, x))


def conv_integer(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.size <= SMALL)
    shape, attributes = conv_parts(graph.dice, x)
    return graph.node(operator, x, graph.weight(shape, x.dtype), *_zero_points(graph, x), **attributes)


def linear_matmul(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank >= 2 and x.dtype in _BYTES)
    other = graph.operand(right_operand_shape(graph.dice, x), x.dtype)
    first, second = (quantizer(graph, (), x.dtype) for _ in range(2))
    return graph.node(operator, x, *first, other, *second, *_result_quantizer(graph, x.dtype))


def linear_conv(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.size <= SMALL and x.dtype in _BYTES)
    shape, attributes = conv_parts(graph.dice, x)
    weights = [graph.weight(shape, x.dtype), *quantizer(graph, (), x.dtype)]
    bias = graph.weight(shape[:1], "int32") if graph.dice.chance(0.5) else None
    result = _result_quantizer(graph, x.dtype)
    return graph.node(operator, x, *quantizer(graph, (), x.dtype), *weights, *result, bias, **attributes)


def linear_elementwise(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.dtype in _BYTES and x.size)
    inputs = [x, *quantizer(graph, (), x.dtype)]
    if operator.endswith(("Add", "Mul")):
        inputs += [graph.operand(graph.dice.broadcastable(x.shape), x.dtype), *quantizer(graph, (), x.dtype)]
    alpha = graph.dice.pick(None, 0.25) if operator.endswith("LeakyRelu") else None
    inputs += _result_quantizer(graph, x.dtype)
    return graph.declared(operator, inputs, Form(x.shape, x.dtype), alpha=alpha)[0]


def linear_concat(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.dtype in _BYTES and x.size)
    axis = graph.dice.axis(x.shape)
    other = graph.operand(with_size(x.shape, axis, graph.dice.size()), x.dtype)
    inputs = [*_result_quantizer(graph, x.dtype)]
    for part in (x, other):
        inputs += [part, *quantizer(graph, (), x.dtype)]
    joined = Form(with_size(x.shape, axis, x.shape[axis] + other.shape[axis]), x.dtype)
    return graph.declared(operator, inputs, joined, axis=graph.dice.maybe_negative(axis, x.rank))[0]


def linear_global_pool(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.dtype in _BYTES and x.rank >= 3 and x.size)
    channels_last = graph.dice.pick(0, 0, 1)
    ones = [1] * (x.rank - 2)
    shape = (x.shape[0], *ones, x.shape[-1]) if channels_last else (*x.shape[:2], *ones)
    inputs = [x, *quantizer(graph, (), x.dtype), *_result_quantizer(graph, x.dtype)]
    return graph.declared(operator, inputs, Form(shape, x.dtype), channels_last=channels_last)[0]


def linear_pool(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.dtype in _BYTES and x.rank >= 3 and 0 < x.size <= SMALL)
    kernel = [min(size, graph.dice.pick(1, 2, 3)) for size in x.shape[2:]]
    strides = [graph.dice.pick(1, 2) for _ in kernel]
    sizes = [(size - length) // step + 1 for size, length, step in zip(x.shape[2:], kernel, strides, strict=True)]
    inputs = [x, *quantizer(graph, (), x.dtype), *_result_quantizer(graph, x.dtype)]
    pooled = Form((*x.shape[:2], *sizes), x.dtype)
    return graph.declared(operator, inputs, pooled, kernel_shape=kernel, strides=strides)[0]


def matmul_to_float(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.dtype in _BYTES and x.rank >= 2 and x.size)
    columns = dice.size()
    weights = graph.weight((x.shape[-1], columns), dice.pick(x.dtype, "int8"))
    x_scale, x_zero = quantizer(graph, dice.pick((), (1,)), x.dtype)
    scale, zero = quantizer(graph, dice.pick((), (1,), (columns,)), weights.dtype)
    inputs = [x, weights, x_scale, scale, x_zero, zero, graph.weight((columns,))][: dice.pick(4, 6, 7)]
    return graph.declared(operator, inputs, Form((*x.shape[:-1], columns), "float32"))[0]


RECIPES: dict[str, Recipe] = {
    **{f"{MICROSOFT}.QLinear{name}": linear_elementwise for name in ("Add", "Mul", "Sigmoid", "LeakyRelu")},
    f"{MICROSOFT}.MatMulIntegerToFloat": matmul_to_float,
    f"{MICROSOFT}.QLinearAveragePool": linear_pool,
    f"{MICROSOFT}.QLinearConcat": linear_concat,
    f"{MICROSOFT}.QLinearGlobalAveragePool": linear_global_pool,
    "ConvInteger": conv_integer,
    "DequantizeLinear": quantize,
    "MatMulInteger": matmul_integer,
    "QLinearConv": linear_conv,
    "QLinearMatMul": linear_matmul,
    "QuantizeLinear": quantize,
}
