"""Making a specimen of a model, by running the reference and keeping every tensor."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from onnx import ModelProto

from bot.graphs.diagnose.editing import fixed_value_info, outputs_of
from bot.graphs.diagnose.specimen import Specimen
from bot.graphs.inputs.evaluator import Evaluator
from bot.graphs.inputs.graph import fed_inputs
from bot.graphs.inputs.reference import Reference, RefusedError, is_its_own_limit

_RUN_SECONDS = 30


def evaluate(model: ModelProto, feeds: Mapping[str, Any], folder: Path) -> Specimen:
    """Run the reference, keeping every tensor. Raises RefusedError if it will not run the model."""
    names = outputs_of(model.graph.node)
    try:
        values = Reference(model, folder, names).run(feeds, _RUN_SECONDS)
    except RefusedError as error:
        if not is_its_own_limit(str(error)):
            raise
        values = Evaluator(model, folder, names).run(feeds, _RUN_SECONDS)
    return Specimen(model=model, values={**values, **feeds}, folder=folder)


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
