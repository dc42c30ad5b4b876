"""Steps that only move values."""

import math

from bot.graphs.fuzz.builder import GraphBuilder, Step, Value
from bot.graphs.fuzz.dice import Dice, Shape, require, with_size

_TO_THE_END = 2**63 - 1


def transpose(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank > 1)
    order = graph.dice.order(x.rank) if graph.dice.chance(0.9) else None
    return graph.node("Transpose", x, perm=order)


def reshape(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(x.rank)
    shape = list(dice.pick(_merged, _merged, _divided, _divided, _regrouped)(dice, x.shape))
    if dice.chance(0.25):
        shape[dice.randrange(len(shape))] = -1
    if shape[0] == x.shape[0] and dice.chance(0.2):
        shape[0] = 0
    return reshaped(graph, x, tuple(shape))


def reshaped(graph: GraphBuilder, x: Value, shape: Shape) -> Value:
    return graph.node("Reshape", x, graph.constant(shape))


def _merged(dice: Dice, shape: Shape) -> Shape:
    start = dice.axis(shape[:-1])
    end = dice.randint(start + 2, len(shape))
    return (*shape[:start], math.prod(shape[start:end]), *shape[end:])


def _divided(dice: Dice, shape: Shape) -> Shape:
    axis = dice.axis(shape, least=2)
    outer = dice.divisor(shape[axis])
    return (*shape[:axis], outer, shape[axis] // outer, *shape[axis + 1 :])


def _regrouped(dice: Dice, shape: Shape) -> Shape:
    rest = math.prod(shape)
    sizes = []
    for _ in range(dice.randint(1, 3)):
        sizes.append(dice.divisor(rest))
        rest //= sizes[-1]
    return (*sizes, rest)


def flatten(graph: GraphBuilder, x: Value) -> Value:
    return graph.node("Flatten", x, axis=graph.dice.randint(-x.rank, x.rank))


def squeeze(graph: GraphBuilder, x: Value) -> Value:
    ones = [axis for axis, size in enumerate(x.shape) if size == 1]
    require(ones)
    if graph.dice.chance(0.15):
        return graph.node("Squeeze", x)
    axes = [ones[place] for place in graph.dice.axes(len(ones))]
    return graph.with_list("Squeeze", x, "axes", graph.dice.each_maybe_negative(axes, x.rank), since=13)


def unsqueeze(graph: GraphBuilder, x: Value) -> Value:
    count = graph.dice.pick(1, 1, 2)
    rank = x.rank + count
    axes = graph.dice.sample(range(rank), count)
    return graph.with_list("Unsqueeze", x, "axes", graph.dice.each_maybe_negative(axes, rank), since=13)


def slice_(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    axes = dice.axes(x.rank)
    starts, ends, steps = zip(*(_span(dice, x.shape[axis]) for axis in axes), strict=True)
    lists = [starts, ends, dice.each_maybe_negative(axes, x.rank)]
    if set(steps) != {1}:
        lists.append(steps)
    return graph.node("Slice", x, *map(graph.constant, lists))


def _span(dice: Dice, size: int) -> tuple[int, int, int]:
    """A start, an end and a step that leave something."""
    first = dice.randrange(size)
    last = dice.randrange(first, size)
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
    if dice.chance(0.4):
        return [graph.node("Slice", x, *(graph.constant([number]) for number in (*span, axis))) for span in spans]
    sizes = [end - start for start, end in spans]
    attributes = {"axis": dice.maybe_negative(axis, x.rank)}
    if graph.opset < 13:
        return graph.multi_output_node("Split", count, [x], attributes | {"split": sizes})
    return graph.multi_output_node("Split", count, [x, graph.constant(sizes)], attributes)


def split(graph: GraphBuilder, x: Value) -> Value:
    parts = pieces(graph, x, graph.dice.axis(x.shape, least=2))
    graph.dice.shuffle(parts)
    graph.outputs += parts[1:]
    return parts[0]


def concat(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    axis = dice.axis(x.shape)
    parts = [x]
    for _ in range(dice.pick(1, 1, 2)):
        shape = with_size(x.shape, axis, dice.pick(x.shape[axis], dice.size()))
        parts.append(graph.operand(shape, x.dtype))
    dice.shuffle(parts)
    return graph.node("Concat", *parts, axis=dice.maybe_negative(axis, x.rank))


def expand(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    shape = [dice.pick(2, 3, 4) if size == 1 else dice.pick(size, size, 1) for size in x.shape]
    if 1 not in x.shape or dice.chance(0.3):
        shape.insert(0, dice.size())
    return graph.node("Expand", x, graph.constant(shape))


def tile(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank)
    return graph.node("Tile", x, graph.constant([graph.dice.pick(1, 1, 2, 3) for _ in x.shape]))


def pad(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    mode = dice.pick("constant", "constant", "constant", "reflect", "edge")
    axes = range(2, x.rank) if x.rank > 2 and dice.chance(0.5) else dice.axes(x.rank)
    pads = [0] * 2 * x.rank
    for axis in axes:
        most = min(2, x.shape[axis] - 1) if mode == "reflect" else 2
        pads[axis] = dice.randint(0, most)
        pads[axis + x.rank] = dice.randint(0, most)
    filler = graph.weight((), x.dtype) if mode == "constant" and dice.chance(0.3) else None
    return graph.node("Pad", x, graph.constant(pads), filler, mode=mode)


def gather(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    axis = dice.axis(x.shape)
    size = x.shape[axis]
    indices = graph.integers(dice.shape(dice.pick(0, 1, 1, 1, 2)), dice.pick(0, 0, -size), size)
    chosen = graph.constant(indices) if dice.chance(0.8) else graph.input_from(indices)
    return graph.node("Gather", x, chosen, axis=dice.maybe_negative(axis, x.rank))


def depth_to_space(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank == 4 and x.shape[1] % 4 == 0 and x.dtype == "float32")
    return graph.node("DepthToSpace", x, blocksize=2, mode=graph.dice.pick("DCR", "CRD"))


def space_to_depth(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank == 4 and x.shape[2] % 2 == x.shape[3] % 2 == 0 and x.dtype == "float32")
    return graph.node("SpaceToDepth", x, blocksize=2)


def upsample(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank >= 3 and graph.opset >= 13 and x.dtype in ("float32", "int32", "uint8"))
    scales = [1, 1, *(graph.dice.pick(1, 2, 2, 3) for _ in x.shape[2:])]
    attributes = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.node("Resize", x, None, graph.constant(scales, "float32"), **attributes)


VIEWS: tuple[Step, ...] = (transpose, transpose, transpose, reshape, reshape, reshape, flatten, squeeze, unsqueeze)
STEPS: tuple[Step, ...] = (
    *VIEWS, slice_, slice_, concat, concat, expand, expand, split, tile, pad, gather, gather,
    depth_to_space, space_to_depth, upsample,
)  # fmt: skip
