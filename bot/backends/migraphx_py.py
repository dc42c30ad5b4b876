"""MIGraphX through its Python module, using only calls that every release since ROCm 6.0 has."""

import importlib
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bot.backends.jobs import LibraryInfo
from bot.backends.protocol import BackendError, Feeds, HarnessError, Shapes, is_dynamic
from bot.core.terms import CALIBRATED
from bot.tensors.values import Tensor, Value

_NUMERIC_KINDS = "biuf"  # NumPy's letters for bool, signed, unsigned and floating-point types


def import_module(prefix: str) -> Any | None:
    """Return the module, if a real one imports. With a prefix, only the one under it will do."""
    root = prefix or os.environ.get("ROCM_PATH", "/opt/rocm")
    folder = Path(root, "lib")
    if not prefix:
        sys.path.append(str(folder))
    elif any(folder.glob("migraphx.*")):
        sys.path.insert(0, str(folder))
    else:
        return None
    try:
        module = importlib.import_module("migraphx")
    except ImportError:
        return None
    # PyPI's package of this name is a placeholder, and ROCm's lib/migraphx folder imports as an empty package.
    if not hasattr(module, "parse_onnx"):
        return None
    if prefix and not str(module.__file__).startswith(str(folder)):
        return None
    return module


@contextmanager
def _as_backend_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:  # pybind11 makes this of std::bad_alloc.
        raise BackendError("std::bad_alloc") from error
    except (RuntimeError, IndexError, ValueError, OverflowError) as error:  # It makes these of other C++ exceptions.
        raise BackendError(f"RuntimeError: {error}") from error


class Module:
    def __init__(self, module: Any, target: str) -> None:
        self.module = module
        self.target = target

    def describe(self) -> LibraryInfo:
        full_version = str(getattr(self.module, "__version__", ""))
        version, _, commit = full_version.partition("+")
        version = version.removesuffix(".dev")
        return LibraryInfo(name="MIGraphX", binding="Python module", version=version, commit=commit)

    def parse(self, path: str, shapes: Shapes) -> "ModuleProgram":
        if is_dynamic(shapes):
            raise HarnessError("dynamic shapes go through MIGraphX's C library, which this build lacks")
        with _as_backend_errors():
            program = self.module.parse_onnx(path, map_input_dims=dict(shapes))
        return ModuleProgram(self, program)


class ModuleProgram:
    def __init__(self, library: Module, program: Any) -> None:
        self._module = library.module
        self._target = library.target
        self._program = program

    def quantize(self, precision: str, calibration: Sequence[Feeds]) -> None:
        if precision in CALIBRATED:
            raise HarnessError(f"{precision} goes through MIGraphX's C library, which this build lacks")
        quantize = getattr(self._module, f"quantize_{precision}", None)
        if quantize is None:
            raise HarnessError(f"this build's Python module has no quantize_{precision}")
        with _as_backend_errors():
            quantize(self._program)

    def compile(self) -> None:
        with _as_backend_errors():
            self._program.compile(self._module.get_target(self._target))

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        arrays = {}
        for name in self._program.get_parameter_shapes():
            value = feeds.get(name)
            if not isinstance(value, Tensor) or value.type != value.array.dtype.name:
                raise HarnessError(f"the input {name!r} cannot pass Python's buffer protocol")
            arrays[name] = np.array(value.array, order="C")  # Unlike ascontiguousarray, this keeps rank 0.
        with _as_backend_errors():
            results = self._program.run(arrays)
        return [_to_tensor(result) for result in results]

    def notes(self) -> list[str]:
        return []

    def close(self) -> None:
        self._program = None


def _to_tensor(result: Any) -> Tensor:
    try:
        array = np.array(result)
    except (ValueError, TypeError, RuntimeError, BufferError) as error:
        raise HarnessError(f"an output cannot pass Python's buffer protocol: {error}") from error
    if array.dtype.kind not in _NUMERIC_KINDS:
        raise HarnessError("an output cannot pass Python's buffer protocol")
    return Tensor.of(array)
