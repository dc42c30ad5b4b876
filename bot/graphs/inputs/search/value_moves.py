"""Values to try for an input that holds sizes, such as a grid's extents or the parts of a Split."""

import math
import re
from collections.abc import Iterator, Sequence

Fill = tuple[int, ...]  # the values along an input's last axis

_RESHAPE = re.compile(r"Input shape:\{([\d,]*)\}, requested shape:\{([-\d,]*)\}")
_MOST_VALUES = 8
_MOST_TOTALS = 6


def reshape_ratio(message: str) -> tuple[int, int] | None:
    """How many elements a refused Reshape had, and how many it was asked for. None if that cannot be told."""
    found = _RESHAPE.search(message)
    if not found:
        return None
    had, asked = ([int(size) for size in shape.split(",") if size] for shape in found.groups())
    if min([*had, *asked], default=0) <= 0:
        return None
    return math.prod(had), math.prod(asked)


def fills_to_try(present: Sequence[int], message: str, numbers: Sequence[int]) -> Iterator[tuple[int, Fill]]:
    """Yield values that may cure a refusal, each after its price."""
    count = len(present)
    if not 0 < count <= _MOST_VALUES:
        return
    if ratio := reshape_ratio(message):
        yield from ((0, fill) for fill in _scaled(present, *ratio))
    if "split" in message.lower():
        yield from ((0, _parts(total, count)) for total in numbers[:_MOST_TOTALS] if total >= count)
    # A size that is halved on its way must be even. A grid's first extent counts frames, of which an image has one.
    for value in (2, 4):
        yield 1, (value,) * count
        yield 1, (1, *(value,) * (count - 1))


def _scaled(present: Sequence[int], had: int, asked: int) -> Iterator[Fill]:
    """Yield the values with their product scaled by had / asked: through the last two together, or any one."""
    side = math.isqrt(had // asked)
    if len(present) > 1 and side * side * asked == had:
        yield (*present[:-2], present[-2] * side, present[-1] * side)
    for position in reversed(range(len(present))):
        if present[position] * had % asked == 0:
            yield (*present[:position], present[position] * had // asked, *present[position + 1 :])


def _parts(total: int, count: int) -> Fill:
    size, rest = divmod(total, count)
    return (*(size,) * (count - 1), size + rest)
