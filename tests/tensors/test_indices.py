"""The indices of ArgMax, ArgMin and TopK are judged by the scores that they point at."""

import numpy as np
import pytest

from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Tensor

# The first and the last tie, so an index of -1 would pass if it were counted from the end.
SCORES = np.array([5.0, 1.0, 5.0])
OUT_OF_RANGE = [-4, -1, 3, 2**40]


def kind_of(*, expected, actual, scores=SCORES, axis=0):
    leeway = Leeway(tolerance=1e-3, scores=scores, axis=axis)
    return compare(Tensor.of(np.array(expected)), Tensor.of(np.array(actual)), leeway).kind


def test_tied_indices_may_come_in_either_order():
    assert kind_of(expected=[0, 2], actual=[2, 0]) == "match"


def test_a_repeated_index_is_no_tie():
    assert kind_of(expected=[0, 2], actual=[2, 2]) == "drift"


@pytest.mark.parametrize("index", OUT_OF_RANGE)
def test_a_reference_index_out_of_range_is_no_tie(index):
    assert kind_of(expected=[index], actual=[2]) == "drift"


@pytest.mark.parametrize("index", OUT_OF_RANGE)
def test_a_backend_index_out_of_range_is_no_tie(index):
    assert kind_of(expected=[2], actual=[index]) == "drift"


def test_the_range_is_that_of_the_chosen_axis():
    assert kind_of(expected=[2, 2, 2], actual=[1, 1, 1], scores=np.ones((3, 2)), axis=1) == "drift"


@pytest.mark.parametrize(("actual", "kind"), [([2, 0], "match"), ([0, 1], "drift")])
def test_infinite_scores_tie_with_each_other_and_with_no_finite_one(actual, kind):
    assert kind_of(expected=[0, 2], actual=actual, scores=np.array([-np.inf, 1.0, -np.inf])) == kind
