"""The reference: ONNX Runtime on the CPU, running the graph as it is written."""

import math
import re
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime as ort
from onnx import helper

from bot.backends.ort import CPU, run_session
from bot.graphs.inputs.graph import from_value, to_value, walk

_MOST_SECONDS = 300


class RefusedError(Exception):
    """The reference would not load the model, or would not run these inputs."""


class Reference:
    """`extra` names intermediate tensors to return beside the outputs."""

    def __init__(self, model: onnx.ModelProto, folder: Path, extra: Sequence[str] = ()) -> None:
        nodes, graph = list(walk(model.graph.node)), model.graph
        if len({node.name for node in nodes} - {""}) < len(nodes):  # errors are traced to nodes by name
            for index, node in enumerate(nodes):
                node.name = f"{node.op_type}_{index}"
        self._model = model
        self._position = {node.name: index for index, node in enumerate(nodes)}
        count, version = len(graph.output), model.ir_version
        outputs = {item.name for item in graph.output}
        graph.output.extend(onnx.ValueInfoProto(name=name) for name in dict.fromkeys(extra) if name not in outputs)
        try:
            try:
                self._session = _open(model, folder)
            except RefusedError as error:
                # Exporters stamp the newest IR version on graphs that use nothing of it.
                if not (newest := re.search(r"max supported IR version: (\d+)", str(error))):
                    raise
                model.ir_version = int(newest[1])
                self._session = _open(model, folder)
        finally:
            del graph.output[count:]
            model.ir_version = version

    def run(self, feeds: Mapping[str, Any], seconds: float = _MOST_SECONDS) -> dict[str, Any]:
        options = ort.RunOptions()
        options.log_severity_level = 4
        timer = threading.Timer(seconds, setattr, (options, "terminate", True))
        timer.start()
        try:
            values = run_session(ort, self._session, {name: to_value(data) for name, data in feeds.items()}, options)
        except Exception as error:  # ONNX Runtime's exceptions share no base class
            raise RefusedError(str(error)) from error
        finally:
            timer.cancel()
        return {item.name: from_value(value) for item, value in zip(self._session.get_outputs(), values, strict=True)}

    def widths_at(self, position: int, feeds: Mapping[str, Any]) -> list[int]:
        """The two sizes that a MatMul needs equal. Its refusal does not give them, and shape inference may."""
        graph, node = self._model.graph, list(walk(self._model.graph.node))[position]
        small = [tensor for tensor in graph.initializer if math.prod(tensor.dims) <= 16 and not tensor.external_data]
        known = {tensor.name: (tensor.data_type, list(tensor.dims)) for tensor in graph.initializer}
        for name, data in feeds.items():
            if isinstance(data, np.ndarray):
                known[name] = (helper.np_dtype_to_tensor_dtype(data.dtype), list(data.shape))
        inputs = [helper.make_tensor_value_info(name, *kind) for name, kind in known.items()]
        bare = helper.make_model(
            helper.make_graph(graph.node, "bare", inputs, [], small), opset_imports=self._model.opset_import
        )
        inferred = onnx.shape_inference.infer_shapes(bare, data_prop=True).graph
        dims = {item.name: item.type.tensor_type.shape.dim for item in (*inferred.input, *inferred.value_info)}
        left, right = (dims.get(name) for name in node.input[:2])
        return [left[-1].dim_value, right[-min(2, len(right))].dim_value] if left and right else []

    def failed_at(self, error: str) -> int:
        """The position, in `walk` order, of the innermost node that an error names, or -1."""
        names = re.findall(r"node\. Name:'(.*?)' Status Message", error)
        return next((self._position[name] for name in reversed(names) if name in self._position), -1)


def _open(model: onnx.ModelProto, folder: Path) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = 4
    # Fused kernels round differently, and the input search needs nodes to fail in the file's order.
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.execution_order = ort.ExecutionOrder.PRIORITY_BASED
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(folder))
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.x64quantprecision", "1")  # else int8 sums saturate on some CPUs
    try:
        session = ort.InferenceSession(model.SerializeToString(), options, providers=[CPU], enable_fallback=False)
    except Exception as error:
        raise RefusedError(str(error)) from error
    return session
