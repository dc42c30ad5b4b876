"""Steps that only move values, and inputs that reach an operator through such a step."""

from bot.graphs.fuzz.building.builder import GraphBuilder, Step
from bot.graphs.fuzz.building.dice import require, with_size
from bot.graphs.fuzz.building.values import Value
from bot.graphs.fuzz.operators.catalog import one_of
from bot.graphs.fuzz.operators.layout import regrouped

view = one_of("Transpose Transpose Transpose Reshape Reshape Reshape Flatten Squeeze Unsqueeze")
move = one_of("Slice Slice Concat Concat Expand Expand Split Tile Pad Gather Gather DepthToSpace SpaceToDepth Resize")
STEPS: tuple[Step, ...] = (view, move)


def view_like(graph: GraphBuilder, x: Value) -> Value:
    """Add a view of a new input, with the shape and the type of `x`. Its values are not laid out as usual."""
    dice = graph.dice
    axis = dice.axis(x.shape, least=2)
    match dice.pick("transposed", "transposed", "sliced", "broadcast", "reshaped"):
        case "transposed":
            require(x.rank > 1)
            order = dice.order(x.rank)
            source = graph.input(tuple(x.shape[order.index(place)] for place in range(x.rank)), x.dtype)
            return graph.node("Transpose", source, perm=order)
        case "sliced":
            source = graph.input(with_size(x.shape, axis, x.shape[axis] + 2), x.dtype)
            return graph.node("Slice", source, starts=[1], ends=[x.shape[axis] + 1], axes=[axis])
        case "broadcast":
            return graph.node("Expand", graph.input(with_size(x.shape, axis, 1), x.dtype), shape=x.shape)
    return graph.node("Reshape", graph.input(regrouped(dice, x.shape), x.dtype), shape=x.shape)
