"""MIGraphX through its C library. Handles are rarely freed: a worker runs one case and exits."""

import ctypes
import math
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ctypes import byref, c_bool, c_char_p, c_int, c_size_t, c_void_p
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from bot.backends.jobs import LibraryInfo
from bot.backends.protocol import BackendError, Feeds, HarnessError, Shapes, UnavailableError, is_dynamic
from bot.core.terms import CALIBRATED
from bot.tensors.values import BITS, Array, Tensor, Value

_LARGEST_OUTPUT = 2**48  # bytes. No machine has more addresses, so only a memory bug gives such a shape.
_SONAME = "libmigraphx_c.so.3"
_LIBRARY_FOLDERS = ("lib", "lib64", "lib/x86_64-linux-gnu", "usr/lib/x86_64-linux-gnu")
# All other functions only build arguments and read results, so their errors are about how we call them.
# The status does not tell, since a throw may carry another library's.
_COMPILER_FUNCTIONS = (
    "target_create", "target_create_with_options", "parse_onnx", "quantize_fp16", "quantize_bf16", "quantize_int8",
    "quantize_fp8", "program_compile", "program_get_parameter_shapes", "program_run", "program_destroy", "save", "load",
)  # fmt: skip

_USUAL_FUNCTIONS = (
    *_COMPILER_FUNCTIONS, "onnx_options_create", "onnx_options_set_input_parameter_shape", "compile_options_create",
    "compile_options_set_offload_copy", "program_parameter_shapes_size", "program_parameter_shapes_names",
    "program_parameter_shapes_get", "program_parameters_create", "program_parameters_add", "shape_dynamic",
    "shape_type", "shape_lengths", "shape_strides", "argument_create", "argument_shape", "argument_buffer",
    "arguments_size", "arguments_get", "arguments_destroy",
)  # fmt: skip

# These are in the order of the enum migraphx_shape_datatype_t. The number of the first differs between releases.
_TYPES = (
    "bool", "float16", "float32", "float64", "uint8", "int8", "uint16", "int16", "int32", "int64", "uint32", "uint64",
    "float8_e4m3fnuz", "float8_e4m3fn", "float8_e5m2", "bfloat16", "float8_e5m2fnuz",
)  # fmt: skip


class _Layout(NamedTuple):
    """What MIGraphX calls a shape. Strides count elements, not bytes."""

    type: str
    lengths: list[int]
    strides: list[int]


def _open(prefix: str) -> ctypes.CDLL:
    """Load the library under `prefix`. With no prefix, try AMD's wheel, the loader's own search, and ROCm's folder."""
    if prefix:
        candidates = _libraries_under(prefix)
    else:
        rocm = os.environ.get("ROCM_PATH", "/opt/rocm")
        candidates = [*_libraries_of_wheel(), _SONAME, *_libraries_under(rocm)]

    problems = {}
    for candidate in candidates:
        try:
            return ctypes.CDLL(candidate)
        except OSError as error:
            problems[candidate] = str(error) if candidate in str(error) else f"{candidate}: {error}"
    with suppress(OSError):  # the build's Python module may have brought it in, from wherever it is
        return ctypes.CDLL(_SONAME, mode=os.RTLD_NOLOAD)
    not_found = problems.pop(_SONAME, f"there is no lib/{_SONAME} under {prefix}")
    raise UnavailableError(next(iter(problems.values()), not_found))  # a file that is there says more


def _libraries_of_wheel() -> list[str]:
    files = (file for wheel in metadata.distributions(name="migraphx-libs") for file in wheel.files or ())
    return [str(file.locate()) for file in files if file.name.startswith(_SONAME)]


def _libraries_under(root: str) -> list[str]:
    paths = [Path(root, folder, _SONAME) for folder in _LIBRARY_FOLDERS]
    return [str(path) for path in paths if path.exists()]


class CLibrary:
    def __init__(self, prefix: str, target: str) -> None:
        self._library = _open(prefix)
        self.target = target
        self._bool_type_number = self._find_bool_type_number()
        for name in _USUAL_FUNCTIONS:
            self.has(name)  # ctypes remembers each, so that no worker has to look it up
        if target == "ref":
            self.make_target()  # loads the target's library once, for all workers

    def _find_bool_type_number(self) -> int:
        """Find bool's number from the sizes of two types. ROCm 7.1 put a type before it, under the same soname."""
        sizes = [self._element_size(type_number=3), self._element_size(type_number=4)]
        if sizes == [4, 8]:  # float and double
            return 1
        if sizes == [2, 4]:  # half and float
            return 2
        raise UnavailableError(f"{_SONAME} numbers its data types in a way that this release does not know")

    def _element_size(self, type_number: int) -> int:
        lengths = (c_size_t * 1)(1)
        shape = self.make("shape_create", c_int(type_number), lengths, c_size_t(len(lengths)))
        return int(self.get(c_size_t, "shape_bytes", shape))

    def has(self, name: str) -> bool:
        return hasattr(self._library, f"migraphx_{name}")

    def make_target(self) -> c_void_p:
        return self.make("target_create", self.target.encode())

    def make_calibrating_target(self) -> c_void_p:
        return self.make_target()

    def call(self, name: str, *arguments: object) -> None:
        """Call the function migraphx_NAME, and check the status that it returns."""
        try:
            function = getattr(self._library, f"migraphx_{name}")
        except AttributeError as error:
            raise HarnessError(f"this build's C library has no migraphx_{name}") from error
        if function(*arguments) == 0:
            return
        if name in _COMPILER_FUNCTIONS:
            raise BackendError  # the library has printed the cause
        raise HarnessError(f"MIGraphX refused our call to migraphx_{name}")

    def get(self, c_type: Any, name: str, *arguments: object) -> Any:
        """Call a function that writes its result, of type `c_type`, through its first argument."""
        result = c_type()
        self.call(name, byref(result), *arguments)
        return result.value

    def make(self, name: str, *arguments: object) -> c_void_p:
        """Call a function whose result is a handle."""
        return c_void_p(self.get(c_void_p, name, *arguments))

    def layout(self, shape: c_void_p) -> _Layout:
        return _Layout(
            type=self.type_of(shape),
            lengths=self._get_sizes("shape_lengths", shape),
            strides=self._get_sizes("shape_strides", shape),
        )

    def type_of(self, shape: c_void_p) -> str:
        type_index = self.get(c_int, "shape_type", shape) - self._bool_type_number
        if not 0 <= type_index < len(_TYPES):
            raise HarnessError("the C API cannot pass a tuple or a packed 4-bit tensor")
        return _TYPES[type_index]

    def static_shape(self, shape: c_void_p, lengths: Sequence[int]) -> c_void_p:
        """Make a static shape with these lengths, and the element type of the dynamic `shape`."""
        type_number = c_int(self.get(c_int, "shape_type", shape))
        return self.make("shape_create", type_number, *_c_array(c_size_t, lengths))

    def _get_sizes(self, name: str, shape: c_void_p) -> list[int]:
        sizes = ctypes.POINTER(c_size_t)()
        count = c_size_t()
        self.call(name, byref(sizes), byref(count), shape)
        return list(sizes[: count.value])

    def describe(self) -> LibraryInfo:
        return LibraryInfo(name="MIGraphX", binding="C library")

    def parse(self, path: str, shapes: Shapes) -> "CProgram":
        return CProgram(self, self.parse_to_handle(path, shapes))

    def parse_to_handle(self, path: str, shapes: Shapes) -> c_void_p:
        options = self.make("onnx_options_create")
        for name, dims in shapes.items():
            if is_dynamic(shapes):  # the parser refuses static and dynamic shapes side by side
                ranges = self.make("dynamic_dimensions_create", *_c_array(c_void_p, list(map(self._range, dims))))
                self.call("onnx_options_set_dyn_input_parameter_shape", options, name.encode(), ranges)
            else:
                self.call("onnx_options_set_input_parameter_shape", options, name.encode(), *_c_array(c_size_t, dims))
        return self.make("parse_onnx", os.fsencode(path), options)

    def _range(self, size: int | tuple[int, int]) -> c_void_p:
        low, high = size if isinstance(size, tuple) else (size, size)
        return self.make("dynamic_dimension_create_min_max", c_size_t(low), c_size_t(high))


def _c_array(c_type: Any, items: Sequence[object]) -> tuple[object, c_size_t]:
    """Convert a list to the two arguments that C takes: an array and its length."""
    return (c_type * len(items))(*items), c_size_t(len(items))


class CProgram:
    def __init__(self, library: CLibrary, handle: c_void_p) -> None:
        self._library = library
        self._handle = handle
        self._fed: list[Array] = []  # The library only points into these, so they must live as long as the program.
        self._results: list[c_void_p] = []

    def quantize(self, precision: str, calibration: Sequence[Feeds]) -> None:
        library = self._library
        if not library.has(f"quantize_{precision}"):
            raise HarnessError(f"this build has no {precision} mode")
        if precision not in CALIBRATED:
            library.call(f"quantize_{precision}", self._handle)
            return
        options = library.make(f"quantize_{precision}_options_create")
        for feeds in calibration:
            library.call(f"quantize_{precision}_options_add_calibration_data", options, self._arguments(feeds))
        library.call(f"quantize_{precision}", self._handle, library.make_calibrating_target(), options)

    def compile(self) -> None:
        library = self._library
        options = library.make("compile_options_create")
        library.call("compile_options_set_offload_copy", options, c_bool(True))
        library.call("program_compile", self._handle, library.make_target(), options)

    def parameters(self) -> dict[str, c_void_p]:
        """Return each parameter's shape by name. An input that the program does not use is no parameter."""
        library = self._library
        shapes = library.make("program_get_parameter_shapes", self._handle)
        count = library.get(c_size_t, "program_parameter_shapes_size", shapes)
        names = (c_char_p * count)()
        library.call("program_parameter_shapes_names", names, shapes)
        return {name.decode(): library.make("program_parameter_shapes_get", shapes, name) for name in names}

    def _arguments(self, feeds: Feeds) -> c_void_p:
        library = self._library
        arguments = library.make("program_parameters_create")
        for name, declared in self.parameters().items():
            value = feeds.get(name)
            shape = declared
            if isinstance(value, Tensor) and library.get(c_bool, "shape_dynamic", declared):
                shape = library.static_shape(declared, value.array.shape)
            array = _as_parameter(name, value, library.layout(shape))
            self._fed.append(array)
            argument = library.make("argument_create", shape, c_void_p(array.ctypes.data))
            library.call("program_parameters_add", arguments, name.encode(), argument)
        return arguments

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        library = self._library
        results = library.make("program_run", self._handle, self._arguments(feeds))
        self._results.append(results)
        count = library.get(c_size_t, "arguments_size", results)
        return [self._copy_output(library.make("arguments_get", results, c_size_t(index))) for index in range(count)]

    def _copy_output(self, argument: c_void_p) -> Tensor:
        shape = self._library.make("argument_shape", argument)
        layout = self._library.layout(shape)
        dtype = np.dtype(BITS.get(layout.type, layout.type))
        if not layout.lengths or 0 in layout.lengths:
            return Tensor(type=layout.type, array=np.zeros(layout.lengths or [0], dtype))
        address = self._library.get(c_void_p, "argument_buffer", argument)
        if not address:
            return Tensor(type=layout.type, array=np.zeros([0], dtype))

        size = _elements_spanned(layout) * dtype.itemsize
        if max(size, math.prod(layout.lengths) * dtype.itemsize, *layout.strides) > _LARGEST_OUTPUT:
            raise MemoryError(f"An output's shape is corrupt: {list(layout.lengths)}")
        buffer_type = ctypes.c_char * size
        buffer = memoryview(buffer_type.from_address(address))
        byte_strides = [stride * dtype.itemsize for stride in layout.strides]
        view: Array = np.ndarray(layout.lengths, dtype, buffer, strides=byte_strides)
        return Tensor(type=layout.type, array=view.copy())

    def free_outputs(self) -> None:
        while self._results:
            self._library.call("arguments_destroy", self._results.pop())

    def notes(self) -> list[str]:
        return []

    def close(self) -> None:
        self._library.call("program_destroy", self._handle)


def _elements_spanned(layout: _Layout) -> int:
    """Count the buffer's elements from the tensor's first to its last. Strides may skip some, or repeat them."""
    last_offset = sum((length - 1) * stride for length, stride in zip(layout.lengths, layout.strides, strict=True))
    return last_offset + 1


def _as_parameter(name: str, value: Value, layout: _Layout) -> Array:
    """Copy a feed into the form that its parameter takes. Anything doubtful is our fault, not the compiler's."""
    if not isinstance(value, Tensor):
        raise HarnessError(f"there is no tensor for the parameter {name!r}")
    if not _can_pass_as(value, layout.type):
        raise HarnessError(f"the parameter {name!r} is {layout.type}, and we cannot pass {value.type} as that")
    if value.array.size != math.prod(layout.lengths):
        our_shape = list(value.array.shape)
        raise HarnessError(f"the parameter {name!r} has shape {layout.lengths}, and our input has {our_shape}")
    return np.array(value.array, order="C")  # unlike ascontiguousarray, this keeps rank 0


def _can_pass_as(tensor: Tensor, parameter_type: str) -> bool:
    if tensor.type == parameter_type:
        return True
    # A type that travels as its bits is held in an array of integers, which must not be taken for its values.
    if tensor.type in BITS or parameter_type in BITS:
        return False
    return tensor.array.dtype.name == parameter_type
