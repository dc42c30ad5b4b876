"""Rounding a tensor as a sweep of less precision does."""

import ml_dtypes
import numpy as np

from bot.core.terms import CALIBRATED, Precision
from bot.graphs.diagnose.excuses.overflow import FP16_MAX
from bot.tensors.values import Array

_BF16_MAX = 3.38e38
_INT8_MAX = 127
_FP8_MAX = 448


def rounded(data: object, precision: Precision) -> object:
    """Round a value as MIGraphX's quantizer does at this precision. Types that it leaves alone are unchanged."""
    if not isinstance(data, np.ndarray) or data.dtype.kind != "f":
        return data
    if precision in CALIBRATED:
        return _to_8_bits(data, precision)
    if data.dtype != np.float32:
        return data
    if precision == "fp16":
        return _to_16_bits(data, np.float16, float(FP16_MAX))
    return _to_16_bits(data, ml_dtypes.bfloat16, _BF16_MAX)


def _to_16_bits(data: Array, short_type: type[np.generic], largest: float) -> Array:
    clipped = np.where(np.isfinite(data), data.clip(-largest, largest), data)
    return np.asarray(clipped.astype(short_type), np.float32)


def _to_8_bits(data: Array, precision: Precision) -> Array:
    """Round to int8 or fp8 as MIGraphX does: with one scale that maps the largest magnitude to the type's."""
    is_finite = np.isfinite(data)
    finite = np.where(is_finite, data, 0).astype(np.float64)
    largest = np.abs(finite).max(initial=0)
    if largest == 0:
        return data
    if precision == "int8":
        share = np.rint(finite / largest * _INT8_MAX) / _INT8_MAX
    else:
        share = (finite / largest * _FP8_MAX).astype(ml_dtypes.float8_e4m3fn).astype(np.float64) / _FP8_MAX
    return np.where(is_finite, share * largest, data).astype(data.dtype)
