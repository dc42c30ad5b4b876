"""Seeded values that are valid for what each input is used for."""

import re
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from onnx import GraphProto, ValueInfoProto

from bot.core.errors import ModelError
from bot.graphs.inputs.graph import attribute, dtype_of, is_float, walk
from bot.graphs.inputs.trace import Shape, small_constants
from bot.tensors.values import Array

_CARRYING = {
    "Add", "Cast", "Clip", "Concat", "Expand", "Flatten", "Gather", "Identity", "Max", "Min", "Mul", "ReduceMax",
    "Reshape", "Slice", "Split", "Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze", "Where",
}  # fmt: skip
_MEASURING = {"Range", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "LSTM", "GRU", "RNN", "ReverseSequence"}
_LEAST_MAP = 16  # the side of a feature map whose size is free
# What the search may try in place of an input's first style.
ALTERNATIVES = {
    "integer": ("zeros", "ones", "lengths", "positions", "sampling rate", "flat shape"),
    "bool": ("zeros", "ones"),
    "float": ("positive", "ones"),
}
# By an input's name. The first match wins.
_NAMED = (
    ("bool", r"use_cache|training", "zeros"),
    ("any", r"padding_mask", "zeros"),
    ("any", r"mask", "ones"),
    ("integer", r"position|pos_id", "positions"),
    ("any", r"box|(^|_)rois?$", "boxes"),
    ("any", r"^sr$|sampl(e|ing)_rate", "sampling rate"),
    ("any", r"timestep|^t$", "timestep"),
    ("integer", r"(^|_)(len|lens|length|lengths)($|_)", "lengths"),
    ("integer", r"sizes?$|shape$", "image size"),
    ("float", r"speed|scale|temperature|ratio|sigma|guidance", "ones"),
)


@dataclass
class Use:
    table: int | None = None  # the fewest rows of any table that it indexes
    measures: bool = False  # it is compared with positions, as a length is
    boxes: float = 0  # it holds boxes, whose corners lie below this


@dataclass(frozen=True)
class Context:
    """Sizes of other inputs that values may have to agree with."""

    length: int
    past: int
    image: int


def find_uses(graph: GraphProto, shapes: Mapping[str, Shape]) -> dict[str, Use]:
    """Follow each integer input to the tables that it indexes."""
    uses = {item.name: Use() for item in graph.input}
    # By tensor: the inputs that it carries, and what was added to each.
    carried = {item.name: {item.name: 0} for item in graph.input if dtype_of(item).kind in "iu"}
    constants = small_constants(graph)

    def indexes(tensor: str, rows: object) -> None:
        for name, offset in carried.get(tensor, {}).items():
            limit = max(rows - offset, 1) if isinstance(rows, int) else 2
            uses[name].table = min(uses[name].table or limit, limit)

    for node in walk(graph.node):
        kind, inputs = node.op_type, [*node.input, *[""] * 8]
        if kind in ("Gather", "GatherElements", "GatherBlockQuantized") and (table := shapes.get(inputs[0])):
            indexes(inputs[1], table[attribute(node, "axis", 0) % len(table)])
        elif kind == "OneHot":
            indexes(inputs[0], constants.get(inputs[1], [None])[0])
        elif kind.endswith("EmbedLayerNormalization"):
            for ids, rows in ((0, 2), (1, 4)):
                indexes(inputs[ids], (shapes.get(inputs[rows]) or [None])[0])
        elif kind == "RoiAlign":
            image = shapes.get(inputs[0]) or [None]
            indexes(inputs[2], image[0] if isinstance(image[0], int) else 1)
            side = min((side for side in image[2:] if isinstance(side, int)), default=_LEAST_MAP)
            uses.get(inputs[1], Use()).boxes = side / (attribute(node, "spatial_scale") or 1)
        elif kind == "NonMaxSuppression" and inputs[0] in uses:
            uses[inputs[0]].boxes = 1
        elif kind in _MEASURING:
            for name in {name for tensor in node.input for name in carried.get(tensor, {})}:
                uses[name].measures = True
        if kind in _CARRYING:
            added = max(max(constants.get(name) or [0]) for name in node.input) if kind == "Add" else 0
            sources = node.input[:1] if kind in ("Gather", "Reshape", "Expand", "Slice", "Tile") else node.input
            passed = {name: offset + added for source in sources for name, offset in carried.get(source, {}).items()}
            carried |= dict.fromkeys(node.output, passed)
    return uses


def kind_of(item: ValueInfoProto) -> str:
    dtype = dtype_of(item)
    return (
        "float" if is_float(dtype) else "bool" if dtype.kind == "b" else "integer" if "int" in dtype.name else "other"
    )


def first_style(item: ValueInfoProto, shape: tuple[int, ...], use: Use) -> str:
    kind, single = kind_of(item), int(np.prod(shape)) == 1
    if kind == "other":
        return "words" if dtype_of(item).kind == "O" else "ones"
    if use.boxes and shape[-1:] == (4,):
        return "boxes"
    for wanted, pattern, style in _NAMED:
        if (
            wanted in ("any", kind)
            and re.search(pattern, item.name.lower())
            and (style != "boxes" or shape[-1:] == (4,))
        ):
            return style
    if kind == "float":
        return "ones" if single else "normal"
    if kind == "bool":
        return "zeros" if single else "ones"
    if use.table:
        return "boxes" if len(shape) == 3 and shape[-1] == 4 else "indices"
    if dtype_of(item).itemsize == 1:
        return "bytes"
    return "lengths" if use.measures and len(shape) <= 1 else "ones"


def make(item: ValueInfoProto, shape: tuple[int, ...], style: str, use: Use, context: Context) -> Array:
    """The same name, shape and style always give the same values."""
    random, dtype = np.random.default_rng(zlib.crc32(item.name.encode())), dtype_of(item)
    fills = {
        "zeros": 0,
        "ones": 1,
        "lengths": context.length,
        "sampling rate": 16000,
        "timestep": min(use.table or 501, 501) - 1,
        "image size": context.image or 32,
        "words": "word",
    }
    data: Any
    if style in fills:
        data = np.full(shape, fills[style])
    elif style == "positions":
        data = np.broadcast_to(np.arange(shape[-1]) if shape else 0, shape) + context.past
        data = data % use.table if use.table else data
    elif style == "boxes":  # x0 <= x1 and y0 <= y1, so that widths and heights index tables too
        corners = random.random((*shape[:-1], 2, 2)) * (
            (use.boxes or 1) if is_float(dtype) else min(use.table or 1000, 1000)
        )
        data = np.sort(corners, axis=-2).reshape(shape)
    elif style == "flat shape":  # any tensor can be reshaped to it
        data = np.ones(shape)
        data.flat[-1:] = -1
    elif style == "indices":
        data = random.integers(0, min(use.table or 2, np.iinfo(dtype).max), shape)
    elif style == "bytes":
        data = random.integers(0, 128 if dtype.kind in "iu" else 2, shape)
    else:
        data = random.uniform(0.1, 1, shape) if style == "positive" else random.standard_normal(shape)
    return np.asarray(data).astype(dtype)


def from_settings(item: ValueInfoProto, shape: tuple[int, ...], value: Any) -> Array:
    try:
        data = np.array(value, dtype_of(item))
        return data.reshape(shape) if data.size == np.prod(shape) else np.broadcast_to(data, shape).copy()
    except (ValueError, TypeError, OverflowError) as error:
        detail = f"The value for {item.name!r} must be one {dtype_of(item)}, or fill the shape {list(shape)}."
        raise ModelError("A value in the settings does not fit its input", detail, blame="setup") from error
