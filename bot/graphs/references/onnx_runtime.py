"""The reference: ONNX Runtime on the CPU, running the graph as it is written."""

import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from bot.backends.ort import CPU, run_session
from bot.graphs.model.graph import UNNAMED, from_value, is_small, own_name, to_value, walk
from bot.graphs.references.exact_products import with_exact_products

_MOST_SECONDS = 300
_LOG_ONLY_FATAL_ERRORS = 4
_RUNTIME_LIMIT = re.compile(r"NOT_IMPLEMENTED|[Oo]pset|Python API|INVALID_GRAPH|(?:not|isn't) (?:\w+ )?supported")


class ReferenceRefusedError(Exception):
    """The reference would not load the model, or would not run these inputs."""


class Runner(Protocol):
    """What ONNX Runtime and onnx's evaluator both offer as a reference."""

    def run(self, feeds: Mapping[str, Any], seconds: float = ...) -> dict[str, Any]: ...

    def failed_at(self, error: str) -> int: ...

    def widths_at(self, position: int, feeds: Mapping[str, Any]) -> list[int]: ...


def is_runtime_limit(error: str) -> bool:
    """Whether ONNX Runtime refused because it lacks an opset, a kernel or a type, and not because of the model."""
    return bool(_RUNTIME_LIMIT.search(error))


class Reference:
    """An ONNX Runtime session. `extra` names intermediate tensors to return beside the outputs."""

    def __init__(self, model: onnx.ModelProto, folder: Path, extra: Sequence[str] = ()) -> None:
        self._model = model
        self._nodes = list(walk(model.graph.node))
        _name_uniquely(self._nodes)
        self._position_of = {node.name: position for position, node in enumerate(self._nodes)}

        # The model may be too large to copy, so it is changed in place and then put back.
        output_count = len(model.graph.output)
        ir_version = model.ir_version
        _add_outputs(model.graph, extra)
        try:
            self._session = _open_at_a_supported_version(model, folder)
        finally:
            del model.graph.output[output_count:]
            model.ir_version = ir_version

    def run(self, feeds: Mapping[str, Any], seconds: float = _MOST_SECONDS) -> dict[str, Any]:
        options = ort.RunOptions()
        options.log_severity_level = _LOG_ONLY_FATAL_ERRORS

        def terminate() -> None:
            options.terminate = True

        timer = threading.Timer(seconds, terminate)
        timer.start()
        try:
            inputs = {name: to_value(data) for name, data in feeds.items()}
            values = run_session(ort, self._session, inputs, options)
        except Exception as error:  # ONNX Runtime's exceptions share no base class.
            raise ReferenceRefusedError(str(error)) from error
        finally:
            timer.cancel()
        names = [item.name for item in self._session.get_outputs()]
        return dict(zip(names, map(from_value, values), strict=True))

    def widths_at(self, position: int, feeds: Mapping[str, Any]) -> list[int]:
        """Infer the two sizes that must be equal for the MatMul at `position`, since its error does not give them."""
        inferred = onnx.shape_inference.infer_shapes(self._without_weights(feeds), data_prop=True).graph
        dims_of = {item.name: item.type.tensor_type.shape.dim for item in (*inferred.input, *inferred.value_info)}
        matmul = self._nodes[position]
        left = dims_of.get(matmul.input[0])
        right = dims_of.get(matmul.input[1])
        if not left or not right:
            return []
        right_width = right[0] if len(right) == 1 else right[-2]
        return [left[-1].dim_value, right_width.dim_value]

    def _without_weights(self, feeds: Mapping[str, Any]) -> onnx.ModelProto:
        """A copy of the model for shape inference, in which weights and feeds are inputs of fixed shape."""
        graph = self._model.graph
        inputs = {}
        for tensor in graph.initializer:
            inputs[tensor.name] = helper.make_tensor_value_info(tensor.name, tensor.data_type, list(tensor.dims))
        for name, data in feeds.items():
            if isinstance(data, np.ndarray):
                element_type = helper.np_dtype_to_tensor_dtype(data.dtype)
                inputs[name] = helper.make_tensor_value_info(name, element_type, list(data.shape))
        bare = helper.make_graph(
            nodes=graph.node,
            name="bare",
            inputs=list(inputs.values()),
            outputs=[],
            initializer=[tensor for tensor in graph.initializer if is_small(tensor)],
        )
        return helper.make_model(bare, opset_imports=self._model.opset_import)

    def failed_at(self, error: str) -> int:
        """The position, in `walk` order, of the innermost node that an error names, or -1."""
        names = re.findall(r"node\. Name:'(.*?)' Status Message", error)
        for name in reversed(names):
            if name in self._position_of:
                return self._position_of[name]
        return -1


def _name_uniquely(nodes: list[onnx.NodeProto]) -> None:
    """Give every node a name of its own, since errors are traced to nodes by name."""
    taken = set()
    for position, node in enumerate(nodes):
        if not own_name(node) or node.name in taken:
            node.name = f"{UNNAMED}{node.op_type}_{position}"
        taken.add(node.name)


def _add_outputs(graph: onnx.GraphProto, names: Sequence[str]) -> None:
    present = {item.name for item in graph.output}
    for name in dict.fromkeys(names):
        if name not in present:
            graph.output.add(name=name)


def _open_at_a_supported_version(model: onnx.ModelProto, folder: Path) -> ort.InferenceSession:
    """Open a session, and lower the model's IR version if it is too new for ONNX Runtime.

    Exporters stamp the newest IR version on graphs that use nothing of it.
    """
    try:
        return _open(model, folder)
    except ReferenceRefusedError as error:
        supported = re.search(r"max supported IR version: (\d+)", str(error))
        if not supported:
            raise
        model.ir_version = int(supported[1])
        return _open(model, folder)


def _open(model: onnx.ModelProto, folder: Path) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
    # Fused kernels round differently, and the input search needs nodes to fail in the file's order.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        serialized = with_exact_products(model).SerializeToString()
        return ort.InferenceSession(serialized, options, providers=[CPU], enable_fallback=False)
    except Exception as error:
        raise ReferenceRefusedError(str(error)) from error
