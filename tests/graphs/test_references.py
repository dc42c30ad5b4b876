"""That ONNX Runtime accepts a model and its inputs is not enough, and that it cannot run one is not the end."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from bot.core.jobs.prepared import DiagnosisState
from bot.graphs.diagnose.excuses.second_opinion import unless_evaluator_errs, with_second_opinion
from bot.graphs.model.validity import first_flaw
from bot.graphs.references import evaluator
from bot.graphs.references.specimen import evaluate
from tests.rigs import models
from tests.rigs.models import parse, save, verdicts

ATTENTION = "com.microsoft.GroupQueryAttention<num_heads = 1, kv_num_heads = 1, do_rotary = 1>"
CACHES = "float[1,1,{rows},16] k, float[1,1,{rows},16] v"
TWICE = np.array([1, 1, 2, 2], np.float32)


@pytest.mark.slow
def test_an_attention_s_lengths_masks_and_caches_agree(sweep, migraphx):
    attend = f'y, new_k, new_v = {ATTENTION}(x, "", "", k, v, last, total, cos, sin)'
    from_mask = """count = ReduceSum(m, one)
        less = Sub(count, one)
        flat = Squeeze(less, one)
        last = Cast<to = 6>(flat)
        shape = Shape(m)
        width = Gather(shape, one)
        total = Cast<to = 6>(width)"""
    outputs = "float[] y, float[] new_k, float[] new_v"
    forms = {
        "step": (f"float[1,1,48] x, {CACHES.format(rows=8)}, int32[1] last, int32[1] total", ""),
        "prompt": (f"float[1,3,48] x, {CACHES.format(rows=8)}, int32[1] last, int32[1] total", ""),
        "free": (f"float[1,T,48] x, {CACHES.format(rows='P')}, int32[1] last, int32[1] total", ""),
        "masked": (f"float[1,T,48] x, {CACHES.format(rows='P')}, int64[1,M] m", from_mask),
    }
    for name, (inputs, lengths) in forms.items():
        graph = f"({inputs}) => ({outputs}) <int64[1] one = {{1}}> {{ {lengths}\n{attend} }}"
        save(name, parse(graph, cos=(32, 8), sin=(32, 8)))
    results = sweep("models")
    assert verdicts(results) == dict.fromkeys(forms, "pass")
    assert [item["values"] for item in results["step"]["inputs"][3:]] == ["set to 3", "set to 4"]


def test_a_model_that_is_not_valid_is_not_the_compiler_s_fault(sweep, migraphx):
    scatter = '(float[4] x, float[2] u) => (float[4] y) { y = ScatterElements<reduction = "mean">(x, at, u) }'
    save("attribute", parse(scatter, 18, at=np.array([0, 2])))
    save("bias", parse("(float[1,2,4,4] x) => (float[] y) { y = Conv(x, w, b) }", w=(3, 2, 2, 2), b=(5,)))
    save("valid", parse(scatter.replace("mean", "max"), 18, at=np.array([0, 2])))
    results = sweep("models")
    assert verdicts(results) == {**dict.fromkeys(("attribute", "bias"), "The model is not valid ONNX"), "valid": "pass"}
    assert results["attribute"]["blame"] == "model"


@pytest.mark.parametrize(
    ("node", "flaw"),
    [
        ('AveragePool<kernel_shape = [2, 2], auto_pad = "SAME_UPPER", pads = [1, 0, 0, 0]>(x)', "together"),
        ('AveragePool<kernel_shape = [2, 2], auto_pad = "SAME_UPPER", pads = [0, 0, 0, 0]>(x)', ""),
        ("ReduceMax<keepdims = 2>(x)", "neither 0 nor 1"),
        ('Resize<nearest_mode = "round">(x, "", four)', "not in opset"),
        ("InstanceNormalization(x, four, four)", "does not fit"),
        ("InstanceNormalization(x, six, six)", ""),
        ("GroupNormalization<num_groups = 2>(x, four, four)", "does not fit"),
        ("LayerNormalization(x, six)", "does not fit"),
        ("LayerNormalization(x, four)", ""),
        ("QuantizeLinear(x, four)", "does not fit"),
        ("QuantizeLinear<axis = -1>(x, four)", ""),
        ("SoftmaxCrossEntropyLoss(x, labels, four)", "does not fit"),
        ("MeanVarianceNormalization<axes = [4]>(x)", "do not fit"),
        ("Celu<alpha = 0.0>(x)", "divides"),
    ],
)
def test_flaws_that_a_reference_lets_pass(node, flaw):
    found = first_flaw(parse(f"(float[N,6,4,4] x) => (float[] y) {{ y = {node} }}", 21, four=(4,), six=(6,)))
    assert flaw in found
    assert bool(found) == bool(flaw)


def test_no_operator_test_of_onnx_s_own_is_called_invalid(triage, operator_tests):
    triage("sweep", "onnx-ops:abs", "--backend", "ort-cpu", "--out", "out")
    flaws = [first_flaw(onnx.load(path)) for path in Path("cache/onnx-ops").rglob("model.onnx")]
    assert len(flaws) > 2000
    assert set(flaws) == {""}


def opinion(graph, opset=17, right=None, **weights):
    """`right` takes the place of ONNX Runtime's output."""
    specimen = evaluate(parse(graph, opset, **weights), {"x": np.arange(1, 7, dtype=np.float32).reshape(2, 3)}, Path())
    if right is not None:
        specimen.values["y"] = right
    traced = with_second_opinion(DiagnosisState(), specimen)
    return traced.false_alarm or traced.diagnosis.evaluator_agrees


def test_the_second_reference_agrees_disputes_refuses_or_has_no_opinion():
    assert opinion(models.GOOD) is True
    assert opinion(models.GOOD, right=np.full((2, 3), 9, np.float32)) == "disputed"
    assert opinion("(float[2,3] x) => (float[2,3] y) { y = com.microsoft.QuickGelu(x) }") is True
    assert opinion("(float[2,3] x) => (float[2,2] y) { y = com.microsoft.FusedMatMul<transB = 1>(x, x) }") is False
    long_scale = "(float[2,3] x) => (float[2,3] y) { y = PRelu(x, slope) }"
    specimen = evaluate(parse(long_scale, slope=(3,)), {"x": np.ones((2, 3), np.float32)}, Path())
    specimen.model.graph.initializer[0].CopyFrom(parse(long_scale, slope=(5,)).graph.initializer[0])
    assert with_second_opinion(DiagnosisState(), specimen).false_alarm == "invalid"


def test_an_issue_says_which_references_agreed(triage, migraphx):
    save("softmax", parse("(float[2,3,4] x) => (float[2,3,4] y) { y = Softmax<axis = 1>(x) }", 11))
    triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    issue = Path("out/issues/1.md").read_text()
    assert "ONNX Runtime runs this model with the same inputs" in issue
    assert "onnx's own evaluator, agrees" in issue


@pytest.mark.slow
def test_the_evaluator_stands_in_where_onnx_runtime_cannot_run_a_model(sweep, migraphx):
    save("kernel", "(double[2,3] x) => (double[2,3] y) { y = Atan(x) }")
    save("bf16", "(bfloat16[2,3] x) => (bfloat16[2,3] y) { a = Abs(x)\n y = Neg(a) }")
    save("old", parse("(float[2,3] x) => (float[2,3] y) { y = Add(x, x) }", 6))
    save("cubic", parse('(double[1,1,4,4] x) => (double[] y) { y = Resize<mode = "cubic">(x, "", s) }', 19, s=TWICE))
    results = sweep("models")
    assert [results[name]["status"] for name in ("kernel", "bf16", "old")] == ["pass"] * 3
    assert results["cubic"]["blame"] == "compiler"
    assert results["cubic"]["evidence"] == "evaluated"


def test_the_evaluator_s_own_bugs_are_not_the_compiler_s(sweep, migraphx):
    statistics = dict.fromkeys(("scale", "bias", "mean", "variance"), np.array([0.5, 2.0]))
    norm = """(double[2,2,3,3] x) => (double[2,2,3,3] y) { a = Atan(x)
        y = BatchNormalization(a, scale, bias, mean, variance) }"""
    save("norm", parse(norm, 11, **statistics))
    recurrent = """(float[2,3,4] x) => (float[2,3,1,2] y)
        { y = GRU<hidden_size = 2, layout = 1, activations = ["Sigmoid", "Relu"]>(x, w, r) }"""
    save("recurrent", parse(recurrent, w=(1, 6, 4), r=(1, 6, 2)))
    assert verdicts(sweep("models")) == {"norm": "pass", "recurrent": "inconclusive"}


def test_onnx_runtime_checks_the_evaluator_in_float32(monkeypatch):
    model = parse("(double[2,3] x) => (double[2,3] y) { y = Atan(x) }")
    specimen = evaluate(model, {"x": np.ones((2, 3))}, Path())
    assert unless_evaluator_errs(DiagnosisState(), specimen).false_alarm is None
    monkeypatch.setattr(np, "arctan", np.cos)
    assert unless_evaluator_errs(DiagnosisState(), specimen).false_alarm == "disputed"


def test_the_evaluator_is_stopped_at_its_time_limit():
    endless = """(float[2] x) => (float[2] y) <bool go = {1}, int64 most = {1000000000000}> { y = Loop(most, go, x)
        <body = step (int64 i, bool more, float[2] s) => (bool again, float[2] next) { again = Identity(more)
                                                                                       next = Neg(s) }> }"""
    with pytest.raises(evaluator.NoOpinionError, match="out of time"):
        evaluator.Evaluator(parse(endless), Path()).run({"x": np.ones(2, np.float32)}, seconds=0.05)
