"""Finding the issues that are too new for any list to show, with a bounded number of requests.

Issues and pull requests share one sequence of numbers. A token without `pull-requests: read` sees no pull request in a
list, so thousands of numbers may lie past the highest that it knows.
"""

from collections.abc import Callable

_READ_AT_EACH_END = 25  # more than a list can lag, at the pace of one write a second
_LONGEST_STEP = 2**20


def newest_numbers(highest_known: int, is_taken: Callable[[int], bool]) -> list[int]:
    """List the issue numbers in use after `highest_known`. If there are many, list only the first and last few."""
    first: list[int] = []
    for number in range(highest_known + 1, highest_known + 1 + _READ_AT_EACH_END):
        if not is_taken(number):
            return first
        first.append(number)
    last = _last_taken(first[-1], is_taken)
    return [*first, *range(max(first[-1], last - _READ_AT_EACH_END) + 1, last + 1)]


def _last_taken(taken: int, is_taken: Callable[[int], bool]) -> int:
    """Take ever longer steps until one goes too far, and then ever shorter ones."""
    step = 1
    while step < _LONGEST_STEP and is_taken(taken + step):
        taken += step
        step *= 2
    while step > 1:
        step //= 2
        if is_taken(taken + step):
            taken += step
    return taken
