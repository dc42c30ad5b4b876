"""Operators that only move values, or make them from a shape."""

import math

import numpy as np
from onnx import numpy_helper

from bot.graphs.fuzz.building.builder import Form, GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import Dice, Shape, require, with_size
from bot.graphs.fuzz.building.values import Value, type_number

_TO_THE_END = 2**63 - 1


def transpose(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank > 1 or graph.is_thorough)
    order = graph.dice.order(x.rank) if x.rank and graph.dice.chance(0.9) else None
    return graph.node(operator, x, perm=order)


def reshape(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    if not x.size:
        return graph.node(operator, x, shape=dice.sample([0, dice.size()], 2), allowzero=1)
    shape = list(dice.pick(_merged, _merged, _divided, _divided, regrouped)(dice, x.shape))
    if dice.chance(0.25):
        shape[dice.randrange(len(shape))] = -1
    if shape[:1] == list(x.shape[:1]) and dice.chance(0.2):
        shape[0] = 0
    if x.size == 1 and dice.chance(0.3):
        shape = []
    return graph.node(operator, x, shape=shape)


def _merged(dice: Dice, shape: Shape) -> Shape:
    start = dice.axis(shape[:-1])
    end = dice.between(start + 2, len(shape))
    return (*shape[:start], math.prod(shape[start:end]), *shape[end:])


def _divided(dice: Dice, shape: Shape) -> Shape:
    axis = dice.axis(shape, least=2)
    outer = dice.divisor(shape[axis])
    return (*shape[:axis], outer, shape[axis] // outer, *shape[axis + 1 :])


def regrouped(dice: Dice, shape: Shape) -> Shape:
    """Any shape that has as many elements."""
    rest = math.prod(shape)
    sizes = []
    for _ in range(dice.between(1, 3)):
        sizes.append(dice.divisor(rest))
        rest //= sizes[-1]
    return (*sizes, rest)


def flatten(graph: GraphBuilder, x: Value, operator: str) -> Value:
    return graph.node(operator, x, axis=graph.dice.between(-x.rank, x.rank))


def squeeze(graph: GraphBuilder, x: Value, operator: str) -> Value:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    require(ones)
    axes = graph.dice.each_maybe_negative([ones[place] for place in graph.dice.axes(len(ones))], x.rank)
    return graph.node(operator, x, axes=None if graph.dice.chance(0.15) else axes)


def unsqueeze(graph: GraphBuilder, x: Value, operator: str) -> Value:
    count = graph.dice.pick(1, 1, 2)
    rank = x.rank + count
    axes = graph.dice.sample(range(rank), count)
    return graph.node(operator, x, axes=graph.dice.each_maybe_negative(axes, rank))


def slice_(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    axes = dice.axes(x.rank)
    starts, ends, steps = zip(*(_span(graph, x.shape[axis]) for axis in axes), strict=True)
    may_omit_axes = axes == list(range(len(axes))) and dice.chance(0.2)
    return graph.node(
        operator,
        x,
        starts=starts,
        ends=ends,
        axes=None if may_omit_axes else dice.each_maybe_negative(axes, x.rank),
        steps=None if set(steps) == {1} else steps,
    )


def _span(graph: GraphBuilder, size: int) -> tuple[int, int, int]:
    """A start, an end and a step. They mostly leave something, and lie inside the axis."""
    dice = graph.dice
    if graph.is_thorough and dice.chance(0.3):
        return dice.between(-size - 2, size + 2), dice.between(-size - 2, size + 2), dice.pick(1, 2, -1, -2, 5)
    first = dice.between(0, size - 1)
    last = dice.between(first, size - 1)
    if dice.chance(0.1):
        return last, first - 1 - size, -dice.pick(1, 1, 2)
    end = _TO_THE_END if last == size - 1 and dice.chance(0.3) else last + 1
    return dice.maybe_negative(first, size), end, dice.pick(1, 1, 1, 1, 1, 2, 3)


def pieces(graph: GraphBuilder, x: Value, axis: int) -> list[Value]:
    """The value in two or three parts, by one Split or by a Slice for each."""
    dice = graph.dice
    size = x.shape[axis]
    count = min(size, dice.pick(2, 2, 3))
    cuts = sorted(dice.sample(range(1, size), count - 1))
    if size % count == 0 and dice.chance(0.8):
        cuts = list(range(size // count, size, size // count))
    spans = list(zip([0, *cuts], [*cuts, size], strict=True))
    if not graph.is_thorough and dice.chance(0.4):
        return [graph.node("Slice", x, starts=[start], ends=[end], axes=[axis]) for start, end in spans]
    how: dict[str, object] = {"split": [end - start for start, end in spans]}
    if graph.is_thorough and dice.chance(0.4):
        how = {"num_outputs": count} if graph.opset >= 18 else {}
    return graph.node_with_outputs("Split", count, x, axis=dice.maybe_negative(axis, x.rank), **how)


def split(graph: GraphBuilder, x: Value, _: str) -> Value:
    parts = pieces(graph, x, graph.dice.axis(x.shape, least=2))
    graph.dice.shuffle(parts)
    graph.outputs += parts[1:]
    return parts[0]


def concat(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    axis = dice.axis(x.shape)
    parts = [x]
    for _ in range(dice.pick(1, 1, 2)):
        shape = with_size(x.shape, axis, dice.pick(x.shape[axis], dice.size()))
        parts.append(graph.operand(shape, x.dtype))
    dice.shuffle(parts)
    return graph.node(operator, *parts, axis=dice.maybe_negative(axis, x.rank))


def expand(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    shape = [dice.pick(2, 3, 4) if size == 1 else dice.pick(size, size, 1) for size in x.shape]
    if graph.is_thorough and dice.chance(0.2):
        shape = shape[1:]
    elif 1 not in x.shape or dice.chance(0.3):
        shape.insert(0, dice.size())
    return graph.node(operator, x, shape=shape)


def tile(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank)
    return graph.node(operator, x, repeats=[graph.dice.pick(1, 1, 2, 3) for _ in x.shape])


def pad(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    mode = dice.pick("constant", "constant", "constant", "reflect", "edge", *["wrap"] * graph.is_thorough)
    require(x.size or mode == "constant")
    axes = list(range(2, x.rank)) if x.rank > 2 and dice.chance(0.5) else dice.axes(x.rank)
    names_axes = graph.is_thorough and graph.opset >= 18 and dice.chance(0.4)
    least = -1 if graph.is_thorough and mode == "constant" and dice.chance(0.15) else 0
    pads = []
    for axis in 2 * (axes if names_axes else list(range(x.rank))):
        most = min(2, x.shape[axis] - 1) if mode in ("reflect", "wrap") else 2
        pads.append(dice.between(least, most) if axis in axes else 0)
    named: dict[str, object] = {"value": None}
    if mode == "constant" and dice.chance(0.3):
        filler = dice.pick(1.5, -1.5, -np.inf if graph.is_thorough else 0.5) if x.is_float else 1
        named["constant_value" if graph.opset >= 11 else "value"] = filler
    if names_axes:
        named["axes"] = dice.each_maybe_negative(axes, x.rank)
    return graph.node(operator, x, pads=pads, mode=mode, **named)


def blocks(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank == 4)
    side = graph.dice.pick(2, 2, 2, 3, 1)
    if operator == "SpaceToDepth":
        require(x.shape[2] % side == x.shape[3] % side == 0)
        return graph.node(operator, x, blocksize=side)
    require(x.shape[1] % side**2 == 0)
    return graph.node(operator, x, blocksize=side, mode=graph.dice.pick(None, "DCR", "CRD"))


def triangle(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank >= 2)
    return graph.node(operator, x, k=graph.dice.pick(None, *range(-4, 5)), upper=graph.dice.pick(None, 0, 1))


def reverse_sequence(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank >= 2)
    batch, time = graph.dice.order(2)
    lengths = graph.noise.integers((x.shape[batch],), graph.dice.pick(0, 1, 1), x.shape[time] + 1)
    return graph.node(operator, x, sequence_lens=lengths, batch_axis=batch, time_axis=time)


def eye_like(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dtype = graph.dice.pick(None, "float32", "int64", "int32")
    return graph.node(operator, x, dtype=dtype and type_number(dtype))


def constant(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add a Constant in one of its forms. A model with no input is no use, so it is chosen between with `x`."""
    data = graph.noise.ordinary(x.shape, x.dtype)
    named: dict[str, object] = {"value": numpy_helper.from_array(data)}
    if x.rank <= 1 and x.size and x.dtype in ("float32", "int64") and graph.dice.chance(0.7):
        named = {f"value_{'float' if x.is_float else 'int'}{'s' * x.rank}": data.tolist()}
    return graph.node("Where", graph.input(x.shape, "bool"), x, graph.node(operator, **named))


def constant_of_shape(graph: GraphBuilder, x: Value, operator: str) -> Value:
    value = numpy_helper.from_array(graph.noise.ordinary((1,), x.dtype))
    shape = graph.node("Shape", x, start=None, end=None) if graph.dice.chance(0.7) else graph.constant(x.shape)
    graph.schema(operator)
    (filled,) = graph.declared(operator, [shape], Form(x.shape, x.dtype), value=value)
    return graph.node("Where", graph.input(x.shape, "bool"), x, filled)


def range_(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    start = dice.between(-3, 3)
    delta = dice.pick(1, 2, 3, -1, -2, *[0.5, -0.75] * x.is_float)
    limit = start + dice.between(1, 7) * (1 if delta > 0 else -1)
    count = math.ceil((limit - start) / delta)
    graph.schema(operator)
    bounds = [graph.constant(number, x.dtype) for number in (start, limit, delta)]
    (numbers,) = graph.declared(operator, bounds, Form((count,), x.dtype))
    return graph.node("Add", numbers, graph.input((count,), x.dtype))


RECIPES: dict[str, Recipe] = {
    "Concat": concat,
    "Constant": constant,
    "ConstantOfShape": constant_of_shape,
    "DepthToSpace": blocks,
    "Expand": expand,
    "EyeLike": eye_like,
    "Flatten": flatten,
    "Pad": pad,
    "Range": range_,
    "Reshape": reshape,
    "ReverseSequence": reverse_sequence,
    "Slice": slice_,
    "SpaceToDepth": blocks,
    "Split": split,
    "Squeeze": squeeze,
    "Tile": tile,
    "Transpose": transpose,
    "Trilu": triangle,
    "Unsqueeze": unsqueeze,
}
