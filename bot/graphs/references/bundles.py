"""Writing the bundle that a worker needs for one model, and reading it back."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import msgspec
from onnx import GraphProto, ValueInfoProto

from bot.core.records.base import digest
from bot.core.terms import Ranges
from bot.graphs.model.graph import from_value, to_array, to_value
from bot.graphs.model.test_data import DataSet
from bot.graphs.references.tolerances import GraphFacts
from bot.tensors.bundle import INDEX_FILE, Bundle, BundleIndex, BundleWriter, StoredOutput, StoredSet
from bot.tensors.values import Tensor


def write_bundle(
    folder: Path, graph: GraphProto, sets: list[DataSet], made_up: bool, ranges: Mapping[str, Ranges] | None = None
) -> set[str]:
    """Write a bundle, and return the grades of its outputs. A set's outputs may hold intermediate tensors too."""
    folder.mkdir(parents=True, exist_ok=True)
    writer = BundleWriter(folder)
    stored_sets = [_write_set(writer, graph, data) for data in sets]
    writer.close()
    index = BundleIndex(made_up=made_up, sets=stored_sets, ranges=dict(ranges or {}))
    (folder / INDEX_FILE).write_bytes(msgspec.json.encode(index))
    outputs = [output for stored_set in stored_sets for output in stored_set.outputs]
    return {grade for output in outputs for grade in output.facts.grades}


def _write_set(writer: BundleWriter, graph: GraphProto, data: DataSet) -> StoredSet:
    known = data.inputs | data.outputs
    facts = GraphFacts(graph, known)
    outputs = []
    if data.outputs:
        for item in (*graph.output, *(ValueInfoProto(name=name) for name in data.watched)):
            value = writer.add(to_value(data.outputs[item.name]))
            scores = None
            if scores_name := facts.scores_name(item.name):
                scores = writer.add_tensor(Tensor.of(to_array(known[scores_name])))
            output = StoredOutput(name=item.name, value=value, facts=facts.of_output(item), scores=scores)
            outputs.append(output)

    inputs = {name: writer.add(to_value(fed)) for name, fed in data.inputs.items()}
    return StoredSet(inputs=inputs, outputs=outputs, watched_model=watched_file(data.watched) if data.watched else "")


def read_bundle(folder: Path) -> list[DataSet]:
    bundle = Bundle(folder)
    return [_read_set(bundle, stored_set) for stored_set in bundle.index.sets]


def _read_set(bundle: Bundle, stored_set: StoredSet) -> DataSet:
    inputs = {name: from_value(value) for name, value in bundle.inputs(stored_set).items()}
    outputs = {output.name: from_value(bundle.value(output.value)) for output in stored_set.outputs}
    return DataSet(inputs=inputs, outputs=outputs)


def watched_file(names: Iterable[str]) -> str:
    return f"watched-{digest(list(names))}.onnx"
