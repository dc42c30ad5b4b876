"""Making one model ready for its cases: inputs, and the outputs that the reference gives for them."""

import hashlib
import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import onnx

from bot.core.errors import ModelError
from bot.core.graph_jobs import Prepare
from bot.core.prepared import Basis, Prepared
from bot.core.records import Input
from bot.graphs.inputs.bundles import write_bundle
from bot.graphs.inputs.candidates import LONGEST_INPUT_NAME, InputMaker
from bot.graphs.inputs.conventions import RepositoryConfig
from bot.graphs.inputs.dimensions import Dimensions
from bot.graphs.inputs.facts import selections
from bot.graphs.inputs.graph import all_nodes, dtype_of, fed_inputs, tensor_type
from bot.graphs.inputs.reference import Reference, RefusedError
from bot.graphs.inputs.search import MOST_ELEMENTS, Search
from bot.graphs.inputs.shipped import DataSet, read_sets
from bot.graphs.inputs.survey import check_weights, checker_complaint, open_model, weight_files
from bot.tensors.values import Array

# The ranks to assume for inputs that declare no shape, in the order in which they are tried.
_FIRST_RANK = 2
_OTHER_RANKS = (4, 3, 1)
_LONGEST_OPERATOR_NAME = 200
_DIGEST_LENGTH = 16
# Errors that come from a limit of the reference, and say nothing about the inputs.
_REFERENCE_LIMIT = re.compile(r"NOT_IMPLEMENTED|Python API cannot pass|terminate flag")
_INFERENCE_ERROR = re.compile(r"\[(?:Shape|Type)InferenceError\]|Type Error: ")


def prepare(job: Prepare, checkpoint: Callable[[Prepared], None]) -> Prepared:
    """`checkpoint` is given what will stand if the reference then takes this process down."""
    return _Preparation(job, checkpoint).run()


class _Preparation:
    def __init__(self, job: Prepare, checkpoint: Callable[[Prepared], None]) -> None:
        self._job = job
        self._checkpoint = checkpoint
        self._deadline = time.monotonic() + job.seconds / 2
        self._folder = job.model.parent
        self._model = open_model(job.model)
        self._graph = self._model.graph
        check_weights(weight_files(self._model, self._folder), self._folder)
        self._shipped_sets = read_sets(self._graph, self._folder)
        self._shipped_inputs = {}
        if self._shipped_sets:
            self._shipped_inputs = self._shipped_sets[0].inputs
        self._config = RepositoryConfig(job.configs)

    def run(self) -> Prepared:
        search = self._new_search(_FIRST_RANK)
        if search.maker.count_elements(search.best) > MOST_ELEMENTS:
            raise ModelError(f"Its inputs hold over {MOST_ELEMENTS:,} values", reason="too-large")
        first_inputs = search.maker.describe(search.best)
        if self._shipped_data_stands(first_inputs):
            return self._from_shipped_data()
        return self._from_search(search)

    def _new_search(self, assumed_rank: int) -> Search:
        dimensions = Dimensions(
            self._graph,
            override=self._job.override,
            shipped=self._shipped_inputs,
            config=self._config,
            realistic=self._job.realistic,
            assumed_rank=assumed_rank,
        )
        maker = InputMaker(
            self._graph,
            dimensions,
            override=self._job.override,
            shipped=self._shipped_inputs,
        )
        return Search(self._graph, maker)

    def _shipped_data_stands(self, inputs: list[Input]) -> bool:
        """Whether test data came with its outputs, and the settings change none of its inputs."""
        if not self._shipped_sets:
            return False
        if not all(data.outputs for data in self._shipped_sets):
            return False
        return all(self._is_as_shipped(item) for item in inputs)

    def _is_as_shipped(self, item: Input) -> bool:
        if item.values == "test data":
            return True
        if item.name not in self._shipped_inputs:
            return False
        # A sequence or an empty optional has no shape to compare, and is taken as it is.
        shipped = self._shipped_inputs[item.name]
        return shipped is None or isinstance(shipped, list)

    def _from_shipped_data(self) -> Prepared:
        first_set = self._shipped_sets[0]
        prepared = package(
            self._model,
            self._job.data,
            sets=self._shipped_sets,
            inputs=describe_shipped(self._graph, first_set),
            basis="shipped",
        )
        self._checkpoint(prepared)
        _check_shipped(self._model, self._folder, first_set)
        return prepared

    def _from_search(self, first_search: Search) -> Prepared:
        if_it_crashes = self._without_outputs(first_search, "no reference", "ONNX Runtime crashed on this model.")
        self._checkpoint(if_it_crashes)
        try:
            reference = Reference(self._model, self._folder, _tensors_around_selections(self._graph))
        except RefusedError as error:
            if complaint := _why_invalid(self._job.model, str(error)):
                raise ModelError("The model is not valid ONNX", complaint, blame="model") from error
            return self._without_outputs(first_search, "no reference", str(error))

        searches = [first_search]
        if _has_input_of_unknown_rank(self._graph):
            searches += [self._new_search(rank) for rank in _OTHER_RANKS]
        for search in searches:
            outputs = search.run(reference, self._deadline)
            if outputs is not None:
                data = DataSet(inputs=search.maker.feeds(search.best), outputs=outputs)
                return self._package_best(search, data, basis="accepted")

        refusal = first_search.furthest_refusal.error
        if _REFERENCE_LIMIT.search(refusal):
            return self._without_outputs(first_search, "no reference", refusal)
        return self._without_outputs(first_search, "refused", refusal)

    def _without_outputs(self, search: Search, basis: Basis, detail: str) -> Prepared:
        data = DataSet(inputs=search.maker.feeds(search.best), outputs={})
        return self._package_best(search, data, basis=basis, detail=detail)

    def _package_best(self, search: Search, data: DataSet, *, basis: Basis, detail: str = "") -> Prepared:
        return package(
            self._model,
            self._job.data,
            sets=[data],
            inputs=search.maker.describe(search.best),
            basis=basis,
            detail=detail,
        )


def _has_input_of_unknown_rank(graph: onnx.GraphProto) -> bool:
    return any(not tensor_type(item).HasField("shape") for item in fed_inputs(graph))


def _tensors_around_selections(graph: onnx.GraphProto) -> list[str]:
    """Each selection's scores and indices, which show how near it came to a tie."""
    names = []
    for node in selections(graph):
        names.append(node.input[0])
        names.append(node.output[-1])
    return names


def _why_invalid(path: Path, load_error: str) -> str:
    """Why a model that the reference would not load is not valid ONNX. It is empty if the model may be valid."""
    if complaint := checker_complaint(path):
        return complaint
    # The checker does not infer types and shapes. ONNX Runtime does, with ONNX's own code.
    if _INFERENCE_ERROR.search(load_error):
        return load_error
    return ""


def _check_shipped(model: onnx.ModelProto, folder: Path, data: DataSet) -> None:
    """Shipped data stands unless ONNX Runtime, having loaded the model, finds an index out of bounds."""
    try:
        reference = Reference(model, folder)
    except RefusedError:
        return
    try:
        reference.run(data.inputs)
    except RefusedError as error:
        if "out of data bounds" in str(error):
            raise ModelError("The test data does not fit the model", str(error), blame="model") from error


def package(
    model: onnx.ModelProto,
    folder: Path,
    *,
    sets: list[DataSet],
    inputs: Sequence[Input],
    basis: Basis,
    detail: str = "",
) -> Prepared:
    """Write the model's bundle to `folder`, and return what the coordinator needs to know of it."""
    grades = write_bundle(folder, model.graph, sets, made_up=basis != "shipped")
    operators = {node.op_type[:_LONGEST_OPERATOR_NAME] for node in all_nodes(model)}
    functions = {function.name[:_LONGEST_OPERATOR_NAME] for function in model.functions}
    return Prepared(
        basis=basis,
        inputs=tuple(inputs),
        inputs_digest=_inputs_digest(sets),
        operators=tuple(sorted(operators)),
        opset=max((item.version for item in model.opset_import if item.domain in ("", "ai.onnx")), default=0),
        grades=tuple(sorted(grades)),
        detail=detail,
        functions=tuple(sorted(functions)),
    )


def _inputs_digest(sets: list[DataSet]) -> str:
    hashed = hashlib.sha256()
    for data_set in sets:
        for name, data in data_set.inputs.items():
            for array in _arrays_in(data):
                if array.dtype.kind == "O":
                    # The bytes of an array of objects are addresses, so its items are hashed as text.
                    hashed.update(repr((name, array.shape, array.tolist())).encode())
                else:
                    hashed.update(repr((name, array.shape, "")).encode())
                    hashed.update(array.tobytes())
    return hashed.hexdigest()[:_DIGEST_LENGTH]


def _arrays_in(data: object) -> list[Array]:
    if isinstance(data, list):
        return [np.asarray(item) for item in data]
    return [np.asarray(data)]


def describe_shipped(graph: onnx.GraphProto, data: DataSet) -> list[Input]:
    inputs = []
    for item in fed_inputs(graph):
        shape = getattr(data.inputs[item.name], "shape", ())
        described = Input(
            name=item.name[:LONGEST_INPUT_NAME],
            type=dtype_of(item).name,
            shape=shape,
            origins=("test data",) * len(shape),
            values="test data",
        )
        inputs.append(described)
    return inputs
