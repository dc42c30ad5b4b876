"""What a backend offers. These modules run in workers, and import only NumPy and their own library."""

from collections.abc import Mapping
from pathlib import Path
from typing import Protocol

from bot.tensors.values import Value


class BackendError(Exception):
    """The library under test reported a failure. The message is its own, or empty if it printed it."""


class UnavailableError(Exception):
    """The library or its device cannot be used on this machine."""


class HarnessError(Exception):
    """We cannot feed or read this case through this binding, which says nothing about the library."""


class Program(Protocol):
    def quantize(self, precision: str) -> None: ...

    def compile(self) -> None: ...

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        """The outputs in the graph's order."""

    def notes(self) -> list[str]:
        """What a reader should know about a run that worked."""


class Library(Protocol):
    """Made once in the parent that workers fork from, so making it must not touch the GPU."""

    def describe(self) -> dict[str, str]:
        """`name`, `binding`, and `version` and `commit` where the library tells them."""

    def parse(self, path: str, shapes: Mapping[str, list[int]]) -> Program: ...


def load(backend: str, prefix: str) -> Library:
    if backend.startswith("ort-"):
        from bot.backends.ort import Runtime

        return Runtime(backend == "ort-migraphx")
    from bot.backends import migraphx_c, migraphx_py

    target = backend.removeprefix("migraphx-")
    module = migraphx_py.import_module(prefix)
    return migraphx_py.Module(module, target) if module else migraphx_c.CLibrary(prefix, target)


def mapped_files() -> list[str]:
    """The shared libraries that this process really has loaded."""
    lines = Path("/proc/self/maps").read_text(errors="replace").splitlines()
    return sorted({line[line.index("/") :] for line in lines if "/" in line and ".so" in line})
