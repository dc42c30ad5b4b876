"""What a backend offers. These modules run in workers, and import only NumPy and their own library."""

from collections.abc import Mapping, Sequence
from typing import Protocol, runtime_checkable

from bot.backends.jobs import LibraryInfo
from bot.tensors.values import Value

Feeds = Mapping[str, Value]
Shapes = Mapping[str, Sequence[int | tuple[int, int]]]  # a pair is the range of a dynamic axis


def is_dynamic(shapes: Shapes) -> bool:
    return any(isinstance(size, tuple) for shape in shapes.values() for size in shape)


class BackendError(Exception):
    """The library under test reported a failure. The message is its own, or empty if it printed it."""


class UnavailableError(Exception):
    """The library or its device cannot be used on this machine."""


class HarnessError(Exception):
    """We cannot feed or read this case through this binding, which says nothing about the library."""


class Program(Protocol):
    def quantize(self, precision: str, calibration: Sequence[Feeds]) -> None:
        """Lower the program's precision. Only the 8-bit precisions need the inputs in `calibration`."""

    def compile(self) -> None: ...

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        """Run the program, and return its outputs in the graph's order."""

    def notes(self) -> list[str]:
        """Return remarks for the reader about a run that worked."""

    def close(self) -> None:
        """Destroy the program, which is when MIGraphX saves what it has tuned."""


@runtime_checkable
class HoldsOutputs(Protocol):
    """A program that keeps the library's own buffers of its outputs."""

    def free_outputs(self) -> None:
        """Free them, which is when the allocator notices a write just outside one."""


class Library(Protocol):
    """A loaded backend. It is made once, in the fork server, so making it must not touch the GPU."""

    def describe(self) -> LibraryInfo: ...

    def parse(self, path: str, shapes: Shapes) -> Program: ...
