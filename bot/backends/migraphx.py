"""MIGraphX itself: through its Python module where there is one, and else through its C library."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from operator import methodcaller
from typing import TypeVar

from bot.backends import migraphx_py
from bot.backends.jobs import LibraryInfo
from bot.backends.migraphx_c import CLibrary
from bot.backends.protocol import Feeds, HarnessError, Library, Program, Shapes, UnavailableError, is_dynamic
from bot.tensors.values import Value

StepResult = TypeVar("StepResult")


def load(target: str, prefix: str) -> Library:
    module = migraphx_py.import_module(prefix)
    if module is None:
        return CLibrary(prefix, target)
    return _ModuleFirst(migraphx_py.Module(module, target), prefix)


class _ModuleFirst:
    def __init__(self, module: migraphx_py.Module, prefix: str) -> None:
        self._module = module
        self._c_library: CLibrary | None = None
        with suppress(UnavailableError):
            self._c_library = CLibrary(prefix, module.target)

    def describe(self) -> LibraryInfo:
        return self._module.describe()

    def parse(self, path: str, shapes: Shapes) -> Program:
        if self._c_library and is_dynamic(shapes):
            return self._c_library.parse(path, shapes)
        program = self._module.parse(path, shapes)
        if self._c_library is None:
            return program
        return _ProgramWithFallback(program, partial(self._c_library.parse, path, shapes))


class _ProgramWithFallback:
    """A program of the Python module, rebuilt in the C library if the module cannot pass or quantize to a type."""

    def __init__(self, program: Program, parse_in_c: Callable[[], Program]) -> None:
        self._program = program
        self._parse_in_c: Callable[[], Program] | None = parse_in_c
        self._steps: list[Callable[[Program], object]] = []  # the steps that have built the program so far

    def quantize(self, precision: str, calibration: Sequence[Feeds]) -> None:
        self._build(methodcaller("quantize", precision, calibration))

    def compile(self) -> None:
        self._build(methodcaller("compile"))

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        return self._attempt(lambda program: program.run(feeds))

    def notes(self) -> list[str]:
        return self._program.notes()

    def close(self) -> None:
        self._program.close()

    def _build(self, step: Callable[[Program], object]) -> None:
        self._attempt(step)
        self._steps.append(step)

    def _attempt(self, step: Callable[[Program], StepResult]) -> StepResult:
        try:
            return step(self._program)
        except HarnessError:
            if self._parse_in_c is None:
                raise
        self._program.close()
        self._program = self._parse_in_c()
        self._parse_in_c = None
        for earlier in self._steps:
            earlier(self._program)
        return step(self._program)
