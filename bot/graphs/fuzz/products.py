"""Matrix products, convolutions and pooling, plain and between quantize and dequantize pairs."""

from typing import Any

import numpy as np

from bot.graphs.fuzz.builder import GraphBuilder, Step, Value
from bot.graphs.fuzz.dice import Dice, Shape, require

_SCALE = 0.0317  # no value of ours is a tie when it is divided by a small multiple of this


def matmul(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.rank)
    batch = dice.pick((), (), x.shape[:-2], dice.broadcastable(x.shape[:-2]))
    if x.rank > 1 and dice.chance(0.3):
        return graph.node("MatMul", graph.operand((*batch, dice.size(), x.shape[-2]), x.dtype), x)
    shape = x.shape[-1:] if dice.chance(0.1) else (*batch, x.shape[-1], dice.size())
    return graph.node("MatMul", x, graph.operand(shape, x.dtype))


def gemm(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.rank == 2)
    flips_x = dice.pick(0, 0, 1)
    flips_weight = dice.pick(0, 1)
    rows, depth = x.shape[::-1] if flips_x else x.shape
    columns = dice.size()
    weight = graph.operand((columns, depth) if flips_weight else (depth, columns), x.dtype)
    bias = graph.operand(dice.broadcastable((rows, columns)), x.dtype) if dice.chance(0.7) else None
    factors = {name: dice.pick(None, None, 0.5, 2.0) for name in ("alpha", "beta")}
    return graph.node("Gemm", x, weight, bias, transA=flips_x, transB=flips_weight, **factors)


def window(dice: Dice, x: Value, *, dilates: bool = True) -> dict[str, Any]:
    """The attributes of a window that fits, and that never holds only padding."""
    require(x.rank >= 3)
    sizes = x.shape[2:]
    kernel = [1] * len(sizes) if dice.chance(0.2) else [min(size, dice.pick(1, 2, 3, 3)) for size in sizes]
    attributes: dict[str, Any] = {"kernel_shape": kernel}
    if dice.chance(0.35):
        attributes["strides"] = [dice.pick(1, 2, 2) for _ in sizes]
    if dice.chance(0.35):
        attributes["pads"] = [dice.randrange(length) for length in kernel * 2]
    elif dice.chance(0.2):
        attributes["auto_pad"] = dice.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    elif dilates and dice.chance(0.3):
        attributes["dilations"] = [
            2 if 2 * length - 1 <= size else 1 for length, size in zip(kernel, sizes, strict=True)
        ]
    return attributes


def conv_parts(dice: Dice, x: Value) -> tuple[Shape, dict[str, Any]]:
    """The shape of a convolution's weights, and its attributes."""
    attributes = window(dice, x)
    group = dice.divisor(x.shape[1]) if dice.chance(0.3) else 1
    shape = (group * dice.pick(1, 2, 2, 4), x.shape[1] // group, *attributes["kernel_shape"])
    return shape, attributes | {"group": group}


def conv(graph: GraphBuilder, x: Value) -> Value:
    shape, attributes = conv_parts(graph.dice, x)
    weights = graph.weight(shape, x.dtype) if graph.dice.chance(0.85) else graph.input(shape, x.dtype)
    bias = graph.weight(shape[:1], x.dtype) if graph.dice.chance(0.4) else None
    return graph.node("Conv", x, weights, bias, **attributes)


def conv_transpose(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    attributes = window(dice, x)
    require("auto_pad" not in attributes and (x.rank == 4 or dice.chance(0.1)))
    if "strides" in attributes and dice.chance(0.3):
        attributes["output_padding"] = [dice.randrange(stride) for stride in attributes["strides"]]
    channels = dice.pick(1, 2, 3)
    weights = graph.weight((x.shape[1], channels, *attributes["kernel_shape"]), x.dtype)
    bias = graph.weight((channels,), x.dtype) if dice.chance(0.4) else None
    return graph.node("ConvTranspose", x, weights, bias, **attributes)


def pool(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.rank >= 3)
    if dice.chance(0.2):
        return graph.node(dice.pick("GlobalAveragePool", "GlobalMaxPool"), x)
    if dice.chance(0.5):
        return graph.node("MaxPool", x, **window(dice, x))
    attributes = window(dice, x, dilates=graph.opset >= 19)
    return graph.node("AveragePool", x, count_include_pad=dice.pick(None, 1), **attributes)


def batch_normalization(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank >= 2)
    channels = x.shape[1:2]
    scale, bias, mean = (graph.weight(channels, x.dtype) for _ in range(3))
    variance = graph.constant(graph.positive_noise(channels, x.dtype))
    return graph.node("BatchNormalization", x, scale, bias, mean, variance)


def quantizer(graph: GraphBuilder, shape: Shape, dtype: str) -> tuple[Value, Value]:
    """A scale and a zero point, each of this shape."""
    scale = np.asarray(_SCALE * graph.integers(shape, 1, 4), np.float32)
    middle = 128 if dtype == "uint8" else 0
    shift = graph.integers(shape, -5, 6) * graph.dice.pick(0, 0, 1)
    return graph.constant(scale), graph.constant(np.asarray(middle + shift, dtype))


def _pair(graph: GraphBuilder, x: Value, dtype: str, axis: int | None = None) -> Value:
    require(x.dtype == "float32" and (axis is None or graph.opset >= 13))
    parameters = quantizer(graph, () if axis is None else (x.shape[axis],), dtype)
    quantized = graph.node("QuantizeLinear", x, *parameters, axis=axis)
    return graph.node("DequantizeLinear", quantized, *parameters, axis=axis)


def _quantized_weights(graph: GraphBuilder, shape: Shape, axis: int | None) -> Value:
    require(graph.opset >= 13)
    parameters = quantizer(graph, () if axis is None else (shape[axis],), "int8")
    return graph.node("DequantizeLinear", graph.weight(shape, "int8"), *parameters, axis=axis)


def quantized_product(graph: GraphBuilder, x: Value) -> Value:
    """Add a Conv or MatMul of dequantized operands. A bare pair is left out: an optimizer may drop its rounding."""
    dice = graph.dice
    require(x.is_exact and x.rank >= 2)
    x = _pair(graph, x, dice.pick("int8", "int8", "uint8"), axis=dice.pick(None, None, None, dice.axis(x.shape)))
    if dice.chance(0.3):
        x = graph.node("Transpose", x, perm=dice.order(x.rank))
    if x.rank >= 3 and dice.chance(0.5):
        shape, attributes = conv_parts(dice, x)
        return graph.node("Conv", x, _quantized_weights(graph, shape, dice.pick(None, 0, 0, 1)), **attributes)
    shape = (x.shape[-1], dice.size())
    if dice.chance(0.3):
        return graph.node("MatMul", x, _pair(graph, graph.input((*x.shape[:-2], *shape)), "int8"))
    return graph.node("MatMul", x, _quantized_weights(graph, shape, dice.pick(None, 1, 1, 0)))


STEPS: tuple[Step, ...] = (matmul, matmul, matmul, gemm, conv, conv, conv, conv_transpose, pool, batch_normalization)
