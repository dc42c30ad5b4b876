"""An operator test as an exporter would write it: with its shapes, axes and other settings as constants."""

import re

import numpy as np
from onnx import ModelProto, NodeProto, defs, numpy_helper

from bot.graphs.inputs.graph import main_opset
from bot.graphs.inputs.shipped import DataSet

# What ONNX's specification calls such inputs.
_SETTING = re.compile(
    r"(.*_)?(shape|axes|axis|pads|[sS]cales?|sizes?|zero_point|threshold|length|step|hertz|bins|rate)"
    r"|constant_value|roi|starts?|ends|steps|limit|delta|split|repeats|k|depth|values|min|max|ratio|training_mode"
    r"|max_output_boxes_per_class|window"
)
# Elsewhere, inputs of these names are data.
_OWN_SETTINGS = {("ConstantOfShape", "input"), ("TopK", "K")}


def frozen(model: ModelProto, data: DataSet, *, like: ModelProto) -> tuple[ModelProto, DataSet] | None:
    """None if it has no such input. `like` is the test of which it is the expansion, or else the model itself."""
    settings = {name for node in like.graph.node for name in _settings_of(node, main_opset(like))}
    constants = {
        name: value for name, value in data.inputs.items() if name in settings and isinstance(value, np.ndarray)
    }
    if not constants:
        return None
    changed = ModelProto()
    changed.CopyFrom(model)
    changed.ir_version = max(model.ir_version, 4)  # before that, every constant had to be an input too
    graph = changed.graph
    del graph.input[:]
    graph.input.extend(item for item in model.graph.input if item.name not in constants)
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    inputs = {name: value for name, value in data.inputs.items() if name not in constants}
    return changed, DataSet(inputs=inputs, outputs=data.outputs)


def _settings_of(node: NodeProto, opset: int) -> list[str]:
    if node.domain or not defs.has(node.op_type):
        return []
    formals = defs.get_schema(node.op_type, opset).inputs
    roles = zip(node.input, (formal.name for formal in formals), strict=False)
    return [name for name, role in roles if _SETTING.fullmatch(role) or (node.op_type, role) in _OWN_SETTINGS]
