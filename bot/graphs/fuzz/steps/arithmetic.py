"""Steps that work on each element, or reduce axes. None divides by a computed value that may be near zero."""

import numpy as np

from bot.graphs.fuzz.building.builder import GraphBuilder, Step
from bot.graphs.fuzz.building.dice import Shape, along, require
from bot.graphs.fuzz.building.values import Value, type_number
from bot.graphs.fuzz.operators.catalog import add_operator, one_of

_COMMUTING = ("Add", "Add", "Add", "Mul", "Mul", "Mul", "Sub", "Max", "Min")
_NEUTRAL = (("Add", 0), ("Sub", 0), ("Mul", 1), ("Mul", -1), ("Div", 1), ("Div", -1), ("Pow", 1), ("Pow", 2))
REDUCTIONS = "ReduceSum ReduceSum ReduceMean ReduceMean ReduceMax ReduceMin ReduceL1 ReduceL2 ReduceSumSquare"

unary = one_of("Relu Relu Neg Abs Sigmoid Tanh Erf LeakyRelu Elu Softsign Identity HardSigmoid")
reduce = one_of(REDUCTIONS)


def on_either_side(graph: GraphBuilder, operator: str, x: Value, other: Value) -> Value:
    return graph.node(operator, *graph.dice.sample([x, other], 2))


def combined(graph: GraphBuilder, x: Value, other: Value) -> Value:
    operator = graph.dice.choice(_COMMUTING)
    require(x.dtype == other.dtype and (other != x or operator != "Sub"))
    require(operator not in ("Max", "Min") or graph.opset >= 12)
    return on_either_side(graph, operator, x, other)


def binary(graph: GraphBuilder, x: Value) -> Value:
    return combined(graph, x, graph.operand(graph.dice.partner(x.shape), x.dtype))


def rejoin(graph: GraphBuilder, x: Value) -> Value:
    """Combine the value with an earlier one, which thereby has several readers."""
    others = [value for value in graph.results if value.dtype == x.dtype and value != x]
    other = graph.dice.pick(*others)
    if other.size == x.size and other.shape != x.shape:
        other = graph.node("Reshape", other, shape=x.shape)
    return combined(graph, x, other)


def _constant_shape(graph: GraphBuilder, x: Value) -> Shape:
    """Mostly a value for each channel or each column, which an optimizer folds into weights."""
    if x.rank < 2 or graph.dice.chance(0.5):
        return graph.dice.broadcastable(x.shape)
    return along(x.shape, 1 if x.rank > 3 else x.rank - 1)


def with_constant(*operators: str) -> Step:
    def step(graph: GraphBuilder, x: Value) -> Value:
        operator = graph.dice.pick(*operators)
        constant = graph.weight(_constant_shape(graph, x), x.dtype)
        return graph.node(operator, x, constant) if operator == "Div" else on_either_side(graph, operator, x, constant)

    return step


shift = with_constant("Add")
scale = with_constant("Mul")
any_constant = with_constant("Add", "Add", "Mul", "Mul", "Sub", "Div")


def with_neutral(graph: GraphBuilder, x: Value) -> Value:
    """Add 0, multiply by 1 or the like. An optimizer drops such a node, and must keep its broadcast."""
    dice = graph.dice
    operator, number = dice.choice(_NEUTRAL)
    require(x.is_float or operator != "Pow")
    shape = (2, *x.shape) if dice.chance(0.2) else dice.broadcastable(x.shape)
    neutral = graph.constant(np.full(shape, number, x.dtype))
    if operator in ("Div", "Pow"):
        return graph.node(operator, x, neutral)
    return on_either_side(graph, operator, x, neutral)


def times_zero(graph: GraphBuilder, x: Value) -> Value:
    zeros = graph.constant(np.zeros(graph.dice.partner(x.shape), x.dtype))
    product = on_either_side(graph, "Mul", x, zeros)
    return graph.node("Add", product, graph.input(graph.dice.broadcastable(product.shape), x.dtype))


def inverse_root(graph: GraphBuilder, x: Value) -> Value:
    positive = graph.node("Add", graph.node("Abs", x), graph.constant(1, x.dtype))
    root = graph.node("Sqrt", positive)
    if graph.dice.chance(0.5):
        return graph.node("Reciprocal", root)
    return graph.node("Div", graph.operand(graph.dice.broadcastable(x.shape), x.dtype), root)


def square(graph: GraphBuilder, x: Value) -> Value:
    require(x.is_float)
    return graph.node("Pow", x, graph.constant(2, x.dtype)) if graph.dice.chance(0.6) else graph.node("Mul", x, x)


def convert(graph: GraphBuilder, x: Value) -> Value:
    """Go on in the other float type, or from whole numbers in floats."""
    return graph.node("Cast", x, to=type_number("float16" if x.dtype == "float32" else "float32"))


def cast_and_back(graph: GraphBuilder, x: Value) -> Value:
    through = graph.dice.pick("float64", "float16", "float32")
    if x.is_exact and graph.dice.chance(0.15):
        through = graph.dice.pick("int32", "int64", "bool")
    return graph.node("Cast", graph.node("Cast", x, to=type_number(through)), to=type_number(x.dtype))


def with_its_reduction(graph: GraphBuilder, x: Value) -> Value:
    operator = graph.dice.choice(REDUCTIONS.split()) if x.is_float else "ReduceSum"
    return combined(graph, x, graph.node(operator, x, axes=graph.dice.axes(x.rank)))


def broadcast_back(graph: GraphBuilder, x: Value) -> Value:
    """Combine the value with an input that is longer wherever it has length 1, as it has after a reduction."""
    shape = [graph.dice.size() if size == 1 else size for size in x.shape]
    if 1 not in x.shape:
        shape.insert(0, graph.dice.size())
    if graph.dice.chance(0.3):
        x = graph.node("Expand", x, shape=shape)
    return combined(graph, x, graph.operand(tuple(shape), x.dtype))


def softmax(graph: GraphBuilder, x: Value) -> Value:
    require(graph.opset >= 13)
    return add_operator(graph, x, "Softmax", "Softmax", "LogSoftmax")


POINTWISE: tuple[Step, ...] = (
    unary, unary, unary, binary, binary, binary, any_constant, any_constant, any_constant, rejoin, rejoin, rejoin,
    with_neutral, with_neutral, times_zero, inverse_root, one_of("Clip"), one_of("Where"), convert, convert,
    cast_and_back, broadcast_back,
)  # fmt: skip
REDUCING: tuple[Step, ...] = (reduce, reduce, reduce, with_its_reduction, softmax)
