"""Making a specimen fit to hand to people, and writing it out with its test data."""

from pathlib import Path
from typing import NamedTuple, TypeGuard

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto

from bot.core.system.files import MB
from bot.core.terms import Ranges
from bot.graphs.model.editing import copy_of, names_of, outputs_of, renamed
from bot.graphs.model.graph import subgraphs, walk
from bot.graphs.model.ranges import with_declared_ranges
from bot.graphs.model.test_data import write_set
from bot.graphs.references.specimen import Specimen
from bot.tensors.values import Array

LARGEST_REPRODUCER = MB
_LONGEST_TEXT = 3000
_LONGEST_NAME = 20


class ReproducerSummary(NamedTuple):
    nodes: int
    size: int  # in bytes, with its test data
    text: str  # the model in ONNX's text syntax, or nothing if that is too long
    outline: str  # in place of that text: its nodes, without attributes or weights
    empty_inputs: dict[str, tuple[int, ...]]  # the shapes that have a dimension of 0


def write_reproducer(
    specimen: Specimen, folder: Path, ranges: dict[str, Ranges], *, with_data: bool
) -> ReproducerSummary:
    model = with_declared_ranges(specimen.self_contained(), ranges)
    nodes = list(walk(model.graph.node))
    for node in nodes:
        for field in ("name", "doc_string", "metadata_props"):
            node.ClearField(field)
    folder.mkdir(parents=True, exist_ok=True)
    if with_data:
        write_set(model.graph, folder, specimen.data)
    onnx.save(model, folder / "model.onnx")
    text = _text_if_short(model)
    return ReproducerSummary(
        nodes=len(nodes),
        size=sum(file.stat().st_size for file in folder.rglob("*.*")),
        text=text,
        outline="" if text else _outline(model.graph),
        empty_inputs={name: data.shape for name, data in specimen.data.inputs.items() if _is_empty(data)},
    )


def _is_empty(data: object) -> TypeGuard[Array]:
    return isinstance(data, np.ndarray) and data.size == 0


def _outline(graph: GraphProto) -> str:
    lines = (f"   {', '.join(node.output)} = {node.op_type} ({', '.join(node.input)})" for node in graph.node)
    return "\n".join(lines)[:_LONGEST_TEXT]


def _text_if_short(model: ModelProto) -> str:
    if model.ByteSize() > _LONGEST_TEXT:
        return ""
    text = onnx.printer.to_text(model)
    if len(text) > _LONGEST_TEXT:
        return ""
    return text


def with_short_names(specimen: Specimen) -> Specimen | None:
    """Rename the values, because exporters' names can be a line long each.

    Returns None if the names are short already, or if there are subgraphs, which share them.
    """
    if any(map(subgraphs, specimen.nodes)):
        return None
    new_names = _short_names(specimen.model.graph)
    if max(map(len, new_names)) <= _LONGEST_NAME:
        return None
    model = copy_of(specimen.model)
    graph = model.graph
    del graph.value_info[:]
    declarations: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.initializer, *graph.output]
    for item in declarations:
        item.name = new_names.get(item.name, item.name)
    for node in graph.node:
        node.input[:] = renamed(node.input, new_names)
        node.output[:] = renamed(node.output, new_names)
    values = {new: specimen.values[old] for old, new in new_names.items() if old in specimen.values}
    return Specimen(model=model, values=values, folder=specimen.folder)


def _short_names(graph: GraphProto) -> dict[str, str]:
    names_by_letter = {"x": names_of(graph.input), "w": names_of(graph.initializer), "y": outputs_of(graph.node)}
    new_names = {}
    for letter, names in names_by_letter.items():
        for index, name in enumerate(names):
            new_names[name] = f"{letter}{index}"
    return new_names
