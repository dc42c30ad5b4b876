"""Generating a seed's model: a few chains of steps, or a few single operators."""

from collections.abc import Sequence

from bot.graphs.fuzz import arithmetic, layout, operators, patterns, products
from bot.graphs.fuzz.builder import Generated, GraphBuilder, Step, Value
from bot.graphs.fuzz.dice import Dice

_OPSETS = (13, 14, 17, 17, 18, 19, 21)
_OLD_OPSET = 11
_SHARE_OF_SINGLE_OPERATORS = 0.25
_MOST_INPUT_ELEMENTS = 400
_TRIES = 30
_PARTS = 3
# A kind of step is drawn first, so that adding a step to one kind does not thin out the others.
_KINDS: tuple[Sequence[Step], ...] = (
    *[layout.STEPS] * 6,
    *[arithmetic.POINTWISE] * 4,
    *[products.STEPS] * 3,
    *[(patterns.branches,)] * 4,
    *[arithmetic.REDUCING] * 2,
    (*patterns.STEPS, *[products.quantized_product] * 5),
)
_OF_ANY_TYPE = (*operators.STEPS, *layout.STEPS[len(layout.VIEWS) - 4 :], arithmetic.clip, arithmetic.where)
_OF_FLOAT32 = (*products.STEPS, products.pool, products.pool, arithmetic.reduce, arithmetic.softmax)


def generate(seed: int) -> Generated:
    """Generate a model of independent parts, which share the cost of running references and starting a compiler."""
    dice = Dice(seed)
    has_single_operators = dice.chance(_SHARE_OF_SINGLE_OPERATORS)
    opset = dice.pick(_OLD_OPSET, *_OPSETS) if has_single_operators else dice.choice(_OPSETS)
    make_part = _single_operator if has_single_operators else _chain
    graph = GraphBuilder(seed, dice, opset)
    parts = 0
    while parts < _PARTS:
        parts += graph.add_part(make_part)
    return graph.finish()


def _first_input(graph: GraphBuilder, dtype: str) -> Value:
    while True:
        candidate = Value("", graph.dice.shape(), dtype)
        if candidate.size <= _MOST_INPUT_ELEMENTS:
            return graph.input(candidate.shape, dtype)


def _single_operator(graph: GraphBuilder) -> Value | None:
    """Add one operator. It is drawn before its input, so that one which few inputs fit is no rarer than the rest."""
    step = graph.dice.choice(_OF_ANY_TYPE + _OF_FLOAT32)
    for _ in range(_TRIES):
        dtype = "float32" if step in _OF_FLOAT32 else graph.dice.choice(operators.TYPES)
        if result := graph.attempt(step, _first_input(graph, dtype)):
            return result
    return None


def _chain(graph: GraphBuilder) -> Value | None:
    last = _first_input(graph, "float32")
    for _ in range(graph.dice.randint(2, 5)):
        result = _next(graph, last)
        if result is None:
            return None
        if last in graph.results and graph.dice.chance(0.05):  # a rewrite must keep what another node still reads
            graph.outputs.append(last)
        last = result
    return last


def _next(graph: GraphBuilder, x: Value) -> Value | None:
    for _ in range(_TRIES):
        step = graph.dice.choice(graph.dice.choice(_KINDS))
        if result := graph.attempt(step, x):
            return result
    return None
