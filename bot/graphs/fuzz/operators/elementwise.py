"""Operators that work on each element. Most need no recipe: their schemas say all that there is to know."""

from bot.graphs.fuzz.building.builder import GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import require
from bot.graphs.fuzz.building.values import TYPES, Value, type_number

_FIRST_OPSET_THAT_BROADCASTS_MANY = 8
_NEEDS_A_SIGN = {"Sub", "Neg"}  # ONNX does not say what an unsigned number below zero is
_CAST_TYPES = (*TYPES, "float32", "float32", "float16", "int32", "int64")


def from_schema(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add an operator whose further inputs broadcast against the first."""
    dice = graph.dice
    formals = graph.schema(operator).inputs
    require(formals and not (x.is_unsigned and operator in _NEEDS_A_SIGN))
    further = [formal for formal in formals[1:] if not formal.is_optional]
    may_broadcast = True
    if formals[-1].is_variadic:
        further = [formals[-1]] * dice.pick(0, 1, 1, 2)
        may_broadcast = graph.opset >= _FIRST_OPSET_THAT_BROADCASTS_MANY
    inputs = [x]
    for formal in further:
        shape = dice.partner(x.shape) if may_broadcast else x.shape
        inputs.append(graph.operand(shape, x.dtype if x.dtype in formal.dtypes else dice.pick(*formal.dtypes)))
    if graph.is_thorough and len({value.dtype for value in inputs}) == 1:
        dice.shuffle(inputs)
    return graph.node(operator, *inputs)


def power(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    dtype = dice.pick(x.dtype, x.dtype, "float32", "int64", "int32")
    shape = dice.broadcastable(x.shape)
    lowest = -2 if x.is_float else 0
    exponents = graph.noise.integers(shape, lowest, 4, dtype)
    if x.is_float and "float" in dtype and dice.chance(0.3):
        exponents = graph.noise.ordinary(shape, dtype)
    return graph.node(operator, x, graph.given(exponents))


def modulo(graph: GraphBuilder, x: Value, operator: str) -> Value:
    divisor = graph.operand(graph.dice.partner(x.shape), x.dtype)
    return graph.node(operator, x, divisor, fmod=1 if x.is_float else graph.dice.pick(None, 1))


def prelu(graph: GraphBuilder, x: Value, operator: str) -> Value:
    return graph.node(operator, x, graph.operand(graph.dice.broadcastable(x.shape), x.dtype))


def clip(graph: GraphBuilder, x: Value, operator: str) -> Value:
    bounds = [(0, 6), (1, 3), (0, None), (None, 1)] if x.is_unsigned else [(0, 6), (-1, 1), (0, None), (None, 1)]
    if graph.is_thorough:
        bounds += [(None, None), (3, 1)]
    low, high = graph.dice.choice(bounds)
    return graph.node(operator, x, min=low, max=high)


def where(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    shape = dice.partner(x.shape)
    if x.is_exact and not graph.is_thorough and dice.chance(0.4):
        condition = graph.node(dice.pick("Greater", "Less"), x, graph.weight(shape, x.dtype))
    else:
        condition = graph.operand(shape, "bool")
    other = graph.operand(dice.broadcastable(x.shape), x.dtype)
    return graph.node(operator, condition, *dice.sample([x, other], 2))


def cast(graph: GraphBuilder, x: Value, operator: str) -> Value:
    to = graph.dice.choice(_CAST_TYPES)
    require("float" in to or x.is_exact)
    require(not to.startswith("uint") or not x.is_float)  # a negative float has no defined result
    if operator == "CastLike":
        return graph.node(operator, x, graph.operand(graph.dice.shape(1), to))
    return graph.node(operator, x, to=type_number(to))


def dropout(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add a Dropout for inference. Before opset 12, ONNX does not say what its mask then holds."""
    count = graph.dice.pick(1, 2) if graph.opset >= 12 else 1
    result, *mask = graph.node_with_outputs(operator, count, x, ratio=graph.dice.pick(None, 0.0, 0.25))
    graph.outputs += mask
    return result


RECIPES: dict[str, Recipe] = {
    "Cast": cast,
    "CastLike": cast,
    "Clip": clip,
    "Dropout": dropout,
    "Mod": modulo,
    "Pow": power,
    "PRelu": prelu,
    "Where": where,
}
