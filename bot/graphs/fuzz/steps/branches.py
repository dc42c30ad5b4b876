"""Parallel branches, which an optimizer tries to merge."""

from bot.graphs.fuzz.building.builder import GraphBuilder, Step
from bot.graphs.fuzz.building.dice import require, with_size
from bot.graphs.fuzz.building.values import Value
from bot.graphs.fuzz.operators import layout
from bot.graphs.fuzz.operators.catalog import one_of
from bot.graphs.fuzz.steps import arithmetic, views

_IN_BRANCHES: tuple[Step, ...] = (
    *[views.view] * 5, *[one_of("Transpose")] * 2, *[one_of("Expand Expand Slice Concat Gather")] * 4,
    *[one_of("MatMul Conv")] * 6, arithmetic.reduce, arithmetic.unary, arithmetic.binary, arithmetic.any_constant,
    arithmetic.shift, arithmetic.convert,
)  # fmt: skip


def branches(graph: GraphBuilder, x: Value) -> Value:
    """Send parts of one value, or similar values, through parallel steps, and usually join the results."""
    dice = graph.dice
    values = dice.pick(parts, parts, _siblings, _siblings, _copies)(graph, x)
    for _ in range(dice.pick(0, 1, 1, 1, 1, 1, 2)):
        step = dice.choice(_IN_BRANCHES)
        values = graph.apply_to_each(step, values) if dice.chance(0.75) else [step(graph, value) for value in values]
    require(set(values) <= set(graph.results))
    if dice.chance(0.25):
        dice.shuffle(values)
    return dice.pick(_joined, _joined, _summed, left_apart)(graph, values)


def parts(graph: GraphBuilder, x: Value) -> list[Value]:
    return layout.pieces(graph, x, graph.dice.axis(x.shape, least=2))


def _siblings(graph: GraphBuilder, x: Value) -> list[Value]:
    dice = graph.dice
    axis = dice.axis(x.shape)
    shapes = [with_size(x.shape, axis, dice.pick(x.shape[axis], x.shape[axis], dice.size())) for _ in range(2)]
    return [x, *(graph.input(shape, x.dtype) for shape in shapes[: dice.pick(1, 1, 2)])]


def _copies(graph: GraphBuilder, x: Value) -> list[Value]:
    return [x] * graph.dice.pick(2, 2, 3)


def _joined(graph: GraphBuilder, values: list[Value]) -> Value:
    first = values[0]
    require(all(value.rank == first.rank for value in values))
    axes = [axis for axis in range(first.rank) if len({with_size(value.shape, axis, 0) for value in values}) == 1]
    return graph.node("Concat", *values, axis=graph.dice.pick(*axes))


def _summed(graph: GraphBuilder, values: list[Value]) -> Value:
    total, *others = values
    require(all(value.shape == total.shape for value in others))
    for value in others:
        total = graph.node(graph.dice.pick("Add", "Add", "Mul"), total, value)
    return total


def left_apart(graph: GraphBuilder, values: list[Value]) -> Value:
    graph.outputs += values[1:]
    return values[0]
