"""`explain`, and the workarounds that it proves, on Debian's MIGraphX."""

import gzip
import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.rest.models import DET, LACKS_DET, MULTIPLIES_WRONGLY, WRONG_PRODUCT, chain, model_of
from tests.rigs.models import GOOD, parse, save
from tests.rigs.story import PASS, build, lacks, then, throw

REF = ("--backend", "migraphx-ref")
LOG = "terminate called\n  what():  /src/onnx/onnx_parser.cpp:410: parse_graph: Unknown operator: {}\nAborted\n"
FUNCTION = """<ir_version: 8, opset_import: ["": 17, "own": 1]>
    g (float[2,3] x) => (float[2,3] y) { y = own.Twice(x) }
    <domain: "own", opset_import: ["": 17]> Twice (a) => (b) { b = Add(a, a) }"""
BRANCHES = """(float[2,3] x, bool flag) => (float[] y) {
    y = If(flag) <then_branch = yes () => (float[] one) { one = Neg(x) },
        else_branch = no () => (float[] other) { other = Concat<axis = 0>(x, x) }> }"""
CUBIC = """(float[1,1,H,W] x) => (float[] y) {
    size = Shape(x)
    grown = Resize<mode = "cubic">(table, "", "", size)
    y = Add(x, grown) }"""
PADDED = "(float[1,1,6,6] x) => (float[] y) { p = Pad(x, pads, value)\n y = Conv(p, w) }"
PADS = {"pads": np.array([0, 0, 2, 2, 0, 0, 2, 2]), "value": np.array(3, np.float32), "w": (2, 1, 3, 3)}


def explained(*words, code=1):
    done = subprocess.run(["migraphx-triage", "explain", *map(str, words), "--json"], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout)


@pytest.mark.slow
def test_it_lists_each_defect_with_its_node_and_its_issue(triage, migraphx):
    model = save("two", chain(LACKS_DET, MULTIPLIES_WRONGLY))
    triage("run", save("other/det.onnx", chain(LACKS_DET)), *REF, "--out", "out")
    found = explained(model, *REF, "--issues-dir", "out/issues", "--out", "mended")
    assert [(defect["title"], defect["issue"]) for defect in found["defects"]] == [(DET, 1), (WRONG_PRODUCT, None)]
    assert found["defects"][1]["node"].startswith("MatMulInteger()")
    assert [defect["workaround"] for defect in found["defects"]] == [None, None]
    assert found["complete"] is True
    assert not Path("mended").exists()
    assert "It is tracked in #1." in triage("repro", model, *REF, "--issues-dir", "out/issues", code=1)


def test_a_sound_model_has_no_defect(migraphx):
    found = explained(save("sound", GOOD), *REF, code=0)
    assert found["defects"] == []
    assert found["complete"] is True


def test_a_broken_model_is_not_called_sound(triage, migraphx):
    Path("cut.onnx").write_bytes(save("sound", GOOD).read_bytes()[:40])
    assert "cut off, or is not ONNX" in triage("explain", "cut.onnx", *REF, code=3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "step", "limit"),
    [
        (onnx.parser.parse_model(FUNCTION), "inline the model's own functions", None),
        (parse(BRANCHES), "replace the If by the branch", "as with flag = False"),
        (parse(CUBIC, table=(1, 1, 3, 3)), "fix the input shapes and fold", "the shapes x[1, 1,"),
        (parse("(float[2,3] x) => (float[2,3] y) { y = Mish(x) }", 18), "expand each Mish by ONNX's definition", None),
        (chain(MULTIPLIES_WRONGLY), "write each MatMulInteger as a MatMul in float32", "16,777,216"),
        (
            parse(
                "(float16[3,4] x) => (float16[] y) { a = Clip<min = -0.2, max = 1.0>(x)\n y = Concat<axis = 0>(x, a) }",
                10,
            ),
            "also moves some fp16 nodes to float32",  # onnx's converter gives this Clip bounds of the wrong type
            None,
        ),
        (parse("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis = 1>(x) }", 11), "to opset 13", None),
    ],
    ids=["function", "branch", "fold", "expand", "definition", "fp16", "opset"],
)
def test_the_saved_model_passes_and_says_what_it_is_limited_to(triage, migraphx, model, step, limit):
    found = explained(save("failing", model), *REF, "--out", "mended")
    assert step in found["defects"][0]["workaround"]
    if limit:
        assert limit in Path("mended/workaround.txt").read_text()
    else:
        assert "limits" not in found["workaround"]
    triage("repro", "mended/model.onnx", *REF)


@pytest.mark.slow
def test_two_defects_get_a_step_each(triage, migraphx):
    fused = "{b} = com.microsoft.FusedMatMul<alpha = 0.5, transB = 1>({a}, {a})"
    found = explained(save("two", chain(fused, MULTIPLIES_WRONGLY)), *REF, "--out", "mended")
    assert [step.split()[2] for step in found["workaround"]["steps"]] == ["FusedMatMul", "MatMulInteger"]
    triage("repro", "mended/model.onnx", *REF)


@pytest.mark.slow
def test_turning_the_pass_off_is_proven_on_the_whole_model_and_the_issue_shows_it(triage, migraphx):
    save("padded", parse(PADDED, **PADS))
    triage("run", "models", *REF, "--out", "out")
    assert "1. set `MIGRAPHX_DISABLE_PASSES=eliminate_pad`" in Path("out/issues/1.md").read_text()
    found = explained("models/padded.onnx", *REF, "--out", "mended")
    assert found["workaround"]["environment"] == {"MIGRAPHX_DISABLE_PASSES": "eliminate_pad"}
    assert found["saved"] is None


def test_if_nothing_works_it_says_what_was_tried(triage, migraphx):
    graph = '(float[1,1,H,W] x) => (float[] y) { size = Shape(x)\n y = Resize<mode = "cubic">(x, "", "", size) }'
    output = triage(
        "explain",
        save("cubic", graph.replace("size = Shape(x)", "own = Shape(x)\n size = Mul(own, own)")),
        *REF,
        "--out=works",
        code=1,
    )
    assert "\nNothing was saved in works.\n" in output
    tried = output.partition("No workaround was found. These were tried:")[2]
    assert "\n- convert the model to opset" in tried
    assert "\n- fix the input shapes and fold" in tried


def test_a_range_that_becomes_a_loop_says_how_long_it_may_be(triage, migraphx):
    graph = """(int64 n, float[4] x) => (float[4] y) <int64 zero = {0}, int64 one = {1}> {
        [counter] r = Range(zero, n, one)
        f = Cast<to = 1>(r)
        s = ReduceSum<keepdims = 0>(f)
        y = Add(x, s) }"""
    output = triage("explain", save("range", graph), *REF, "--out", "works", code=1)
    assert "In the model: Range 'counter', which gives 'r'." in output
    assert "limited to 10 values from each Range" in output
    triage("repro", "works/model.onnx", *REF, "--value", "n=10", "--no-diagnose")
    triage("repro", "works/model.onnx", *REF, "--value", "n=11", "--no-diagnose", code=1)


def test_a_byte_input_takes_its_whole_range(triage, migraphx):
    graph = "(uint8[8,3] x) => (int32[8,3] y) { y = MatMulInteger(x, w8, zero) }"
    assert WRONG_PRODUCT in triage("explain", save("bytes", model_of(graph)), *REF, code=1)


def test_a_compressed_log_is_read_and_a_damaged_one_refused(triage):
    packed = gzip.compress(b"Unknown operator: Det\n")
    Path("whole.log.gz").write_bytes(packed)
    Path("cut.log.gz").write_bytes(packed[:-10])
    assert "1. Unknown operator: Det" in triage("explain", "whole.log.gz", code=1)
    assert "Get the compressed log again" in triage("explain", "cut.log.gz", code=2)


def test_bare_errors_and_one_inside_a_sentence_keep_their_own_words(triage):
    Path("bare.log").write_text(
        "hiprtc: HIPRTC_ERROR_COMPILATION\nNo configs to tune\nrocblas_invoke: rocBLAS call failed with status 2"
    )
    assert "bare.log: 3 errors." in triage("explain", "bare.log", code=1)
    Path("said.log").write_text(
        "I get normalize_compute_shape: CONVOLUTION: mismatched channel numbers when I load it."
    )
    assert "1. Convolution: mismatched channel numbers\n" in triage("explain", "said.log", code=1)


def test_out_never_replaces_a_model_of_the_user_s(triage):
    model = save("mine/model.onnx", chain(MULTIPLIES_WRONGLY))
    assert "is there already" in triage("explain", model, *REF, "--out", "mine", code=2)


def test_a_log_gets_its_issue_or_the_build_that_fixed_it_from_a_public_repository(story, github, monkeypatch):
    story.state = story.remote
    works = {"steps": ["expand each Det"]}
    story.sweep({"m/a": then(lacks("Det"), workaround=works), "m/b": lacks("Mish")})
    story.sweep({"m/a": then(lacks("Det"), workaround=works), "m/b": PASS}, build(15))
    Path("log.txt").write_text("".join(map(LOG.format, ("Det", "Mish", "Celu"))))
    monkeypatch.delenv("GITHUB_TOKEN")
    found = explained("log.txt", "--repo", github.repo)
    defects = {defect["title"].split()[-1]: defect for defect in found["defects"]}
    assert defects["Det"]["issue"] == story.issue("Det").number
    assert (
        defects["Det"]["workaround"]
        == "expand each Det. That is proven on m/a, for all of its defects, and not on this model."
    )
    assert defects["Mish"]["fixed_in"].startswith("MIGraphX 2.15.0")
    assert defects["Celu"]["issue"] is None
    assert found["complete"] is False


@pytest.mark.parametrize("text", ["", "Loading the model\nDone in 3 s\n", "Thanks, I will try that tomorrow."])
def test_a_log_with_no_error_has_no_defect(text):
    Path("log.txt").write_text(text)
    assert explained("log.txt", code=0)["defects"] == []


def test_cluster_names_the_issue_from_a_folder(triage, story):
    triage("publish", story.results({"m/a": throw("Unknown operator: Det")}), "--issues-dir", "issues")
    Path("log.txt").write_text(LOG.format("Det"))
    assert json.loads(triage("cluster", "log.txt", "--json", "--issues-dir", "issues"))["issue"] == 1
    assert " #1 " in triage("cluster", "log.txt", "--issues-dir", "issues")
