"""Judging one output against the reference. NumPy only, since workers import this."""

from dataclasses import dataclass

import numpy as np

from bot.core.findings import Finding
from bot.tensors.values import Array, Tensor, Value

_FLOOR = 1e-6  # absolute error that is never held against a backend
_SPIKE = 50  # one element may be this many tolerances off; RMS alone would lose it in a large tensor


@dataclass(frozen=True)
class Leeway:
    """What the graph says about an output, so that a right answer is not called wrong."""

    tolerance: float
    made_up: bool = False  # the inputs are ours
    random: bool = False  # it follows from a random operator
    padded: str = ""  # "direct" or "after": it is, or follows from, an output that MIGraphX pads
    any_rank: bool = False  # axes of length 1 do not count: they are not what made some values wrong
    steps: bool = False  # integers rounded from floats: off by one is rounding
    inexact: bool = False  # integers or booleans that follow from floats of less precision than the reference's
    margin: float | None = None  # the narrowest lead by which an ArgMax or TopK before it chose
    scores: Array | None = None  # for such an operator's own indices: what it chose from
    axis: int = 0
    excuse: str = ""  # why a right backend may give other values


def compare(expected: Value, actual: Value, leeway: Leeway) -> Finding:
    if leeway.random:
        return Finding("inconclusive", "it follows from a random operator")
    if isinstance(expected, list) and isinstance(actual, list) and len(expected) == len(actual):
        findings = [compare(one, other, leeway) for one, other in zip(expected, actual, strict=True)]
        return next((finding for finding in findings if finding.wrong), Finding("match"))
    if not isinstance(expected, Tensor) or not isinstance(actual, Tensor):
        if expected is None and actual is None:
            return Finding("match")
        return Finding("count", f"expected {_kind(expected)}, got {_kind(actual)}")
    with np.errstate(all="ignore"):
        finding = _compare_arrays(expected.numbers(), actual.numbers(), leeway)
    if finding.wrong and leeway.padded == "after":
        return Finding("inconclusive", "it follows from an output that MIGraphX pads to a fixed size")
    if finding.kind in ("drift", "zeros") and leeway.excuse:
        return Finding("inconclusive", leeway.excuse)
    close_call = leeway.margin is not None and leeway.margin <= leeway.tolerance and leeway.scores is None
    if finding.kind == "drift" and close_call:
        return Finding("inconclusive", "it follows from a tie in ArgMax, ArgMin or TopK")
    return finding


def _kind(value: Value) -> str:
    return f"a sequence of {len(value)}" if isinstance(value, list) else "nothing" if value is None else "a tensor"


def _compare_arrays(expected: Array, actual: Array, leeway: Leeway) -> Finding:
    scalar = expected.ndim == 0 and actual.shape == (1,)  # MIGraphX has no rank 0
    if scalar or (leeway.any_rank and expected.squeeze().shape == actual.squeeze().shape):
        actual = actual.reshape(expected.shape)
    if leeway.padded == "direct" and actual.ndim == expected.ndim:
        actual = actual[tuple(slice(size) for size in expected.shape)]
    if expected.shape != actual.shape:
        return Finding("shape", f"expected shape {list(expected.shape)}, got {list(actual.shape)}")
    expected, actual = expected.reshape(expected.shape or 1), actual.reshape(actual.shape or 1)
    if expected.size == 0:
        return Finding("inconclusive", "it is empty for our inputs") if leeway.made_up else Finding("match")
    if expected.dtype.kind in "Oc" or actual.dtype.kind in "Oc":
        return _exact(expected, actual)
    if expected.dtype.kind == "f":
        return _floats(expected.astype(np.float64), actual.astype(np.float64), leeway)
    return _integers(expected, actual, leeway)


def _exact(expected: Array, actual: Array) -> Finding:
    differs = expected != actual
    if not differs.any():
        return Finding("match")
    return Finding("drift", f"{differs.sum()} of {differs.size} values differ; {_sample(expected, actual, differs)}")


def _integers(expected: Array, actual: Array, leeway: Leeway) -> Finding:
    finding = _exact(expected, actual.astype(bool) if expected.dtype.kind == "b" else actual)
    if not finding.wrong:
        return finding
    if leeway.scores is not None:
        return Finding("match") if _tied(expected, actual, leeway.scores, leeway) else finding
    error = np.abs(expected.astype(np.float64) - actual.astype(np.float64))
    # Only a value that lay at a rounding boundary can fall the other way, and few do.
    if leeway.steps and error.max() <= 1 and (leeway.inexact or (leeway.made_up and error.mean() <= 0.02)):
        return Finding("match")
    if leeway.inexact and expected.dtype.kind != "b" and error.max() <= leeway.tolerance * np.abs(expected).max():
        return Finding("match")
    if leeway.inexact and (error > 0).sum() <= max(1, leeway.tolerance * error.size):
        return Finding("inconclusive", "a few integers differ, and they follow from rounded floats")
    return finding if actual.any() else Finding("zeros", f"all zeros; {finding.detail}")


def _tied(expected: Array, actual: Array, scores: Array, leeway: Leeway) -> bool:
    """Whether the other indices point at scores as good as the reference's choice."""
    shape = list(scores.shape)
    shape[leeway.axis] = -1
    theirs, ours = (indices.astype(np.int64).reshape(shape) for indices in (actual, expected))
    if theirs.min() < 0 or theirs.max() >= scores.shape[leeway.axis]:
        return False
    if (np.diff(np.sort(theirs, leeway.axis), axis=leeway.axis) == 0).any():
        return False
    picked = [np.take_along_axis(scores.astype(np.float64), indices, leeway.axis) for indices in (theirs, ours)]
    return bool(np.abs(picked[0] - picked[1]).max() <= leeway.tolerance * np.abs(picked[1]).max())


def _floats(expected: Array, actual: Array, leeway: Leeway) -> Finding:
    finite = np.isfinite(expected)
    if leeway.made_up and not finite.any():
        return Finding("inconclusive", "the reference gives no finite value for our inputs")
    if leeway.made_up and not expected.any() and not actual.any():
        return Finding("inconclusive", "both sides give all zeros for our inputs")
    # Masks hold the lowest float in place of -inf, and a 16-bit backend has another lowest float.
    huge = np.abs(expected) >= 1e30
    agreed = huge & (np.sign(expected) == np.sign(actual)) & (np.abs(actual) >= (6e4 if leeway.inexact else np.inf))
    agreed |= ~finite & ((expected == actual) | (np.isnan(expected) & np.isnan(actual)) | leeway.made_up)
    broken = ~agreed & ~(finite & np.isfinite(actual))
    if broken.any():
        counts = f"{broken.sum()} of {broken.size} values are NaN or infinite on one side only"
        return Finding("non-finite", f"{counts}; {_sample(expected, actual, broken)}")
    error = np.where(agreed, 0, np.abs(expected - actual))
    scale = np.abs(np.where(agreed, 0, expected)).max()
    if error.max() <= _FLOOR:
        return Finding("match")
    sample = _sample(expected, actual, error == error.max())
    if not actual.any():
        return Finding("zeros", f"all zeros; {sample}")
    rms = float(np.sqrt(np.mean(np.square(error / (scale or 1)))))
    if rms <= leeway.tolerance and error.max() <= _SPIKE * leeway.tolerance * (scale or 1):
        return Finding("match", f"RMS error {rms:.2g}")
    figures = f"RMS error {rms:.3g} of the largest magnitude (limit {leeway.tolerance:g})"
    return Finding("drift", f"{figures}, largest error {error.max():.3g}; {sample}")


def _sample(expected: Array, actual: Array, where: Array) -> str:
    first = int(np.argmax(where))
    index = [int(position) for position in np.unravel_index(first, expected.shape)]
    shown = [
        ", ".join(f"{item:.6g}" if isinstance(item, float) else str(item)[:30] for item in values.tolist())
        for values in (expected.flat[first : first + 4], actual.flat[first : first + 4])
    ]
    return f"from {index} on, expected [{shown[0]}], got [{shown[1]}]"
