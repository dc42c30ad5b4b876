"""The generator, by itself."""

import hashlib
import math
import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Generate
from bot.core.names import has_free_dimension
from bot.graphs.fuzz.building.builder import GraphBuilder
from bot.graphs.fuzz.building.dice import Dice, UnfitError
from bot.graphs.fuzz.models import generate
from bot.graphs.fuzz.operators.catalog import RECIPES, rows
from bot.graphs.fuzz.survey import survey_version
from bot.graphs.fuzz.writing import agreed_outputs, write_generated
from bot.graphs.model.graph import all_nodes, all_reads, captured, main_opset, subgraphs
from bot.graphs.model.ranges import declared_ranges
from bot.graphs.model.validity import first_flaw
from tests.rigs import models, tools

DIGEST = """
import hashlib
from bot.graphs.fuzz.models import generate
hashed = hashlib.sha256()
for model, inputs, _ in map(generate, range(2000)):
    hashed.update(model.SerializeToString() + b"".join(data.tobytes() for data in inputs.values()))
print(hashed.hexdigest())
"""


@pytest.fixture(scope="module")
def made():
    return [generate(seed) for seed in range(4000)]


def operators(model):
    return [f"{node.domain}.{node.op_type}".lstrip(".") for node in all_nodes(model)]


@pytest.mark.slow
def test_the_models_are_valid_and_all_differ(made):
    for model, *_ in made:
        assert first_flaw(model) == ""
        if "SimplifiedLayerNormalization" not in operators(model):  # ONNX Runtime put it in ONNX's domain
            onnx.checker.check_model(model, full_check=True)
    assert len({hashlib.sha256(model.SerializeToString()).digest() for model, *_ in made}) == len(made)


@pytest.mark.slow
def test_every_operator_opset_and_type_of_the_table_is_drawn(made):
    seen = {name for model, *_ in made for name in operators(model)}
    assert {"If", "Loop", "Scan", *(row.operator for row in rows())} - seen == set()
    assert {main_opset(model) for model, *_ in made} == set(range(7, 24))
    assert len({data.dtype for item in made for data in item.inputs.values()}) == 13


def has_shared_value(item):
    reads = Counter(all_reads(item.model.graph.node))
    return any(reads[name] > 1 for node in item.model.graph.node for name in node.output)


def has_subgraph_that_reads_outside(item):
    return any(captured(graph) for node in item.model.graph.node for graph in subgraphs(node))


def has_input(test):
    return lambda item: any(map(test, item.inputs.values()))


@pytest.mark.slow
@pytest.mark.parametrize(
    "holds",
    [
        has_shared_value,
        has_subgraph_that_reads_outside,
        pytest.param(has_input(lambda data: data.size == 0), id="empty"),
        pytest.param(has_input(lambda data: data.ndim == 0), id="scalar"),
        pytest.param(has_input(lambda data: np.isinf(data.astype(float)).any()), id="infinity"),
        pytest.param(has_input(lambda data: data.dtype == np.float16 and np.any(abs(data) > 256)), id="large fp16"),
        pytest.param(has_input(lambda data: {63, 65} & set(data.shape)), id="next to a wave"),
        pytest.param(has_input(lambda data: max(data.shape, default=0) >= 32768), id="a split reduction"),
    ],
)
def test_each_kind_of_model_comes_often_enough(made, holds):
    assert sum(map(bool, map(holds, made))) >= 10


def test_a_free_dimension_has_two_sizes_and_follows_from_the_seed():
    for seed in range(60):
        model, inputs, larger = generate(seed)
        ranges = declared_ranges(model.graph)
        assert bool(ranges) is has_free_dimension(seed)
        for name, of_input in ranges.items():
            assert tuple(zip(inputs[name].shape, larger[name].shape, strict=True)) == of_input


@pytest.mark.slow
def test_both_references_agree_on_nearly_all():
    refused = []
    for seed in range(300):
        try:
            write_generated(Generate(seed=seed, folder=Path()))
        except ModelError as error:
            refused.append(error.reason)
    assert set(refused) <= {"inconclusive"}
    assert len(refused) < 9


@pytest.mark.slow
def test_a_seed_gives_the_same_model_under_another_python_and_another_onnx():
    pythons = {"1": "python", "2": tools.python("3.10")}
    digests = {
        tools.succeeds(python, "-c", DIGEST, env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(tools.ROOT)})
        for seed, python in pythons.items()
    }
    assert len(digests) == 1


def test_every_recipe_is_in_the_table():
    assert RECIPES.keys() - {row.operator for row in rows()} == set(), "run `make generator-table`"


def test_an_operator_with_no_recipe_is_drawn_from_its_schema_alone():
    assert "Shrink" not in RECIPES
    assert "float32" in survey_version("Shrink", range(9, 24)).dtypes
    assert survey_version("Col2Im", range(18, 24)) is None


@pytest.mark.parametrize("operator", [name for name in RECIPES if not onnx.defs.has(name)])
def test_our_definition_of_a_contrib_operator_agrees_with_onnx_runtime(operator):
    (row,) = [row for row in rows() if row.operator == operator]
    assert survey_version(operator, row.opsets).dtypes[0] == row.dtypes[0]


@pytest.mark.parametrize(
    "node",
    [
        "SkipLayerNormalization(x, x, w)",
        "SkipSimplifiedLayerNormalization(x, x, w)",
        "Attention<num_heads = 2>(x, packed)",
        "QuickGelu(x)",
    ],
)
def test_a_definition_has_onnx_runtime_s_defaults_since_a_reproducer_drops_all_that_it_can(node):
    graph = f"(float[1,3,4] x) => (float[1,3,4] y) {{ y = com.microsoft.{node} }}"
    inputs = {"x": np.sin(np.arange(12, dtype=np.float32)).reshape(1, 3, 4)}
    assert agreed_outputs(models.parse(graph, w=(4,), packed=(4, 12)), inputs, Path())["y"].shape == (1, 3, 4)


@pytest.mark.parametrize(("opset", "inputs", "attributes"), [(9, 1, ["axes", "ends", "starts"]), (13, 4, [])])
def test_a_named_argument_goes_where_the_opset_has_it(opset, inputs, attributes):
    graph = GraphBuilder(0, Dice(0), opset)
    graph.outputs.append(graph.node("Slice", graph.input((4, 5)), starts=[1], ends=[3], axes=[1]))
    (node,) = graph.finish().model.graph.node
    assert len(node.input) == inputs
    assert [item.name for item in node.attribute] == attributes
    assert graph.outputs[0].shape == (4, 2)


@pytest.mark.parametrize(
    "step",
    [
        pytest.param(lambda graph, x: graph.node("Slice", x, starts=[0], ends=[4], steps=[2]), id="a later input"),
        pytest.param(lambda graph, x: graph.node("Concat", x, x, axis=-1), id="a negative axis"),
        pytest.param(lambda graph, x: graph.node("Floor", graph.node("Sigmoid", x)), id="rounding what is not exact"),
        pytest.param(lambda graph, x: graph.node("Tile", x, repeats=[math.factorial(6), 1]), id="too large"),
    ],
)
def test_what_the_opset_or_the_values_do_not_allow_is_unfit(step):
    graph = GraphBuilder(0, Dice(0), 9)
    with pytest.raises(UnfitError):
        step(graph, graph.input((4, 5)))
