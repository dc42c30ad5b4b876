"""Writing a generated model, if both references give it the same outputs."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from msgspec.structs import replace
from onnx import ModelProto

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Generate
from bot.core.jobs.prepared import RANGED_FOLDER, OwnModel
from bot.core.records.results import Input
from bot.graphs.builtin import write_own_model
from bot.graphs.fuzz.building.builder import Generated
from bot.graphs.fuzz.building.dice import UnfitError
from bot.graphs.fuzz.models import generate
from bot.graphs.fuzz.mutation import mutate
from bot.graphs.fuzz.steering import contents_of, shows_known
from bot.graphs.inputs.prepare import package
from bot.graphs.model.opening import open_model
from bot.graphs.model.ranges import declared_ranges, with_ranges
from bot.graphs.model.test_data import DataSet, read_sets, write_set
from bot.graphs.model.validity import first_flaw
from bot.graphs.references.agreement import differences
from bot.graphs.references.evaluator import Evaluator
from bot.graphs.references.onnx_runtime import Reference, ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate
from bot.graphs.references.tolerances import needed_tensors
from bot.tensors.values import Array

_TRIES = 20
_SEEDS_TO_WARM_UP = 30


def agreed_outputs(model: ModelProto, inputs: dict[str, Array], folder: Path) -> dict[str, Any]:
    """Run both references, and return the first one's outputs. Raises ModelError unless they agree."""
    try:
        outputs = Reference(model, folder, needed_tensors(model.graph)).run(inputs)
        evaluated = Evaluator(model, folder).run(inputs)
    except ReferenceRefusedError as error:
        raise ModelError(f"One of the two references cannot run it: {error}", reason="inconclusive") from error
    specimen = Specimen(model=model, values=outputs | inputs, folder=folder)
    for finding in differences(specimen, evaluated, made_up=True):
        if finding.wrong:
            raise ModelError(f"The two references disagree: {finding.description}", reason="inconclusive")
    return outputs


def write_generated(job: Generate) -> OwnModel:
    """Write a mutant of the job's parent. If it has none, or no mutant is sound, write the seed's own model."""
    if job.parent:
        for mutant in _mutants(job.parent, job.seed):
            if not shows_known(contents_of(mutant), job.known, job.seed):
                with suppress(ModelError):
                    return _write(mutant, job.folder)
    return _write(generate(job.seed), job.folder)


@cache
def warm_up() -> None:
    """Fill the generator's tables in the fork server, so that no child pays for them."""
    for seed in range(_SEEDS_TO_WARM_UP):
        generate(seed)


def _mutants(folder: Path, seed: int) -> Iterator[Generated]:
    """Yield the mutants that hold no NaN, since ONNX seldom says what becomes of one."""
    try:
        model = open_model(folder / "model.onnx")
        parent = evaluate(model, read_sets(model.graph, folder)[0].inputs, folder)
    except (ModelError, ReferenceRefusedError, IndexError):  # an earlier release may have stored it
        return
    for attempt in range(_TRIES):
        with suppress(UnfitError, ReferenceRefusedError):
            mutant = mutate(parent, seed * _TRIES + attempt)
            values = evaluate(mutant.model, mutant.inputs, folder).values.values()
            if not first_flaw(mutant.model) and not any(np.any(data != data) for data in values):
                yield mutant


def _write(generated: Generated, folder: Path) -> OwnModel:
    """Write the model with its bundle, and with its inputs as test data, which is how the corpus keeps them."""
    model, inputs, larger_inputs = generated
    data = DataSet(inputs=inputs, outputs=agreed_outputs(model, inputs, folder))
    write_set(model.graph, folder, DataSet(inputs=inputs, outputs={}))
    made = write_own_model(folder, model, data, inputs=_described(inputs), basis="accepted")
    if larger_inputs is None:
        return made
    larger = DataSet(inputs=larger_inputs, outputs=agreed_outputs(model, larger_inputs, folder))
    first, later = (with_ranges(_described(fed), declared_ranges(model.graph)) for fed in (inputs, larger_inputs))
    ranged = package(model, folder / RANGED_FOLDER, sets=[data, larger], inputs=first, basis="accepted")
    return replace(made, ranged=replace(ranged, later_inputs=(later,)))


def _described(inputs: Mapping[str, Array]) -> list[Input]:
    return [
        Input(name=name, type=data.dtype.name, shape=data.shape, origins=("model",) * data.ndim, values="generated")
        for name, data in inputs.items()
    ]
