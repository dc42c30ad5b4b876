"""Real defects of real MIGraphX, each buried among 200 harmless nodes."""

from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

from bot.signatures.fingerprint import Signer
from tests.rigs import models
from tests.rigs.models import buried, save

pytestmark = pytest.mark.usefixtures("migraphx")

DEFECTS = {
    "range": buried(
        """zero = Constant<value = int64 {0}>()
        one = Constant<value = int64 {1}>()
        steps = Range(zero, n, one)
        ramp = Cast<to = 1>(steps)
        total = ReduceSum(ramp)
        b = Add(a, total)""",
        ", int64 n",
    ),
    "cubic": buried('b = Resize<mode = "cubic">(a, "", twice)', twice=np.array([1, 1, 2, 2], np.float32)),
    "branches": buried(
        """b, other = If(flag) <
            then_branch = yes () => (float[] t, float[] u) { t0 = Relu(a)\n t = Concat<axis = 1>(t0, a)\n u = Neg(a) },
            else_branch = no () => (float[] e, float[] f) { e = Tanh(a)\n f = Abs(a) }>""",
        ", bool flag",
    ),
    "inside": buried(
        """b = If(flag) <
            then_branch = yes () => (float[] t) { t = Relu(a) },
            else_branch = no () => (float[] e) { e0 = Tanh(a)\n e1 = Hardmax(e0)\n d = Det(e1)\n e = Neg(d) }>""",
        ", bool flag",
    ),
    "integers": buried(
        """q, step, point = DynamicQuantizeLinear(a)
        product = MatMulInteger(q, w, point, offsets)
        b = Cast<to = 1>(product)""",
        shape="2,8,64",
        w=np.random.default_rng(0).integers(-127, 127, (64, 64)).astype(np.int8),
        offsets=np.random.default_rng(0).integers(-60, 60, 64).astype(np.int8),
    ),
}


@pytest.mark.slow
def test_each_defect_comes_down_to_a_few_nodes_that_fail_the_same_way(sweep, triage):
    for name, model in DEFECTS.items():
        save(name, model)
    results = sweep("models")
    assert {name: result.get("diagnosis", {}).get("operator") for name, result in results.items()} == {
        "range": "Range",
        "cubic": "Resize",
        "branches": "If",
        "inside": "Det",
        "integers": "MatMulInteger",
    }
    assert results["integers"]["title"] == "MatMulInteger: wrong values with b_zero_point"
    assert "expected [" in results["integers"]["diagnosis"]["values"]
    for result in results.values():
        folder = Path("out", result["reproducer"])
        assert result["diagnosis"]["nodes"] <= 3
        assert result["diagnosis"]["size"] < 4000
        session = onnxruntime.InferenceSession(folder / "model.onnx")
        assert len(list(folder.glob("test_data_set_0/input_*.pb"))) == len(session.get_inputs())
        assert result["title"] in triage("repro", folder, "--backend", "migraphx-ref", code=1)


@pytest.mark.slow
def test_operator_tests_fall_under_the_primitive_at_fault(sweep, operator_tests):
    results = sweep("onnx-ops:reduce_l[12]_negative_axes*", "onnx-ops:reduce_max_negative*")
    # It is a memory bug, so now and then one case spins or gets through, but never all four that are expanded.
    failed = {name: result for name, result in results.items() if result["status"] == "fail"}
    assert len({Signer()(Path("out", result["log"]).read_text()).id for result in failed.values()}) == 1
    assert all(result["title"].endswith("with negative axes and run-time axes") for result in failed.values())
    assert {result["diagnosis"]["operator"] for name, result in failed.items() if "expanded" in name} == {"ReduceSum"}


def test_a_reproducer_reads_well(sweep):
    save(
        "long",
        "(float[2,3,3] the_input_of_the_seventh_layer) => (float[2] y) { y = Det(the_input_of_the_seventh_layer) }",
    )
    assert "y0 = Det (x0)" in sweep("models")["long"]["diagnosis"]["text"]


def test_an_issue_names_further_blockers_in_subgraphs_too(triage):
    save("one", models.UNKNOWN_OPERATOR)
    save(
        "two",
        """(float[2,3,3] x, bool c) => (float[] y) { d = Det(x)
            y = If(c) <then_branch = a () => (float[2] t) { t = Shrink(d) },
                       else_branch = b () => (float[2] e) { e = Bernoulli(d) }> }""",
    )
    triage("run", "models", "--backend", "migraphx-ref", "--no-diagnose", "--out", "out")
    issue = Path("out/issues/1.md").read_text()
    assert "**Blocks 2 models**. 2 models were not tested past this point, so more defects may lie behind it." in issue
    assert "`Bernoulli` (1)" in issue


def test_a_diagnosis_out_of_time_costs_no_result(sweep):
    save("cubic", DEFECTS["cubic"])
    result = sweep("models", settings={"limits": {"diagnose-seconds": 0.0001}})["cubic"]
    assert result["blame"] == "compiler"
    assert "reproducer" not in result


@pytest.mark.slow
def test_waiting_behind_another_case_is_not_a_diagnosis_s_time(sweep, standin):
    save("a", DEFECTS["cubic"])
    save("b-hang", buried("b = Relu(a)", padding=(100,)))  # larger, so it goes second
    settings = {**standin, "jobs": 1, "limits": {"timeout": 20, "diagnose-seconds": 15}}
    results = sweep("models", settings=settings)
    assert results["b-hang"]["reason"] == "too-slow"
    assert results["a"]["diagnosis"]["nodes"] == 1


@pytest.mark.slow
def test_reduce_is_a_command(triage):
    assert "Wrote 1 node" in triage("reduce", save("cubic", DEFECTS["cubic"]), "--backend", "migraphx-ref")
    assert [node.op_type for node in onnx.load("reproducer/model.onnx").graph.node] == ["Resize"]
    assert "nothing to cut down" in triage("reduce", save("good", models.GOOD), "--backend", "migraphx-ref", code=1)
