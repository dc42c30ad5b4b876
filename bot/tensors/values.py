"""Values as they pass between processes. Workers import this module, so it needs only NumPy.

Types that NumPy lacks travel as their bits: bf16 as uint16, 8-bit floats as uint8.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True, kw_only=True)
class _Float8Format:
    exponent_bits: int
    bias: int
    has_negative_zero: bool


_FLOAT8_FORMATS = {
    "float8_e4m3fn": _Float8Format(exponent_bits=4, bias=7, has_negative_zero=True),
    "float8_e4m3fnuz": _Float8Format(exponent_bits=4, bias=8, has_negative_zero=False),
    "float8_e5m2": _Float8Format(exponent_bits=5, bias=15, has_negative_zero=True),
    "float8_e5m2fnuz": _Float8Format(exponent_bits=5, bias=16, has_negative_zero=False),
}
_SIGN_BIT = 0x80
_MAGNITUDE_BITS = 0x7F
_TEXT_KINDS = "OSU"  # NumPy's kinds for objects, bytes and Unicode
_ADDED_BY_A_LIBRARY = 2  # what `dtype.isbuiltin` gives for the types of ml_dtypes

# For each type that travels as its bits, the NumPy type that holds them.
BITS = {"bfloat16": "uint16", **dict.fromkeys(_FLOAT8_FORMATS, "uint8")}


@dataclass(frozen=True)
class Tensor:
    type: str  # NumPy's or ml_dtypes' name, or "string"
    array: Array

    @classmethod
    def of(cls, array: Array) -> "Tensor":
        name = array.dtype.name
        if array.dtype.kind in _TEXT_KINDS:
            return cls(type="string", array=array.astype(object))
        if name in BITS:
            return cls(type=name, array=array.view(BITS[name]))
        if array.dtype.isbuiltin == _ADDED_BY_A_LIBRARY:
            return cls(type=name, array=array.astype(_wider_type(name)))
        return cls(type=name, array=array)

    def numbers(self) -> Array:
        """The values in a type that NumPy can calculate with."""
        if self.type == "bfloat16":
            # A bf16 value is the upper half of a float32.
            bits = self.array.astype(np.uint32) << np.uint32(16)
            return np.asarray(bits).view(np.float32)
        if self.type in _FLOAT8_FORMATS:
            table = _float8_table(_FLOAT8_FORMATS[self.type])
            return np.asarray(table[self.array])
        return self.array


# A tensor, a sequence of tensors, or an optional that is empty.
Value = Tensor | list[Tensor] | None


def _wider_type(name: str) -> str:
    """A NumPy type that holds every value of one of ml_dtypes' other types exactly."""
    if name.startswith("u"):
        return "uint8"
    if name.startswith("i"):
        return "int8"
    return "float32"


def _float8_table(layout: _Float8Format) -> Array:
    """The value of each of the 256 bit patterns."""
    bits = np.arange(256)
    mantissa_bits = 7 - layout.exponent_bits
    mantissa_steps = 2**mantissa_bits
    exponent = (bits & _MAGNITUDE_BITS) >> mantissa_bits
    mantissa = (bits % mantissa_steps) / mantissa_steps

    subnormal = mantissa * 2.0 ** (1 - layout.bias)
    normal = (1 + mantissa) * 2.0 ** (exponent - layout.bias)
    table = np.where(exponent == 0, subnormal, normal)

    if not layout.has_negative_zero:
        # The pattern of negative zero is the only NaN.
        table[_SIGN_BIT] = np.nan
    elif layout.exponent_bits == 4:
        # There is no infinity, and the largest pattern of each sign is NaN.
        table[_MAGNITUDE_BITS] = np.nan
        table[_SIGN_BIT | _MAGNITUDE_BITS] = np.nan
    else:
        # As in IEEE 754, the largest exponent means infinity or NaN.
        special = np.where(mantissa == 0, np.inf, np.nan)
        table = np.where(exponent == exponent.max(), special, table)

    signed = np.where(bits >= _SIGN_BIT, -table, table)
    return np.asarray(signed, np.float32)
