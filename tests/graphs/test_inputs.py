"""Valid inputs with no settings at all, on real MIGraphX."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.rigs.families import families
from tests.rigs.models import anonymous, parse, save, ship, verdicts

pytestmark = pytest.mark.usefixtures("migraphx")


def shapes(result):
    return [item.get("shape", []) for item in result["inputs"]]


@pytest.mark.parametrize("disguise", [lambda model: model, anonymous], ids=["named", "meaningless names"])
@pytest.mark.slow
def test_every_family_passes(sweep, disguise):
    for name, model in families().items():
        save(name, disguise(model))
    results = sweep("models")
    assert verdicts(results) == dict.fromkeys(families(), "pass")
    assert shapes(results["vit"]) == [[2, 3, 48, 48]]
    ids, past, mask, _ = shapes(results["decoder"])
    assert mask[1] == ids[1] + past[1]
    assert [name for name, result in results.items() if any(1 in shape for shape in shapes(result))] == []


def test_sizes_behind_a_flatten_boxes_and_shapes_as_inputs(sweep):
    flatten = "c = Conv<strides = [2, 2]>(x, w)\n f = Flatten(c)\n y = MatMul(f, v)"
    save("flatten", parse(f"(float[N,1,H,W] x) => (float[] y) {{ {flatten} }}", w=(2, 1, 2, 2), v=(2 * 25 * 25, 3)))
    save("boxes", "(float[1,2,32,32] x, float[3,4] r, int64[3] i) => (float[] y) { y = RoiAlign(x, r, i) }")
    save("shape", "(float[2,6] x, int64[3] s) => (float[] y) { y = Reshape(x, s) }")
    results = sweep("models", backend="ort-cpu")
    assert set(verdicts(results).values()) == {"pass"}
    assert shapes(results["flatten"]) == [[2, 1, 50, 50]]
    assert results["boxes"]["inputs"][1]["values"] == "boxes"


@pytest.mark.parametrize("flag", ["--shape=z=2", "--value=z=1", "--dim=z=2"])
@pytest.mark.slow
def test_a_misspelt_name_is_refused_and_never_looks_like_a_fix(triage, flag):
    model = save("free", "(float[N] x) => (float[N] y) { y = Neg(x) }")
    assert "The model has no" in triage("repro", model, "--backend", "ort-cpu", flag, code=2)


def test_each_dimension_says_where_it_came_from(sweep):
    save("audio", families()["audio"])
    save("cnn", families()["cnn"])
    results = sweep("models", settings={"models": [{"match": "*/CNN.onnx", "dims": {"height": 40}}]})
    assert results["audio"]["inputs"][0]["origins"] == ["convention: batch", "graph: receptive field"]
    assert results["cnn"]["inputs"][0]["origins"][1:3] == ["graph: Conv channels", "settings"]
    assert shapes(results["cnn"]) == [[2, 3, 40, 32]]


def test_realistic_sizes_come_from_the_config_and_stay_inside_the_tables(sweep):
    save("cnn", families()["cnn"])
    save("encoder", families()["encoder"])
    Path("models/preprocessor_config.json").write_text(json.dumps({"size": {"height": 96}}), "utf-8-sig")
    results = sweep("models", backend="ort-cpu", settings={"sizes": "realistic"})
    assert shapes(results["cnn"]) == [[2, 3, 96, 96]]
    assert shapes(results["encoder"])[0] == [2, 20]


def test_shipped_data_is_the_reference_and_stale_data_is_not_the_compiler_s_fault(sweep):
    graph, x = "(float[N] x) => (float[N] y) { y = Neg(x) }", np.arange(7, dtype=np.float32)
    ship(save("models/right/model.onnx", graph), [x], [-x])
    ship(save("models/stale/model.onnx", graph), [x], [x])
    ship(save("models/unfit/model.onnx", graph), [x.astype(np.int64)], [x])
    results = sweep("models")
    assert results["right"]["status"] == "pass"
    assert shapes(results["right"]) == [[7]]
    assert [results[name]["blame"] for name in ("stale", "unfit")] == ["model", "model"]


@pytest.mark.slow
def test_no_accepted_inputs_is_setup_and_its_override_can_be_pasted(sweep):
    graph = """(float[N] x) => (float[N] y) <int64[1] spare = {9973}> {
        size = Shape(x)
        rest = Sub(spare, size)
        square = Mul(rest, rest)
        place = Mul(square, square)
        picked = Gather(table, place)
        y = Add(x, picked) }"""
    save("picky", parse(graph, table=(1,)))
    result = sweep("models")["picky"]
    assert result["blame"] == "setup"
    assert result["stage"] == "inputs"
    pasted = re.search(r"(?s)models:.*?\n\n", Path("out", result["log"]).read_text())[0]
    settings = yaml.safe_load(re.sub(r"\[\d+\]", "[9973]", pasted))
    assert sweep("models", settings=settings)["picky"]["status"] == "pass"


def test_scalars_booleans_and_values_from_the_settings(sweep):
    graph = """(float[3] x, float speed, bool flag, int64 sr) => (float[3] y) {
        rate = Cast<to = 1>(sr)
        root = Sqrt(x)
        slow = Div(root, speed)
        y = Where(flag, rate, slow) }"""
    save("scalars", graph)
    result = sweep("models")["scalars"]
    assert result["status"] == "pass"
    assert [item["values"] for item in result["inputs"]] == ["positive", "ones", "zeros", "sampling rate"]
    wrong = sweep("models", settings={"models": [{"match": "*", "values": {"x": [1, 2]}}]})["scalars"]
    assert wrong["blame"] == "setup"
    assert wrong["title"] == "A value in the settings does not fit its input"


def test_a_shape_with_more_axes_than_the_test_data_is_a_matter_of_setup(triage, operator_tests):
    said = triage("repro", "onnx-ops:neg", "--backend", "ort-cpu", "--shape", "x=2,2,2,2", code=1)
    assert "Found no inputs that the reference accepts" in said


@pytest.mark.slow
def test_inputs_that_depend_on_each_other_are_found(sweep):
    graphs = {
        "states": """(float[N,2,H,W] x, float[N,C,H,W] state) => (float[] y) { c = Conv<strides = [2, 2]>(x, w)
            shape = Shape(c)
            full = Expand(state, shape)
            y = Add(c, full) }""",
        "product": """(float[rows,6] x, int64[2] grid) => (float[] y) <int64[1] six = {6}> {
            shape = Concat<axis = 0>(grid, six)
            y = Reshape(x, shape) }""",
        "split": """(float[2,7] x, int64[3] parts) => (float[] y, float[] b, float[] c)
            { y, b, c = Split<axis = 1>(x, parts) }""",
        "letters": """(float[N,C] a, float[N,C] b) => (float[] y) { wide = Concat<axis = 1>(a, a)
            y = Add(wide, b) }""",
        "nothing": "(float[0,3] x, float[2,3] z) => (float[] y) { y = Concat<axis = 0>(x, z) }",
        "only nothing": "(float[0,3] x) => (float[] y) { y = Relu(x) }",
        "detection": """(float[1,6] x) => (float[] y) <float high = {3.5}, int64[1] first = {0}> {
            over = Greater(x, high)
            at = NonZero(over)
            best = Gather<axis = 1>(at, first)
            y = Cast<to = 1>(best) }""",
    }
    for name, graph in graphs.items():
        save(name, parse(graph, w=(5, 2, 2, 2)))
    results = sweep("models", backend="ort-cpu")
    assert verdicts(results) == dict.fromkeys(graphs, "pass")
    assert shapes(results["nothing"])[0] == [0, 3]
