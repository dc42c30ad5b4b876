"""Making one model ready for its cases: inputs, and the outputs that the reference gives for them."""

import hashlib
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from msgspec.structs import replace

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Prepare
from bot.core.jobs.prepared import Basis, Prepared
from bot.core.records.results import Input
from bot.core.terms import Ranges
from bot.graphs.inputs.branches import conditions
from bot.graphs.inputs.scenarios import Scenario, Scenarios
from bot.graphs.inputs.search.candidates import LONGEST_INPUT_NAME, InputMaker
from bot.graphs.inputs.search.search import MOST_ELEMENTS, InputSearch
from bot.graphs.inputs.shapes.conventions import RepositoryConfig
from bot.graphs.inputs.shapes.dimensions import Dimensions
from bot.graphs.inputs.watching import watched_set
from bot.graphs.model.graph import all_nodes, all_reads, dtype_of, fed_inputs, main_opset, operator_name, tensor_type
from bot.graphs.model.opening import check_weights, checker_complaint, open_model, weight_files
from bot.graphs.model.ranges import declared_ranges, ranges_between, with_ranges
from bot.graphs.model.test_data import DataSet, read_sets
from bot.graphs.model.validity import first_flaw
from bot.graphs.references.bundles import write_bundle
from bot.graphs.references.evaluator import Evaluator
from bot.graphs.references.onnx_runtime import Reference, ReferenceRefusedError, Runner, is_runtime_limit
from bot.graphs.references.tolerances import needed_tensors
from bot.tensors.values import Array

# The ranks to assume for inputs that declare no shape, in the order in which they are tried.
_FIRST_RANK = 2
_OTHER_RANKS = (4, 3, 1)
_LONGEST_FUNCTION_NAME = 200
_DIGEST_LENGTH = 16
_EVALUATOR_SECONDS = 30  # no further try starts after this
# Errors that come from a limit of the reference, and say nothing about the inputs.
_REFERENCE_LIMIT = re.compile(r"NOT_IMPLEMENTED|Python API cannot pass|terminate flag|(?:is|are) not supported")
_INFERENCE_ERROR = re.compile(r"\[(?:Shape|Type)InferenceError\]|Type Error: ")
_QUANTIZATION_BY_OPERATOR = {
    "int4": re.compile(r"MatMulNBits|MatMulBnb4|GatherBlockQuantized"),
    "int8": re.compile(r"\w+Integer\w*|QLinear\w+|DynamicQuantize\w+|QGemm|QAttention"),
    "QDQ": re.compile(r"DequantizeLinear"),
}


def prepare(job: Prepare, checkpoint: Callable[[Prepared], None]) -> Prepared:
    """Find inputs and their right outputs. `checkpoint` gets the result to use if the reference then crashes."""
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
        self._extra = [*needed_tensors(self._graph), *conditions(self._graph)]
        self._config = RepositoryConfig(job.configs)

    def run(self) -> Prepared:
        search = self._new_search(_FIRST_RANK)
        if search.maker.count_elements(search.best) > MOST_ELEMENTS:
            raise ModelError(f"Its inputs hold over {MOST_ELEMENTS:,} values", reason="too-large")
        first_inputs = search.maker.describe(search.best)
        flaw = first_flaw(self._model)
        ranges = declared_ranges(self._graph) if self._job.dynamic else {}
        needs_two_sizes = self._job.dynamic and not ranges
        if needs_two_sizes and not search.maker.dimensions.variables:
            raise ModelError("It has no free dimension", reason="inconclusive")
        if self._shipped_data_stands(first_inputs) and not needs_two_sizes:
            return replace(self._from_shipped_data(ranges), flaw=flaw)
        return replace(self._from_search(search), flaw=flaw)

    def _new_search(self, assumed_rank: int, *, trusts_names: bool = True) -> InputSearch:
        dimensions = Dimensions(
            self._graph,
            override=self._job.override,
            shipped=self._shipped_inputs,
            config=self._config,
            realistic=self._job.realistic,
            assumed_rank=assumed_rank,
            trusts_names=trusts_names,
        )
        maker = InputMaker(self._graph, dimensions, override=self._job.override, shipped=self._shipped_inputs)
        return InputSearch(self._graph, maker)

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

    def _from_shipped_data(self, ranges: Mapping[str, Ranges]) -> Prepared:
        first_set = self._shipped_sets[0]
        inputs = with_ranges(describe_shipped(self._graph, first_set), ranges)
        prepared = package(self._model, self._job.data, sets=self._shipped_sets, inputs=inputs, basis="shipped")
        self._checkpoint(prepared)
        _check_shipped(self._model, self._folder, first_set)
        return prepared

    def _from_search(self, first_search: InputSearch) -> Prepared:
        if_it_crashes = self._without_outputs(first_search, "no reference", "ONNX Runtime crashed on this model.")
        self._checkpoint(if_it_crashes)
        try:
            reference = Reference(self._model, self._folder, self._extra)
        except ReferenceRefusedError as error:
            lacks_a_kernel = "NOT_IMPLEMENTED" in str(error)  # ONNX Runtime checks the graph before its kernels
            if not lacks_a_kernel and (complaint := _why_invalid(self._job.model, str(error))):
                raise ModelError("The model is not valid ONNX", complaint, blame="model") from error
            evaluated = self._by_evaluator() if is_runtime_limit(str(error)) else None
            return evaluated or self._without_outputs(first_search, "no reference", str(error))
        if prepared := self._by_reference(reference, first_search, "accepted"):
            return prepared
        refusal = first_search.furthest_refusal.error
        if _REFERENCE_LIMIT.search(refusal):
            return self._by_evaluator() or self._without_outputs(first_search, "no reference", refusal)
        return self._without_outputs(first_search, "refused", refusal)

    def _by_evaluator(self) -> Prepared | None:
        try:
            evaluator = Evaluator(self._model, self._folder, self._extra)
        except ReferenceRefusedError:
            return None
        self._deadline = min(self._deadline, time.monotonic() + _EVALUATOR_SECONDS)
        return self._by_reference(evaluator, self._new_search(_FIRST_RANK), "evaluated")

    def _by_reference(self, reference: Runner, first_search: InputSearch, basis: Basis) -> Prepared | None:
        """Prepare the model with this reference, or return None if it accepts no inputs."""
        # The first search leaves a third of the time for the others.
        deadline = self._deadline - (self._deadline - time.monotonic()) / 3
        for search in self._searches(first_search):
            outputs = search.run(reference, deadline)
            if outputs is not None:
                scenarios = Scenarios(self._graph, search.maker, reference, self._deadline)
                accepted = Scenario(search.best, outputs)
                if self._job.dynamic:
                    return self._package_sizes(search.maker, scenarios.at_two_sizes(accepted), basis)
                return self._package_scenarios(search.maker, scenarios.around(accepted), basis)
            deadline = self._deadline
        return None

    def _searches(self, first: InputSearch) -> Iterator[InputSearch]:
        yield first
        if _has_input_of_unknown_rank(self._graph):
            yield from map(self._new_search, _OTHER_RANKS)
        if any(variable.names for variable in first.maker.dimensions.variables):
            yield self._new_search(_FIRST_RANK, trusts_names=False)

    def _package_scenarios(self, maker: InputMaker, scenarios: Sequence[Scenario], basis: Basis) -> Prepared:
        """Package the scenarios, and after them their watched forms, whose further outputs change what is fused."""
        sets = [DataSet(inputs=maker.feeds(candidate), outputs=outputs) for candidate, outputs in scenarios]
        described = [tuple(maker.describe(candidate)) for candidate, _ in scenarios]
        for data, inputs in list(zip(sets, described, strict=True)):
            kind = Evaluator if basis == "evaluated" else Reference
            if watched := watched_set(
                self._job.model, self._model, data, self._job.data, partial(self._values, kind, data)
            ):
                sets.append(watched)
                described.append(inputs)
        prepared = package(self._model, self._job.data, sets=sets, inputs=described[0], basis=basis)
        return replace(prepared, later_inputs=tuple(described[1:]))

    def _package_sizes(self, maker: InputMaker, scenarios: Sequence[Scenario], basis: Basis) -> Prepared:
        sets = [DataSet(inputs=maker.feeds(candidate), outputs=outputs) for candidate, outputs in scenarios]
        ranges = ranges_between(sets[0].inputs, sets[-1].inputs)
        if ranges.keys().isdisjoint(all_reads(self._graph.node)):
            ranges = {}
        first, *later = (with_ranges(maker.describe(candidate), ranges) for candidate, _ in scenarios)
        prepared = package(self._model, self._job.data, sets=sets, inputs=first, basis=basis)
        return replace(prepared, later_inputs=tuple(later))

    def _values(self, kind: type[Reference | Evaluator], data: DataSet, names: Sequence[str]) -> dict[str, Any]:
        return kind(self._model, self._folder, names).run(data.inputs)

    def _without_outputs(self, search: InputSearch, basis: Basis, detail: str) -> Prepared:
        data = DataSet(inputs=search.maker.feeds(search.best), outputs={})
        inputs = search.maker.describe(search.best)
        return package(self._model, self._job.data, sets=[data], inputs=inputs, basis=basis, detail=detail)


def _has_input_of_unknown_rank(graph: onnx.GraphProto) -> bool:
    return any(not tensor_type(item).HasField("shape") for item in fed_inputs(graph))


def _why_invalid(path: Path, load_error: str) -> str:
    """Why a model that the reference would not load is not valid ONNX, or an empty string if it may be valid."""
    if complaint := checker_complaint(path):
        return complaint
    # The checker does not infer types and shapes. ONNX Runtime does, with ONNX's own code.
    if _INFERENCE_ERROR.search(load_error):
        return load_error
    return ""


def _check_shipped(model: onnx.ModelProto, folder: Path, data: DataSet) -> None:
    """Raise ModelError if ONNX Runtime loads the model and finds an index out of bounds in the shipped data."""
    try:
        reference = Reference(model, folder)
    except ReferenceRefusedError:
        return
    try:
        reference.run(data.inputs)
    except ReferenceRefusedError as error:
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
    ranges = {item.name: item.ranges for item in inputs if item.ranges}
    grades = write_bundle(folder, model.graph, sets, made_up=basis != "shipped", ranges=ranges)
    operators = set(map(operator_name, all_nodes(model)))
    functions = {function.name[:_LONGEST_FUNCTION_NAME] for function in model.functions}
    return Prepared(
        basis=basis,
        inputs=tuple(inputs),
        inputs_digest=_inputs_digest(sets),
        operators=tuple(sorted(operators)),
        opset=main_opset(model),
        grades=tuple(sorted(grades)),
        own_type=_own_type(operators, grades),
        detail=detail,
        functions=tuple(sorted(functions)),
    )


def _inputs_digest(sets: list[DataSet]) -> str:
    hashed = hashlib.sha256()
    for data_set in sets:
        if data_set.watched:  # it repeats another's inputs
            continue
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


def _own_type(operators: Collection[str], grades: Collection[str]) -> str:
    names = {operator.rpartition(".")[2] for operator in operators}
    quantized = [kind for kind, form in _QUANTIZATION_BY_OPERATOR.items() if any(map(form.fullmatch, names))]
    return " ".join([*quantized[:1], *(grade for grade in ("fp16", "bf16") if grade in grades)])
