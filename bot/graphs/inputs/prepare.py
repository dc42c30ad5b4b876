"""Making one model ready for its cases: inputs, and the outputs that the reference gives for them."""

import hashlib
import re
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx

from bot.core.errors import ModelError
from bot.core.graph_jobs import Prepare
from bot.core.prepared import Basis, Prepared
from bot.core.records import Input
from bot.graphs.inputs.bundles import write_bundle
from bot.graphs.inputs.conventions import Config
from bot.graphs.inputs.dimensions import Dimensions
from bot.graphs.inputs.facts import selections
from bot.graphs.inputs.graph import all_nodes, dtype_of, fed_inputs, tensor_type
from bot.graphs.inputs.reference import Reference, RefusedError
from bot.graphs.inputs.search import MOST_ELEMENTS, Search
from bot.graphs.inputs.shipped import DataSet, read_sets
from bot.graphs.inputs.survey import check_weights, checker_complaint, open_model, weight_files


def package(
    model: onnx.ModelProto, out: Path, sets: list[DataSet], inputs: Sequence[Input], basis: Basis, detail: str = ""
) -> Prepared:
    grades = write_bundle(out, model.graph, sets, made_up=basis != "shipped")
    hashed = hashlib.sha256()
    for name, data in (item for data_set in sets for item in data_set.inputs.items()):
        for array in map(np.asarray, data if isinstance(data, list) else [data]):
            hashed.update(repr((name, array.shape, array.tolist() if array.dtype.kind == "O" else "")).encode())
            hashed.update(b"" if array.dtype.kind == "O" else array.tobytes())
    operators = sorted({node.op_type[:200] for node in all_nodes(model)})
    functions = tuple(sorted({function.name[:200] for function in model.functions}))
    return Prepared(
        basis, tuple(inputs), hashed.hexdigest()[:16], tuple(operators), tuple(sorted(grades)), detail, functions
    )


def describe_shipped(graph: onnx.GraphProto, data: DataSet) -> list[Input]:
    shapes = {name: getattr(value, "shape", ()) for name, value in data.inputs.items()}
    return [
        Input(
            item.name[:1000],
            dtype_of(item).name,
            shapes[item.name],
            ("test data",) * len(shapes[item.name]),
            "test data",
        )
        for item in fed_inputs(graph)
    ]


def prepare(job: Prepare, checkpoint: Callable[[Prepared], None]) -> Prepared:
    """`checkpoint` is given what will stand if the reference then takes this process down."""
    path, out, override = job.model, job.data, job.override
    deadline = time.monotonic() + job.seconds / 2
    model = open_model(path)
    graph = model.graph
    check_weights(weight_files(model, path.parent), path.parent)
    sets = read_sets(graph, path.parent)
    given = sets[0].inputs if sets else {}
    config = Config(list(job.configs))
    ranks = (2, 4, 3, 1) if any(not tensor_type(item).HasField("shape") for item in fed_inputs(graph)) else (2,)

    def new_search(rank: int) -> Search:
        return Search(graph, Dimensions(graph, override, given, config, job.realistic, rank), override, given)

    search = new_search(ranks[0])
    if search.elements(search.first) > MOST_ELEMENTS:
        raise ModelError(f"Its inputs hold over {MOST_ELEMENTS:,} values", reason="too-large")
    unchanged = all(
        item.values == "test data" or isinstance(given.get(item.name, 0), list | None)
        for item in search.describe(search.first)
    )
    if sets and unchanged and all(data.outputs for data in sets):
        checkpoint(prepared := package(model, out, sets, describe_shipped(graph, sets[0]), "shipped"))
        _check_shipped(model, path.parent, sets[0])
        return prepared

    def without_outputs(basis: Basis, detail: str) -> Prepared:
        return package(
            model, out, [DataSet(search.feeds(search.best), {})], search.describe(search.best), basis, detail
        )

    checkpoint(without_outputs("no reference", "ONNX Runtime crashed on this model."))
    around_choices = [name for node in selections(graph) for name in (node.input[0], node.output[-1])]
    try:
        reference = Reference(model, path.parent, around_choices)
    except RefusedError as error:
        if complaint := checker_complaint(path) or _type_complaint(str(error)):
            raise ModelError("The model is not valid ONNX", complaint, blame="model") from error
        return without_outputs("no reference", str(error))
    for attempt in (search, *map(new_search, ranks[1:])):
        if (outputs := attempt.run(reference, deadline)) is not None:
            data = DataSet(attempt.feeds(attempt.best), outputs)
            return package(model, out, [data], attempt.describe(attempt.best), "accepted")
    if re.search(r"NOT_IMPLEMENTED|Python API cannot pass|terminate flag", search.error):
        return without_outputs("no reference", search.error)
    return without_outputs("refused", search.error)


def _type_complaint(error: str) -> str:
    """The checker does not infer types and shapes. ONNX Runtime does, with ONNX's own code."""
    return error if re.search(r"\[(?:Shape|Type)InferenceError\]|Type Error: ", error) else ""


def _check_shipped(model: onnx.ModelProto, folder: Path, data: DataSet) -> None:
    """Shipped data stands unless ONNX Runtime, having loaded the model, finds an index out of bounds."""
    with suppress(RefusedError):
        reference = Reference(model, folder)
        try:
            reference.run(data.inputs)
        except RefusedError as error:
            if "out of data bounds" in str(error):
                raise ModelError("The test data does not fit the model", str(error), blame="model") from error
