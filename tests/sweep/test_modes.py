"""int8, fp8 and dynamic shapes, on real MIGraphX."""

import json
from pathlib import Path

import numpy as np
import pytest

from bot.core.cases import CaseKey, Variant
from bot.core.records.encoding import decode, encode
from bot.graphs.diagnose.excuses.rounding import rounded
from tests.backends.test_no_card import check_pasted_commands, issues
from tests.rigs import models, tools
from tests.rigs.models import parse, save
from tests.rigs.story import PASS, throw

LAYER = "(float[N,16] x) => (float[N,4] y) { a = MatMul(x, w)  y = Relu(a) }"
NORMALIZED = """(float[N,S,8] x, float[K] other) => (float[] y, float[] z)
    { a = Neg(x)  b = LayerNormalization(a, w)  y = Relu(b)  z = Neg(other) }"""
REF = ("--backend", "migraphx-ref")


def results():
    return [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("precision", ["int8", "fp8"])
@pytest.mark.slow
def test_8_bits_are_calibrated_so_that_faint_and_loud_weights_pass_and_really_round(sweep, migraphx, precision):
    weights = np.random.default_rng(0).standard_normal((16, 4)).astype(np.float32)
    save("faint", parse(LAYER, w=weights / 1000))
    save("loud", parse(LAYER, w=weights * 1000))
    found = sweep("models", "--precision", precision)
    assert [(item["status"], item.get("notes")) for item in found.values()] == [("pass", None)] * 2
    strict = sweep(
        "models/loud.onnx", "--precision", precision, "--no-diagnose", settings={"tolerances": {precision: 1e-4}}
    )
    assert strict["loud"]["status"] == "fail"
    assert strict["loud"]["unproven"] is True


def test_drift_in_8_bits_passes_when_each_node_is_right_given_right_inputs(sweep, migraphx):
    outlier = np.ones((16, 4), np.float32)
    outlier[:, 0] = 1e4
    graph = (
        "(float[2,16] x) => (float[2,3] y) <int64[3] rest = {1,2,3}> { a = MatMul(x, w)  y = Gather<axis=1>(a, rest) }"
    )
    save("outlier", parse(graph, w=outlier))
    result = sweep("models", "--precision", "int8")["outlier"]
    assert result["status"] == "pass"
    assert result["notes"][0][:9] == "Rounding:"


@pytest.mark.parametrize("precision", ["int8", "fp8"])
def test_rounding_to_8_bits_keeps_the_largest_value_and_is_done_once(precision):
    data = np.array([-300, 0.001, 7.3, 100, np.inf], np.float32)
    once = rounded(data, precision)
    assert once[0] == -300
    assert once[-1] == np.inf
    assert once[2] != data[2]
    assert np.array_equal(rounded(once, precision), once)


def test_a_backend_without_a_mode_skips_and_says_so(sweep, migraphx):
    save("layer", parse(LAYER, w=(16, 4)))
    assert sweep("models", "--precision", "fp8", backend="ort-cpu")["layer"]["notes"] == ["ort-cpu has no fp8 mode"]
    sweep("models", "--precision", "int8", "--dynamic")
    assert [item.get("notes") for item in results()] == [None, ["MIGraphX calibrates int8 only on static shapes"]]


def test_inputs_that_no_scale_can_hold_are_not_held_against_the_quantizer(sweep, migraphx):
    infinite = np.array([[1, 2, np.inf]] * 2, np.float32)
    models.ship(save("models/infinite/model.onnx", models.GOOD), [infinite], [infinite])
    assert "no scale follows" in sweep("models", "--precision", "fp8")["infinite"]["notes"][0]


def test_beside_the_python_module_the_modes_go_through_the_c_library(sweep, standin):
    save("layer", parse(LAYER, w=(16, 4)))
    sweep("models", "--precision", "int8", "--precision", "fp32", "--dynamic", settings=standin)
    passed = {(item["precision"], "dynamic" in item) for item in results() if item["status"] == "pass"}
    assert passed == {("fp32", False), ("fp32", True), ("int8", False)}


def test_a_dynamic_case_stands_beside_the_static_one_and_runs_at_two_sizes(sweep, migraphx):
    save("layer", parse(LAYER, w=(16, 4)))
    save("fixed", models.GOOD)
    sweep("models", "fuzz:1@0", settings={"dynamic": True})
    found = {(Path(item["model"]).stem, item.get("dynamic", False)): item for item in results()}
    assert sorted(found) == [("0", False), ("fixed", False), ("fixed", True), ("layer", False), ("layer", True)]
    assert found["fixed", True]["notes"] == ["It has no free dimension"]
    assert found["layer", True]["status"] == "pass"
    assert found["layer", True]["inputs"][0]["ranges"] == [[2, 3], [16, 16]]
    assert "fp32 dynamic" in sweep.output


def test_an_input_that_is_not_read_or_has_fixed_values_gives_no_second_size(sweep, migraphx):
    save("unread", "(float[2] x, float[N] u) => (float[2] y) { y = Relu(x) }")
    save("given", "(float[N] x) => (float[N] y) { y = Relu(x) }")
    given = {"match": "*given*", "dims": {"N": 3}, "values": {"x": [1, 2, 3]}}
    sweep("models", "--dynamic", settings={"models": [given]})
    assert sweep.output.count("dynamic: skip: inconclusive: None of the inputs that it reads") == 2


@pytest.mark.slow
def test_a_dynamic_defect_gets_a_dynamic_reproducer_that_later_sweeps_run(triage, migraphx):
    save("normalized", parse(NORMALIZED, w=(8,)))
    triage("run", "models", *REF, "--dynamic", "--out", "out")
    (issue,) = issues()
    for words in ("LayerNormalization: Shape: lens()", "| fp32 dynamic |", "`dynamic shapes`", "of 1 node", "x[2..3,"):
        assert words in issue
    assert "Shape: lens()" in triage("repro", "#1", "--issues-dir", "out/issues", code=1)
    triage("run", "models", *REF, "--out", "out")
    again = {(item["model"].partition("/")[0], item["status"]) for item in results() if item.get("dynamic")}
    assert again == {("models", "fail"), ("reproducer", "fail")}
    assert issues() == [issue]


@pytest.mark.driver
def test_the_pasted_commands_of_a_dynamic_defect_fail_alike(triage, tmp_path, monkeypatch):
    folder = tools.migraphx(gpu=True)
    (tmp_path / "cache/migraphx").symlink_to(folder)
    monkeypatch.setenv("PATH", f"{folder}/bin", prepend=":")
    save("normalized", parse(NORMALIZED, w=(8,)))
    save("layer", parse(LAYER, w=(16, 4)))
    triage("run", "models", *REF, "--dynamic", "--out", "out")
    (issue,) = issues()
    assert issue.count("--dyn-input-dim") == 3
    assert "--input-dim" not in issue
    check_pasted_commands(issue)

    save("unread", parse("(float[N,8] x, float[3,M] u) => (float[N,4] y) { y = MatMul(x, w) }", w=(8, 4)))
    case = ("models/unread.onnx", "--backend", "migraphx-gpu-compile", "--dynamic")
    assert "Wrote 1 node" in triage("reduce", *case, "--out", "small", settings={"skip-kernels": True})

    backends = ("--backend", "migraphx-opt", "--backend", "migraphx-gpu-compile")
    modes = ("--precision", "fp32", "--precision", "int8", "--dynamic")
    triage("sweep", "models/layer.onnx", *backends, *modes, "--out", "out", settings={"skip-kernels": True})
    skipped = {item["notes"][0] for item in results() if item["status"] != "pass"}
    assert skipped == {"migraphx-opt has no dynamic mode", "MIGraphX calibrates int8 only on static shapes"}


def test_a_static_pass_is_no_evidence_about_the_dynamic_case_and_their_rates_stand_apart(story):
    story.sweep([("a", PASS), ("a", throw("No ranges", dynamic=True))])
    assert "| fp32 | 100.0% |" in story.dashboard.body
    assert "| fp32 dynamic | 0.0% |" in story.dashboard.body
    story.sweep({"a": PASS})
    assert story.issue("No ranges").state == "open"
    story.sweep({"a": {**PASS, "dynamic": True}})
    assert story.issue("No ranges").state == "closed"


def test_a_static_case_is_stored_as_it_always_was():
    static = Variant("migraphx-gpu", "fp16")
    assert encode(static) == b'["migraphx-gpu","fp16"]'
    assert decode(encode(static), Variant) == static
    key = CaseKey("a dynamic", Variant("migraphx-gpu", "fp8", dynamic=True), "gfx942")
    assert CaseKey.parse(str(key)) == key
