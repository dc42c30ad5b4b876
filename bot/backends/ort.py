"""ONNX Runtime: on the CPU, or through its MIGraphX provider."""

import ctypes
import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bot.backends.jobs import LibraryInfo
from bot.backends.ort_plugin import PROVIDER, ProviderPlugin
from bot.backends.protocol import BackendError, Feeds, HarnessError, Shapes, UnavailableError
from bot.tensors.values import BITS, Array, Tensor, Value

CPU = "CPUExecutionProvider"

# ONNX's numbers for the element types that NumPy lacks. Tensors of these types go in and out as raw buffers.
_RAW_TYPE_NUMBERS = {
    "bfloat16": 16,
    "float8_e4m3fn": 17,
    "float8_e4m3fnuz": 18,
    "float8_e5m2": 19,
    "float8_e5m2fnuz": 20,
}
_RAW_TYPES_BY_ORT_NAME = {f"tensor({name.replace('_', '')})": name for name in _RAW_TYPE_NUMBERS}
# A type whose name holds one of these cannot go through the Python API at all.
_UNPASSABLE_TYPE_MARKS = ("int4", "int2", "float4", "float6", "e8m0", "complex")
_COPY_OPERATORS = {"MemcpyFromHost", "MemcpyToHost"}  # ONNX Runtime adds these itself, between providers.
_TOO_NEW = re.compile(r"only \*guarantees\* support for models stamped|Unsupported model IR version")
_LOG_WARNINGS = 2
_LOG_ERRORS = 3


@contextmanager
def _as_backend_errors() -> Iterator[None]:
    try:
        yield
    except (HarnessError, UnavailableError):
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no base class.
        if _TOO_NEW.search(str(error)):
            raise HarnessError("this release of ONNX Runtime is older than the model's opset or format") from error
        from_backend = "[ONNXRuntimeError]" in str(error) or isinstance(error, RuntimeError)
        if not from_backend:
            raise HarnessError(f"ONNX Runtime's Python API refused the call: {error}") from error
        raise BackendError(f"RuntimeError: {error}") from error


def load(target: str, prefix: str) -> "OnnxRuntime":
    return OnnxRuntime(migraphx=target == "migraphx")


class OnnxRuntime:
    def __init__(self, migraphx: bool) -> None:
        try:
            import onnxruntime
        except ImportError as error:
            raise UnavailableError(f"onnxruntime does not import: {error}") from error
        self.ort = onnxruntime
        self.migraphx = migraphx
        is_built_in = PROVIDER in onnxruntime.get_available_providers()
        self.plugin = ProviderPlugin(onnxruntime) if migraphx and not is_built_in else None

    def describe(self) -> LibraryInfo:
        if self.migraphx:  # The version is that of the MIGraphX library that the provider loads.
            return LibraryInfo(name="MIGraphX", binding=f"ONNX Runtime {self.ort.__version__}")
        return LibraryInfo(name="ONNX Runtime", binding="Python module", version=self.ort.__version__)

    def parse(self, path: str, shapes: Shapes) -> "Session":
        session = Session(self, path)
        if not self.migraphx:  # The provider needs the precision first, so it opens the session in `compile`.
            session.open()
        return session


class Session:
    def __init__(self, runtime: OnnxRuntime, path: str) -> None:
        self._ort = runtime.ort
        self._migraphx = runtime.migraphx
        self._plugin = runtime.plugin
        self._path = path
        self._provider_options: dict[str, str] = {}
        self._session: Any = None
        self._is_profiling = False
        self._notes: list[str] = []

    def quantize(self, precision: str, calibration: Sequence[Feeds]) -> None:
        self._provider_options[f"migraphx_{precision}_enable"] = "true"  # older releases refuse "1"

    def compile(self) -> None:
        if self._session is None:
            self.open()

    def open(self) -> None:
        options = self._ort.SessionOptions()
        options.enable_profiling = self._migraphx
        options.profile_file_prefix = str(Path(tempfile.gettempdir(), "profile"))
        options.log_severity_level = _LOG_WARNINGS if self._migraphx else _LOG_ERRORS
        providers: list[str | tuple[str, dict[str, str]]] | None = [CPU]
        if self._plugin:
            options.add_provider_for_devices([self._plugin.device], self._provider_options)
            providers = None  # a list would take the place of the device
        elif self._migraphx:
            providers = [(PROVIDER, self._provider_options), CPU]
        with _as_backend_errors():
            self._session = self._ort.InferenceSession(self._path, options, providers=providers)
        self._session.disable_fallback()
        self._is_profiling = self._migraphx
        if not self._migraphx or PROVIDER in self._session.get_providers():
            return
        if self._provider_options:  # it did load without options, for the known-good model
            raise HarnessError(f"this release of {PROVIDER} refuses {', '.join(self._provider_options)}")
        raise UnavailableError(f"{PROVIDER} did not load, and ONNX Runtime fell back to the CPU")

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        with _as_backend_errors():
            outputs = run_session(self._ort, self._session, feeds)
        if self._is_profiling:  # a session gives one trace only
            self._is_profiling = False
            trace = Path(self._session.end_profiling())
            self._notes = judge_placement(json.loads(trace.read_bytes()))
            trace.unlink()
        return outputs

    def notes(self) -> list[str]:
        return self._notes

    def close(self) -> None:
        self._session = None


def judge_placement(trace: list[dict[str, Any]]) -> list[str]:
    """Note the operators that the provider left to the CPU, and fail if it took no node at all.

    Only the profiler tells who ran each node: `get_providers()` also lists a provider that took none.
    """
    provider_took_node = False
    left_to_cpu = set()
    for event in trace:
        details = event.get("args", {})
        if event.get("cat") != "Node" or "provider" not in details:
            continue
        if details["provider"] == PROVIDER:
            provider_took_node = True
        else:
            left_to_cpu.add(details["op_name"])
    left_to_cpu -= _COPY_OPERATORS
    if not left_to_cpu:
        return []
    note = f"The provider left these operators to the CPU: {', '.join(sorted(left_to_cpu))}"
    if not provider_took_node:
        raise BackendError(f"RuntimeError: The MIGraphX provider took no node of the graph\n{note}")
    return [note]


def run_session(ort: Any, session: Any, feeds: Mapping[str, Value], options: Any = None) -> list[Value]:
    """Run with NumPy arrays where that works. Types that NumPy lacks go in and out as raw buffers."""
    input_names = {item.name for item in session.get_inputs()}
    given = {name: value for name, value in feeds.items() if name in input_names and value is not None}
    types = [item.type for item in (*session.get_inputs(), *session.get_outputs())]
    if any(mark in name for name in types for mark in _UNPASSABLE_TYPE_MARKS):
        raise HarnessError("ONNX Runtime's Python API cannot pass this model's data types")
    needs_raw_buffers = any(name in _RAW_TYPES_BY_ORT_NAME for name in types)
    if not needs_raw_buffers:
        arrays = {name: _to_numpy(value) for name, value in given.items()}
        outputs = session.run(None, arrays, options)
        return [_from_numpy(output) for output in outputs]
    ort_values = {}
    for name, value in given.items():
        if not isinstance(value, Tensor):
            raise HarnessError("a sequence cannot be fed beside types that NumPy lacks")
        if value.type in BITS:
            type_number = _RAW_TYPE_NUMBERS[value.type]
            ort_values[name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(value.array, type_number)
        else:
            ort_values[name] = ort.OrtValue.ortvalue_from_numpy(value.array)
    outputs = session.run_with_ort_values(None, ort_values, options)
    return [_from_ort_value(output) for output in outputs]


def _to_numpy(value: Tensor | list[Tensor]) -> Array | list[Array]:
    if isinstance(value, list):
        return [item.array for item in value]
    return value.array


def _from_numpy(output: Any) -> Value:
    if output is None:
        return None
    if not isinstance(output, list):
        return Tensor.of(np.asarray(output))
    tensors = []
    for item in output:
        if isinstance(item, dict):  # A map, such as ZipMap makes, is compared by its values.
            item = list(item.values())
        tensors.append(Tensor.of(np.array(item)))
    return tensors


def _from_ort_value(output: Any) -> Value:
    raw_type = _RAW_TYPES_BY_ORT_NAME.get(output.data_type())
    if raw_type is None:
        return Tensor.of(output.numpy())
    array = np.zeros(output.shape(), BITS[raw_type])
    ctypes.memmove(array.ctypes.data, output.data_ptr(), array.nbytes)
    return Tensor(type=raw_type, array=array)
