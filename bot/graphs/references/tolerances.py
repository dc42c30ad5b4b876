"""The facts about each output that set how it is compared. See `Leeway` in bot/tensors/compare.py."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, get_args

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto

from bot.graphs.model.graph import RANDOM, attribute, fed_inputs, input_name, reads, subgraphs, tensor_type, walk
from bot.tensors.bundle import Grade, OutputFacts
from bot.tensors.compare import Padding
from bot.tensors.values import Array

# A mark passes from a tensor to everything that follows from it. A quantizing operator marks its result `rounded`,
# and whatever is computed from that result is `quantized` too.
_Mark = Literal["floats", "random", "padded", "rounded", "empty"] | Grade
# By name, the feeds and any other tensors whose values are known.
_Known = Mapping[str, Any]

_GRADES: tuple[Grade, ...] = get_args(Grade)
_PADDED = {"NonMaxSuppression", "NonZero"}
_SELECTING = {"ArgMax", "ArgMin", "TopK"}
_QUANTIZING = re.compile(r"QuantizeLinear|DynamicQuantize\w+|QLinear\w+|QGemm|QAttention|MatMulNBits")
_ROUNDING = {"Cast", "CastLike", "Round", "Floor", "Ceil"}
_COPYING = {"Identity", "Cast"}
_CANCELLED = 1e-4  # A sum that is less than this share of its terms' magnitudes is only rounding noise.
_DEFAULT_DROPOUT_RATIO = 0.5
_LOOP_CONTROL_INPUTS = 2
# The positions of NonMaxSuppression's inputs, and of GroupQueryAttention's `seqlens_k`.
_SCORES = 1
_SCORE_THRESHOLD = 4
_LAST_INDICES = 5
_MOST_BOXES = 1000
_MANY_SCORES = 100  # A detector has so many scores that some are always close, so only a far narrower gap is a tie.


@dataclass(frozen=True, kw_only=True)
class _DirectFacts:
    """How to compare the direct result of one node. Copies of it inherit this, and computed values do not."""

    scores_name: str = ""  # for a selection's indices: the tensor that it chose from
    axis: int = 0
    excuse: str = ""
    padded: bool = False
    steps: bool = False
    used_rows: int | None = None


_NO_DIRECT_FACTS = _DirectFacts()


class GraphFacts:
    """The facts that bear on comparing each tensor, found by following the graph from its inputs.

    `known` holds the feeds, and the tensors around each selection where their values are known.
    """

    def __init__(self, graph: GraphProto, known: _Known) -> None:
        self._known = known
        self._selection_indices = {node.output[-1] for node in _selections(graph)}
        # Each of these is keyed by a tensor's name.
        self._marks: dict[str, set[_Mark]] = {}
        self._margins: dict[str, float] = {}
        self._direct: dict[str, _DirectFacts] = {}

        for item in fed_inputs(graph):
            self._marks[item.name] = _type_marks(tensor_type(item).elem_type)
            if any(dim.HasField("dim_value") and not dim.dim_value for dim in tensor_type(item).shape.dim):
                self._marks[item.name].add("empty")
        for tensor in graph.initializer:
            self._marks[tensor.name] = _type_marks(tensor.data_type)
        for node in graph.node:
            self._visit(node)

    def of_output(self, output: ValueInfoProto) -> OutputFacts:
        return self.of_tensor(output.name, tensor_type(output).elem_type)

    def of_tensor(self, name: str, element_type: int = TensorProto.UNDEFINED) -> OutputFacts:
        marks = _type_marks(element_type)
        marks.update(self._marks.get(name, ()))
        direct = self._direct_facts(name)
        padded: Padding = ""
        if direct.padded:
            padded = "direct"
        elif "padded" in marks:
            padded = "after"
        return OutputFacts(
            grades=[grade for grade in _GRADES if grade in marks],
            floats="floats" in marks,
            random="random" in marks,
            may_be_empty="empty" in marks,
            padded=padded,
            steps=direct.steps,
            margin=self._margins.get(name),
            axis=direct.axis,
            excuse=direct.excuse,
            used_rows=direct.used_rows,
        )

    def scores_name(self, output_name: str) -> str:
        """If the output holds a selection's indices, the name of the tensor that it chose from."""
        return self._direct_facts(output_name).scores_name

    def _direct_facts(self, name: str) -> _DirectFacts:
        return self._direct.get(name, _NO_DIRECT_FACTS)

    def _visit(self, node: NodeProto) -> None:
        sources = reads(node)
        inherited: set[_Mark] = set()
        for source in sources:
            inherited.update(self._marks.get(source, ()))
        added = _node_marks(node, self._known)
        marks = inherited | added
        rounds_in_a_subgraph = "rounded" in added and subgraphs(node)
        if "rounded" in inherited or rounds_in_a_subgraph:
            marks.add("quantized")

        direct = _NO_DIRECT_FACTS
        if node.op_type in _COPYING and node.output:
            direct = self._direct_facts(node.input[0])
        if reason := excuse(node, self._known):
            direct = replace(direct, excuse=reason)
        if node.op_type in _ROUNDING or _QUANTIZING.fullmatch(node.op_type):
            direct = replace(direct, steps="floats" in marks)

        for name in node.output:
            self._marks[name] = marks
            self._direct[name] = direct
            self._note_margin(node, name, sources)
        for name in padded_outputs(node):
            self._marks[name] = marks | {"padded"}
            self._direct[name] = replace(self._direct[name], padded="padded" not in inherited)
        if (rows := _used_rows(node, self._known)) is not None:
            for name in node.output[1:3]:
                self._direct[name] = replace(self._direct[name], used_rows=rows)

    def _note_margin(self, node: NodeProto, name: str, sources: list[str]) -> None:
        """Record the narrowest lead by which any selection chose, up to the node's output `name`."""
        margins = [self._margins[source] for source in sources if source in self._margins]
        own_margin = None
        if name in self._selection_indices:
            own_margin = _margin(node, self._known)
        if node.op_type == "NonMaxSuppression" and (lead := _suppression_margin(node, self._known)) is not None:
            margins.append(lead)
        if own_margin is not None:
            # After an earlier selection, the backend may rightly have had other scores than the reference.
            if not margins:
                self._direct[name] = replace(self._direct[name], scores_name=node.input[0], axis=_axis(node))
            margins.append(own_margin)
        if margins:
            self._margins[name] = min(margins)


def _type_marks(element_type: int) -> set[_Mark]:
    if element_type not in TensorProto.DataType.values():
        return set()
    name = TensorProto.DataType.Name(element_type)
    if name == "FLOAT16":
        return {"floats", "fp16"}
    if name == "BFLOAT16":
        return {"floats", "bf16"}
    if "FLOAT" in name or name == "DOUBLE":
        return {"floats"}
    return set()


def _node_marks(node: NodeProto, known: _Known) -> set[_Mark]:
    """What a node, with its subgraphs, passes on to everything that follows from it."""
    marks: set[_Mark] = set()
    for inner in walk([node]):
        if inner.op_type in RANDOM or _drops_at_random(inner, known):
            marks.add("random")
        if inner is not node and padded_outputs(inner):
            marks.add("padded")
        if _QUANTIZING.fullmatch(inner.op_type):
            marks.add("rounded")
        if inner.op_type == "Cast":
            target_type = attribute(inner, "to")
            if isinstance(target_type, int):
                marks |= _type_marks(target_type)
        for graph in subgraphs(inner):
            for tensor in graph.initializer:
                marks |= _type_marks(tensor.data_type)
    return marks


def padded_outputs(node: NodeProto) -> list[str]:
    """The node's outputs whose size depends on the data, which MIGraphX pads to their largest size."""
    if node.op_type == "Loop":
        carried_count = max(len(node.input) - _LOOP_CONTROL_INPUTS, 0)
        return list(node.output[carried_count:])
    return list(node.output) if node.op_type in _PADDED else []


def needed_tensors(graph: GraphProto) -> list[str]:
    """The intermediate tensors that `GraphFacts` reads, such as those that show how near a choice came to a tie."""
    names = []
    for node in _selections(graph):
        names += [node.input[0], node.output[-1]]
    for node in graph.node:
        if node.op_type == "NonMaxSuppression":
            names += [input_name(node, _SCORES), input_name(node, _SCORE_THRESHOLD), node.output[0]]
        elif node.op_type == "GroupQueryAttention":
            names.append(input_name(node, _LAST_INDICES))
    return [name for name in names if name]


def _used_rows(node: NodeProto, known: _Known) -> int | None:
    """How many rows of a GroupQueryAttention's output caches hold tokens. The other rows are unspecified."""
    if node.op_type != "GroupQueryAttention":
        return None
    last_indices = known.get(input_name(node, _LAST_INDICES))
    return None if last_indices is None or not last_indices.size else int(last_indices.min()) + 1


def _suppression_margin(node: NodeProto, known: _Known) -> float | None:
    """The narrowest gap between a chosen score and any other, or between the threshold and any score."""
    scores = known.get(input_name(node, _SCORES))
    chosen = known.get(node.output[0])
    if scores is None or chosen is None or not chosen.size:
        return None
    scores = scores.astype(np.float64)
    gaps = []
    for batch, label, box in chosen[:_MOST_BOXES]:
        others = np.delete(scores[batch, label], box)
        gaps.append(np.abs(others - scores[batch, label, box]).min(initial=np.inf))
    threshold = known.get(input_name(node, _SCORE_THRESHOLD))
    if threshold is not None and threshold.size:
        gaps.append(np.abs(scores - threshold.flat[0]).min())
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(_MANY_SCORES * np.min(gaps) / np.abs(scores).max()))


def _drops_at_random(node: NodeProto, known: _Known) -> bool:
    """Whether this is a Dropout that may be in training mode, with a ratio above zero."""
    has_training_mode = node.op_type == "Dropout" and len(node.input) > 2 and node.input[2]
    if not has_training_mode:
        return False
    ratio = known.get(node.input[1], _DEFAULT_DROPOUT_RATIO)
    training_mode = known.get(node.input[2], True)
    return bool(np.any(training_mode) and np.any(ratio))


def _selections(graph: GraphProto) -> list[NodeProto]:
    """The nodes that may break a tie either way. With `select_last_index`, a model asks for one way."""
    return [node for node in graph.node if node.op_type in _SELECTING and not attribute(node, "select_last_index")]


def _axis(selection: NodeProto) -> int:
    default = -1 if selection.op_type == "TopK" else 0
    return int(attribute(selection, "axis", default))


def _margin(selection: NodeProto, known: _Known) -> float | None:
    """The narrowest gap among the chosen scores and the runner-up, as a share of the largest of them."""
    scores: Array | None = known.get(selection.input[0])
    if scores is None or scores.ndim == 0 or not scores.size:
        return None
    axis = _axis(selection)
    if scores.shape[axis] < 2:
        return None

    ranked = np.sort(np.moveaxis(scores.astype(np.float64), axis, -1))
    prefers_largest = selection.op_type != "ArgMin" and attribute(selection, "largest", 1)
    if prefers_largest:
        ranked = ranked[..., ::-1]

    chosen_count = 1
    indices = known.get(selection.output[-1])
    if selection.op_type == "TopK" and indices is not None:
        chosen_count = indices.shape[axis]
    leaders = ranked[..., : chosen_count + 1]
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(np.diff(leaders)) / np.abs(leaders).max())
    if not gaps.size:
        return None
    return float(gaps.min())


def excuse(node: NodeProto, values: Mapping[str, Any]) -> str:
    """Why a right backend may give other values at this node, as far as the known values tell."""
    if node.op_type == "TopK" and not attribute(node, "sorted", 1):
        return "it may give its elements in any order"
    if not node.input or not node.output:
        return ""
    operand = values.get(node.input[0])
    result = values.get(node.output[0])
    if not isinstance(operand, np.ndarray) or not isinstance(result, np.ndarray):
        return ""
    if operand.dtype.kind != "f" or not result.size:
        return ""
    if node.op_type in ("Cast", "CastLike") and _cast_overflows(operand, result):
        return "it casts a value that the type cannot hold, which ONNX leaves undefined"
    if node.op_type in ("ReduceSum", "ReduceMean") and _terms_cancel(node, operand, result):
        return "its terms cancel, and leave only rounding noise"
    return ""


def _cast_overflows(operand: Array, result: Array) -> bool:
    if result.dtype.kind not in "iu":
        return False
    limits = np.iinfo(result.dtype)
    whole = np.trunc(operand.astype(np.float64))
    fits = (whole >= limits.min) & (whole <= limits.max)
    return not fits.all()


def _terms_cancel(reduction: NodeProto, operand: Array, result: Array) -> bool:
    if not operand.size:
        return False
    # This is what an element of the result would come to, on average, if all the terms had one sign.
    uncancelled = np.abs(operand).sum(dtype=np.float64)
    if reduction.op_type == "ReduceSum":
        uncancelled /= result.size
    else:
        uncancelled /= operand.size
    if not np.isfinite(uncancelled):
        return False
    return bool(np.abs(result).max() < _CANCELLED * uncancelled)
