"""Generating a seed's model: a few single operators, a graph, or a graph with a free dimension."""

import itertools
import math
from collections.abc import Sequence
from typing import get_args

from bot.core.names import has_free_dimension
from bot.graphs.fuzz.building.builder import SMALL, Generated, GraphBuilder, Step
from bot.graphs.fuzz.building.dice import Dice, Shape, UnfitError, with_size
from bot.graphs.fuzz.building.values import Special, Value
from bot.graphs.fuzz.operators.catalog import RECIPES, Row, one_of, recipe_of, rows, rows_in
from bot.graphs.fuzz.steps import arithmetic, branches, control_flow, motifs, shapes, views
from bot.graphs.model.ranges import ranges_between, with_declared_ranges

_SHARE_OF_SINGLE_OPERATORS = 0.5
_PARTS = 3  # single operators in one model, which share the cost of running the references and starting a compiler
_TRIES = 30
_OPSETS = (11, 12, 13, 14, 17, 17, 17, 18, 19, 21, 21, 23)
GRAPH_TYPES = ("float32",) * 7 + ("float16", "float16", "int32", "int64")
_MOST_IN_A_SMALL_INPUT = 400
# The least and the most elements of a first input. A target that is slow by design only compiles the last kind.
_NEAR_THRESHOLDS = (16, 8000)
_LARGE = (50_000, 300_000)
_GROWTH = 4  # how many times as large as the first input a later tensor may be
_FREE_SIZES = (2, 3)

_products = one_of("MatMul MatMul MatMul Gemm Conv Conv ConvTranspose MaxPool AveragePool GlobalAveragePool")
_others = one_of("BatchNormalization LayerNormalization InstanceNormalization TopK CumSum Trilu GatherElements PRelu")
# A kind of step is drawn first, so that adding a step to one kind does not thin out the others.
_KINDS: tuple[Sequence[Step], ...] = (
    *[views.STEPS] * 5,
    *[arithmetic.POINTWISE] * 4,
    *[arithmetic.REDUCING] * 2,
    *[motifs.STEPS] * 6,
    *[(branches.branches,)] * 3,
    (_products, _products, _others),
    control_flow.STEPS,
)
# MIGraphX has no dynamic form of most other steps, and would refuse nearly every model that had one.
_KINDS_WITH_A_FREE_DIMENSION: tuple[Sequence[Step], ...] = (
    *[shapes.STEPS] * 2,
    (arithmetic.unary, arithmetic.binary, arithmetic.any_constant),
    (*views.STEPS, *arithmetic.REDUCING, _products, _products),
)


def generate(seed: int) -> Generated:
    dice = Dice(seed)
    if has_free_dimension(seed):
        return _with_free_dimension(seed, dice)
    sizes = dice.pick(*[None] * 14, *[_NEAR_THRESHOLDS] * 4, *[_LARGE] * 2)
    make = _single_operators if dice.chance(_SHARE_OF_SINGLE_OPERATORS) and sizes != _LARGE else _graph
    while True:
        try:
            return make(seed, dice, sizes)
        except UnfitError:
            continue


def _builder(seed: int, dice: Dice, opset: int, sizes: tuple[int, int] | None) -> GraphBuilder:
    return GraphBuilder(seed, dice, opset, most_elements=_GROWTH * sizes[1] if sizes else SMALL)


def _first_shape(dice: Dice, sizes: tuple[int, int] | None) -> Shape:
    if sizes:
        return dice.shape_near_thresholds(*sizes)
    shapes = (dice.shape() for _ in itertools.count())
    return next(shape for shape in shapes if math.prod(shape) <= _MOST_IN_A_SMALL_INPUT)


def _single_operators(seed: int, dice: Dice, sizes: tuple[int, int] | None) -> Generated:
    """Make a model of operators that share nothing. The first one's version is drawn, and sets the opset."""
    first = _some_row(dice, rows())
    graph = _builder(seed, dice, dice.choice(first.opsets), sizes)
    _add_single(graph, first, sizes)
    for _ in range(_PARTS - 1):
        _add_single(graph, _some_row(dice, list(rows_in(graph.opset).values())), sizes)
    return graph.finish()


def _some_row(dice: Dice, choices: Sequence[Row]) -> Row:
    """Draw a row. An operator that has a recipe is likelier, since it has more forms."""
    row = dice.choice(choices)
    return row if row.operator in RECIPES else dice.choice(choices)


def _add_single(graph: GraphBuilder, row: Row, sizes: tuple[int, int] | None) -> None:
    """Add one operator. It is drawn before its input, so that one which few inputs fit is no rarer than the rest."""
    dice = graph.dice
    dtype = dice.pick(row.dtypes[0], dice.choice(row.dtypes))
    oddity = dice.pick(*["none"] * 8, *["view"] * 5, *["special"] * 4, "scalar", "scalar", "empty")
    graph.allows_empty = oddity == "empty" and row.takes_empty

    def step(graph: GraphBuilder, x: Value) -> Value:
        graph.is_thorough = False
        if oddity == "view":
            x = views.view_like(graph, x)
        elif oddity == "special" and x.is_float and row.takes_special_values:
            x = graph.input_from(graph.noise.special(x.shape, dtype, dice.choice(get_args(Special))))
        graph.is_thorough = True
        return recipe_of(row.operator)(graph, x, row.operator)

    for attempt in range(2 * _TRIES):
        shape = _first_shape(dice, sizes if attempt < _TRIES else None)
        if oddity == "scalar" and not attempt:
            shape = ()
        elif graph.allows_empty and attempt < _TRIES:
            shape = with_size(shape, dice.axis(shape), 0)
        if result := graph.attempt(step, graph.input(shape, dtype)):
            graph.outputs.append(result)
            return
    raise UnfitError


def _graph(seed: int, dice: Dice, sizes: tuple[int, int] | None) -> Generated:
    graph = _builder(seed, dice, dice.choice(_OPSETS), sizes)
    return _grown(graph, _first_shape(dice, sizes), dice.choice(GRAPH_TYPES), _KINDS)


def _grown(graph: GraphBuilder, shape: Shape, dtype: str, kinds: Sequence[Sequence[Step]]) -> Generated:
    """Grow a graph from one input. A step mostly follows the last one, and else reads an earlier value again."""
    dice = graph.dice
    last = graph.input(shape, dtype)
    values = [last]
    for _ in range(dice.between(2, 4)):
        source = last if dice.chance(0.8) else dice.choice(values)
        if last in graph.results and (source != last or dice.chance(0.05)):
            graph.outputs.append(last)
        last = next_step(graph, source, kinds)
        values.append(last)
    graph.outputs.append(last)
    return graph.finish()


def next_step(graph: GraphBuilder, x: Value, kinds: Sequence[Sequence[Step]] = _KINDS) -> Value:
    for _ in range(_TRIES):
        step = graph.dice.choice(graph.dice.choice(kinds))
        if result := graph.attempt(step, x):
            return result
    raise UnfitError


def _with_free_dimension(seed: int, dice: Dice) -> Generated:
    """Make a graph at two sizes with the same choices, until both have the same nodes and weights."""

    def at(size: int, choices: int) -> Generated:
        graph = GraphBuilder(seed, Dice(choices), opset)
        return _grown(graph, (size, *others), "float32", _KINDS_WITH_A_FREE_DIMENSION)

    while True:
        opset = dice.choice(_OPSETS)
        others = dice.shape(dice.between(1, 3))
        choices = dice.getrandbits(32)
        try:
            smaller, larger = (at(size, choices) for size in _FREE_SIZES)
        except UnfitError:
            continue
        first, second = smaller.model.graph, larger.model.graph
        ranges = ranges_between(smaller.inputs, larger.inputs)
        is_same = first.node == second.node and first.initializer == second.initializer
        if is_same and ranges and smaller.inputs.keys() == larger.inputs.keys():
            return Generated(with_declared_ranges(smaller.model, ranges), smaller.inputs, larger.inputs)
