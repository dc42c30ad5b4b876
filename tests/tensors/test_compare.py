from dataclasses import replace

import numpy as np
import pytest

from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Tensor

RIGHT = np.linspace(-1, 1, 10_000, dtype=np.float32)
SPIKE = np.where(np.arange(10_000) == 7, RIGHT + 0.07, RIGHT)
USUAL_LEEWAY = Leeway(tolerance=1e-3)


def tensor(values):
    return Tensor.of(np.array(values))


@pytest.mark.parametrize(
    ("expected", "actual", "leeway", "kind"),
    [
        (RIGHT, RIGHT + 1e-4, {}, "match"),
        (RIGHT, RIGHT + 1e-2, {}, "drift"),
        (RIGHT, SPIKE, {}, "drift"),
        (RIGHT, RIGHT * 0, {"tolerance": 0.9}, "zeros"),
        (RIGHT, RIGHT[:5], {}, "shape"),
        ([1.0, 2.0], [1.0, np.nan], {}, "non-finite"),
        ([np.inf, np.nan], [np.inf, np.nan], {}, "match"),
        ([np.nan], [np.nan], {"made_up": True}, "inconclusive"),
        ([0.0], [0.0], {"made_up": True}, "inconclusive"),
        ([0.0], [0.0], {}, "match"),
        (3.0, [3.0], {}, "match"),
        ([2**60], [2**60 + 1], {}, "drift"),
        ([1, 2], [1, 2, 0, 0], {"padded": "direct"}, "match"),
        ([1, 2], [1, 3, 0, 0], {"padded": "direct"}, "drift"),
        ([1, 2], [1, 2, 7, 7], {"padded": "after"}, "match"),
        ([1, 2], [7, 7, 2, 1], {"padded": "after"}, "inconclusive"),
        ([1, 2], [1, 3, 7, 7], {"padded": "after"}, "drift"),
        ([1, 2], [1, 3], {"padded": "after"}, "drift"),
        ([1e-8, 2e-8], [2e-8, 1e-8], {"made_up": True}, "inconclusive"),
        ([[[[1.0], [2.0]]]], [[[[1.0], [9.0]]]], {"used_rows": 1}, "match"),
        ([[[[1.0], [2.0]]]], [[[[1.0], [9.0]]]], {"used_rows": 2}, "drift"),
        ([0], [2], {"scores": np.array([5.0, 1.0, 5.0])}, "match"),
        ([0], [1], {"scores": np.array([5.0, 1.0, 5.0])}, "drift"),
        ([10, 20], [11, 20], {"steps": True, "inexact": True}, "match"),
    ],
)
def test_kinds_of_difference(expected, actual, leeway, kind):
    leeway = replace(USUAL_LEEWAY, **leeway)
    finding = compare(tensor(expected), tensor(actual), leeway)
    assert finding.kind == kind


def test_drift_comes_with_its_figures():
    finding = compare(tensor([1.0, 2.0]), tensor([1.0, 3.0]), USUAL_LEEWAY)
    assert finding.detail == (
        "RMS error 0.354 of the largest magnitude (limit 0.001), largest error 1; from [1] on, expected [2], got [3]"
    )
