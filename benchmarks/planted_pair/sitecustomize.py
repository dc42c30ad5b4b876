"""Makes ONNX Runtime a compiler with one bad rewrite, which needs two nodes. PLANTED_PAIR names them."""

import json
import os
from pathlib import Path

import onnx
import onnxruntime

PAIR = json.loads(os.environ["PLANTED_PAIR"])


def rewrite(model):
    """Where both nodes are there and one reads the other, swap the reader's operator or skip the first."""
    by_output = {node.output[0]: node for node in model.graph.node}
    first = by_output.get(PAIR["first"])
    second = by_output.get(PAIR["second"])
    if first is None or second is None or PAIR["first"] not in second.input:
        return
    if PAIR["operator"]:
        second.op_type = PAIR["operator"]
    else:
        second.input[list(second.input).index(PAIR["first"])] = first.input[0]


class Rewriting(onnxruntime.InferenceSession):
    def __init__(self, path, options, **more):
        model = onnx.load(path, load_external_data=False)
        rewrite(model)
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(Path(path).parent))
        super().__init__(model.SerializeToString(), options, **more)


onnxruntime.InferenceSession = Rewriting
