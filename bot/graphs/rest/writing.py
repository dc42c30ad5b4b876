"""Finding the next part of a model's rest that is still to be tested, and writing it with its data."""

from collections.abc import Collection, Iterator
from pathlib import Path

import onnxruntime
from msgspec.structs import replace
from onnx import ModelProto, inliner

from bot.core.jobs.graph_jobs import WritePart
from bot.core.jobs.prepared import Coverage, NextPart, Part
from bot.core.records.base import digest
from bot.graphs.inputs.prepare import package
from bot.graphs.inputs.watching import watched_set
from bot.graphs.model.editing import names_of, outputs_of
from bot.graphs.model.graph import RANDOM, walk
from bot.graphs.model.opening import link_weights, open_model
from bot.graphs.references.bundles import read_bundle
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate
from bot.graphs.rest.splitting import Splitter
from bot.tensors.bundle import Bundle

_LONGEST_REFUSAL = 300


def write_next_part(job: WritePart) -> NextPart:
    onnxruntime.set_seed(0)  # so that a random model gives the same values, and so the same shapes, in every job
    search = _PartSearch(job)
    key, specimen = next(search.untested_parts(), ("", None))
    part = None if specimen is None else _write(specimen, key, job.out, search.outputs)
    return NextPart(coverage=search.coverage, part=part)


class _PartSearch:
    def __init__(self, job: WritePart) -> None:
        self._job = job
        self._model = _with_faulty_functions_inlined(open_model(job.model), job)
        self._sets = read_bundle(job.data)
        self.outputs = set(names_of(self._model.graph.output))
        self.coverage: Coverage = job.coverage

    def untested_parts(self) -> Iterator[tuple[str, Specimen]]:
        """Go through each data set, and then into the branches that none of them takes."""
        for number, stored in enumerate(Bundle(self._job.data).index.sets):
            if number not in self.coverage.data_sets and not stored.watched_model:
                yield from self._of_data_set(number, forced=())
                self.coverage = replace(self.coverage, data_sets=(*self.coverage.data_sets, number))
        forced: set[str] = set()
        while left := self.coverage.passed_by.keys() - forced - set(self.coverage.entered):
            forced |= left
            for number in sorted({self.coverage.passed_by[branch] for branch in left}):
                yield from self._of_data_set(number, forced=forced)

    def _of_data_set(self, number: int, forced: Collection[str]) -> Iterator[tuple[str, Specimen]]:
        splitter = Splitter(places=self._job.places, most_work=self._job.most_work, forced=forced)
        try:
            whole = evaluate(self._model, self._sets[number].inputs, self._job.model.parent)
        except ReferenceRefusedError as error:
            splitter.untested.append(f"The reference gives no values for its nodes: {str(error)[:_LONGEST_REFUSAL]}")
        else:
            for part in splitter.parts(whole):
                key = digest(number, outputs_of(walk(part.nodes)))
                if key not in self.coverage.parts:
                    yield key, part
        known = self.coverage
        self.coverage = replace(
            known,
            entered=known.entered if forced else tuple(dict.fromkeys((*known.entered, *splitter.entered))),
            passed_by=dict.fromkeys(splitter.passed_by, number) | known.passed_by,
            untested=tuple(dict.fromkeys((*known.untested, *splitter.untested))),
        )


def _with_faulty_functions_inlined(model: ModelProto, job: WritePart) -> ModelProto:
    """Inline the model's own functions if calling one is a defect, so that the nodes inside them are tested."""
    operators = {place.operator for place in job.places}
    if operators.isdisjoint(function.name for function in model.functions):
        return model
    return inliner.inline_local_functions(model)


def _write(specimen: Specimen, key: str, folder: Path, model_outputs: Collection[str]) -> Part:
    model = specimen.model
    path = folder / "model.onnx"
    path.write_bytes(model.SerializeToString())
    link_weights(model, specimen.folder, folder)
    sets = [specimen.data]
    if watched := watched_set(path, model, specimen.data, folder, lambda _: specimen.values):
        sets.append(watched)
    prepared = package(model, folder, sets=sets, inputs=(), basis="accepted")
    is_random = all(node.op_type in RANDOM for node in specimen.nodes)
    compared = names_of(model.graph.output) if watched is None else watched.outputs
    inner = tuple(name for name in compared if name not in model_outputs)
    return Part(key=key, size=specimen.size, prepared=prepared, inner_outputs=inner, is_random=is_random)
