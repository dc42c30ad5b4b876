"""The generator's choices. They follow from the seed alone, and never from a value that was computed."""

import math
import random
from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")
Shape = tuple[int, ...]

_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6)
_RANKS = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5)
# The lengths at which a compiler for a GPU changes its mind: vectors, waves, blocks, local memory, a split TopK and a
# split reduction.
_THRESHOLDS = (8, 16, 32, 64, 128, 256, 512, 1024, 2048, 4096, 8192, 16384, 32768, 65536, 131072)


class UnfitError(Exception):
    """This step cannot be taken from this value, so the generator tries another."""


def require(condition: object) -> None:
    if not condition:
        raise UnfitError


class Dice(random.Random):
    def chance(self, probability: float) -> bool:
        return self.random() < probability

    def pick(self, *items: Item) -> Item:
        require(items)
        return self.choice(items)

    def between(self, low: int, high: int) -> int:
        """A number from `low` to `high`, which are both included."""
        require(low <= high)
        return self.randint(low, high)

    def order(self, count: int) -> list[int]:
        return self.sample(range(count), count)

    def size(self) -> int:
        return self.choice(_SIZES)

    def shape(self, rank: int | None = None) -> Shape:
        rank = self.choice(_RANKS) if rank is None else rank
        return tuple(self.size() for _ in range(rank))

    def shape_near_thresholds(self, least: int, most: int) -> Shape:
        """A shape with so many elements, in which one or two axes are at a threshold or next to it."""
        while True:
            shape = self.shape(self.pick(1, 2, 2, 3, 3, 4, 4))
            for axis in self.axes(len(shape))[:2]:
                threshold = self.choice(_THRESHOLDS)
                shape = with_size(shape, axis, threshold + self.pick(0, 0, 0, 0, -1, 1, 2, threshold // 2))
            if least <= math.prod(shape) <= most:
                return shape

    def axis(self, shape: Shape, least: int = 0) -> int:
        """A random axis that has at least this length."""
        return self.pick(*(axis for axis, size in enumerate(shape) if size >= least))

    def axes(self, rank: int) -> list[int]:
        require(rank)
        count = min(rank, self.pick(1, 1, 1, 2, 2, 3))
        chosen = self.sample(range(rank), count)
        return sorted(chosen) if self.chance(0.8) else chosen

    def maybe_negative(self, axis: int, rank: int) -> int:
        """The axis, sometimes counted from the end."""
        return axis - rank if self.chance(0.25) else axis

    def each_maybe_negative(self, axes: Sequence[int], rank: int) -> list[int]:
        return [self.maybe_negative(axis, rank) for axis in axes]

    def divisor(self, number: int) -> int:
        small = [divisor for divisor in range(1, math.isqrt(number) + 1) if number % divisor == 0]
        return self.pick(*sorted({*small, *(number // divisor for divisor in small)}))

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        if not shape or self.chance(0.25):
            return shape
        if self.chance(0.25):
            return self.pick((), (1,))
        if self.chance(0.5):
            return along(shape, self.axis(shape))
        return tuple(size if self.chance(0.5) else 1 for size in shape[self.randrange(len(shape)) :])

    def partner(self, shape: Shape) -> Shape:
        """The shape of a second operand. Now and then the first is broadcast too."""
        if self.chance(0.8):
            return self.broadcastable(shape)
        sizes = (1, *shape)[self.pick(0, 1) :]
        return tuple(self.size() if size == 1 else self.pick(size, 1) for size in sizes)


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])


def along(shape: Shape, axis: int) -> Shape:
    """The shape that has one value for each position along this axis, and that broadcasts over the others."""
    return (shape[axis], *[1] * (len(shape) - axis - 1))
