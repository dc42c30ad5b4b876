"""The tensors of a graph under construction, and the random values that its inputs and weights hold."""

import itertools
import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

import numpy as np
import onnx
from onnx import helper

from bot.graphs.fuzz.building.dice import Shape, require
from bot.tensors.values import Array

Special = Literal["infinity", "minus infinity", "large", "zeros"]
UNKNOWN = -1  # the length of an axis that depends on the data
# The plainest comes first.
TYPES = (
    "float32", "int64", "float16", "float64", "bfloat16", "int32", "int16", "int8", "uint64", "uint32", "uint16",
    "uint8", "bool",
)  # fmt: skip

# Floats are odd multiples of 1/64 below 2. Every float type holds them exactly, and none is a tie when it is rounded.
GRID = 64
_LARGEST_INTEGER = 7
_STREAMS_A_SEED = 7919
_RANDOM = np.random.RandomState(0)  # It is seeded for each tensor. Unlike NumPy's newer ones, its streams never change.
# Beyond the first, exp overflows float32. Beyond the second a square overflows fp16, and beyond the third a sum does.
_LARGE_FACTORS = (64, 256, 16384)


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    dtype: str
    is_exact: bool = True  # so a comparison or a rounding of it gives one answer on every backend

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return "float" in self.dtype

    @property
    def is_unsigned(self) -> bool:
        return self.dtype.startswith("uint")

    @property
    def type(self) -> onnx.TypeProto:
        return _type_proto(self.dtype, self.shape)

    @property
    def info(self) -> onnx.ValueInfoProto:
        return helper.make_value_info(self.name, self.type)


@cache
def _type_proto(dtype: str, shape: Shape) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(type_number(dtype), [None if size == UNKNOWN else size for size in shape])


def type_number(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class Noise:
    """Random tensors. Each has a stream of its own, so that the size of one changes no other's values."""

    def __init__(self, seed: int, most_elements: int) -> None:
        self._streams = itertools.count(seed * _STREAMS_A_SEED)
        self._most_elements = most_elements

    def integers(self, shape: Shape, low: int, high: int, dtype: str = "int64") -> Array:
        """Whole numbers from `low` to below `high`."""
        require(low < high and math.prod(shape) <= self._most_elements)
        _RANDOM.seed(next(self._streams) % 2**32)
        return np.asarray(_RANDOM.randint(low, high, shape, dtype=np.int64)).astype(dtype)

    def ordinary(self, shape: Shape, dtype: str = "float32") -> Array:
        """Small values. No number among them is 0, so any may be a divisor."""
        if dtype == "bool":
            return self.integers(shape, 0, 2, dtype)
        if "float" in dtype:
            return np.asarray((2 * self.integers(shape, -GRID, GRID) + 1) / GRID).astype(dtype)
        if dtype.startswith("uint"):
            return self.integers(shape, 1, _LARGEST_INTEGER + 1, dtype)
        numbers = self.integers(shape, -_LARGEST_INTEGER, _LARGEST_INTEGER)
        return np.asarray(numbers + (numbers >= 0), dtype)

    def positive(self, shape: Shape, dtype: str = "float32") -> Array:
        least = 0.5 if "float" in dtype else 0
        return np.asarray(np.abs(self.ordinary(shape, dtype)) + least).astype(dtype)

    def whole_range(self, shape: Shape, dtype: str) -> Array:
        limits = np.iinfo(dtype)
        return self.integers(shape, int(limits.min), int(limits.max) + 1, dtype)

    def special(self, shape: Shape, dtype: str, kind: Special) -> Array:
        """Floats among which some are special. Large ones share a sign, since their sum must not cancel."""
        data = self.ordinary(shape, "float64")
        if kind == "large":
            factor, sign = self.integers((2,), 0, 2 * len(_LARGE_FACTORS))
            data = np.abs(data) * _LARGE_FACTORS[factor // 2] * (-1) ** sign
            return np.asarray(data).astype(dtype)
        specials: dict[Special, Any] = {"infinity": np.copysign(np.inf, data), "minus infinity": -np.inf, "zeros": 0}
        return np.asarray(np.where(self.integers(shape, 0, 3) == 0, specials[kind], data)).astype(dtype)
