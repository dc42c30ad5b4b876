"""The generator's choices. They follow from the seed alone, and never from a value that was computed."""

import random
from collections.abc import Sequence
from typing import TypeVar

Item = TypeVar("Item")
Shape = tuple[int, ...]

_SIZES = (1, 2, 2, 3, 3, 4, 4, 5, 6)
_RANKS = (1, 2, 2, 3, 3, 3, 4, 4, 4, 5)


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

    def order(self, count: int) -> list[int]:
        return self.sample(range(count), count)

    def size(self) -> int:
        return self.choice(_SIZES)

    def shape(self, rank: int | None = None) -> Shape:
        rank = self.choice(_RANKS) if rank is None else rank
        return tuple(self.size() for _ in range(rank))

    def axis(self, shape: Shape, least: int = 1) -> int:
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
        return self.pick(*(divisor for divisor in range(1, number + 1) if number % divisor == 0))

    def broadcastable(self, shape: Shape) -> Shape:
        """A shape that broadcasts to this one."""
        if not shape or self.chance(0.25):
            return shape
        if self.chance(0.25):
            return self.pick((), (1,))
        if self.chance(0.5):
            kept = self.axis(shape)
            return (shape[kept], *[1] * (len(shape) - kept - 1))
        return tuple(size if self.chance(0.5) else 1 for size in shape[self.randrange(len(shape)) :])


def with_size(shape: Shape, axis: int, size: int) -> Shape:
    return (*shape[:axis], size, *shape[axis + 1 :])
