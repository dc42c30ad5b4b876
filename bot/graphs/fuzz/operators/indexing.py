"""Operators that read, write or give indices."""

import numpy as np

from bot.graphs.fuzz.building.builder import SMALL, Form, GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import Shape, require, with_size
from bot.graphs.fuzz.building.schemas import FIRST_OPSET_WITH_NEGATIVE_AXES
from bot.graphs.fuzz.building.values import UNKNOWN, Value
from bot.tensors.values import Array


def _some_negative(graph: GraphBuilder, indices: Array, size: int) -> Array:
    if graph.opset < FIRST_OPSET_WITH_NEGATIVE_AXES or graph.dice.chance(0.65):
        return indices
    return np.asarray(indices - size * graph.noise.integers(indices.shape, 0, 2))


def _indices(graph: GraphBuilder, shape: Shape, size: int) -> Array:
    return _some_negative(graph, graph.noise.integers(shape, 0, size), size)


def _of_either_type(graph: GraphBuilder, indices: Array) -> Value:
    return graph.given(indices.astype(graph.dice.pick("int64", "int64", "int32")))


def gather(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    axis = dice.axis(x.shape)
    indices = _indices(graph, dice.shape(dice.pick(0, 1, 1, 1, 2)), x.shape[axis])
    return graph.node(operator, x, _of_either_type(graph, indices), axis=dice.maybe_negative(axis, x.rank))


def gather_elements(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.size <= SMALL)
    axis = dice.axis(x.shape)
    indices = _indices(graph, with_size(x.shape, axis, dice.size()), x.shape[axis])
    return graph.node(operator, x, _of_either_type(graph, indices), axis=dice.maybe_negative(axis, x.rank))


def gather_nd(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.size <= SMALL)
    batch = dice.between(0, min(x.rank - 1, 2)) if graph.opset >= 12 else 0
    depth = dice.between(1, x.rank - batch)
    shape = (*x.shape[:batch], *dice.shape(dice.pick(0, 1, 1, 2)))
    columns = [_indices(graph, shape, size) for size in x.shape[batch : batch + depth]]
    return graph.node(operator, x, graph.given(np.stack(columns, -1)), batch_dims=batch or None)


def _reduction(graph: GraphBuilder, x: Value) -> str | None:
    if graph.opset < 16 or x.dtype == "bool":
        return None
    return graph.dice.pick(None, "none", "add", "mul", "max", "min")


def scatter_elements(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add a ScatterElements. It writes an element twice only if it reduces."""
    dice = graph.dice
    require(x.size <= SMALL)
    axis = dice.axis(x.shape)
    reduction = _reduction(graph, x)
    outer = tuple(dice.pick(size, size, dice.between(1, size)) for size in x.shape)
    shape = with_size(outer, axis, 1 if reduction in (None, "none") else dice.pick(1, 2))
    indices = _of_either_type(graph, _indices(graph, shape, x.shape[axis]))
    updates = graph.operand(shape, x.dtype)
    return graph.node(operator, x, indices, updates, axis=dice.maybe_negative(axis, x.rank), reduction=reduction)


def scatter_nd(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(0 < x.size <= SMALL)
    depth = dice.between(1, x.rank)
    places = list(np.ndindex(*x.shape[:depth]))
    chosen = np.array(dice.sample(places, dice.between(1, min(len(places), 6))), np.int64)
    indices = np.stack([_some_negative(graph, chosen[:, axis], x.shape[axis]) for axis in range(depth)], -1)
    leading = dice.pick((len(indices),), (1, len(indices)), (len(indices), 1))
    updates = graph.operand((*leading, *x.shape[depth:]), x.dtype)
    return graph.node(
        operator, x, graph.given(indices.reshape(*leading, depth)), updates, reduction=_reduction(graph, x)
    )


def one_hot(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    depth = dice.size()
    indices = graph.input_from(_indices(graph, x.shape, depth))
    values = graph.operand((2,), x.dtype)
    return graph.node(operator, indices, depth=depth, values=values, axis=dice.between(-1, x.rank))


def top_k(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    axis = dice.axis(x.shape, least=max(x.shape, default=0) if x.size > SMALL else 0)
    count = dice.between(1, min(x.shape[axis], dice.pick(8, 8, 300)))
    return graph.node(operator, x, k=[count], axis=dice.maybe_negative(axis, x.rank))


def non_zero(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(graph.is_thorough and x.rank and x.size <= SMALL)
    graph.schema(operator)
    data = graph.noise.ordinary(x.shape, x.dtype) * graph.noise.ordinary(x.shape, "bool")
    return graph.declared(operator, [graph.input_from(data.astype(x.dtype))], Form((x.rank, UNKNOWN), "int64"))[0]


def unique(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(graph.is_thorough and x.size <= SMALL)
    graph.schema(operator)
    axis = dice.pick(None, dice.axis(x.shape))
    data = graph.input_from(graph.noise.integers(x.shape, 1, 3, x.dtype))
    values = Form((UNKNOWN,) if axis is None else with_size(x.shape, axis, UNKNOWN), x.dtype)
    further = [Form((UNKNOWN,), "int64")] * dice.pick(0, 3)
    first, *others = graph.declared(operator, [data], values, *further, axis=axis)
    graph.outputs += others
    return first


RECIPES: dict[str, Recipe] = {
    "Gather": gather,
    "GatherElements": gather_elements,
    "GatherND": gather_nd,
    "NonZero": non_zero,
    "OneHot": one_hot,
    "Scatter": scatter_elements,
    "ScatterElements": scatter_elements,
    "ScatterND": scatter_nd,
    "TopK": top_k,
    "Unique": unique,
}
