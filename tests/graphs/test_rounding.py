"""Drift passes as rounding only if rounding is shown to explain it. The defects are real ones of Debian's MIGraphX."""

import re
from pathlib import Path

import numpy as np
import onnxruntime
import pytest

from bot.graphs.references.exact_products import with_exact_products
from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Tensor
from tests.rigs import tools
from tests.rigs.models import parse, save

CANCELLING = "(float[4,8] x) => (float[4,8] y) { up = Add(x, large)\n down = Abs(up)\n y = Sub(down, large) }"


@pytest.fixture
def optimizer(tmp_path):
    tools.system("cc")
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx(gpu=True))


def quantized_twice(zero_point):
    """With a zero point of 0, the pair in the middle is also a Relu."""
    graph = """(float[8,16] x) => (float[8,1] y) <float step = {0.05}> {
        a = Mul(x, gain)
        q = QuantizeLinear(a, step, zero)
        d = DequantizeLinear(q, step, zero)
        y = ReduceMean<axes = [1]>(d) }"""
    return parse(graph, gain=np.array(1.5, np.float32), zero=np.array(zero_point, np.uint8))


@pytest.mark.driver
def test_dropping_a_pair_that_clamps_is_a_defect_and_one_that_only_rounds_is_not(sweep, optimizer):
    save("clamps", quantized_twice(0))
    save("rounds", quantized_twice(128))
    results = sweep("models", backend="migraphx-opt")
    assert results["clamps"]["blame"] == "compiler"
    assert results["clamps"]["diagnosis"]["cause"]["pass_at_fault"] == "simplify_qdq"
    assert results["rounds"]["status"] == "pass"


@pytest.mark.driver
def test_an_fp16_form_joins_the_issue_of_its_fp32_form(triage, optimizer):
    for name, dtype in (("float", np.float32), ("float16", np.float16)):
        graph = f"({name}[1,1,6,6] x) => ({name}[] y) {{ p = Pad(x, pads, value)\n y = Conv(p, w) }}"
        weights = np.linspace(-1, 2, 18).reshape(2, 1, 3, 3).astype(dtype)
        save(name, parse(graph, pads=np.array([0, 0, 2, 2, 0, 0, 2, 2]), value=np.array(3, dtype), w=weights))
    triage("run", "models", "--backend", "migraphx-opt", "--out", "out")
    (issue,) = [text for path in Path("out/issues").glob("*.md") if "### Reproduce" in (text := path.read_text())]
    assert "eliminate_pad breaks Pad" in issue
    assert "models/float.onnx" in issue
    assert "models/float16.onnx" in issue


def test_a_pass_says_how_much_rounding_explains(sweep, migraphx):
    save("cancelling", parse(CANCELLING, large=np.array(2000, np.float32)))
    result = sweep("models", "--precision", "fp16")["cancelling"]
    figures = re.search(r"error is ([\d.]+\d), and rounding explains ([\d.]*\d)", result["notes"][0])
    assert result["status"] == "pass"
    assert 0 < float(figures[1]) <= 4 * float(figures[2])


def test_drift_that_there_was_no_time_to_explain_is_inconclusive(sweep, migraphx):
    save("cancelling", parse(CANCELLING, large=np.array(2000, np.float32)))
    settings = {"limits": {"diagnose-seconds": 0.001}}
    assert sweep("models", "--precision", "fp16", settings=settings)["cancelling"]["reason"] == "inconclusive"


@pytest.mark.parametrize(("right", "given"), [(np.inf, 3e38), (-np.inf, -65504), (0, 65504)])
def test_a_huge_finite_value_is_no_rounding(right, given):
    expected = Tensor.of(np.array([1, 2, 3, right], np.float32))
    actual = Tensor.of(np.array([1, 2, 3, given], np.float32))
    assert compare(expected, actual, Leeway(tolerance=0.01, made_up=True, inexact=True)).wrong


@pytest.mark.parametrize("zero_points", ["", ", left_zero", ", left_zero, right_zero"])
def test_the_reference_multiplies_in_uint8_alone_and_exactly(zero_points):
    left = np.full((2, 64), 255, np.uint8)
    right = np.tile(np.array([127, -128, 5], np.int8), (64, 1))
    graph = f"(uint8[2,64] x) => (int32[2,3] y) {{ y = MatMulInteger(x, w{zero_points}) }}"
    model = with_exact_products(
        parse(graph, w=right, left_zero=np.array(9, np.uint8), right_zero=np.array(-3, np.int8))
    )
    shifts = [9 * ("left" in zero_points), -3 * ("right" in zero_points)]
    (product,) = onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"x": left})
    assert model.graph.node[-1].input[1] != "w"
    assert np.array_equal(product, (left.astype(int) - shifts[0]) @ (right.astype(int) - shifts[1]))


def test_a_model_whose_casts_come_last_is_still_known_to_be_in_fp16(sweep):
    graph = "(float[4,8] x) => (float[4,8] y) { b = Exp(a)\n y = Cast<to = 1>(b)\n a = Cast<to = 10>(x) }"
    save("converted", graph)
    result = sweep("models", backend="ort-cpu")["converted"]
    assert result["status"] == "pass"
    assert result["model_type"] == "fp16"


@pytest.mark.driver
def test_a_defect_that_later_layers_dilute_is_found_in_fp16(sweep, optimizer):
    """The padded convolution is far beyond the tolerance, and what it adds to the output is within it."""
    graph = """(float16[1,1,6,6] x) => (float16[] y) { p = Pad(x, pads, value)
        c = Conv(p, w)
        t = Tanh(c)
        small = Mul(t, share)
        y = Add(small, value) }"""
    half = {"value": np.array(3, np.float16), "share": np.array(0.2, np.float16)}
    weights = np.linspace(-1, 2, 18).reshape(2, 1, 3, 3).astype(np.float16)
    save("diluted", parse(graph, pads=np.array([0, 0, 2, 2, 0, 0, 2, 2]), w=weights, **half))
    assert sweep("models", "--no-diagnose", backend="migraphx-opt")["diluted"]["status"] == "pass"
    result = sweep("models", backend="migraphx-opt")["diluted"]
    assert result["diagnosis"]["cause"]["pass_at_fault"] == "eliminate_pad"


@pytest.mark.driver
def test_an_overflow_excuses_only_the_nodes_that_overflow(sweep, optimizer):
    pad = "p = Pad(x, pads, value)\n c = Conv(p, w)"
    constants = {"pads": np.array([0, 0, 2, 2, 0, 0, 2, 2]), "large": np.array(1e4, np.float32), "w": (2, 1, 3, 3)}
    for name, value in (("sound", 0), ("broken", 3)):
        graph = f"(float[1,1,6,6] x) => (float[] y) {{ {pad}\n a = Mul(c, large)\n b = Mul(a, a)\n y = Sqrt(b) }}"
        save(name, parse(graph, value=np.array(value, np.float32), **constants))
    results = sweep("models", "--precision", "fp16", backend="migraphx-opt")
    assert results["sound"]["title"] == "fp16 overflow in Mul"
    assert results["broken"]["diagnosis"]["cause"]["pass_at_fault"] == "eliminate_pad"


def test_an_fp16_defect_within_the_tolerance_is_filed_and_its_reproducer_keeps_failing(triage, migraphx):
    """Only the image's border is wrong."""
    graph = "(float16[1,1,24,24] x) => (float16[] y) { p = Pad(x, pads, value)\n y = Conv(p, w) }"
    weights = np.ones((1, 1, 3, 3), np.float16)
    save("border", parse(graph, pads=np.array([0, 0, 1, 1, 0, 0, 1, 1]), value=np.array(0.1, np.float16), w=weights))
    assert "eliminate_pad breaks Pad" in triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    triage("repro", "#1", "--issues-dir", "out/issues", "--no-diagnose", code=1)
    assert "Fixes" not in triage("check", "--issues-dir", "out/issues")
