"""Generated models and frozen operator tests, on real MIGraphX."""

import itertools
import json
from pathlib import Path

import onnx
import pytest

from bot.graphs.fuzz.models import generate
from tests.rigs import models

# Seeds that show the uint8 defect are rare, and finding this one took over a minute. Update it with the generator.
FIRST_SEED = 15319


def selected(triage, *sources):
    triage("select", *sources, "--out", "cases.json")
    return [job["model"]["name"] for job in json.loads(Path("cases.json").read_text())["jobs"]]


def shows_the_uint8_defect(seed):
    model, inputs = generate(seed)
    first, *others = model.graph.node
    is_plain = first.op_type == "MatMulInteger" and len(first.input) == 2
    others_are_sound = {node.op_type for node in others} <= {"Gather", "Concat", "Slice", "MatMul", "Tile", "Expand"}
    return is_plain and others_are_sound and inputs[first.input[0]].dtype == "uint8"


@pytest.mark.parametrize("source", ["fuzz:", "fuzz:0", "fuzz:ten", "fuzz:100001", "fuzz:5@-1", "fuzz:2@4294967295"])
def test_a_bad_count_or_seed_is_refused_with_the_right_form(triage, source):
    assert "Write fuzz:N or fuzz:N@SEED" in triage("select", source, "--out", "cases.json", code=2)


@pytest.mark.slow
def test_generated_models_come_last_and_are_new_each_time_unless_a_seed_is_given(triage, own_process):
    models.save("fuzz/7.onnx", models.GOOD)
    assert selected(triage, "FUZZ:2@7", "fuzz") == ["fuzz/7.onnx", "fuzz/7", "fuzz/8"]
    first, second = (set(selected(triage, "fuzz:5")) for _ in range(2))
    assert len(first) == 5
    assert first & second == set()


@pytest.mark.slow
def test_the_sweep_s_minutes_bound_the_work(sweep):
    results = sweep("fuzz:3000", backend="ort-cpu", settings={"limits": {"sweep-minutes": 0.03}})
    assert {"pass", "not-run"} <= set(models.verdicts(results).values())


@pytest.mark.slow
def test_diff_passes_over_the_generated_models_that_only_one_side_has(triage):
    for out, source in (("old", "fuzz:2@0"), ("new", "fuzz:2@1")):
        triage("sweep", source, "--backend", "ort-cpu", "--out", out)
    assert "0 not run, 0 new, of 1 cases" in triage("diff", "old", "new")


@pytest.mark.slow
def test_a_generated_failure_is_filed_kept_by_its_reproducer_and_avoided(triage, migraphx):
    seed = next(filter(shows_the_uint8_defect, itertools.count(FIRST_SEED)))
    run = ("--backend", "migraphx-ref", "--issues-dir", "issues")
    said = triage("run", f"fuzz:1@{seed}", "fuzz:5@0", *run, "--out", "first")
    assert "generated models" in said
    issue = Path("issues/1.md").read_text()
    assert "MatMulInteger: wrong values with uint8 input" in issue
    assert "A second reference, onnx's own evaluator, agrees" in issue
    assert "wrong values" in triage("repro", f"fuzz/{seed}", "--backend", "migraphx-ref", code=1)

    said = triage("run", "fuzz:3", *run, "--out", "second")
    assert "reproducer/" in said
    assert f"fuzz/{seed} " not in said
    assert Path("issues/1.md").read_text() == issue


def test_a_frozen_test_has_its_settings_as_constants_and_so_gets_further(sweep, triage, migraphx, operator_tests):
    assert sweep("onnx-ops:tile")["test_tile"]["status"] == "fail"
    frozen = sweep("onnx-ops-frozen:tile")["test_tile"]
    assert frozen["model"] == "onnx-ops-frozen/test_tile"
    assert frozen["status"] == "pass"
    assert "operator tests" in sweep.output
    assert "no input to freeze" in triage("sweep", "onnx-ops-frozen:abs", "--out", "none", code=2)

    fed = {}
    for path in Path("cache/onnx-ops").glob("*/onnx-ops-frozen/*/model.onnx"):
        onnx.checker.check_model(path)
        fed[path.parent.name] = [item.name for item in onnx.load(path).graph.input]
    assert fed["test_constant_pad"] == fed["test_slice"] == fed["test_quantizelinear"] == fed["test_top_k"] == ["x"]
    assert "test_attention_4d" not in fed
    assert fed["test_reduce_l1_keep_dims_example_expanded"] == fed["test_reshape_one_dim"] == ["data"]
