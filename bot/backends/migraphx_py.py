"""MIGraphX through its Python module, using only calls that every release since ROCm 6.0 has."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bot.backends.jobs import LibraryInfo
from bot.backends.protocol import BackendError, HarnessError
from bot.tensors.values import Tensor, Value


def import_module(prefix: str) -> Any | None:
    """The module, if a real one imports. With a prefix, only the one under it will do."""
    folder = str(Path(prefix or os.environ.get("ROCM_PATH", "/opt/rocm"), "lib"))
    if prefix and not any(Path(folder).glob("migraphx.*")):
        return None
    sys.path.insert(0 if prefix else len(sys.path), folder)
    try:
        module = importlib.import_module("migraphx")
    except ImportError:
        return None
    # PyPI's package of this name is a placeholder, and ROCm's lib/migraphx folder imports as an empty package.
    if not hasattr(module, "parse_onnx") or (prefix and not str(module.__file__).startswith(folder)):
        return None
    return module


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:  # what pybind11 makes of std::bad_alloc
        raise BackendError("std::bad_alloc") from error
    except (RuntimeError, IndexError, ValueError, OverflowError) as error:  # and of the other C++ exceptions
        raise BackendError(f"RuntimeError: {error}") from error


class Module:
    def __init__(self, module: Any, target: str) -> None:
        self.module, self.target = module, target

    def describe(self) -> LibraryInfo:
        version, _, tweak = str(getattr(self.module, "__version__", "")).partition("+")
        return LibraryInfo(name="MIGraphX", binding="Python module", version=version.removesuffix(".dev"), commit=tweak)

    def parse(self, path: str, shapes: Mapping[str, list[int]]) -> "ModuleProgram":
        with _reported():
            return ModuleProgram(self, self.module.parse_onnx(path, map_input_dims=dict(shapes)))


class ModuleProgram:
    def __init__(self, library: Module, program: Any) -> None:
        self._module, self._target, self._program = library.module, library.target, program

    def quantize(self, precision: str) -> None:
        quantize = getattr(self._module, f"quantize_{precision}", None)
        if quantize is None:
            raise HarnessError(f"this build's Python module has no quantize_{precision}")
        with _reported():
            quantize(self._program)

    def compile(self) -> None:
        with _reported():
            self._program.compile(self._module.get_target(self._target))

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        arrays = {}
        for name in self._program.get_parameter_shapes():
            value = feeds.get(name)
            if not isinstance(value, Tensor) or value.type != value.array.dtype.name:
                raise HarnessError(f"the input {name!r} cannot pass Python's buffer protocol")
            arrays[name] = np.array(value.array, order="C")  # unlike ascontiguousarray, this keeps rank 0
        with _reported():
            results = self._program.run(arrays)
        return [_read(result) for result in results]

    def notes(self) -> list[str]:
        return []


def _read(result: Any) -> Tensor:
    try:
        array = np.array(result)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise HarnessError(f"an output cannot pass Python's buffer protocol: {error}") from error
    if array.dtype.kind not in "biuf":
        raise HarnessError("an output cannot pass Python's buffer protocol")
    return Tensor.of(array)
