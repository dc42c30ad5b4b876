"""Writing a generated model, if both references give it the same outputs."""

from pathlib import Path

from bot.core.errors import ModelError
from bot.core.jobs.prepared import OwnModel
from bot.core.records.results import Input
from bot.graphs.builtin import write_own_model
from bot.graphs.fuzz.models import generate
from bot.graphs.model.test_data import DataSet
from bot.graphs.references.agreement import differences
from bot.graphs.references.evaluator import Evaluator
from bot.graphs.references.onnx_runtime import Reference, ReferenceRefusedError
from bot.graphs.references.specimen import Specimen
from bot.graphs.references.tolerances import needed_tensors


def write_generated(seed: int, folder: Path) -> OwnModel:
    model, inputs = generate(seed)
    try:
        outputs = Reference(model, folder, needed_tensors(model.graph)).run(inputs)
        evaluated = Evaluator(model, folder).run(inputs)
    except ReferenceRefusedError as error:
        raise ModelError(f"One of the two references cannot run it: {error}", reason="inconclusive") from error
    specimen = Specimen(model=model, values=outputs | inputs, folder=folder)
    for finding in differences(specimen, evaluated, made_up=True):
        if finding.wrong:
            raise ModelError(f"The two references disagree: {finding.description}", reason="inconclusive")
    described = [
        Input(name=name, type=data.dtype.name, shape=data.shape, origins=("model",) * data.ndim, values="generated")
        for name, data in inputs.items()
    ]
    return write_own_model(folder, model, DataSet(inputs=inputs, outputs=outputs), inputs=described, basis="accepted")
