"""Single operators across their attributes. Each is given a fresh input, so its values are exact."""

import numpy as np

from bot.graphs.fuzz import arithmetic, products
from bot.graphs.fuzz.builder import GraphBuilder, Step, Value, type_number
from bot.graphs.fuzz.dice import require, with_size

TYPES = ("float32",) * 8 + ("float16", "float16", "float64", "int64", "int32", "int32", "int8", "uint8", "bool")

_OF_ANY_NUMBER = (
    "Abs", "Asinh", "Atan", "Ceil", "Cos", "Cosh", "Exp", "Floor", "HardSwish", "Mish", "Neg", "Not", "Reciprocal",
    "Round", "Sign", "Sin", "Sinh", "Softplus", "Gelu",
)  # fmt: skip
_WITH_ALPHA = ("Celu", "Elu", "HardSigmoid", "LeakyRelu", "Selu", "ThresholdedRelu")
_OF_TWO = (
    "Add", "Sub", "Mul", "Div", "Max", "Min", "Equal", "Greater", "LessOrEqual", "And", "Or", "Xor", "BitwiseAnd",
)  # fmt: skip
_REDUCTIONS = ("ReduceProd", "ReduceSumSquare", "ReduceLogSumExp", "ReduceMax", "ReduceMin", "ReduceSum", "ReduceL1")
_COORDINATES = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel")


def unary(graph: GraphBuilder, x: Value) -> Value:
    require(x.dtype != "float64")  # ONNX Runtime lacks many of these in it
    if graph.dice.chance(0.3):
        return graph.node(graph.dice.choice(_WITH_ALPHA), x, alpha=graph.dice.pick(0.25, 0.5, 1.5))
    return graph.node(graph.dice.choice(_OF_ANY_NUMBER), x)


def binary(graph: GraphBuilder, x: Value) -> Value:
    operands = [x, graph.operand(graph.dice.broadcastable(x.shape), x.dtype)]
    graph.dice.shuffle(operands)
    return graph.node(graph.dice.choice(_OF_TWO), *operands)


def modulo(graph: GraphBuilder, x: Value) -> Value:
    require(not x.is_float)
    return graph.node("Mod", x, graph.operand(graph.dice.broadcastable(x.shape), x.dtype), fmod=graph.dice.pick(0, 1))


def variadic(graph: GraphBuilder, x: Value) -> Value:
    require(x.dtype in ("float32", "float16"))
    others = [graph.operand(graph.dice.broadcastable(x.shape), x.dtype) for _ in range(graph.dice.randrange(3))]
    return graph.node(graph.dice.pick("Sum", "Mean", "Max", "Min"), x, *others)


def prelu(graph: GraphBuilder, x: Value) -> Value:
    require(x.is_float)
    return graph.node("PRelu", x, graph.weight(graph.dice.broadcastable(x.shape), x.dtype))


def cast(graph: GraphBuilder, x: Value) -> Value:
    to = graph.dice.choice(TYPES)
    require(to != "uint8" or not x.is_float)  # a negative float has no defined result
    return graph.node("Cast", x, to=type_number(to))


def reduce(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    operator = dice.choice(_REDUCTIONS)
    require(x.dtype == "float32" or operator in ("ReduceMax", "ReduceMin", "ReduceSum"))
    if operator != "ReduceProd" and dice.chance(0.2):
        return graph.node(operator, x, keepdims=dice.pick(0, 1))
    axes = dice.axes(x.rank)[: 1 if operator == "ReduceProd" else None]
    return arithmetic.reduced(graph, operator, x, dice.each_maybe_negative(axes, x.rank), keepdims=dice.pick(0, 1))


def _some_axis(graph: GraphBuilder, x: Value) -> int:
    return graph.dice.maybe_negative(graph.dice.axis(x.shape), x.rank)


def arg_extreme(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    flags = {"keepdims": dice.pick(0, 1), "select_last_index": dice.pick(None, 1)}
    return graph.node(dice.pick("ArgMax", "ArgMin"), x, axis=_some_axis(graph, x), **flags)


def top_k(graph: GraphBuilder, x: Value) -> Value:
    axis = _some_axis(graph, x)
    count = graph.constant([graph.dice.randint(1, x.shape[axis])])
    values, _ = graph.multi_output_node("TopK", 2, [x, count], {"axis": axis, "largest": graph.dice.pick(0, 1)})
    return values


def hardmax(graph: GraphBuilder, x: Value) -> Value:
    require(x.dtype == "float32" and graph.opset >= 13)
    return graph.node("Hardmax", x, axis=_some_axis(graph, x))


def cumulative_sum(graph: GraphBuilder, x: Value) -> Value:
    flags = {name: graph.dice.pick(0, 1) for name in ("exclusive", "reverse")}
    return graph.node("CumSum", x, graph.constant(_some_axis(graph, x)), **flags)


def triangle(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank >= 2 and x.dtype in ("float32", "float64", "int64", "bool"))
    return graph.node("Trilu", x, graph.constant(graph.dice.randint(-3, 3)), upper=graph.dice.pick(0, 1))


def _indices(graph: GraphBuilder, data: np.typing.NDArray[np.int64]) -> Value:
    return graph.constant(data) if graph.dice.chance(0.5) else graph.input_from(data)


def gather_elements(graph: GraphBuilder, x: Value) -> Value:
    axis = graph.dice.axis(x.shape)
    size = x.shape[axis]
    indices = graph.integers(with_size(x.shape, axis, graph.dice.size()), graph.dice.pick(0, -size), size)
    return graph.node("GatherElements", x, _indices(graph, indices), axis=axis)


def gather_nd(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank and graph.opset >= 13)
    batch = graph.dice.randrange(min(x.rank, 2))
    depth = graph.dice.randint(1, x.rank - batch)
    shape = (*x.shape[:batch], graph.dice.size())
    columns = [graph.integers(shape, 0, size) for size in x.shape[batch : batch + depth]]
    return graph.node("GatherND", x, _indices(graph, np.stack(columns, -1)), batch_dims=batch)


def _reduction(graph: GraphBuilder, x: Value) -> str | None:
    reduces = graph.opset >= 18 and x.dtype in ("float32", "int32")
    return graph.dice.pick(None, "add", "mul", "max", "min") if reduces else None


def scatter_elements(graph: GraphBuilder, x: Value) -> Value:
    """Add a ScatterElements that writes no element twice."""
    axis = graph.dice.axis(x.shape)
    shape = with_size(x.shape, axis, 1)
    indices = _indices(graph, graph.integers(shape, 0, x.shape[axis]))
    updates = graph.input(shape, x.dtype)
    return graph.node("ScatterElements", x, indices, updates, axis=axis, reduction=_reduction(graph, x))


def scatter_nd(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank)
    rows = graph.dice.sample(range(x.shape[0]), graph.dice.randint(1, x.shape[0]))
    indices = _indices(graph, np.array(rows, np.int64)[:, None])
    updates = graph.input((len(rows), *x.shape[1:]), x.dtype)
    return graph.node("ScatterND", x, indices, updates, reduction=_reduction(graph, x))


def one_hot(graph: GraphBuilder, x: Value) -> Value:
    require(x.dtype == "float32")
    depth = graph.dice.size()
    indices = graph.input_from(graph.integers(x.shape, -depth, depth))
    axis = graph.dice.randint(-1, x.rank)
    return graph.node("OneHot", indices, graph.constant(depth), graph.weight((2,)), axis=axis)


def resize(graph: GraphBuilder, x: Value) -> Value:
    """Add a linear Resize. The `nearest` mode is left out, since it rounds coordinates that may be ties."""
    dice = graph.dice
    require(x.rank == 4 and x.dtype == "float32" and graph.opset >= 13)
    sizes = graph.constant([*x.shape[:2], dice.randint(2, 7), dice.randint(2, 7)])
    how = dice.choice(_COORDINATES)
    return graph.node("Resize", x, None, None, sizes, mode="linear", coordinate_transformation_mode=how)


def normalization(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.rank >= 2 and x.shape[-1] >= 3 and x.dtype == "float32")
    match dice.pick("layer", "instance", "unit"):
        case "layer":
            axis = dice.axis(x.shape)
            bias = graph.weight(x.shape[axis:]) if dice.chance(0.5) else None
            scale = graph.weight(x.shape[axis:])
            return graph.node("LayerNormalization", x, scale, bias, axis=dice.maybe_negative(axis, x.rank))
        case "instance":
            require(x.rank >= 3)
            return graph.node("InstanceNormalization", x, graph.weight(x.shape[1:2]), graph.weight(x.shape[1:2]))
    return graph.node("LpNormalization", x, axis=_some_axis(graph, x), p=2)


def einsum(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(0 < x.rank <= 4 and x.dtype == "float32")
    sizes = dict(zip("abcd", x.shape, strict=False))
    left = "".join(sizes)
    sizes["e"] = dice.size()
    right = "".join(dice.sample(list(sizes), dice.randint(1, min(3, len(sizes)))))
    letters = sorted({*left, *right})
    result = "".join(dice.sample(letters, dice.randint(1, len(letters))))
    other = graph.operand(tuple(sizes[letter] for letter in right), x.dtype)
    return graph.node("Einsum", x, other, equation=f"{left},{right}->{result}")


def quantize(graph: GraphBuilder, x: Value) -> Value:
    require(graph.opset >= 13 and x.dtype in ("float32", "int8", "uint8"))
    axis = graph.dice.pick(None, _some_axis(graph, x))
    dtype = graph.dice.pick("int8", "uint8") if x.is_float else x.dtype
    parameters = products.quantizer(graph, () if axis is None else (x.shape[axis],), dtype)
    return graph.node("QuantizeLinear" if x.is_float else "DequantizeLinear", x, *parameters, axis=axis)


def integer_product(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.dtype in ("int8", "uint8") and x.rank >= 2)
    points = [graph.weight((), x.dtype) for _ in range(dice.randrange(3))]
    if x.rank >= 3 and dice.chance(0.5):
        shape, attributes = products.conv_parts(dice, x)
        return graph.node("ConvInteger", x, graph.weight(shape, x.dtype), *points, **attributes)
    return graph.node("MatMulInteger", x, graph.operand((x.shape[-1], dice.size()), x.dtype), *points)


STEPS: tuple[Step, ...] = (
    unary, unary, binary, binary, modulo, variadic, prelu, cast, reduce, arg_extreme, top_k, hardmax, cumulative_sum,
    triangle, gather_elements, gather_nd, scatter_elements, scatter_nd, one_hot, resize, normalization, einsum, einsum,
    quantize, integer_product, integer_product,
)  # fmt: skip
