"""Steps that work on each element, or reduce axes. None divides by a computed value that may be near zero."""

from bot.graphs.fuzz.builder import GraphBuilder, Step, Value, type_number
from bot.graphs.fuzz.dice import require

_SMOOTH = ("Relu", "Relu", "Neg", "Abs", "Sigmoid", "Tanh", "Erf", "LeakyRelu", "Elu", "Softsign", "Identity")
_COMMUTING = ("Add", "Add", "Add", "Mul", "Mul", "Mul", "Sub", "Max", "Min")
_NEUTRAL = (("Add", 0), ("Sub", 0), ("Mul", 1), ("Mul", -1), ("Div", 1), ("Div", -1), ("Pow", 1), ("Pow", 2))
_REDUCTIONS = ("ReduceSum", "ReduceSum", "ReduceMean", "ReduceMean", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceL2")


def unary(graph: GraphBuilder, x: Value) -> Value:
    operator = graph.dice.choice(_SMOOTH)
    require(x.rank or operator != "Softsign")  # onnx's evaluator refuses that
    return graph.node(operator, x)


def _on_either_side(graph: GraphBuilder, operator: str, x: Value, other: Value) -> Value:
    return graph.node(operator, *graph.dice.sample([x, other], 2))


def binary(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    shape = dice.broadcastable(x.shape)
    if dice.chance(0.2):  # so that `x` is broadcast too
        shape = tuple(dice.size() if size == 1 else dice.pick(size, 1) for size in (1, *x.shape)[dice.pick(0, 1) :])
    other = graph.operand(shape, x.dtype)
    operator = dice.choice(_COMMUTING)
    require(other != x or operator != "Sub")
    return _on_either_side(graph, operator, x, other)


def with_constant(graph: GraphBuilder, x: Value) -> Value:
    constant = graph.weight(graph.dice.broadcastable(x.shape), x.dtype)
    if graph.dice.chance(0.2):
        return graph.node("Div", x, constant)
    return _on_either_side(graph, graph.dice.pick("Add", "Add", "Mul", "Mul", "Sub"), x, constant)


def affine(graph: GraphBuilder, x: Value) -> Value:
    for operator in graph.dice.pick(("Add", "Mul"), ("Mul", "Add"), ("Add", "Add"), ("Mul", "Mul")):
        x = _on_either_side(graph, operator, x, graph.weight(graph.dice.broadcastable(x.shape), x.dtype))
    return x


def with_neutral(graph: GraphBuilder, x: Value) -> Value:
    """Add 0, multiply by 1 or the like. An optimizer drops such a node, and must keep its broadcast."""
    dice = graph.dice
    operator, number = dice.choice(_NEUTRAL)
    require(number >= 0 or not x.dtype.startswith("uint"))
    shape = (2, *x.shape) if dice.chance(0.2) else dice.broadcastable(x.shape)
    neutral = graph.constant(graph.noise(shape, x.dtype) * 0 + number, x.dtype)
    if operator in ("Div", "Pow"):
        return graph.node(operator, x, neutral)
    return _on_either_side(graph, operator, x, neutral)


def inverse_root(graph: GraphBuilder, x: Value) -> Value:
    positive = graph.node("Add", graph.node("Abs", x), graph.constant(1, x.dtype))
    root = graph.node("Sqrt", positive)
    if graph.dice.chance(0.5):
        return graph.node("Reciprocal", root)
    return graph.node("Div", graph.operand(graph.dice.broadcastable(x.shape), x.dtype), root)


def clip(graph: GraphBuilder, x: Value) -> Value:
    low, high = graph.dice.pick((0, 6), (-1, 1), (0, None), (None, 1))
    require(low != -1 or not x.dtype.startswith("uint"))
    return graph.node("Clip", x, *(None if bound is None else graph.constant(bound, x.dtype) for bound in (low, high)))


def where(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    shape = dice.broadcastable(x.shape)
    if x.is_exact and dice.chance(0.4):
        condition = graph.node(dice.pick("Greater", "Less"), x, graph.weight(shape, x.dtype))
    else:
        condition = graph.operand(shape, "bool")
    other = graph.operand(dice.broadcastable(x.shape), x.dtype)
    return graph.node("Where", condition, *dice.sample([x, other], 2))


def cast_and_back(graph: GraphBuilder, x: Value) -> Value:
    through = graph.dice.pick("float64", "float16") if x.is_exact else "float64"
    if x.is_exact and graph.dice.chance(0.05):
        through = graph.dice.pick("int32", "bool")
    return graph.node("Cast", graph.node("Cast", x, to=type_number(through)), to=type_number(x.dtype))


def reduced(graph: GraphBuilder, operator: str, x: Value, axes: list[int], *, keepdims: int = 1) -> Value:
    since = 13 if operator == "ReduceSum" else 18
    return graph.with_list(operator, x, "axes", axes, since=since, keepdims=keepdims)


def reduce(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    axes = dice.each_maybe_negative(dice.axes(x.rank), x.rank)
    return reduced(graph, dice.choice(_REDUCTIONS), x, axes, keepdims=dice.pick(0, 1, 1))


def with_its_reduction(graph: GraphBuilder, x: Value) -> Value:
    summary = reduced(graph, graph.dice.choice(_REDUCTIONS), x, graph.dice.axes(x.rank))
    return _on_either_side(graph, graph.dice.pick("Add", "Mul"), x, summary)


def softmax(graph: GraphBuilder, x: Value) -> Value:
    axis = graph.dice.axis(x.shape, least=2)
    operator = graph.dice.pick("Softmax", "Softmax", "LogSoftmax")
    return graph.node(operator, x, axis=graph.dice.maybe_negative(axis, x.rank))


POINTWISE: tuple[Step, ...] = (
    unary, unary, binary, binary, binary, with_constant, with_constant, affine, with_neutral, inverse_root, clip, where,
    cast_and_back,
)  # fmt: skip
REDUCING: tuple[Step, ...] = (reduce, reduce, reduce, with_its_reduction, softmax)
