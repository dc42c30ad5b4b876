"""Only the compiler's own faults are the compiler's."""

from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.rigs import models
from tests.rigs.models import parse, save

pytestmark = pytest.mark.usefixtures("migraphx")


@pytest.mark.slow
def test_each_broken_kind_is_named_and_is_the_model_s(sweep):
    whole = save("whole", parse("(float[2,99] x) => (float[2,99] y) { y = MatMul(x, w) }", w=(99, 99))).read_bytes()
    Path("models/pointer.onnx").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n")
    Path("models/page.onnx").write_text("\n<!DOCTYPE html><title>Sign in</title>")
    Path("models/cut.onnx").write_bytes(whole[: len(whole) // 2])
    Path("models/empty.onnx").touch()
    save("invalid", "(float[2] x) => (float[2] y) { y = Add(x, nowhere) }")
    models.with_external_weights("models/external/model.onnx")
    models.with_external_weights("models/weightless/model.onnx").with_name("weights.bin").unlink()
    models.with_external_weights("models/short/model.onnx").with_name("weights.bin").write_bytes(b"1234")
    untyped = parse(models.GOOD)
    untyped.graph.input[0].type.tensor_type.elem_type = 99
    save("untyped", untyped)
    escaping = onnx.load("models/external/model.onnx", load_external_data=False)
    escaping.graph.initializer[0].external_data[0].value = "../external/weights.bin"
    Path("models/weightless/escaping.onnx").write_bytes(escaping.SerializeToString())

    results = sweep("models")
    assert [results.pop(name)["status"] for name in ("whole", "external")] == ["pass", "pass"]
    assert {result["blame"] for result in results.values()} == {"model"}
    assert {name: result["title"] for name, result in results.items()} == {
        "pointer": "The model file is a Git LFS pointer",
        "page": "The model file is a web page",
        "cut": "The model file is cut off, or is not ONNX",
        "empty": "The model file is empty",
        "invalid": "The model is not valid ONNX",
        "untyped": "The model is not valid ONNX",
        "weightless": "External weights are missing",
        "short": "The weights file is cut off",
        "escaping": "A weights path leaves the model's folder",
    }


@pytest.mark.slow
def test_the_compiler_s_blame_comes_with_its_evidence(sweep):
    save("unknown", models.UNKNOWN_OPERATOR)
    save("range", models.DYNAMIC_RANGE)
    # ONNX Runtime has no CPU kernel for either of these, and the evaluator has no BiasAdd.
    save("unchecked", "(float[1,2,2] x, float[2] b) => (float[1,2,2] y) { y = com.microsoft.BiasAdd(x, b, x) }")
    save("unloadable", "(double[2,3,3] x) => (double[2] y) { t = Acosh(x)\n y = Det(t) }")
    results = sweep("models", "--no-diagnose")
    assert {name: (result.get("blame"), result.get("evidence")) for name, result in results.items()} == {
        "unknown": ("compiler", "input-independent"),
        "unloadable": ("compiler", "input-independent"),
        "range": ("compiler", "accepted"),
        "unchecked": (None, None),
    }
    assert results["unchecked"]["reason"] == "inconclusive"


@pytest.mark.slow
def test_right_answers_that_differ_are_not_accused(sweep):
    save("random", "(float[4,4] x) => (float[4,4] y) { y = RandomUniformLike(x) }")
    save("zeros", "(float[4,4] x) => (float[4,4] y) { y = Sub(x, x) }")
    save("padded", "(float[4,4] x) => (int64[2,?] y) { r = Relu(x)\n y = NonZero(r) }")
    save("tie", "(float[4,6] x) => (float[4,3] v, int64[4,3] y) <int64[1] k = {3}> { s = Sign(x)\n v, y = TopK(s, k) }")
    results = sweep("models")
    outcomes = {name: result.get("reason", result["status"]) for name, result in results.items()}
    assert outcomes == {"random": "inconclusive", "zeros": "inconclusive", "padded": "pass", "tie": "pass"}


@pytest.mark.slow
def test_what_onnx_leaves_open_and_amplified_rounding_are_not_accused(sweep):
    graphs = {
        "cancelled": "m = ReduceMean<axes = [1]>(x)\n c = Sub(x, m)\n y = ReduceSum(c, last)",
        "amplified": "s = Softmax(x)\n t = ReduceSum(s, last)\n y = Floor(t)",
        "cast": "w = Mul(x, full)\n b = Cast<to = 2>(w)\n y = Cast<to = 1>(b)",
        "unsorted": "v, i = TopK<sorted = 0>(x, k)\n y = Neg(v)",
        "empty": "y = Slice(x, k, k, last)",
    }
    constants = "<int64[1] last = {1}, int64[1] k = {40}, float full = {255}>"
    for name, nodes in graphs.items():
        save(name, f"(float[64,300] x) => (float[] y) {constants} {{ {nodes} }}")
    outcomes = {name: result.get("reason", result["status"]) for name, result in sweep("models").items()}
    assert outcomes == {**dict.fromkeys(graphs, "inconclusive"), "amplified": "pass"}


def test_model_local_functions_are_one_defect_whatever_their_names(sweep):
    for name in ("Encoder", "Decoder"):
        model = parse(f"(float[2] x) => (float[2] y) {{ y = local.{name}(x) }}")
        model.opset_import.add(domain="local", version=1)
        function = f'<domain: "local", opset_import: ["": 17]> {name} (a) => (b) {{ b = Relu(a) }}'
        model.functions.append(onnx.parser.parse_function(function))
        save(name, model)
    assert [result["title"] for result in sweep("models").values()] == ["Model-local functions are not supported"] * 2


@pytest.mark.parametrize(
    ("precision", "blame", "title"), [("fp16", "model", "fp16 overflow in Pow"), ("bf16", None, None)]
)
def test_sixteen_bit_sweeps_and_overflow(sweep, precision, blame, title):
    save("plain", parse("(float[4,8] x) => (float[4,8] y) { t = MatMul(x, w)\n y = Tanh(t) }", w=(8, 8)))
    norm = """(float[2,8] x) => (float[2,8] y) <float large = {900}, float two = {2}> {
        wide = Mul(x, large)
        square = Pow(wide, two)
        mean = ReduceMean<axes = [1]>(square)
        root = Sqrt(mean)
        y = Div(wide, root) }"""
    save("norm", norm)
    results = sweep("models", "--precision", precision)
    assert results["plain"]["status"] == "pass"
    assert results["norm"].get("blame") == blame
    assert results["norm"].get("title") == title


@pytest.mark.slow
def test_drift_in_which_no_node_is_wrong_is_rounding(sweep):
    graph = "(float[4,8] x) => (float[4,8] y) { up = Add(x, large)\n down = Abs(up)\n y = Sub(down, large) }"
    save("cancelling", parse(graph, large=np.array(2000, np.float32)))
    undecided = sweep("models", "--precision", "fp16", "--no-diagnose")["cancelling"]
    assert undecided["status"] == "fail"
    assert undecided["unproven"] is True
    result = sweep("models", "--precision", "fp16")["cancelling"]
    assert result["status"] == "pass"
    assert result["notes"][0][:8] == "Rounding"
    tolerant = {"models": [{"match": "models", "tolerance": 0.9}]}
    assert "notes" not in sweep("models", "--precision", "fp16", settings=tolerant)["cancelling"]


def test_operator_tests_of_odd_types_pass_with_no_slip_of_ours(sweep, operator_tests):
    """Scalars, booleans, strided and broadcast outputs, bf16 and fp8, and inputs that nothing uses."""
    names = ["clip_example", "and2d", "transpose_default", "expand_dim_changed", "einsum_transpose_bfloat16"]
    names += ["cast_FLOAT8E4M3FNUZ_to_FLOAT", "shape_example", "size"]
    results = sweep(*(f"onnx-ops:{name}" for name in names), "onnx-ops:col2im")
    assert results.pop("test_col2im")["title"] == "Unknown operator: Col2Im"
    assert [result["status"] for result in results.values()] == ["pass"] * len(names)
