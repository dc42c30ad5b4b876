"""The size of a tensor's axis, written in terms of the free axes of the model's inputs."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple


class Axis(NamedTuple):
    """One axis of one of the model's inputs."""

    input: str
    position: int


class SlidingWindow(NamedTuple):
    """How a convolution or a pooling slides along one axis."""

    reach: int  # the kernel's extent, less the padding
    stride: int


@dataclass(frozen=True, kw_only=True)
class Size:
    """The sum of some free axes and a constant, after some sliding windows."""

    axes: tuple[Axis, ...]
    plus: int = 0
    windows: tuple[SlidingWindow, ...] = ()

    @property
    def is_sum(self) -> bool:
        return len(self.axes) > 1 or self.plus != 0

    @property
    def stride(self) -> int:
        return math.prod(window.stride for window in self.windows)

    @property
    def cuts_patches(self) -> bool:
        """Whether a single window cuts the axis into pieces, as a vision transformer's does."""
        return len(self.windows) == 1 and self.stride > 1

    def output_for(self, size: int) -> int:
        """What is left after the windows, if the free axes come to `size`."""
        size += self.plus
        for window in self.windows:
            size = (size - window.reach) // window.stride + 1
        return size

    def least_for(self, output: int) -> int:
        """The least size of the free axes that leaves `output` after the windows."""
        size = output
        for window in reversed(self.windows):
            size = max((size - 1) * window.stride + window.reach, 1)
        return size - self.plus

    def best_for(self, output: int) -> int:
        """A size that leaves `output`: a whole number of strides, as exporters use, or else the least one."""
        least = self.least_for(output)
        whole_strides = output * self.stride - self.plus
        if least <= whole_strides < self.least_for(output + 1):
            return whole_strides
        return least

    def receptive_field(self) -> int:
        """The least size that leaves two steps after every window, or 0 if padding makes any size do."""
        stages = [replace(self, windows=self.windows[:count]) for count in range(1, len(self.windows) + 1)]
        if all(stage.least_for(1) <= 1 for stage in stages):
            return 0
        return max(stage.least_for(2) for stage in stages)


# A dimension is fixed, follows from free axes, or is unknown.
Dim = int | Size | None
Shape = list[Dim]
# Each dimension of an input is fixed, or is one free axis.
DeclaredShape = list[int | Size]


@dataclass(frozen=True, kw_only=True)
class SizeChoice:
    """A size for a free axis, and where it came from in the words of results.jsonl."""

    size: int
    origin: str
