"""MIGraphX through its C library. Handles are never freed: a worker runs one case and exits."""

import ctypes
import os
from collections.abc import Mapping
from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from bot.backends.protocol import BackendError, HarnessError, UnavailableError
from bot.tensors.values import BITS, Array, Tensor, Value

SONAME = "libmigraphx_c.so.3"
# In the order of migraphx_shape_datatype_t. Where the list starts differs between releases.
_TYPES = (
    "bool", "float16", "float32", "float64", "uint8", "int8", "uint16", "int16", "int32", "int64", "uint32", "uint64",
    "float8_e4m3fnuz", "float8_e4m3fn", "float8_e5m2", "bfloat16", "float8_e5m2fnuz",
)  # fmt: skip


def _open(prefix: str) -> ctypes.CDLL:
    rocm = os.environ.get("ROCM_PATH", "/opt/rocm")
    folders = ("lib", "lib64", "lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu")
    paths = [str(path) for folder in folders if (path := Path(prefix or rocm, folder, SONAME)).exists()]
    errors = []
    for name in paths if prefix else [SONAME, *paths]:
        try:
            return ctypes.CDLL(name)
        except OSError as error:
            errors.append(str(error))
    raise UnavailableError(errors[-1] if errors else f"there is no lib/{SONAME} under {prefix}")


class CLibrary:
    def __init__(self, prefix: str, target: str) -> None:
        self._library, self.target = _open(prefix), target
        self._first_type = self._find_bool()
        if target == "ref":
            self.make("target_create", b"ref")  # loads the target's library once, for all workers

    def _find_bool(self) -> int:
        """ROCm 7.1 put a type before bool under the same soname. Half, float and double follow it in both."""
        sizes = []
        for number in (3, 4):
            shape = self.make("shape_create", c_int(number), (c_size_t * 1)(1), c_size_t(1))
            sizes.append(self.get(c_size_t, "shape_bytes", shape))
        if sizes not in ([4, 8], [2, 4]):
            raise UnavailableError(f"{SONAME} numbers its data types in a way that this release does not know")
        return 1 if sizes == [4, 8] else 2

    def call(self, name: str, *arguments: object) -> None:
        try:
            function = getattr(self._library, f"migraphx_{name}")
        except AttributeError as error:
            raise HarnessError(f"this build's C library has no migraphx_{name}") from error
        if function(*arguments) != 0:
            raise BackendError  # the library has printed the cause

    def get(self, kind: Any, name: str, *arguments: object) -> Any:
        out = kind()
        self.call(name, byref(out), *arguments)
        return out.value

    def make(self, name: str, *arguments: object) -> c_void_p:
        return c_void_p(self.get(c_void_p, name, *arguments))

    def layout(self, shape: c_void_p) -> tuple[str, list[int], list[int]]:
        """The type, lengths and strides of a shape."""
        index = self.get(c_int, "shape_type", shape) - self._first_type
        if not 0 <= index < len(_TYPES):
            raise HarnessError("the C API cannot pass a tuple or a packed 4-bit tensor")
        lists = []
        for name in ("shape_lengths", "shape_strides"):
            items, count = ctypes.POINTER(c_size_t)(), c_size_t()
            self.call(name, byref(items), byref(count), shape)
            lists.append(list(items[: count.value]))
        return _TYPES[index], lists[0], lists[1]

    def describe(self) -> dict[str, str]:
        return {"name": "MIGraphX", "binding": "C library"}

    def parse(self, path: str, shapes: Mapping[str, list[int]]) -> "CProgram":
        options = self.make("onnx_options_create")
        for name, dims in shapes.items():
            lengths = (c_size_t * len(dims))(*dims)
            self.call("onnx_options_set_input_parameter_shape", options, name.encode(), lengths, c_size_t(len(dims)))
        return CProgram(self, self.make("parse_onnx", os.fsencode(path), options))


class CProgram:
    def __init__(self, library: CLibrary, handle: c_void_p) -> None:
        self._c, self._handle = library, handle

    def quantize(self, precision: str) -> None:
        self._c.call(f"quantize_{precision}", self._handle)

    def compile(self) -> None:
        options = self._c.make("compile_options_create")
        self._c.call("compile_options_set_offload_copy", options, c_bool(True))
        self._c.call("program_compile", self._handle, self._c.make("target_create", self._c.target.encode()), options)

    def parameters(self) -> dict[str, c_void_p]:
        """Shapes by name. An input that the program does not use is no parameter."""
        shapes = self._c.make("program_get_parameter_shapes", self._handle)
        names = (c_char_p * self._c.get(c_size_t, "program_parameter_shapes_size", shapes))()
        self._c.call("program_parameter_shapes_names", names, shapes)
        return {name.decode(): self._c.make("program_parameter_shapes_get", shapes, name) for name in names}

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        c, parameters, alive = self._c, self._c.make("program_parameters_create"), []
        for name, shape in self.parameters().items():
            kind, lengths, _ = c.layout(shape)
            alive.append(array := as_parameter(name, feeds.get(name), kind, lengths))
            argument = c.make("argument_create", shape, c_void_p(array.ctypes.data))
            c.call("program_parameters_add", parameters, name.encode(), argument)
        results = c.make("program_run", self._handle, parameters)
        count = c.get(c_size_t, "arguments_size", results)
        return [self._read(c.make("arguments_get", results, c_size_t(index))) for index in range(count)]

    def _read(self, argument: c_void_p) -> Tensor:
        kind, lengths, strides = self._c.layout(self._c.make("argument_shape", argument))
        dtype = np.dtype(BITS.get(kind, kind))
        if not lengths or 0 in lengths:
            return Tensor(kind, np.zeros(lengths or [0], dtype))
        span = 1 + sum((length - 1) * stride for length, stride in zip(lengths, strides, strict=True))
        address = self._c.get(c_void_p, "argument_buffer", argument)
        if not address:
            return Tensor(kind, np.zeros([0], dtype))
        buffer = (ctypes.c_char * (span * dtype.itemsize)).from_address(address)
        view: Array = np.ndarray(
            lengths, dtype, memoryview(buffer), strides=[step * dtype.itemsize for step in strides]
        )
        return Tensor(kind, view.copy())

    def notes(self) -> list[str]:
        return []


def as_parameter(name: str, value: Value, kind: str, lengths: list[int]) -> Array:
    """A feed as the program's own parameter wants it. Anything doubtful is our fault, not the compiler's."""
    if not isinstance(value, Tensor):
        raise HarnessError(f"there is no tensor for the parameter {name!r}")
    if value.type != kind and (kind in BITS or value.array.dtype.name != kind or value.type in BITS):
        raise HarnessError(f"the parameter {name!r} is {kind}, and we cannot pass {value.type} as that")
    if value.array.size != np.prod(lengths):
        raise HarnessError(f"the parameter {name!r} has shape {lengths}, and our input has {list(value.array.shape)}")
    return np.array(value.array, order="C")  # unlike ascontiguousarray, this keeps rank 0
