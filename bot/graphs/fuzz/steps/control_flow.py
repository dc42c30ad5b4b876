"""If, Loop and Scan, whose subgraphs read values of the graph around them."""

import numpy as np

from bot.graphs.fuzz.building.builder import Form, GraphBuilder, Step
from bot.graphs.fuzz.building.dice import UnfitError, require
from bot.graphs.fuzz.building.values import Value, type_number
from bot.graphs.fuzz.operators.catalog import one_of
from bot.graphs.fuzz.steps import arithmetic, views

_TRIES = 8
_MOST_TRIPS = 3
_FIRST_OPSET = 11  # from which branches and bodies have their present rules


def _alike(graph: GraphBuilder, x: Value, *, may_nest: bool) -> Value:
    """Take a step that keeps the shape and the type."""
    steps = [*arithmetic.POINTWISE, arithmetic.with_its_reduction, views.view, views.view, one_of("MatMul Gather")]
    steps += [branch] * 2 * may_nest

    def step(graph: GraphBuilder, x: Value) -> Value:
        result = graph.dice.choice(steps)(graph, x)
        require((result.shape, result.dtype) == (x.shape, x.dtype))
        return result

    for _ in range(_TRIES):
        if result := graph.attempt(step, x):
            return result
    raise UnfitError


def _condition(graph: GraphBuilder, x: Value) -> Value:
    if x.is_exact and x.rank and graph.dice.chance(0.25):
        return graph.node("Greater", graph.node("ReduceMax", x, keepdims=0), graph.weight((), x.dtype))
    return graph.given(graph.noise.ordinary(graph.dice.pick((), (), (1,)), "bool"))


def _fresh(graph: GraphBuilder, shape: tuple[int, ...], dtype: str) -> Value:
    return graph.new_value("b", Form(shape, dtype), is_exact=False)


def branch(graph: GraphBuilder, x: Value) -> Value:
    dice = graph.dice
    require(graph.opset >= _FIRST_OPSET)
    count = dice.pick(1, 1, 2)
    condition = _condition(graph, x)
    source = dice.pick(x, x, graph.operand(x.shape, x.dtype))

    def results() -> list[Value]:
        first = _alike(graph, dice.pick(x, source), may_nest=dice.chance(0.3))
        return [first, *(_alike(graph, dice.pick(x, first), may_nest=False) for _ in range(count - 1))]

    bodies = {name: graph.subgraph([], results) for name in ("then_branch", "else_branch")}
    first, *others = graph.declared("If", [condition], *[Form(x.shape, x.dtype)] * count, **bodies)
    graph.outputs += others
    return first


def _advanced(graph: GraphBuilder, state: Value, other: Value) -> Value:
    """The next state of a loop. It adds, since a product that is taken again and again overflows."""
    state = graph.node(graph.dice.pick("Add", "Sub"), state, other)
    return _alike(graph, state, may_nest=True) if graph.dice.chance(0.5) else state


def loop(graph: GraphBuilder, x: Value) -> Value:
    """Add a Loop. Its scan output is a vector, which is all that onnx's evaluator stacks rightly."""
    dice = graph.dice
    require(graph.opset >= _FIRST_OPSET and x.dtype != "float16")
    scans = dice.chance(0.4)
    trips = dice.between(1 if scans else 0, _MOST_TRIPS)
    ends_early = not scans and dice.chance(0.3)
    number, going = graph.new_value("b", Form((), "int64")), graph.new_value("b", Form((), "bool"))
    state = _fresh(graph, x.shape, x.dtype)
    outer = dice.pick(x, graph.operand(dice.broadcastable(x.shape), x.dtype))

    def results() -> list[Value]:
        goes_on = graph.node("Less", number, graph.constant(1)) if ends_early else graph.node("Identity", going)
        addend = graph.node("Cast", number, to=type_number(x.dtype)) if dice.chance(0.3) else outer
        advanced = _advanced(graph, state, addend)
        return [goes_on, advanced, *([graph.node("Reshape", advanced, shape=[-1])] if scans else [])]

    count = graph.constant(trips) if scans else graph.given(np.array(trips, np.int64))
    forms = [Form(x.shape, x.dtype), Form((trips, x.size), x.dtype)][: 1 + scans]
    body = graph.subgraph([number, going, state], results)
    last, *scanned = graph.declared("Loop", [count, graph.given(np.array(True)), x], *forms, body=body)
    graph.outputs += scanned
    return last


def scan(graph: GraphBuilder, x: Value) -> Value:
    require(graph.opset >= _FIRST_OPSET and x.rank > 1 and x.shape[0] <= _MOST_TRIPS)
    state, row = (_fresh(graph, x.shape[1:], x.dtype) for _ in range(2))
    first_state = graph.operand(state.shape, x.dtype)

    def results() -> list[Value]:
        advanced = _advanced(graph, state, row)
        return [advanced, _alike(graph, graph.dice.pick(advanced, row), may_nest=False)]

    forms = (Form(state.shape, x.dtype), Form(x.shape, x.dtype))
    last, rows = graph.declared(
        "Scan", [first_state, x], *forms, body=graph.subgraph([state, row], results), num_scan_inputs=1
    )
    graph.outputs.append(last)
    return rows


STEPS: tuple[Step, ...] = (branch, branch, loop, scan)
