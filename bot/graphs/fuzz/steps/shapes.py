"""Steps that compute with a tensor's shape, as exporters write them for a free first dimension."""

import numpy as np
from onnx import numpy_helper

from bot.graphs.fuzz.building.builder import Form, GraphBuilder, Step
from bot.graphs.fuzz.building.dice import require
from bot.graphs.fuzz.building.values import Value


def _first_size(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank > 1 and graph.opset >= 13)
    return graph.node("Gather", graph.node("Shape", x), graph.constant([0]))


def _as_long_as(graph: GraphBuilder, x: Value, *others: int) -> Value:
    return graph.node("Concat", _first_size(graph, x), graph.constant(others), axis=0)


def _flatten(graph: GraphBuilder, x: Value) -> Value:
    return graph.declared("Reshape", [x, _as_long_as(graph, x, -1)], Form((x.shape[0], x.size // x.shape[0]), x.dtype))[
        0
    ]


def _add_expanded(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank)
    weight = graph.weight(x.shape[1:], x.dtype)
    return graph.node("Add", x, *graph.declared("Expand", [weight, graph.node("Shape", x)], Form(x.shape, x.dtype)))


def _add_filled(graph: GraphBuilder, x: Value) -> Value:
    value = numpy_helper.from_array(graph.noise.ordinary((1,), x.dtype))
    filled = graph.declared("ConstantOfShape", [graph.node("Shape", x)], Form(x.shape, x.dtype), value=value)
    return graph.node("Add", x, *filled)


def _rows_of_a_table(graph: GraphBuilder, x: Value) -> Value:
    """Slice as many rows from a weight as `x` has. One, two or three of Slice's lists are computed."""
    dice = graph.dice
    end = _first_size(graph, x)
    zero = graph.node("Sub", end, end)
    start, axes = dice.pick((graph.constant([0]),) * 2, (zero, graph.constant([0])), (zero, zero))
    table = graph.weight((8, *x.shape[1:]), x.dtype)
    return graph.declared("Slice", [table, start, end, axes], Form(x.shape, x.dtype))[0]


def _resize(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank == 4 and x.dtype == "float32")
    sizes = (x.shape[1], 2 * x.shape[2], 2 * x.shape[3])
    inputs = [x, None, None, _as_long_as(graph, x, *sizes)]
    how = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.declared("Resize", inputs, Form((x.shape[0], *sizes), x.dtype), **how)[0]


def _one_hot(graph: GraphBuilder, x: Value) -> Value:
    require(x.rank and x.dtype == "float32")
    indices = graph.input_from(graph.noise.integers(x.shape[:1], 0, 3))
    return graph.node("OneHot", indices, depth=3, values=np.array([0.5, 2], np.float32))


STEPS: tuple[Step, ...] = (_flatten, _add_expanded, _add_filled, _rows_of_a_table, _rows_of_a_table, _resize, _one_hot)
