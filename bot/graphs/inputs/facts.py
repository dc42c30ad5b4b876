"""What the graph says about each output that bears on comparing it: see `Leeway` in sweep/compare.py."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto

from bot.graphs.inputs.graph import RANDOM, attribute, fed_inputs, reads, subgraphs, tensor_type, walk
from bot.tensors.values import Array

_PADDED = {"NonMaxSuppression", "NonZero"}
_SELECTING = {"ArgMax", "ArgMin", "TopK"}
_QUANTIZING = re.compile(r"QuantizeLinear|DynamicQuantize\w+|QLinear\w+|QGemm|QAttention|MatMulNBits")
_CANCELLED = 1e-4
_ROUNDING = {"Cast", "CastLike", "Round", "Floor", "Ceil"}


def _type_marks(element_type: int) -> set[str]:
    name = TensorProto.DataType.Name(element_type) if element_type in TensorProto.DataType.values() else ""
    if name in ("FLOAT16", "BFLOAT16"):
        return {"floats", "fp16" if name == "FLOAT16" else "bf16"}
    return {"floats"} if "FLOAT" in name or name == "DOUBLE" else set()


def _marks(node: NodeProto, feeds: Mapping[str, Any]) -> set[str]:
    """What a node passes on to everything that follows from it."""
    marks = set()
    for inner in walk([node]):
        training = inner.op_type == "Dropout" and len(inner.input) > 2 and inner.input[2]
        drops = training and np.any(feeds.get(inner.input[2], True)) and np.any(feeds.get(inner.input[1], 0.5))
        if inner.op_type in RANDOM or drops:
            marks.add("random")
        if inner.op_type in _PADDED:
            marks.add("padded")
        if _QUANTIZING.fullmatch(inner.op_type):
            marks.add("rounded")
        if inner.op_type == "Cast" and isinstance(to := attribute(inner, "to"), int):
            marks |= _type_marks(to)
        for graph in subgraphs(inner):
            marks.update(*(_type_marks(tensor.data_type) for tensor in graph.initializer))
    return marks


def selections(graph: GraphProto) -> list[NodeProto]:
    """The nodes that may break a tie either way. With `select_last_index`, a model asks for one way."""
    return [node for node in graph.node if node.op_type in _SELECTING and not attribute(node, "select_last_index")]


def excuse(node: NodeProto, values: Mapping[str, Any]) -> str:
    """Why a right backend may give other values at this node, as far as the known values tell."""
    if node.op_type == "TopK" and not attribute(node, "sorted", 1):
        return "it may give its elements in any order"
    given, made = (values.get(names[0]) if names else None for names in (node.input, node.output))
    if not (isinstance(given, np.ndarray) and isinstance(made, np.ndarray) and given.dtype.kind == "f" and made.size):
        return ""
    if node.op_type in ("Cast", "CastLike") and made.dtype.kind in "iu":
        limits, whole = np.iinfo(made.dtype), np.trunc(given.astype(np.float64))
        if not ((whole >= limits.min) & (whole <= limits.max)).all():
            return "it casts a value that the type cannot hold, which ONNX leaves undefined"
    if node.op_type in ("ReduceSum", "ReduceMean") and given.size:
        terms = np.abs(given).sum(dtype=np.float64) / (made.size if node.op_type == "ReduceSum" else given.size)
        if np.isfinite(terms) and np.abs(made).max() < _CANCELLED * terms:
            return "its terms cancel, and leave only rounding noise"
    return ""


def _axis(node: NodeProto) -> int:
    return int(attribute(node, "axis", -1 if node.op_type == "TopK" else 0))


def _margin(node: NodeProto, values: Mapping[str, Any]) -> float | None:
    scores: Array | None = values.get(node.input[0])
    if scores is None or scores.ndim == 0 or not scores.size or scores.shape[_axis(node)] < 2:
        return None
    ranked = np.sort(np.moveaxis(scores.astype(np.float64), _axis(node), -1))
    if node.op_type != "ArgMin" and attribute(node, "largest", 1):
        ranked = ranked[..., ::-1]
    chosen = values.get(node.output[-1]) if node.op_type == "TopK" else None
    top = ranked[..., : 1 + (1 if chosen is None else chosen.shape[_axis(node)])]
    with np.errstate(all="ignore"):
        gaps = np.nan_to_num(np.abs(np.diff(top)) / np.abs(top).max())
    return float(gaps.min()) if gaps.size else None


def output_facts(graph: GraphProto, values: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """`values` holds the feeds, and where they are known the tensors around each selection."""
    marks = {item.name: _type_marks(tensor_type(item).elem_type) for item in fed_inputs(graph)}
    marks |= {tensor.name: _type_marks(tensor.data_type) for tensor in graph.initializer}
    margins: dict[str, float] = {}
    own: dict[str, dict[str, Any]] = {}
    choosers = {node.output[-1]: node for node in selections(graph)}
    for node in graph.node:
        sources = reads(node)
        inherited: set[str] = set().union(*(marks.get(name, ()) for name in sources))
        added, why = _marks(node, values), excuse(node, values)
        if "rounded" in inherited or (subgraphs(node) and "rounded" in added):
            inherited.add("quantized")
        for name in node.output:
            marks[name] = inherited | added
            leads = [margins[source] for source in sources if source in margins]
            own[name] = dict(own.get(node.input[0], {})) if node.op_type in ("Identity", "Cast") else {}
            if name in choosers and (margin := _margin(node, values)) is not None:
                own[name] |= {} if leads else {"scores": node.input[0], "axis": _axis(node)}
                leads.append(margin)
            if leads:
                margins[name] = min(leads)
            if why:
                own[name]["excuse"] = why
            if node.op_type in _PADDED and "padded" not in inherited:
                own[name]["padded"] = "direct"
            if node.op_type in _ROUNDING or _QUANTIZING.fullmatch(node.op_type):
                own[name]["steps"] = "floats" in marks[name]
    facts = {}
    for item in graph.output:
        found = marks.get(item.name, set()) | _type_marks(tensor_type(item).elem_type)
        fact = {
            "random": "random" in found,
            "floats": "floats" in found,
            "padded": "after" if "padded" in found else "",
            "grades": sorted(found & {"fp16", "bf16", "quantized"}),
            **own.get(item.name, {}),
        }
        facts[item.name] = {key: value for key, value in fact.items() if value}
        facts[item.name] |= {"margin": margins[item.name]} if item.name in margins else {}
    return facts
