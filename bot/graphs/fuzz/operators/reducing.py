"""Operators that reduce or normalize along some axes, and the losses."""

import math

from bot.graphs.fuzz.building.builder import Form, GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import require
from bot.graphs.fuzz.building.values import Value

_OF_WHOLE_NUMBERS = ("ReduceSum", "ReduceMax", "ReduceMin", "ReduceL1", "ReduceSumSquare", "ReduceProd")
# ONNX does not say how these round a whole number.
_OF_FLOATS = ("ReduceMean", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp")
_MOST_FACTORS = 6
_LEAST_TO_NORMALIZE = 3  # Fewer values may be so close that their variance is only rounding.


def reduce(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.is_float or operator in _OF_WHOLE_NUMBERS)
    require(x.rank or operator != "ReduceLogSumExp")  # onnx's evaluator refuses that
    axes = None if not x.rank or dice.chance(0.25 if graph.is_thorough else 0.05) else dice.axes(x.rank)
    if operator == "ReduceProd":
        require(math.prod(x.shape[axis] for axis in axes or range(x.rank)) <= _MOST_FACTORS)
    written = axes and dice.each_maybe_negative(axes, x.rank)
    if axes is None and graph.is_thorough and dice.chance(0.3):
        written = []
    return graph.node(operator, x, axes=written, keepdims=dice.pick(0, 1, None))


def softmax(graph: GraphBuilder, x: Value, operator: str) -> Value:
    axis = graph.dice.axis(x.shape, least=0 if graph.is_thorough else 2)
    may_omit_axis = x.rank > 1 and graph.is_thorough and graph.dice.chance(0.3)
    return graph.node(operator, x, axis=None if may_omit_axis else graph.dice.maybe_negative(axis, x.rank))


def cumulative_sum(graph: GraphBuilder, x: Value, operator: str) -> Value:
    return graph.node(operator, x, axis=graph.dice.maybe_negative(graph.dice.axis(x.shape), x.rank))


def batch_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank >= 2)
    channels = x.shape[1:2]
    scale, bias, mean = (graph.weight(channels, x.dtype) for _ in range(3))
    variance = graph.constant(graph.noise.positive(channels, x.dtype))
    return graph.node(operator, x, scale, bias, mean, variance, momentum=None)


def instance_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(math.prod(x.shape[2:]) >= _LEAST_TO_NORMALIZE)
    return graph.node(operator, x, graph.operand(x.shape[1:2], x.dtype), graph.operand(x.shape[1:2], x.dtype))


def group_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(math.prod(x.shape[2:]) >= _LEAST_TO_NORMALIZE)
    graph.schema(operator)
    inputs = [x, graph.operand(x.shape[1:2], x.dtype), graph.operand(x.shape[1:2], x.dtype)]
    return graph.declared(operator, inputs, Form(x.shape, x.dtype), num_groups=graph.dice.divisor(x.shape[1]))[0]


def layer_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    axis = dice.pick(x.rank - 1, dice.axis(x.shape))
    require(math.prod(x.shape[axis:]) >= _LEAST_TO_NORMALIZE)
    shape = dice.broadcastable(x.shape[axis:]) if graph.is_thorough and dice.chance(0.2) else x.shape[axis:]
    bias = graph.operand(shape, x.dtype) if dice.chance(0.5) else None
    return graph.node(operator, x, graph.operand(shape, x.dtype), bias, axis=dice.maybe_negative(axis, x.rank))


def mean_variance_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    axes = graph.dice.axes(x.rank)
    require(math.prod(x.shape[axis] for axis in axes) >= _LEAST_TO_NORMALIZE)
    graph.schema(operator)
    return graph.declared(operator, [x], Form(x.shape, x.dtype), axes=axes)[0]


def local_response_normalization(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank == 4 and x.size <= 200)  # onnx's evaluator is slow at it
    return graph.node(operator, x, size=graph.dice.pick(1, 3, 5))


def loss(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank >= 2 and 0 < x.size <= 200)
    classes = x.shape[1]
    labels = graph.noise.integers((x.shape[0], *x.shape[2:]), 0, classes)
    ignored = dice.pick(None, None, -1, classes - 1)
    if ignored is not None:
        require(labels.size > 1 and classes > 1)
        labels.flat[0] = ignored
        labels.flat[1] = 0  # the mean of no losses is not defined
    weights = graph.given(graph.noise.positive((classes,), x.dtype)) if dice.chance(0.5) else None
    reduction = dice.pick(None, "none", "sum", "mean")
    target = graph.input_from(labels.astype(dice.pick("int64", "int64", "int32")))
    return graph.node(operator, x, target, weights, reduction=reduction, ignore_index=ignored)


RECIPES: dict[str, Recipe] = {
    **dict.fromkeys((*_OF_WHOLE_NUMBERS, *_OF_FLOATS), reduce),
    **dict.fromkeys(("Softmax", "LogSoftmax", "Hardmax"), softmax),
    "BatchNormalization": batch_normalization,
    "CumSum": cumulative_sum,
    "GroupNormalization": group_normalization,
    "InstanceNormalization": instance_normalization,
    "LayerNormalization": layer_normalization,
    "LRN": local_response_normalization,
    "MeanVarianceNormalization": mean_variance_normalization,
    "NegativeLogLikelihoodLoss": loss,
    "SoftmaxCrossEntropyLoss": loss,
}
