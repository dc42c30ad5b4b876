"""One issue for one defect, with its cause in the title. The defects are real ones of Debian's MIGraphX."""

from pathlib import Path

import numpy as np
import pytest

from tests.rigs.models import buried, parse, save, verdicts

pytestmark = pytest.mark.usefixtures("migraphx")


def issues():
    return [text for path in sorted(Path("out/issues").glob("*.md")) if "### Reproduce" in (text := path.read_text())]


@pytest.mark.slow
def test_each_operator_test_gets_the_trigger_of_its_own_defect(sweep, operator_tests):
    expected = {
        "maxpool_2d_ceil_output_size_reduce_by_one": "MaxPool: wrong shape with ceil_mode=1",
        "maxpool_with_argmax_2d_precomputed_strides": "MaxPool: wrong number of outputs with the Indices output",
        "cast_DOUBLE_to_FLOAT": "Cast: wrong values with infinity",
        "castlike_DOUBLE_to_FLOAT": "Cast: wrong values with infinity",
        "castlike_FLOAT16_to_INT4": "Cast: wrong values with 4-bit integer output",
        "cast_FLOAT_to_FLOAT8E4M3FNUZ": "Cast: wrong values with infinity and fp8 output",
        "sce_mean_no_weight_ii_log_prob": "NegativeLogLikelihoodLoss: wrong values with ignore_index",
        "sce_large_finite_gap": "LogSoftmax: NaN or infinity with large values",
        # Plainer, it has a second defect, into which the search must not stray.
        "sce_NCd1d2d3_none_no_weight_negative_ii_log_prob": (
            "SoftmaxCrossEntropyLoss: wrong shape with the log_prob output"
        ),
        "batchnorm_epsilon_training_mode": "BatchNormalization: wrong number of outputs with training_mode=1",
    }
    results = sweep(*(f"onnx-ops:{name}" for name in expected))
    assert verdicts(results) == {f"test_{name}": title for name, title in expected.items()}
    assert results["test_castlike_DOUBLE_to_FLOAT"]["how"] == "NaN or infinity"


def test_a_memory_bug_gets_its_trigger_whichever_way_it_shows(sweep, operator_tests):
    """It reads past a list's end, so what the heap holds decides between a wrong shape and a crash."""
    (result,) = sweep("onnx-ops:reduce_max_negative_axes_keepdims_random").values()
    cause = result["diagnosis"]["cause"]
    assert result["diagnosis"]["operator"] == "ReduceMax"
    assert cause["trigger"] == ["negative axes", "run-time axes"]


@pytest.mark.slow
def test_a_defect_has_one_issue_whatever_the_model_and_its_reproducer_keeps_the_trigger(triage):
    scales = np.random.default_rng(0).integers(-9, 9, (8, 4)).astype(np.int8)
    product = "q, step, point = DynamicQuantizeLinear(a)\n p = MatMulInteger(q, w)\n b = Cast<to = 1>(p)"
    save("deep", buried(product, shape="3,8", w=scales))
    save("bare", "(uint8[2,3] x, uint8[3,5] w) => (int32[2,5] y) { y = MatMulInteger(x, w) }")
    save("old", parse("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax(x) }", 9))
    save("flat", parse("(float[3,4] x) => (float[3,4] y) { y = Softmax<axis = 0>(x) }", 11))
    triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    product, softmax = issues()
    assert "MatMulInteger: wrong values with uint8 input" in product
    assert "Blocks 2 models" in product
    assert product.count("| fails: `wrong values`") == 2
    assert "trigger: `an opset before 13`" in softmax
    titles = {"MatMulInteger: wrong values with uint8 input", "Softmax: wrong values with an opset before 13"}
    for folder in Path("out/reproducers").iterdir():
        said = triage("repro", folder, "--backend", "migraphx-ref", code=1)
        assert any(title in said for title in titles)


def padded_conv(pads, shape, kernel):
    graph = f"(float[{shape}] x) => (float[] y) {{ p = Pad(x, pads)\n c = Conv(p, w)\n y = Relu(c) }}"
    return parse(graph, pads=np.array(pads), w=kernel)


@pytest.mark.slow
def test_one_pass_and_one_pattern_are_one_issue_whatever_the_message(triage):
    save("channels", padded_conv([0, 1, 0, 0, 0, 0, 0, 0], "1,2,5,5", (3, 3, 2, 2)))
    save("batch", padded_conv([1, 0, 1, 1, 0, 0, 1, 1], "2,2,4,4", (3, 2, 2, 2)))
    flat = "(float[1,2,4,4] x) => (float[] y) { p = Pad(x, pads)\n c = Conv(p, w)\n y = Reshape(c, shape) }"
    save("later", parse(flat, pads=np.array([1, 0, 0, 0, 0, 0, 0, 0]), w=(3, 2, 2, 2), shape=np.array([2, 27])))
    said = triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    assert "fail at compile" in said
    assert "fail at verify" in said
    (issue,) = issues()
    for words in (
        "title: eliminate_pad breaks Pad → Conv\n",
        "`MIGRAPHX_DISABLE_PASSES=eliminate_pad`",
        "part: optimizer",
    ):
        assert words in issue
    assert "| fails: `wrong shape`" in issue
    assert "| fails: `Convolution: " in issue


def test_users_extend_the_table_of_switches(sweep):
    save("batch", padded_conv([1, 0, 1, 1, 0, 0, 1, 1], "2,2,4,4", (3, 2, 2, 2)))
    switches = [
        {"name": "harmless", "env": {"MIGRAPHX_NOTHING": 1}},
        {"name": "elsewhere", "env": {"MIGRAPHX_DISABLE_PASSES": "eliminate_pad"}, "backends": ["migraphx-gpu"]},
        {"name": "padding", "env": {"MIGRAPHX_DISABLE_PASSES": "insert_nothing,eliminate_pad"}},
    ]
    cause = sweep("models", settings={"switches": switches})["batch"]["diagnosis"]["cause"]
    assert cause["pass_at_fault"] == "padding"
    assert cause["workaround"] == switches[2]["env"]


@pytest.mark.slow
def test_a_helper_s_error_is_named_after_the_operator_that_called_it(triage, operator_tests):
    save("scan", parse(SCAN))
    save("loop", parse(LOOP))
    triage("run", "onnx-ops:nllloss_NCd1", "onnx-ops:sce_mean_3d", "--backend", "migraphx-ref", "--out", "out")
    (issue,) = issues()
    assert "NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss: Transpose: Permutation has wrong" in issue
    Path("out").rename("losses")
    triage("run", "models", "--backend", "migraphx-ref", "--precision", "fp16", "--out", "out")
    (issue,) = issues()
    assert "Loop and Scan: Incorrect shape" in issue
    assert "trigger: `fp16 precision`" in issue


SCAN = """(float[2] start, float[3,2] x) => (float[2] y) { y = Scan<num_scan_inputs = 1,
    body = step (float[2] sum, float[2] next) => (float[2] out) { out = Add(sum, next) }>(start, x) }"""
LOOP = """(float[2] x) => (float[2] y) <int64 most = {3}, bool go = {1}> { y = Loop(most, go, x)
    <body = step (int64 i, bool more, float[2] s) => (bool again, float[2] next) { again = Identity(more)
                                                                                   next = Neg(s) }> }"""


@pytest.mark.slow
def test_a_standard_operator_that_is_parsed_as_microsoft_s_is_said_to_be_missing(sweep, operator_tests):
    save("masked", parse(
        "(float[2,4,8] x, int32[2] n) => (float[] y) { y = com.microsoft.Attention<num_heads = 2>(x, w, b, n) }",
        w=(8, 24),
        b=(24,),
    ))  # fmt: skip
    tests = ("attention_4d", "rotary_embedding", "rotary_embedding_3d_input", "rotary_embedding_no_position_ids")
    results = sweep("models", *(f"onnx-ops:{name}" for name in tests))
    assert "Padding not currently supported" in results.pop("masked")["title"]
    assert set(verdicts(results).values()) == {
        f"{name} of the ONNX standard is not implemented, and is parsed as com.microsoft.{name}"
        for name in ("Attention", "RotaryEmbedding")
    }
    assert results["test_attention_4d"]["missing_operators"] == ["Attention"]
