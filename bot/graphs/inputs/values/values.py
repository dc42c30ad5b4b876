"""Seeded values that are valid for what each input is used for."""

import re
import zlib
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from onnx import ValueInfoProto

from bot.core.errors import ModelError
from bot.graphs.inputs.values.uses import Part, Use
from bot.graphs.model.graph import dtype_of, is_float
from bot.tensors.values import Array

# How an input's values are made up. results.jsonl gives these words as the input's `values`.
Style = Literal[
    "blocks", "boxes", "bright", "bytes", "flat shape", "image size", "indices", "lengths", "loud", "normal", "ones",
    "positions", "positive", "quiet", "sampling rate", "timestep", "trips", "varied", "words", "zeros",
]  # fmt: skip
ElementKind = Literal["float", "bool", "integer", "other"]

# What the search may try in place of an input's first style, likeliest first.
OTHER_STYLES: dict[ElementKind, tuple[Style, ...]] = {
    "integer": ("zeros", "ones", "lengths", "positions", "sampling rate", "flat shape"),
    "bool": ("zeros", "ones"),
    "float": ("positive", "loud", "blocks", "bright", "ones"),
    "other": (),
}
# The styles to try where noise gives flat or empty outputs, as it does in a detector.
LIVELIER_STYLES: tuple[Style, ...] = ("blocks", "loud", "quiet", "positive", "bright")


@dataclass(frozen=True, kw_only=True)
class _NameRule:
    pattern: str
    style: Style
    only_for: ElementKind | None = None


# The style that an input's name suggests. The first match wins.
_NAME_RULES = (
    _NameRule(pattern=r"use_cache|training", style="zeros", only_for="bool"),
    _NameRule(pattern=r"padding_mask", style="zeros"),
    _NameRule(pattern=r"mask", style="ones"),
    _NameRule(pattern=r"position|pos_id", style="positions", only_for="integer"),
    _NameRule(pattern=r"box|(^|_)rois?$", style="boxes"),
    _NameRule(pattern=r"^sr$|sampl(e|ing)_rate", style="sampling rate"),
    _NameRule(pattern=r"timestep|^t$", style="timestep"),
    _NameRule(pattern=r"(^|_)(len|lens|length|lengths)($|_)", style="lengths", only_for="integer"),
    _NameRule(pattern=r"sizes?$|shape$", style="image size", only_for="integer"),
    _NameRule(pattern=r"speed|scale|temperature|ratio|sigma|guidance", style="ones", only_for="float"),
)
_BOX_COORDINATES = 4
_INTEGER_BOX_LIMIT = 1000
_BYTE_RANGES = {"uint8": (0, 256), "int8": (-128, 128)}
_BYTE_LIMIT = 128  # for wider integers
_SAMPLING_RATE = 16000
_TIMESTEP = 500
_DEFAULT_IMAGE_SIDE = 32
_LOUD = 4
_QUIET = 0.05
_BRIGHTEST = 255
_BLOCK_SIDE = 4
_TRIPS = 5  # MIGraphX allows a Loop ten, unless told otherwise.
_VARIED_LIMIT = 100


@dataclass(frozen=True, kw_only=True)
class RelatedSizes:
    """Sizes of other inputs that values may have to agree with."""

    length: int
    past: int  # 0 if the model has no cache
    image: int  # 0 if the model has no image of free size


def element_kind(item: ValueInfoProto) -> ElementKind:
    dtype = dtype_of(item)
    if is_float(dtype):
        return "float"
    if dtype.kind == "b":
        return "bool"
    if "int" in dtype.name:
        return "integer"
    return "other"


def first_style(item: ValueInfoProto, shape: tuple[int, ...], use: Use) -> Style:
    kind = element_kind(item)
    if kind == "other":
        holds_strings = dtype_of(item).kind == "O"
        return "words" if holds_strings else "ones"
    if use.box_limit and _fits_boxes(shape):
        return "boxes"
    if use.part:
        return _style_of_part(use.part, kind, shape)
    if named := _style_by_name(item.name, kind, shape):
        return named
    if kind == "integer":
        return _integer_style(item, shape, use)
    is_single = int(np.prod(shape)) == 1
    if kind == "float":
        return "ones" if is_single else "normal"
    return "zeros" if is_single else "ones"


def _style_of_part(part: Part, kind: ElementKind, shape: tuple[int, ...]) -> Style:
    """The style for an input that an operator uses in a known way, which says more than its name."""
    if part == "mask":
        return "lengths" if len(shape) == 1 and kind == "integer" else "ones"
    return "ones" if part == "condition" else part


def _fits_boxes(shape: tuple[int, ...]) -> bool:
    return bool(shape) and shape[-1] == _BOX_COORDINATES


def _style_by_name(name: str, kind: ElementKind, shape: tuple[int, ...]) -> Style | None:
    for rule in _NAME_RULES:
        if rule.only_for not in (None, kind):
            continue
        if rule.style == "boxes" and not _fits_boxes(shape):
            continue
        if re.search(rule.pattern, name.lower()):
            return rule.style
    return None


def _integer_style(item: ValueInfoProto, shape: tuple[int, ...], use: Use) -> Style:
    if use.table_rows:
        if len(shape) == 3 and _fits_boxes(shape):
            return "boxes"
        return "indices"
    if dtype_of(item).itemsize == 1:
        return "bytes"
    if use.is_length and len(shape) <= 1:
        return "lengths"
    is_data = not use.holds_sizes and np.prod(shape) > 1
    return "varied" if is_data else "ones"


def make(item: ValueInfoProto, shape: tuple[int, ...], style: Style, use: Use, related: RelatedSizes) -> Array:
    """Make up an input's values. The same name, shape and style always give the same ones."""
    random = np.random.default_rng(zlib.crc32(item.name.encode()))
    dtype = dtype_of(item)
    data: ArrayLike
    match style:
        case "normal":
            data = random.standard_normal(shape)
        case "positive":
            data = random.uniform(0.1, 1, shape)
        case "loud":
            data = _LOUD * random.standard_normal(shape)
        case "quiet":
            data = _QUIET * random.standard_normal(shape)
        case "bright":
            data = random.uniform(0, _BRIGHTEST, shape)
        case "blocks":
            data = _blocks(random, shape)
        case "varied":
            data = random.integers(1, _VARIED_LIMIT, shape)
        case "trips":
            data = np.full(shape, _TRIPS)
        case "indices":
            limit = min(use.table_rows or 2, np.iinfo(dtype).max)
            data = random.integers(0, limit, shape)
        case "bytes":
            # NumPy does not count ml_dtypes' integers as integers, and they have fewer bits.
            limit = _BYTE_LIMIT if dtype.kind in "iu" else 2
            data = random.integers(*_BYTE_RANGES.get(dtype.name, (0, limit)), shape)
        case "boxes":
            data = _boxes(random, shape, _box_limit(item, use))
        case "positions":
            data = _positions(shape, use, start=related.past)
        case "flat shape":
            data = _flat_shape(shape)
        case "zeros":
            data = np.full(shape, 0)
        case "ones":
            data = np.full(shape, 1)
        case "lengths":
            data = np.full(shape, related.length)
        case "sampling rate":
            data = np.full(shape, _SAMPLING_RATE)
        case "timestep":
            data = np.full(shape, _timestep(use))
        case "image size":
            data = np.full(shape, related.image or _DEFAULT_IMAGE_SIDE)
        case "words":
            data = np.full(shape, "word")
    return np.asarray(data).astype(dtype)


def filled(item: ValueInfoProto, shape: tuple[int, ...], fill: tuple[int, ...]) -> Array:
    """An array of this shape that repeats the values of `fill`."""
    return np.resize(np.array(fill), shape).astype(dtype_of(item))


def _blocks(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Dark and light patches along the last two axes, the same in every channel, with a little noise."""
    coarse = random.choice([-2, 2], [size // _BLOCK_SIDE + 1 for size in shape[-2:]])
    patches = coarse[np.ix_(*(np.arange(size) // _BLOCK_SIDE for size in shape[-2:]))]
    return np.asarray(patches + random.standard_normal(shape) / 10)


def _box_limit(item: ValueInfoProto, use: Use) -> float:
    if is_float(dtype_of(item)):
        return use.box_limit or 1
    if use.table_rows:
        return min(use.table_rows, _INTEGER_BOX_LIMIT)
    return _INTEGER_BOX_LIMIT


def _boxes(random: np.random.Generator, shape: tuple[int, ...], limit: float) -> Array:
    """Random boxes with x0 <= x1 and y0 <= y1, so that their widths and heights can index tables too."""
    corners = random.random((*shape[:-1], 2, 2)) * limit
    return np.sort(corners, axis=-2).reshape(shape)


def _positions(shape: tuple[int, ...], use: Use, *, start: int) -> Array:
    """Values that count up along the last axis."""
    positions = np.full(shape, start)
    if shape:
        positions += np.arange(shape[-1])
    if use.table_rows:
        positions %= use.table_rows
    return positions


def _flat_shape(shape: tuple[int, ...]) -> Array:
    """The values [1, ..., 1, -1], to which any tensor can be reshaped."""
    data = np.ones(shape)
    data.flat[-1:] = -1
    return data


def _timestep(use: Use) -> int:
    if use.table_rows:
        return min(use.table_rows - 1, _TIMESTEP)
    return _TIMESTEP


def from_settings(item: ValueInfoProto, shape: tuple[int, ...], value: Any) -> Array:
    try:
        data = np.array(value, dtype_of(item))
        if data.size == np.prod(shape):
            return data.reshape(shape)
        return np.broadcast_to(data, shape).copy()
    except (ValueError, TypeError, OverflowError) as error:
        detail = f"The value for {item.name!r} must be one {dtype_of(item)}, or fill the shape {list(shape)}."
        raise ModelError("A value in the settings does not fit its input", detail, blame="setup") from error
