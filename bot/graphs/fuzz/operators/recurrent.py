"""RNN, GRU and LSTM, in the forms that onnx's evaluator runs too."""

from bot.graphs.fuzz.building.builder import GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import Shape, require
from bot.graphs.fuzz.building.values import Value

_GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
_MOST_STEPS = 2  # MIGraphX unrolls them, and its optimizer is slow on many nodes
_PEEPHOLES = 3


def recurrent(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank == 3 and x.shape[0] <= _MOST_STEPS and 0 < x.size <= 100)
    _, batch, width = x.shape
    hidden = dice.pick(1, 2, 3)
    rows = _GATES[operator] * hidden
    direction = dice.pick(None, "forward", "reverse", "bidirectional")
    directions = 2 if direction == "bidirectional" else 1

    def sometimes(*shape: int) -> Value | None:
        whole: Shape = (directions, *shape)
        return graph.operand(whole, x.dtype) if dice.chance(0.5) else None

    optional = {"B": sometimes(2 * rows), "initial_h": sometimes(batch, hidden)}
    if operator == "LSTM":
        optional |= {"initial_c": sometimes(batch, hidden), "P": sometimes(_PEEPHOLES * hidden)}
    weights = [graph.weight((directions, rows, columns), x.dtype) for columns in (width, hidden)]
    return graph.node(operator, x, *weights, hidden_size=hidden, direction=direction, clip=None, **optional)


RECIPES: dict[str, Recipe] = dict.fromkeys(_GATES, recurrent)
