"""What ONNX's schemas say of an operator, and drawing its attributes from that."""

from collections.abc import Callable, Collection
from functools import cache
from typing import Any, NamedTuple

from onnx import TensorProto, defs

from bot.graphs.fuzz.building.dice import Dice
from bot.graphs.fuzz.building.values import TYPES, Value, type_number
from bot.graphs.model.validity import FLAGS

OLDEST_OPSET = 7  # ONNX Runtime runs none before it
NEWEST_OPSET = 23  # that it runs under every Python that we support
FIRST_OPSET_WITH_NEGATIVE_AXES = 11

AttributeType = defs.OpSchema.AttrType
_Option = defs.OpSchema.FormalParameterOption
TYPE_NAMES = {name: f"tensor({TensorProto.DataType.Name(type_number(name)).lower()})" for name in TYPES}
# An unsorted TopK has no one right answer, and the other two change what a recipe's inputs must be.
_FLAGS = (FLAGS - {"sorted", "allowzero", "layout"}) | {"detect_negative", "detect_positive", "linear_before_reset"}
_CHANCE_OF_AN_ATTRIBUTE = 0.5


def _words(*words: str) -> Callable[[Dice, Value], str]:
    return lambda dice, _: dice.pick(*words)


def _numbers(*numbers: float) -> Callable[[Dice, Value], float]:
    return lambda dice, _: dice.pick(*numbers)


def _position(dice: Dice, x: Value) -> int:
    return dice.between(-x.rank - 1, x.rank + 1)


# The attributes that mean the same on every operator. Flags and floats need no row.
_BY_NAME: dict[str, Callable[[Dice, Value], object]] = {
    "axis": lambda dice, x: dice.maybe_negative(dice.axis(x.shape), x.rank),
    "axes": lambda dice, x: dice.each_maybe_negative(dice.axes(x.rank), x.rank),
    "start": _position,
    "end": _position,
    "k": _numbers(-2, -1, 1, 2),
    "p": _numbers(1, 2),
    "size": _numbers(1, 2, 3, 5),
    "epsilon": _numbers(1e-5, 1e-3, 0.25),
    "ratio": _numbers(0.0, 0.25),
    "approximate": _words("none", "tanh"),
    "nearest_mode": _words("round_prefer_floor", "round_prefer_ceil", "floor", "ceil"),
    "padding_mode": _words("zeros", "border", "reflection"),
}


class Formal(NamedTuple):
    """One input of an operator."""

    name: str
    type_variable: str
    dtypes: tuple[str, ...]  # the plainest first
    is_optional: bool
    is_variadic: bool


class Attribute(NamedTuple):
    type: AttributeType
    is_required: bool


class Schema(NamedTuple):
    native: defs.OpSchema
    version: int
    inputs: tuple[Formal, ...]
    attributes: dict[str, Attribute]
    least_outputs: int
    most_outputs: int

    def position_of(self, name: str) -> int | None:
        return next((place for place, formal in enumerate(self.inputs) if formal.name.lower() == name.lower()), None)

    def dtype_for(self, position: int, first_dtype: str) -> str:
        """The type of a constant for this input: that of the first input if they go together, or else the plainest."""
        formal = self.inputs[position]
        if formal.type_variable == self.inputs[0].type_variable:
            return first_dtype
        return "int64" if "int64" in formal.dtypes else next(iter(formal.dtypes), first_dtype)


@cache
def schema_of(operator: str, opset: int) -> Schema | None:
    """Return the operator's schema, or None if this opset does not have the operator."""
    if not defs.has(operator, opset) or (native := defs.get_schema(operator, opset)).deprecated:
        return None
    return Schema(
        native=native,
        version=native.since_version,
        inputs=tuple(map(_formal, native.inputs)),
        attributes={name: Attribute(item.type, item.required) for name, item in sorted(native.attributes.items())},
        least_outputs=native.min_output,
        most_outputs=len(native.outputs),
    )


def _formal(parameter: defs.OpSchema.FormalParameter) -> Formal:
    return Formal(
        name=parameter.name,
        type_variable=parameter.type_str,
        dtypes=tuple(name for name, written in TYPE_NAMES.items() if written in parameter.types),
        is_optional=parameter.option == _Option.Optional,
        is_variadic=parameter.option == _Option.Variadic,
    )


def drawn_attributes(
    dice: Dice, schema: Schema, x: Value, *, given: Collection[str], all_kinds: bool
) -> dict[str, Any]:
    """Draw the attributes that were not given: the required ones, and with `all_kinds` some of the others."""
    drawn = {}
    for name, attribute in schema.attributes.items():
        is_wanted = attribute.is_required or (all_kinds and dice.chance(_CHANCE_OF_AN_ATTRIBUTE))
        if is_wanted and name not in given:
            drawn[name] = _draw(dice, name, attribute, x)
    return drawn


def _draw(dice: Dice, name: str, attribute: Attribute, x: Value) -> object:
    if name in _BY_NAME:
        return _BY_NAME[name](dice, x)
    if name in _FLAGS:
        return dice.pick(0, 1, 1)
    return dice.pick(0.25, 0.5, 1.5, 2.0) if attribute.type == AttributeType.FLOAT else None
