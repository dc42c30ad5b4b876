"""Judging one output against the reference. Workers import this module, so it needs only NumPy."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from bot.core.findings import Finding
from bot.tensors.values import Array, Tensor, Value

# MIGraphX pads some outputs to a fixed size. `direct` is such an output, and `after` follows from one.
Padding = Literal["", "direct", "after"]

_HARMLESS_ERROR = 1e-6  # An absolute error this small is never held against a backend.
_LEAST_USEFUL_MAGNITUDE = 10 * _HARMLESS_ERROR  # An output that stays below this would pass, whatever it held.
_SPIKE_TOLERANCES = 50  # One element may be this many tolerances off. RMS alone would lose it in a large tensor.
_MOST_SHARE_OFF_BY_ONE = 0.02  # Only a value at a rounding boundary can fall the other way, and few lie there.
# Masks hold the lowest float in place of -inf, and a 16-bit backend has another lowest float.
_MASK_MAGNITUDE = 1e30
_MASK_MAGNITUDE_IN_16_BITS = 6e4
_EXACT_KINDS = "Oc"  # NumPy's kinds for strings and complex numbers
_CACHE_RANK = 4  # batch, heads, rows and width
_SAMPLE_LENGTH = 4
_LONGEST_SAMPLE_ITEM = 30

_MATCH = Finding("match")
_EXACT_MATCH = Finding("match", error=0.0)


@dataclass(frozen=True)
class Leeway:
    """What the graph says about an output, so that a right answer is not called wrong."""

    tolerance: float
    made_up: bool = False  # The inputs are ours, and did not come with the model.
    random: bool = False  # It follows from a random operator.
    may_be_empty: bool = False  # It follows from an input that the model itself declares to be empty.
    padded: Padding = ""
    any_rank: bool = False  # Axes of length 1 do not count, as they are not what made some values wrong.
    same_type: bool = False  # Its floats must have the reference's type, as a later node would notice.
    steps: bool = False  # It holds integers rounded from floats, so a difference of one is only rounding.
    inexact: bool = False  # It follows from floats of less precision than the reference's.
    margin: float | None = None  # This is the narrowest lead by which an ArgMax, ArgMin or TopK before it chose.
    scores: Array | None = None  # If it holds such an operator's own indices, these are what it chose from.
    axis: int = 0  # The operator chose along this axis of the scores.
    excuse: str = ""  # This says why a right backend may give other values.
    used_rows: int | None = None  # It is an attention's cache, in which only this many rows hold anything.


def compare(expected: Value, actual: Value, leeway: Leeway) -> Finding:
    if leeway.random:
        return Finding("inconclusive", "it follows from a random operator")
    if isinstance(expected, Tensor) and isinstance(actual, Tensor):
        if leeway.same_type and expected.type != actual.type and "float" in expected.type + actual.type:
            return Finding("type", f"expected {expected.type}, got {actual.type}")
        if not leeway.made_up and _are_identical(expected, actual):
            return _EXACT_MATCH
        with np.errstate(all="ignore"):
            finding = _compare_unpadded(expected.numbers(), actual.numbers(), leeway)
        return _apply_excuses(finding, leeway)
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        return _compare_sequences(expected, actual, leeway)
    if expected is None and actual is None:
        return _MATCH
    return Finding("count", f"expected {_describe(expected)}, got {_describe(actual)}")


def _are_identical(expected: Tensor, actual: Tensor) -> bool:
    """Whether both hold the same numbers, bit for bit. Most operator tests do, and this is the quickest way to tell."""
    if (expected.type, expected.array.shape) != (actual.type, actual.array.shape) or expected.type == "string":
        return False
    return expected.array.size > 0 and expected.array.tobytes() == actual.array.tobytes()


def _describe(value: Value) -> str:
    if value is None:
        return "nothing"
    if isinstance(value, list):
        return f"a sequence of {len(value)}"
    return "a tensor"


def _compare_sequences(expected: list[Tensor], actual: list[Tensor], leeway: Leeway) -> Finding:
    for expected_item, actual_item in zip(expected, actual, strict=True):
        finding = compare(expected_item, actual_item, leeway)
        if finding.wrong:
            return finding
    return _MATCH


def _apply_excuses(finding: Finding, leeway: Leeway) -> Finding:
    """Make a finding inconclusive if the graph allows a correct backend to differ in that way."""
    if finding.kind in ("drift", "zeros") and leeway.excuse:
        return Finding("inconclusive", leeway.excuse)
    if finding.kind == "drift" and _follows_a_tie(leeway):
        return Finding("inconclusive", "it follows from a tie in ArgMax, ArgMin, TopK or NonMaxSuppression")
    return finding


def _follows_a_tie(leeway: Leeway) -> bool:
    if leeway.scores is not None:
        return False  # The operator's own indices have been judged by their scores.
    return leeway.margin is not None and leeway.margin <= leeway.tolerance


def _compare_unpadded(expected: Array, actual: Array, leeway: Leeway) -> Finding:
    """Compare two arrays without their padding. Padding that only moves values is no fault, but changing one is."""
    if leeway.used_rows is not None and expected.ndim == actual.ndim == _CACHE_RANK:
        expected = expected[:, :, : leeway.used_rows]
        actual = actual[:, :, : leeway.used_rows]
    if not leeway.padded or actual.size <= expected.size:
        return _compare_arrays(expected, actual, leeway)
    leading = actual[tuple(slice(size) for size in expected.shape)] if actual.ndim == expected.ndim else actual
    finding = _compare_arrays(expected, leading, leeway)
    if finding.wrong and leeway.padded == "after" and _holds_all(actual, expected, leeway.tolerance):
        return Finding("inconclusive", "it holds the right values, among rows that MIGraphX pads it with")
    return replace(finding, padded=True)


def _holds_all(actual: Array, expected: Array, tolerance: float) -> bool:
    """Whether each expected value is somewhere among the actual ones."""
    present = np.sort(actual.astype(np.float64), axis=None)
    wanted = expected.astype(np.float64).ravel()
    allowed = tolerance * np.abs(wanted).max(initial=0) if expected.dtype.kind == "f" else 0
    nearby = np.searchsorted(present, wanted + allowed, "right") - np.searchsorted(present, wanted - allowed)
    return bool(np.all(nearby > 0))


def _compare_arrays(expected: Array, actual: Array, leeway: Leeway) -> Finding:
    actual = _align(expected, actual, leeway)
    if expected.shape != actual.shape:
        return Finding("shape", f"expected shape {list(expected.shape)}, got {list(actual.shape)}")
    if expected.size == 0:
        if leeway.made_up and not leeway.may_be_empty:
            return Finding("inconclusive", "it is empty for our inputs")
        return _MATCH

    if expected.ndim == 0:
        expected = expected.reshape(1)
        actual = actual.reshape(1)
    if expected.dtype.kind in _EXACT_KINDS or actual.dtype.kind in _EXACT_KINDS:
        return _compare_exactly(expected, actual)
    if expected.dtype.kind == "f":
        return _compare_floats(expected.astype(np.float64), actual.astype(np.float64), leeway)
    return _compare_integers(expected, actual, leeway)


def _align(expected: Array, actual: Array, leeway: Leeway) -> Array:
    """Reshape the actual array to the expected shape, if the two differ only in a way that is no fault."""
    stands_for_a_scalar = expected.ndim == 0 and actual.shape == (1,)  # MIGraphX has no rank 0.
    only_rank_differs = leeway.any_rank and expected.squeeze().shape == actual.squeeze().shape
    if stands_for_a_scalar or only_rank_differs:
        actual = actual.reshape(expected.shape)
    return actual


def _compare_exactly(expected: Array, actual: Array) -> Finding:
    differs = expected != actual
    if not differs.any():
        return _EXACT_MATCH
    sample = _sample(expected, actual, differs)
    return Finding("drift", f"{differs.sum()} of {differs.size} values differ; {sample}")


def _compare_integers(expected: Array, actual: Array, leeway: Leeway) -> Finding:
    """Compare integers or booleans, allowing for ties and for rounding in the floats that they follow from."""
    is_boolean = expected.dtype.kind == "b"
    finding = _compare_exactly(expected, actual.astype(bool) if is_boolean else actual)
    if not finding.wrong:
        return finding

    if leeway.scores is not None:
        return _MATCH if _chose_as_well(expected, actual, leeway.scores, leeway) else finding

    error = np.abs(expected.astype(np.float64) - actual.astype(np.float64))
    if _rounded_the_other_way(error, leeway):
        return _MATCH
    if leeway.inexact:
        if not is_boolean and error.max() <= leeway.tolerance * np.abs(expected).max():
            return _MATCH
        few = max(1, leeway.tolerance * error.size)
        if (error > 0).sum() <= few:
            return Finding("inconclusive", "a few integers differ, and they follow from rounded floats")
    rms = float(np.sqrt(np.mean(np.square(error / (np.abs(expected.astype(np.float64)).max() or 1)))))
    if not actual.any():
        return Finding("zeros", f"all zeros; {finding.detail}", error=rms)
    return replace(finding, error=rms)


def _rounded_the_other_way(error: Array, leeway: Leeway) -> bool:
    is_off_by_one = leeway.steps and error.max() <= 1
    if not is_off_by_one:
        return False
    if leeway.inexact:
        return True
    return leeway.made_up and bool(error.mean() <= _MOST_SHARE_OFF_BY_ONE)


def _chose_as_well(expected: Array, actual: Array, scores: Array, leeway: Leeway) -> bool:
    """Whether the backend's indices point at scores as good as those that the reference chose."""
    axis = leeway.axis
    shape = list(scores.shape)
    shape[axis] = -1
    actual_indices = actual.astype(np.int64).reshape(shape)
    expected_indices = expected.astype(np.int64).reshape(shape)

    if any(indices.min() < 0 or indices.max() >= scores.shape[axis] for indices in (actual_indices, expected_indices)):
        return False
    gaps = np.diff(np.sort(actual_indices, axis), axis=axis)
    repeats_an_index = (gaps == 0).any()
    if repeats_an_index:
        return False

    scores = scores.astype(np.float64)
    actual_scores = np.take_along_axis(scores, actual_indices, axis)
    expected_scores = np.take_along_axis(scores, expected_indices, axis)
    error = np.where(actual_scores == expected_scores, 0, np.abs(actual_scores - expected_scores))  # infinities tie too
    scale = np.abs(expected_scores[np.isfinite(expected_scores)]).max(initial=0)
    return bool(error.max() <= leeway.tolerance * scale)


def _compare_floats(expected: Array, actual: Array, leeway: Leeway) -> Finding:
    finite = np.isfinite(expected)
    if leeway.made_up:
        if not finite.any():
            return Finding("inconclusive", "the reference gives no finite value for our inputs")
        if not expected.any() and not actual.any():
            return Finding("inconclusive", "both sides give all zeros for our inputs")

    exempt = _masked_on_both_sides(expected, actual, leeway)
    if leeway.made_up:
        exempt |= ~finite & ~_stands_for_infinity(expected, actual, leeway)
    else:
        both_nan = np.isnan(expected) & np.isnan(actual)
        exempt |= ~finite & ((expected == actual) | both_nan)

    both_finite = finite & np.isfinite(actual)
    broken = ~exempt & ~both_finite
    if broken.any():
        counts = f"{broken.sum()} of {broken.size} values are NaN or infinite on one side only"
        return Finding("non-finite", f"{counts}; {_sample(expected, actual, broken)}")
    finding = _measure_drift(expected, actual, exempt, leeway.tolerance)
    if leeway.made_up and not finding.wrong and np.abs(expected[finite]).max() < _LEAST_USEFUL_MAGNITUDE:
        return Finding("inconclusive", "it is too near zero for our inputs")
    return finding


def _stands_for_infinity(expected: Array, actual: Array, leeway: Leeway) -> Array:
    """Mark the elements at which the backend gives a huge finite value for an infinity. Rounding never does that."""
    huge = _MASK_MAGNITUDE_IN_16_BITS if leeway.inexact else _MASK_MAGNITUDE
    clamped: Array = np.isinf(expected) & np.isfinite(actual) & (np.abs(actual) >= huge)
    return clamped


def _masked_on_both_sides(expected: Array, actual: Array, leeway: Leeway) -> Array:
    """Mark the elements at which both sides hold a mask value that stands for the same infinity."""
    least_actual = _MASK_MAGNITUDE_IN_16_BITS if leeway.inexact else np.inf
    masked: Array = np.isfinite(expected) & (np.abs(expected) >= _MASK_MAGNITUDE)
    masked &= np.abs(actual) >= least_actual
    masked &= np.sign(expected) == np.sign(actual)
    return masked


def _measure_drift(expected: Array, actual: Array, exempt: Array, tolerance: float) -> Finding:
    """Judge the error relative to the largest expected magnitude. Elements that are `exempt` count for neither."""
    error = np.where(exempt, 0, np.abs(expected - actual))
    largest_error = error.max()
    scale = np.abs(np.where(exempt, 0, expected)).max() or 1
    rms = float(np.sqrt(np.mean(np.square(error / scale))))
    if largest_error <= _HARMLESS_ERROR:
        return Finding("match", error=rms)
    sample = _sample(expected, actual, error == largest_error)
    if not actual.any():
        return Finding("zeros", f"all zeros; {sample}", error=rms)

    spike_limit = _SPIKE_TOLERANCES * tolerance * scale
    if rms <= tolerance and largest_error <= spike_limit:
        return Finding("match", f"RMS error {rms:.2g}", error=rms)
    figures = f"RMS error {rms:.3g} of the largest magnitude (limit {tolerance:g})"
    return Finding("drift", f"{figures}, largest error {largest_error:.3g}; {sample}", error=rms)


def _sample(expected: Array, actual: Array, where: Array) -> str:
    """Quote a few values of each side, from the first element at which `where` is true."""
    first = int(np.argmax(where))
    index = [int(position) for position in np.unravel_index(first, expected.shape)]
    shown = slice(first, first + _SAMPLE_LENGTH)
    expected_text = ", ".join(map(_format_value, expected.flat[shown].tolist()))
    actual_text = ", ".join(map(_format_value, actual.flat[shown].tolist()))
    return f"from {index} on, expected [{expected_text}], got [{actual_text}]"


def _format_value(item: object) -> str:
    return f"{item:.6g}" if isinstance(item, float) else str(item)[:_LONGEST_SAMPLE_ITEM]
