"""Matrix products, convolutions and pooling."""

from typing import Any

from bot.graphs.fuzz.building.builder import SMALL, GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import Dice, Shape, require
from bot.graphs.fuzz.building.values import Value

_MOST_IN_A_CONVOLUTION = 20_000  # elements. onnx's evaluator is slow at these, and slower still at pooling.


def right_operand_shape(dice: Dice, x: Value) -> Shape:
    """The shape of a matrix that `x` can be multiplied by."""
    require(x.rank)
    if dice.chance(0.1):
        return x.shape[-1:]
    batch = dice.pick((), (), x.shape[:-2], dice.partner(x.shape[:-2]))
    return (*batch, x.shape[-1], dice.size())


def matmul(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    if x.rank > 1 and dice.chance(0.3):
        batch = dice.pick((), (), x.shape[:-2], dice.broadcastable(x.shape[:-2]))
        return graph.node(operator, graph.operand((*batch, dice.size(), x.shape[-2]), x.dtype), x)
    return graph.node(operator, x, graph.operand(right_operand_shape(dice, x), x.dtype))


def gemm(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank == 2)
    flips_x = dice.pick(0, 0, 1)
    flips_weight = dice.pick(0, 1)
    rows, depth = x.shape[::-1] if flips_x else x.shape
    columns = dice.size()
    weight = graph.operand((columns, depth) if flips_weight else (depth, columns), x.dtype)
    bias = graph.operand(dice.broadcastable((rows, columns)), x.dtype) if dice.chance(0.7) else None
    factors = {name: dice.pick(None, None, 0.5, 2.0, 0.0 if name == "beta" else -1.0) for name in ("alpha", "beta")}
    return graph.node(operator, x, weight, bias, transA=flips_x, transB=flips_weight, **factors)


def einsum(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add an Einsum of up to three operands, with or without an ellipsis, a diagonal and a written result."""
    dice = graph.dice
    require(0 < x.rank <= 4 and 0 < x.size <= SMALL)
    batch = x.shape[: dice.pick(0, 0, 0, 1, 2)]
    sizes = dict(zip("abcd", x.shape[len(batch) :], strict=False))
    terms = ["".join(sizes)]
    sizes["e"] = dice.size()
    operands = [x]
    for _ in range(dice.pick(0, 1, 1, 1, 2)):
        letters = dice.sample(list(sizes), dice.between(1, min(3, len(sizes))))
        letters += letters[:1] * dice.chance(0.15)
        terms.append("".join(letters))
        operands.append(graph.operand((*batch, *(sizes[letter] for letter in letters)), x.dtype))
    ellipsis = "..." if batch else ""
    equation = ",".join(ellipsis + term for term in terms)
    if dice.chance(0.8):
        letters = sorted(set("".join(terms)))
        equation += f"->{ellipsis}{''.join(dice.sample(letters, dice.between(0, len(letters))))}"
    return graph.node(operator, *operands, equation=equation)


def window(dice: Dice, x: Value, *, dilates: bool = True) -> dict[str, Any]:
    """The attributes of a window that fits, and that never holds only padding."""
    require(x.rank >= 3 and min(x.shape[1:]) > 0)
    sizes = x.shape[2:]
    kernel = [1] * len(sizes) if dice.chance(0.2) else [min(size, dice.pick(1, 2, 3, 3)) for size in sizes]
    attributes: dict[str, Any] = {"kernel_shape": kernel}
    if dice.chance(0.35):
        attributes["strides"] = [dice.pick(1, 2, 2, 3) for _ in sizes]
    if dice.chance(0.35):
        attributes["pads"] = [dice.randrange(length) for length in kernel * 2]
    elif dice.chance(0.25):
        attributes["auto_pad"] = dice.pick("SAME_UPPER", "SAME_LOWER", "VALID")
    if dilates and "auto_pad" not in attributes and dice.chance(0.25):
        fitting = zip(kernel, sizes, strict=True)
        attributes["dilations"] = [2 if 2 * length - 1 <= size else 1 for length, size in fitting]
    return attributes


def conv_parts(dice: Dice, x: Value) -> tuple[Shape, dict[str, Any]]:
    """The shape of a convolution's weights, and its attributes."""
    require(x.size <= _MOST_IN_A_CONVOLUTION)
    attributes = window(dice, x)
    group = dice.divisor(x.shape[1]) if dice.chance(0.3) else 1
    shape = (group * dice.pick(1, 2, 2, 4), x.shape[1] // group, *attributes["kernel_shape"])
    if dice.chance(0.2):
        del attributes["kernel_shape"]
    return shape, attributes | {"group": group}


def conv(graph: GraphBuilder, x: Value, operator: str) -> Value:
    shape, attributes = conv_parts(graph.dice, x)
    weights = graph.weight(shape, x.dtype) if graph.dice.chance(0.85) else graph.input(shape, x.dtype)
    bias = graph.weight(shape[:1], x.dtype) if graph.dice.chance(0.4) else None
    return graph.node(operator, x, weights, bias, **attributes)


def conv_transpose(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.size <= SMALL // 4 and (x.rank == 4 or graph.is_thorough))
    attributes = window(dice, x)
    require("auto_pad" not in attributes or graph.is_thorough)
    if "strides" in attributes and "auto_pad" not in attributes and dice.chance(0.3):
        attributes["output_padding"] = [dice.randrange(stride) for stride in attributes["strides"]]
    channels = dice.pick(1, 2, 3)
    weights = graph.weight((x.shape[1], channels, *attributes["kernel_shape"]), x.dtype)
    bias = graph.weight((channels,), x.dtype) if dice.chance(0.4) else None
    return graph.node(operator, x, weights, bias, **attributes)


def pool(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.size <= SMALL)
    dilates = "dilations" in graph.schema(operator).attributes
    attributes = window(graph.dice, x, dilates=dilates)
    if "auto_pad" in attributes:  # the references then differ on the last window, and on a stride longer than it
        attributes |= {"ceil_mode": None, "strides": None}
    return graph.node(operator, x, storage_order=None, **attributes)


def global_pool(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank >= 3)
    return graph.node(operator, x)


RECIPES: dict[str, Recipe] = {
    **dict.fromkeys(("AveragePool", "LpPool", "MaxPool"), pool),
    **dict.fromkeys(("GlobalAveragePool", "GlobalLpPool", "GlobalMaxPool"), global_pool),
    "Conv": conv,
    "ConvTranspose": conv_transpose,
    "Einsum": einsum,
    "Gemm": gemm,
    "MatMul": matmul,
}
