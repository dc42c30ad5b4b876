"""Runs of nodes that an optimizer looks for. Each is one step, since chance seldom puts them side by side."""

import math

import numpy as np

from bot.graphs.fuzz.building.builder import GraphBuilder, Step
from bot.graphs.fuzz.building.dice import along, require
from bot.graphs.fuzz.building.values import GRID, Value
from bot.graphs.fuzz.operators import layout
from bot.graphs.fuzz.operators.catalog import one_of
from bot.graphs.fuzz.operators.products import conv_parts
from bot.graphs.fuzz.operators.quantized import quantizer
from bot.graphs.fuzz.steps import branches
from bot.graphs.fuzz.steps.arithmetic import (
    binary,
    broadcast_back,
    combined,
    convert,
    on_either_side,
    reduce,
    rejoin,
    scale,
    shift,
    square,
    unary,
    with_constant,
)
from bot.graphs.fuzz.steps.views import view

_EPSILON = 1e-3
_MASKED = -10000


def chain(*steps: Step) -> Step:
    def step(graph: GraphBuilder, x: Value) -> Value:
        for link in steps:
            x = link(graph, x)
        return x

    return step


def _by_weights(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank > 1)
    return graph.node("MatMul", x, graph.weight((x.shape[-1], graph.dice.size()), x.dtype))


def _plain_conv(graph: GraphBuilder, x: Value) -> Value:
    shape, attributes = conv_parts(graph.dice, x)
    return graph.node("Conv", x, graph.weight(shape, x.dtype), **attributes)


def _shifted_twice(graph: GraphBuilder, x: Value) -> Value:
    return graph.node("Add", shift(graph, x), shift(graph, graph.input(x.shape, x.dtype)))


def _convs_side_by_side(graph: GraphBuilder, x: Value) -> Value:
    pair = graph.apply_to_each(_plain_conv, [x, graph.dice.pick(x, graph.input(x.shape, x.dtype))])
    return graph.node("Add", *pair) if graph.dice.chance(0.5) else graph.node("Concat", *pair, axis=1)


def _scale_one_part(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank > 2 and x.shape[1] > 1)
    first, *others = layout.pieces(graph, x, axis=1)
    scaled = graph.node(
        "Mul", first, graph.node("Reshape", graph.weight(first.shape[1:2], x.dtype), shape=along(first.shape, 1))
    )
    return branches.left_apart(graph, [scaled, *others])


def _product_of_broadcasts(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank > 1)
    batch = graph.dice.size()
    other = graph.operand((*x.shape[:-2], x.shape[-1], graph.dice.size()), x.dtype)
    return graph.node("MatMul", *(graph.node("Expand", value, shape=(batch, *value.shape)) for value in (x, other)))


def _choice_by_gather(graph: GraphBuilder, x: Value) -> Value:
    """Choose between two values as some exporters write Where: by indices into both, flattened."""
    require(x.rank)
    both = graph.node("Concat", x, graph.input(x.shape, x.dtype), axis=0)
    indices = np.arange(x.size).reshape(x.shape) + x.size * graph.noise.integers(graph.dice.pick((), x.shape), 0, 2)
    return graph.node("Gather", graph.node("Reshape", both, shape=[-1]), graph.constant(np.asarray(indices)))


def _attention(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.rank == 3 and x.is_float and graph.opset >= 13)
    batch, length, width = x.shape
    heads = dice.pick(1, 2, 2, 3)
    depth = dice.pick(2, 4)
    projections = _projections(graph, x, heads * depth)
    query, key, value = (graph.node("Reshape", part, shape=(batch, length, heads, depth)) for part in projections)
    query = graph.node("Transpose", query, perm=[0, 2, 1, 3])
    key = graph.node("Transpose", key, perm=[0, 2, 3, 1])
    value = graph.node("Transpose", value, perm=[0, 2, 1, 3])
    scores = graph.node("Div", graph.node("MatMul", query, key), graph.constant(width * depth, x.dtype))
    weights = graph.node("Softmax", _masked(graph, scores), axis=-1)
    mixed = graph.node("Transpose", graph.node("MatMul", weights, value), perm=[0, 2, 1, 3])
    return graph.node("Reshape", mixed, shape=(batch, length, heads * depth))


def _projections(graph: GraphBuilder, x: Value, width: int) -> list[Value]:
    """Query, key and value: from three products, or cut from one."""
    if graph.dice.chance(0.5):
        return [graph.node("MatMul", x, graph.weight((x.shape[-1], width), x.dtype)) for _ in range(3)]
    packed = graph.node("MatMul", x, graph.weight((x.shape[-1], 3 * width), x.dtype))
    return graph.node_with_outputs("Split", 3, packed, split=[width] * 3, axis=-1)


def _masked(graph: GraphBuilder, scores: Value) -> Value:
    """Mask the scores by Add, by Where or not at all. Each row keeps its first score, so none is all masked."""
    shape = (*graph.dice.broadcastable(scores.shape[:-1]), scores.shape[-1])
    kept = graph.noise.ordinary(shape, "bool")
    kept[..., 0] = True
    masked = graph.dice.pick(_MASKED, -np.inf)
    match graph.dice.pick("none", "add", "choose"):
        case "add":
            return graph.node("Add", scores, graph.given(np.where(kept, 0, masked).astype(scores.dtype)))
        case "choose":
            return graph.node("Where", graph.given(kept), scores, graph.constant(masked, scores.dtype))
    return scores


def _normalization(graph: GraphBuilder, x: Value) -> Value:
    """Layer or RMS normalization, written out. The constant keeps the variance away from zero."""
    dice = graph.dice
    axis = dice.pick(x.rank - 1, x.rank - 1, dice.axis(x.shape))
    require(x.is_float and x.shape[axis] > 2)
    x = graph.node("Add", x, graph.weight(x.shape[axis:], x.dtype))
    axes = dice.pick([axis], [axis - x.rank], list(range(axis, x.rank)))
    if dice.chance(0.7):
        x = graph.node("Sub", x, graph.node("ReduceMean", x, axes=axes))
    variance = graph.node("ReduceMean", square(graph, x), axes=axes)
    deviation = graph.node("Sqrt", graph.node("Add", variance, graph.constant(_EPSILON, x.dtype)))
    return graph.node("Div", x, deviation)


def _gelu(graph: GraphBuilder, x: Value) -> Value:
    def with_number(operator: str, value: Value, number: float) -> Value:
        return graph.node(operator, value, graph.constant(number, x.dtype))

    require(x.is_float)
    if graph.dice.chance(0.5):
        curve = graph.node("Erf", with_number("Div", x, math.sqrt(2)))
    else:
        cubic = graph.node("Add", x, with_number("Mul", with_number("Pow", x, 3), 0.044715))
        curve = graph.node("Tanh", with_number("Mul", cubic, math.sqrt(2 / math.pi)))
    return on_either_side(graph, "Mul", with_number("Mul", x, 0.5), with_number("Add", curve, 1))


def _pair(graph: GraphBuilder, x: Value, dtype: str, axis: int | None = None) -> Value:
    require(x.dtype == "float32" and (axis is None or graph.opset >= 13))
    parameters = quantizer(graph, () if axis is None else (x.shape[axis],), dtype)
    quantized = graph.node("QuantizeLinear", x, *parameters, axis=axis)
    return graph.node("DequantizeLinear", quantized, *parameters, axis=axis)


def _lossless_pair(graph: GraphBuilder, x: Value) -> Value:
    """Add an input that is quantized and dequantized. Its values fit, so an optimizer may rightly drop the pair."""
    require(x.dtype == "float32")
    parameters = (graph.constant(1 / GRID, "float32"), graph.constant(0, "int8"))
    quantized = graph.node("QuantizeLinear", graph.input(graph.dice.partner(x.shape)), *parameters)
    return combined(graph, x, graph.node("DequantizeLinear", quantized, *parameters))


def _each_part_flattened(graph: GraphBuilder, x: Value) -> Value:
    return branches.left_apart(graph, graph.apply_to_each(one_of("Flatten Squeeze"), branches.parts(graph, x)))


def _quantized_weights(graph: GraphBuilder, shape: tuple[int, ...], dtype: str, axis: int | None) -> Value:
    parameters = quantizer(graph, () if axis is None else (shape[axis],), dtype)
    return graph.node("DequantizeLinear", graph.weight(shape, dtype), *parameters, axis=axis)


def _quantized_product(graph: GraphBuilder, x: Value) -> Value:
    """Add a Conv or MatMul of dequantized operands. A bare pair is left out: an optimizer may drop its rounding."""
    dice = graph.dice
    require(x.rank >= 2 and graph.opset >= 13)
    dtype = dice.pick("int8", "int8", "uint8", "float8_e4m3fn")
    of_weights = "int8" if dtype == "uint8" else dtype
    if dice.chance(0.2):
        graph.outputs.append(unary(graph, x))
    x = _pair(graph, x, dtype, axis=dice.pick(None, None, None, dice.axis(x.shape)))
    if dice.chance(0.3):
        x = view(graph, x)
    if x.rank >= 3 and dice.chance(0.5):
        shape, attributes = conv_parts(dice, x)
        return graph.node(
            "Conv", x, _quantized_weights(graph, shape, of_weights, dice.pick(None, 0, 0, 1)), **attributes
        )
    require(x.rank >= 2)
    shape = (x.shape[-1], dice.size())
    if dice.chance(0.3):
        return graph.node("MatMul", x, _pair(graph, graph.input((*x.shape[:-2], *shape)), of_weights))
    return graph.node("MatMul", x, _quantized_weights(graph, shape, of_weights, dice.pick(None, 1, 1, 0)))


_concat = one_of("Concat")
_slice = one_of("Slice")
_transpose = one_of("Transpose")
STEPS: tuple[Step, ...] = (
    *[chain(reduce, view, broadcast_back), chain(reduce, view, rejoin), chain(view, reduce, view, binary)] * 2,
    chain(reduce, broadcast_back, reduce),
    chain(reduce, view, view, broadcast_back, reduce),
    chain(convert, reduce, convert),
    chain(unary, one_of("Expand"), binary),
    chain(square, with_constant("Div")),
    chain(shift, scale),
    chain(shift, shift),
    _shifted_twice,
    chain(_plain_conv, scale),
    chain(_plain_conv, shift, one_of("Relu")),
    chain(_plain_conv, _scale_one_part),
    chain(shift, _plain_conv),
    *[_convs_side_by_side] * 2,
    chain(one_of("Pad"), one_of("Conv MaxPool AveragePool")),
    chain(_by_weights, scale),
    chain(with_constant("Add", "Mul"), _by_weights),
    chain(with_constant("Add", "Mul"), _transpose, _by_weights),
    chain(one_of("MatMul"), _slice),
    chain(one_of("MatMul"), _transpose, one_of("Reshape Flatten Identity")),
    chain(one_of("MatMul"), binary),
    chain(view, one_of("MatMul")),
    _product_of_broadcasts,
    chain(_slice, _slice),
    chain(_concat, one_of("Concat Slice Split")),
    chain(unary, _concat, unary),
    chain(_transpose, one_of("Split Slice")),
    _each_part_flattened,
    _choice_by_gather,
    _lossless_pair,
    _attention,
    _normalization,
    _gelu,
    *[_quantized_product] * 3,
    chain(one_of("Relu Neg Abs"), _concat, _quantized_product),
)
