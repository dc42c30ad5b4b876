"""The rewrites that fix something about the inputs, and let ONNX Runtime fold what then is constant."""

import numpy as np
import onnx
import onnxruntime as ort
from onnx import ModelProto, numpy_helper

from bot.backends.ort import CPU
from bot.graphs.diagnose.cause.places import may_hold
from bot.graphs.inputs.branches import BranchInputs
from bot.graphs.model.editing import fixed_value_info, with_graph
from bot.graphs.model.graph import fed_inputs, own_name
from bot.graphs.references.specimen import evaluate
from bot.graphs.rewrites.change import Change, Original

_MOST_INPUTS_NAMED = 6
_LONGEST_NAME = 40
_MOST_NESTED_IFS = 8
_LOG_ONLY_FATAL_ERRORS = 4


def fix_shapes_and_fold(original: Original) -> Change | None:
    model = original.model
    shapes = []
    for item in fed_inputs(model.graph):
        data = original.feeds[item.name]
        fixed = fixed_value_info(item.name, data, declared=item)
        if fixed.type != item.type:
            item.CopyFrom(fixed)
            shapes.append(f"{item.name}{list(np.shape(data))}")
    folded = _folded(model, original)
    if [node.op_type for node in folded.graph.node] == [node.op_type for node in model.graph.node]:
        return None
    step = "fold the constants with ONNX Runtime's basic optimizer" + _side_effect(folded)
    if not shapes:
        return Change(folded, step)
    return Change(folded, f"fix the input shapes and {step}", f"the shapes {_some(shapes)}")


def keep_taken_branches(original: Original) -> Change | None:
    """Replace each If that is or holds the defect by the branch that the inputs take, from the outside in."""
    model = original.model
    switches = BranchInputs(model.graph)
    branches: list[str] = []
    for depth in range(_MOST_NESTED_IFS):
        if not (taken := _fix_conditions(model, original, depth)):
            break
        branches += taken
        model = _folded(model, original)
    if model is original.model:
        return None
    feeds = original.feeds
    values = [f"{name} = {feeds[name].item()}" for name in switches.switches if np.size(feeds[name]) == 1]
    values += [f"{name}{list(np.shape(feeds[name]))}" for name in switches.measured]
    limit = f"inputs that take {_some(branches)}" + (f", as with {_some(values)}" if values else "")
    limit += "; others get wrong outputs, and no error"
    return Change(model, "replace the If by the branch that the inputs take" + _side_effect(model), limit)


def _fix_conditions(model: ModelProto, original: Original, depth: int) -> list[str]:
    """Make the condition of each such If of the main graph a constant, and name the branches that are kept."""
    ifs = [node for node in model.graph.node if node.op_type == "If"]
    ifs = [node for node in ifs if not original.places or may_hold([node], original.places)]
    if not ifs:
        return []
    branches = []
    known = evaluate(model, original.feeds, original.scratch, only=[node.input[0] for node in ifs])
    for number, node in enumerate(ifs):
        condition = numpy_helper.from_array(known.value(node.input[0]), f"taken_{depth}_{number}")
        branch = "then" if np.all(known.value(node.input[0])) else "else"
        branches.append(f"the {branch} branch of {(own_name(node) or node.output[0])[:_LONGEST_NAME]}")
        model.graph.initializer.append(condition)
        node.input[0] = condition.name
    return branches


def _folded(model: ModelProto, original: Original) -> ModelProto:
    """Run ONNX Runtime's basic optimizer, which uses only ONNX's own operators."""
    path = original.scratch / "folded.onnx"
    options = ort.SessionOptions()
    options.log_severity_level = _LOG_ONLY_FATAL_ERRORS
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(path)
    ort.InferenceSession(with_graph(model, model.graph).SerializeToString(), options, providers=[CPU])
    folded = onnx.load(path)
    path.unlink()
    return with_graph(folded, folded.graph)  # it has added opsets that no node uses


def _side_effect(folded: ModelProto) -> str:
    """Say so if ONNX Runtime has also put Casts around the fp16 nodes for which its CPU has no kernel."""
    has_casts = any(node.name.startswith("InsertedPrecisionFreeCast") for node in folded.graph.node)
    return ", which also moves some fp16 nodes to float32" if has_casts else ""


def _some(texts: list[str]) -> str:
    more = len(texts) - _MOST_INPUTS_NAMED
    return ", ".join(texts[:_MOST_INPUTS_NAMED]) + (f" and {more} more" if more > 0 else "")
