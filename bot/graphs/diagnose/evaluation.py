"""Making a specimen of a model, by running the reference and keeping every tensor."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from onnx import ModelProto

from bot.core.files import MB
from bot.graphs.diagnose.editing import fixed_value_info, names_of, outputs_of
from bot.graphs.diagnose.specimen import Specimen
from bot.graphs.inputs.graph import all_tensors, fed_inputs
from bot.graphs.inputs.reference import Reference, RefusedError

_EVALUATOR_BYTES = 4 * MB  # ONNX's own evaluator is plain Python, and fit for small models only.
_RUN_SECONDS = 30
# ONNX's operator tests use opsets and types that ONNX Runtime does not have yet. Its refusal then holds one of these.
# "pset" stands for both "Opset" and "opset".
_UNSUPPORTED_MARKS = ("NOT_IMPLEMENTED", "pset", "Python API", "INVALID_GRAPH")


def evaluate(model: ModelProto, feeds: Mapping[str, Any], folder: Path) -> Specimen:
    """Run the reference, keeping every tensor. Raises RefusedError if it will not run the model."""
    names = outputs_of(model.graph.node)
    try:
        values = Reference(model, folder, names).run(feeds, _RUN_SECONDS)
    except RefusedError as error:
        unsupported = any(mark in str(error) for mark in _UNSUPPORTED_MARKS)
        if not unsupported or not _fits_python_evaluator(model):
            raise
        values = _evaluate_in_python(model, feeds)
    return Specimen(model=model, values={**values, **feeds}, folder=folder)


def _fits_python_evaluator(model: ModelProto) -> bool:
    if model.ByteSize() > _EVALUATOR_BYTES:
        return False
    return not any(tensor.external_data for tensor in all_tensors(model))


def _evaluate_in_python(model: ModelProto, feeds: Mapping[str, Any]) -> dict[str, Any]:
    from onnx.reference import ReferenceEvaluator

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            results = ReferenceEvaluator(model).run(None, dict(feeds), intermediate=True)
    except Exception as error:  # The evaluator raises whatever NumPy does.
        raise RefusedError(str(error)) from error
    assert isinstance(results, dict)
    weights = set(names_of(model.graph.initializer))
    values = {}
    for name, data in results.items():
        if not name or name in weights or data is None:
            continue
        if not isinstance(data, list):
            data = np.asarray(data)
        values[name] = data
    return values


def reevaluate(model: ModelProto, feeds: Mapping[str, Any], folder: Path) -> Specimen | None:
    """Evaluate a changed model, and declare its inputs and outputs as they now are.

    Returns None if the reference refuses it.
    """
    graph = model.graph
    del graph.value_info[:]
    needed_feeds = {}
    for item in fed_inputs(graph):
        data = feeds[item.name]
        needed_feeds[item.name] = data
        item.CopyFrom(fixed_value_info(item.name, data, declared=item))
    for item in graph.output:
        if item.type.HasField("tensor_type"):
            item.type.tensor_type.ClearField("shape")
    try:
        specimen = evaluate(model, needed_feeds, folder)
    except RefusedError:
        return None
    for item in graph.output:
        data = specimen.values[item.name]
        item.CopyFrom(fixed_value_info(item.name, data, declared=item))
    return specimen
