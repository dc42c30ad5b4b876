"""Groups of nodes that an optimizer looks for: parallel branches, attention and normalization."""

import math

from bot.graphs.fuzz import arithmetic, layout, products
from bot.graphs.fuzz.builder import GraphBuilder, Step, Value
from bot.graphs.fuzz.dice import require, with_size

_EPSILON = 1e-3
_MASKED = -10000
_IN_BRANCHES = (
    *layout.VIEWS, layout.expand, layout.expand, layout.slice_, layout.concat, layout.gather,
    *arithmetic.POINTWISE, arithmetic.reduce, products.matmul, products.matmul, products.conv, products.conv,
)  # fmt: skip


def branches(graph: GraphBuilder, x: Value) -> Value:
    """Send parts of one value, or similar values, through parallel steps, and usually join the results."""
    dice = graph.dice
    values = dice.pick(_parts, _parts, _siblings, _copies)(graph, x)
    for _ in range(dice.pick(0, 1, 1, 1, 1, 2, 2)):
        step = dice.choice(_IN_BRANCHES)
        values = graph.apply_to_each(step, values) if dice.chance(0.75) else [step(graph, value) for value in values]
    require(set(values) <= set(graph.results))
    if dice.chance(0.25):
        dice.shuffle(values)
    return dice.pick(_joined, _joined, _joined, _summed, _left_apart)(graph, values)


def _parts(graph: GraphBuilder, x: Value) -> list[Value]:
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


def _left_apart(graph: GraphBuilder, values: list[Value]) -> Value:
    graph.outputs += values[1:]
    return values[0]


def attention(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.rank == 3)
    batch, length, width = x.shape
    heads = dice.pick(1, 2, 2, 3)
    depth = dice.pick(2, 4)
    projections = _projections(graph, x, heads * depth)
    query, key, value = (layout.reshaped(graph, part, (batch, length, heads, depth)) for part in projections)
    query = graph.node("Transpose", query, perm=[0, 2, 1, 3])
    key = graph.node("Transpose", key, perm=[0, 2, 3, 1])
    value = graph.node("Transpose", value, perm=[0, 2, 1, 3])
    scores = graph.node("Div", graph.node("MatMul", query, key), graph.constant(width * depth, x.dtype))
    weights = graph.node("Softmax", _masked(graph, scores), axis=-1)
    mixed = graph.node("Transpose", graph.node("MatMul", weights, value), perm=[0, 2, 1, 3])
    return layout.reshaped(graph, mixed, (batch, length, heads * depth))


def _projections(graph: GraphBuilder, x: Value, width: int) -> list[Value]:
    """Query, key and value: from three products, or cut from one."""
    if graph.dice.chance(0.5):
        return [graph.node("MatMul", x, graph.weight((x.shape[-1], width), x.dtype)) for _ in range(3)]
    packed = graph.node("MatMul", x, graph.weight((x.shape[-1], 3 * width), x.dtype))
    return graph.multi_output_node("Split", 3, [packed, graph.constant([width] * 3)], {"axis": -1})


def _masked(graph: GraphBuilder, scores: Value) -> Value:
    """Mask the scores by Add, by Where or not at all. Each row keeps its first score, so none is all masked."""
    shape = (*graph.dice.broadcastable(scores.shape[:-1]), scores.shape[-1])
    kept = graph.noise(shape, "bool")
    kept[..., 0] = True
    match graph.dice.pick("none", "add", "choose"):
        case "add":
            return graph.node("Add", scores, graph.input_from((~kept * _MASKED).astype(scores.dtype)))
        case "choose":
            return graph.node("Where", graph.input_from(kept), scores, graph.constant(_MASKED, scores.dtype))
    return scores


def normalization(graph: GraphBuilder, x: Value) -> Value:
    """Layer or RMS normalization, written out. The constant keeps the variance away from zero."""
    dice = graph.dice
    axis = dice.pick(x.rank - 1, x.rank - 1, dice.axis(x.shape))
    require(x.shape[axis] > 2)
    x = graph.node("Add", x, graph.weight(x.shape[axis:], x.dtype))
    axes = dice.pick([axis], [axis - x.rank], list(range(axis, x.rank)))
    if dice.chance(0.7):
        x = graph.node("Sub", x, arithmetic.reduced(graph, "ReduceMean", x, axes))
    squares = graph.node("Pow", x, graph.constant(2, x.dtype)) if dice.chance(0.6) else graph.node("Mul", x, x)
    variance = arithmetic.reduced(graph, "ReduceMean", squares, axes)
    deviation = graph.node("Sqrt", graph.node("Add", variance, graph.constant(_EPSILON, x.dtype)))
    normal = graph.node("Div", x, deviation)
    return arithmetic.affine(graph, normal) if dice.chance(0.5) else normal


def gelu(graph: GraphBuilder, x: Value) -> Value:
    error = graph.node("Erf", graph.node("Div", x, graph.constant(math.sqrt(2), x.dtype)))
    gate = graph.node("Add", error, graph.constant(1, x.dtype))
    return graph.node("Mul", graph.node("Mul", x, gate), graph.constant(0.5, x.dtype))


STEPS: tuple[Step, ...] = (attention, attention, normalization, normalization, gelu)
