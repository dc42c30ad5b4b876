"""Each cause has a control that could refute it. The defects are real ones of Debian's MIGraphX."""

from pathlib import Path

import numpy as np
import pytest

from bot.graphs.diagnose.cause.steadiness import Steadiness
from bot.signatures.fingerprint import Signer
from tests.rigs import tools
from tests.rigs.models import parse, save, ship
from tests.rigs.story import throw, with_pass, wrong

COMPILE = "migraphx-gpu-compile"


def issues():
    return [text for path in sorted(Path("out/issues").glob("*.md")) if "### Reproduce" in (text := path.read_text())]


@pytest.fixture
def gpu_compiler(tmp_path):
    tools.system("cc")
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx(gpu=True))


@pytest.mark.parametrize("failures", [5, 8, 15, 19])
def test_a_failure_that_comes_and_goes_needs_passes_that_chance_does_not_give(failures):
    runs = Steadiness(failures=failures, runs=20).runs_for_a_pass
    assert 0 < (1 - failures / 20) ** runs < 0.001


def test_a_seldom_failure_gets_no_cause():
    assert Steadiness(failures=1, runs=20).runs_for_a_pass == 0


def test_a_node_that_only_notices_is_not_at_fault(triage, migraphx):
    graph = """(float16[3,4] x) => (float16[] y) { a = Neg(x)
        b = Clip<min = -0.2, max = 1.0>(a)
        y = Concat<axis = 0>(x, b) }"""
    save("clip", parse(graph, 10))
    triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    (issue,) = issues()
    assert "title: 'Clip: wrong type" in issue
    assert "`Concat` throws, and only notices" in issue
    assert "src/onnx/parse_clip.cpp" in issue


@pytest.mark.slow
def test_taking_a_feature_away_does_not_slip_to_another_defect(sweep, migraphx):
    data = np.arange(100, 244, 12, dtype=np.uint8).reshape(2, 6)
    weights = np.arange(-9, 9, dtype=np.int8).reshape(6, 3)
    for name, zero_point in (("plain", 0), ("shifted", 40)):
        graph = f"(uint8[2,6] x) => (int32[2,3] y) {{ y = MatMulInteger(x, w{', z' * bool(zero_point)}) }}"
        constants = {"z": np.array(zero_point, np.uint8)} if zero_point else {}
        path = save(f"models/{name}/model.onnx", parse(graph, w=weights, **constants))
        ship(path, [data], [(data.astype(np.int32) - zero_point) @ weights.astype(np.int32)])
    results = sweep("models")
    assert results["plain"]["title"] == "MatMulInteger: wrong values with uint8 input"
    assert "far from its zero point" in results["shifted"]["title"]


@pytest.mark.driver
def test_one_assert_is_one_issue_however_many_passes_hide_it(triage, gpu_compiler):
    save(
        "mean",
        "(float[3600,2,20,2] x, float[1,2,1,2] b) => (float[] y) { a = ReduceMean<axes=[0,2]>(x)\n y = Sub(a, b) }",
    )
    triage("run", "models", "--backend", COMPILE, "--out", "out", settings={"skip-kernels": True})
    (issue,) = issues()
    assert "Pass at fault" not in issue
    assert "only keeps it away from the faulty code" in issue


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ("MultiHeadAttention: Only 'query', 'key' and 'value' inputs are supported", "`query`, `key` and `value`"),
        ("PARSE_PAD: number of pads must be 2 * input rank", "`2` * input rank"),
    ],
)
def test_a_title_keeps_the_words_that_mean_something(message, words):
    title = Signer()(f"RuntimeError: /src/onnx/parse_x.cpp:1: parse: {message}").title
    assert words.replace("`", "") in title.replace("`", "")


@pytest.mark.driver
def test_a_hang_is_traced_to_its_pass_within_the_time_for_a_diagnosis(sweep, gpu_compiler):
    graph = """(float[4] x, bool[1] choice) => (float[4] y, float[4] z) { a = Mul(x, x)
        y = If(choice) <then_branch = yes () => (float[4] b) { b = Exp(a) },
                        else_branch = no () => (float[4] c) { c = Abs(a) }>
        z = Sigmoid(x) }"""
    save("spins", graph)
    result = sweep("models", backend=COMPILE, settings={"skip-kernels": True, "limits": {"timeout": 10}})["spins"]
    assert result["diagnosis"]["cause"]["pass_at_fault"] == "fuse_pointwise"
    assert result["diagnosis"]["operator"] == "If"
    assert result["cut_short"] is False


def test_to_a_fusion_all_pointwise_operators_are_alike():
    def identity(name, pattern):
        return Signer()(with_pass(wrong("If"), name, pattern)["text"]).id

    assert identity("fuse_pointwise", "Add Tanh If") == identity("fuse_pointwise", "Mul Sigmoid If")
    assert identity("simplify_algebra", "Add Tanh If") != identity("simplify_algebra", "Mul Sigmoid If")


def test_an_error_s_title_names_its_trigger(sweep, migraphx):
    graph = '(float[1,2,3,4] x) => (float[] y) { y = Resize<axes = [2, 3]>(x, "", scales) }'
    save("resize", parse(graph, 18, scales=np.array([2, 2], np.float32)))
    assert sweep("models")["resize"]["title"].startswith("Resize with axes: ")


def test_a_reproducer_is_reduced_to_the_end(sweep, migraphx):
    weights = np.random.default_rng(0).integers(-99, 99, (7, 33)).astype(np.int8)
    save("product", parse("(uint8[5,7] x) => (int32[5,33] y) { y = MatMulInteger(x, w) }", w=weights))
    assert "constant int8[2, 2]" in sweep("models")["product"]["diagnosis"]["node"]


def test_an_earlier_release_s_issue_gets_the_better_title(story):
    night = {"a": throw("MultiHeadAttention: Only 'query', 'key' and 'value' inputs are supported")}
    story.sweep(night)
    (issue,) = story.issues
    ledger = story.ledger
    ledger.rules = "3"
    ledger.tracked_in(issue.number).title = "MultiHeadAttention: Only …, … and … inputs are supported"
    story.store(ledger)
    story.sweep(night)
    assert "query, key and value" in story.signature(issue).title
