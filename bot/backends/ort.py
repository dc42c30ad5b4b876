"""ONNX Runtime: on the CPU, or through its MIGraphX provider."""

import ctypes
import json
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from bot.backends.jobs import LibraryInfo
from bot.backends.protocol import BackendError, HarnessError, UnavailableError
from bot.tensors.values import BITS, Tensor, Value

PROVIDER = "MIGraphXExecutionProvider"
CPU = "CPUExecutionProvider"
_ELEMENT_TYPES = {"bfloat16": 16, "float8_e4m3fn": 17, "float8_e4m3fnuz": 18, "float8_e5m2": 19, "float8_e5m2fnuz": 20}
_ORT_NAMES = {f"tensor({name.replace('_', '')})": name for name in _ELEMENT_TYPES}


@contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except (HarnessError, UnavailableError):
        raise
    except Exception as error:  # ONNX Runtime's exceptions share no base class
        if "[ONNXRuntimeError]" not in str(error) and not isinstance(error, RuntimeError):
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
        self.ort, self.migraphx = onnxruntime, migraphx
        if migraphx and PROVIDER not in onnxruntime.get_available_providers():
            raise UnavailableError(f"this Python's onnxruntime has no {PROVIDER}")

    def describe(self) -> LibraryInfo:
        if self.migraphx:  # its version is that of the MIGraphX library that the provider loads
            return LibraryInfo(name="MIGraphX", binding=f"ONNX Runtime {self.ort.__version__}")
        return LibraryInfo(name="ONNX Runtime", binding="Python module", version=self.ort.__version__)

    def parse(self, path: str, shapes: Mapping[str, list[int]]) -> "Session":
        session = Session(self, path)
        if not self.migraphx:  # the provider needs the precision first
            session.open()
        return session


class Session:
    def __init__(self, runtime: OnnxRuntime, path: str) -> None:
        self._ort, self._migraphx, self._path = runtime.ort, runtime.migraphx, path
        self._options: dict[str, str] = {}
        self._session: Any = None
        self._notes: list[str] = []

    def quantize(self, precision: str) -> None:
        self._options[f"migraphx_{precision}_enable"] = "1"

    def compile(self) -> None:
        if self._session is None:
            self.open()

    def open(self) -> None:
        options = self._ort.SessionOptions()
        options.log_severity_level = 2 if self._migraphx else 3
        options.enable_profiling = self._migraphx
        options.profile_file_prefix = str(Path(tempfile.gettempdir(), "profile"))
        providers = [(PROVIDER, self._options), CPU] if self._migraphx else [CPU]
        with _reported():
            self._session = self._ort.InferenceSession(self._path, options, providers=providers)
        self._session.disable_fallback()
        if self._migraphx and PROVIDER not in self._session.get_providers():
            raise UnavailableError(f"{PROVIDER} did not load, and ONNX Runtime fell back to the CPU")

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        with _reported():
            outputs = run_session(self._ort, self._session, feeds)
        if self._migraphx:
            trace = Path(self._session.end_profiling())
            self._notes = judge_placement(json.loads(trace.read_bytes()))
            trace.unlink()
        return outputs

    def notes(self) -> list[str]:
        return self._notes


def judge_placement(trace: list[dict[str, Any]]) -> list[str]:
    """Only the profiler tells who ran each node: `get_providers()` also lists a provider that took none."""
    nodes = [event["args"] for event in trace if event.get("cat") == "Node" and "provider" in event.get("args", {})]
    refused = sorted(
        {node["op_name"] for node in nodes if node["provider"] != PROVIDER} - {"MemcpyFromHost", "MemcpyToHost"}
    )
    notes = [f"The provider left these operators to the CPU: {', '.join(refused)}"] if refused else []
    if refused and all(node["provider"] != PROVIDER for node in nodes):
        raise BackendError(f"RuntimeError: The MIGraphX provider took no node of the graph\n{notes[0]}")
    return notes


def run_session(ort: Any, session: Any, feeds: Mapping[str, Value], options: Any = None) -> list[Value]:
    """Run with NumPy arrays where that works. Types that NumPy lacks go in and out as raw buffers."""
    wanted = {item.name for item in session.get_inputs()}
    given = {name: value for name, value in feeds.items() if name in wanted and value is not None}
    types = [item.type for item in (*session.get_inputs(), *session.get_outputs())]
    if any(mark in kind for kind in types for mark in ("int4", "int2", "float4", "float6", "e8m0", "complex")):
        raise HarnessError("ONNX Runtime's Python API cannot pass this model's data types")
    if not any(kind in _ORT_NAMES for kind in types):
        arrays = {
            name: [item.array for item in value] if isinstance(value, list) else value.array
            for name, value in given.items()
        }
        return [_value(output) for output in session.run(None, arrays, options)]
    wrapped = {}
    for name, value in given.items():
        if not isinstance(value, Tensor):
            raise HarnessError("a sequence cannot be fed beside types that NumPy lacks")
        if value.type in BITS:
            wrapped[name] = ort.OrtValue.ortvalue_from_numpy_with_onnx_type(value.array, _ELEMENT_TYPES[value.type])
        else:
            wrapped[name] = ort.OrtValue.ortvalue_from_numpy(value.array)
    return [_unwrap(output) for output in session.run_with_ort_values(None, wrapped, options)]


def _value(output: Any) -> Value:
    if isinstance(output, list):
        return [Tensor.of(np.array(list(item.values()) if isinstance(item, dict) else item)) for item in output]
    return None if output is None else Tensor.of(np.asarray(output))


def _unwrap(output: Any) -> Value:
    kind = _ORT_NAMES.get(output.data_type())
    if kind is None:
        return Tensor.of(output.numpy())
    array = np.zeros(output.shape(), BITS[kind])
    ctypes.memmove(array.ctypes.data, output.data_ptr(), array.nbytes)
    return Tensor(kind, array)
