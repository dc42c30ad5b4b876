"""Every operator that the generator makes, with the versions and the types in which both references run it.

The table is runnable.txt, which `make generator-table` writes. It is stored, and not worked out at run time, so that a
seed gives the same model whichever ONNX Runtime is installed.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

from bot.graphs.fuzz.building.builder import GraphBuilder, Recipe, Step
from bot.graphs.fuzz.building.dice import require
from bot.graphs.fuzz.building.values import Value
from bot.graphs.fuzz.operators import (
    elementwise,
    images,
    indexing,
    language,
    layout,
    products,
    quantized,
    recurrent,
    reducing,
)

TABLE = Path(__file__).with_name("runnable.txt")
EMPTY = "empty"  # in the table, beside the types: it takes an empty tensor
RECIPES: dict[str, Recipe] = {
    name: recipe
    for module in (elementwise, images, indexing, language, layout, products, quantized, recurrent, reducing)
    for name, recipe in module.RECIPES.items()
}
# ONNX does not say what these give for infinity, or how exact they are for large values.
_ORDINARY_VALUES_ONLY = {
    *images.RECIPES, *quantized.RECIPES, *recurrent.RECIPES, "Cast", "CastLike", "Conv", "ConvTranspose", "Cos", "Det",
    "DynamicQuantizeLinear", "Einsum", "Gemm", "MatMul", "Mod", "NegativeLogLikelihoodLoss", "Pow", "ReduceProd", "Sin",
    "SoftmaxCrossEntropyLoss", "Tan", *(name for name in language.RECIPES if name.endswith("Attention")),
}  # fmt: skip


class Row(NamedTuple):
    """One version of an operator."""

    operator: str
    opsets: range
    dtypes: tuple[str, ...]
    takes_empty: bool

    @property
    def takes_special_values(self) -> bool:
        return self.operator not in _ORDINARY_VALUES_ONLY

    def __str__(self) -> str:
        words = [self.operator, f"{self.opsets[0]}-{self.opsets[-1]}", *self.dtypes, *[EMPTY] * self.takes_empty]
        return " ".join(words)

    @classmethod
    def parse(cls, line: str) -> "Row":
        operator, span, *words = line.split()
        first, last = map(int, span.split("-"))
        return cls(operator, range(first, last + 1), tuple(word for word in words if word != EMPTY), EMPTY in words)


@cache
def rows() -> tuple[Row, ...]:
    return tuple(map(Row.parse, TABLE.read_text(encoding="utf-8").splitlines()))


@cache
def rows_in(opset: int) -> dict[str, Row]:
    return {row.operator: row for row in rows() if opset in row.opsets}


def recipe_of(operator: str) -> Recipe:
    return RECIPES.get(operator, elementwise.from_schema)


def add_operator(graph: GraphBuilder, x: Value, *operators: str) -> Value:
    """Add one of these operators on `x`, if the references run it in this opset and type."""
    operator = graph.dice.pick(*operators)
    row = rows_in(graph.opset).get(operator)
    require(row and x.dtype in row.dtypes)
    return recipe_of(operator)(graph, x, operator)


def one_of(operators: str) -> Step:
    """Make a step that adds one of the operators that these words name."""
    names = operators.split()
    return lambda graph, x: add_operator(graph, x, *names)
