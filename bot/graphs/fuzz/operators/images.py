"""Operators that sample an image, or choose among boxes."""

import numpy as np

from bot.graphs.fuzz.building.builder import Form, GraphBuilder, Recipe
from bot.graphs.fuzz.building.dice import require
from bot.graphs.fuzz.building.values import UNKNOWN, Value

_MOST_ELEMENTS = 150  # onnx's evaluator takes each one in a loop of Python
_LEFT_OUT = dict.fromkeys(("antialias", "exclude_outside", "cubic_coeff_a", "extrapolation_value"))  # of Resize
_COORDINATES = ("half_pixel", "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric")


def resize(graph: GraphBuilder, x: Value, operator: str) -> Value:
    require(x.rank >= 2 and 0 < x.size <= _MOST_ELEMENTS)
    if graph.is_thorough and graph.opset >= 11 and graph.dice.chance(0.8):
        return _any_resize(graph, x)
    kept = max(x.rank - 2, 0) if x.rank != 3 else 2
    scales = [1] * kept + [graph.dice.pick(1, 2, 2, 3) for _ in x.shape[kept:]]
    if graph.opset < 11:
        return graph.node(operator, x, scales=scales, mode="nearest")
    how = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return graph.node(operator, x, scales=scales, **how, **_unused_roi(graph), **_LEFT_OUT, axes=None)


def _unused_roi(graph: GraphBuilder) -> dict[str, object]:
    return {"roi": np.zeros(0, np.float32)} if graph.opset < 13 else {}


def _any_resize(graph: GraphBuilder, x: Value) -> Value:
    """Resize the last two axes. `nearest` scales by powers of two, whose coordinates no rounding makes a tie."""
    dice = graph.dice
    require(x.rank in (2, 4) and min(x.shape[-2:]) > 1)
    mode = dice.pick("nearest", "linear", "linear", "cubic") if x.is_float else "nearest"
    coordinates = dice.pick(None, *_COORDINATES)
    require(mode != "nearest" or coordinates != "align_corners")
    factors = (1, 2, 4, 0.5) if mode == "nearest" else (1, 2, 3, 1.5, 0.5)
    scales = [dice.choice(factors) for _ in range(2)]
    sizes = [size * scale for size, scale in zip(x.shape[-2:], scales, strict=True)]
    require(all(size == int(size) and size > 1 for size in sizes))
    names_axes = graph.opset >= 18 and dice.chance(0.2)
    kept = () if names_axes else x.shape[:-2]
    named = {"scales": [1] * len(kept) + scales, **_unused_roi(graph)}
    if dice.chance(0.5):
        named |= {"sizes": [*kept, *sizes], "scales": np.zeros(0, np.float32) if graph.opset < 13 else None}
    axes = dice.each_maybe_negative(range(x.rank - 2, x.rank), x.rank) if names_axes else None
    return graph.node(
        "Resize", x, mode=mode, coordinate_transformation_mode=coordinates, axes=axes, **_LEFT_OUT, **named
    )


def grid_sample(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank == 4 and 0 < x.size <= _MOST_ELEMENTS and min(x.shape[2:]) > 1)
    require(x.shape[0] * x.shape[1] <= 2)  # MIGraphX makes nodes for each value, and its optimizer is slow on many
    points = 0.637 * graph.noise.ordinary((x.shape[0], *dice.sample([1, 2], 2), 2))
    words = ("linear", "nearest", "cubic") if graph.opset >= 20 else ("bilinear", "nearest", "bicubic")
    return graph.node(operator, x, graph.input_from(points.astype(x.dtype)), mode=dice.pick(None, *words))


def roi_align(graph: GraphBuilder, x: Value, operator: str) -> Value:
    dice = graph.dice
    require(x.rank == 4 and 0 < x.size <= _MOST_ELEMENTS and min(x.shape[2:]) > 1)
    count = dice.pick(1, 2, 3)
    corners = 0.437 * graph.noise.positive((count, 2))
    boxes = np.concatenate([corners, corners + 0.937 * graph.noise.positive((count, 2))], axis=1)
    coordinates = dice.pick(None, "half_pixel", "output_half_pixel") if graph.opset >= 16 else None
    return graph.node(
        operator,
        x,
        graph.given(boxes.astype(x.dtype)),
        graph.given(graph.noise.integers((count,), 0, x.shape[0])),
        mode=dice.pick(None, "avg"),  # ONNX Runtime warns that its `max` is wrong
        output_height=dice.pick(1, 2, 3),
        output_width=dice.pick(1, 2),
        sampling_ratio=dice.pick(None, 1, 2),
        spatial_scale=dice.pick(None, 0.5),
        coordinate_transformation_mode=coordinates,
    )


def suppression(graph: GraphBuilder, x: Value, operator: str) -> Value:
    """Add a NonMaxSuppression whose scores all differ."""
    dice = graph.dice
    require(graph.is_thorough and x.dtype == "float32")
    graph.schema(operator)
    batch, classes, count = dice.pick(1, 2), dice.pick(1, 2), dice.between(2, 6)
    corners = graph.noise.positive((batch, count, 2))
    boxes = np.concatenate([corners, corners + graph.noise.positive((batch, count, 2))], axis=2)
    ranks = np.reshape(dice.order(batch * classes * count), (batch, classes, count))
    scores = ((ranks + 1) / (ranks.size + 1)).astype(np.float32)
    limits = [graph.constant([dice.between(1, 4)]), graph.constant([0.317], "float32")]
    limits += [graph.constant([0.1371], "float32")] * dice.chance(0.5)
    inputs = [graph.input_from(boxes), graph.input_from(scores), *limits]
    return graph.declared(operator, inputs, Form((UNKNOWN, 3), "int64"), center_point_box=dice.pick(None, 1))[0]


RECIPES: dict[str, Recipe] = {
    "GridSample": grid_sample,
    "NonMaxSuppression": suppression,
    "Resize": resize,
    "RoiAlign": roi_align,
    "Upsample": resize,
}
