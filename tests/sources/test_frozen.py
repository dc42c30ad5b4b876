"""Frozen operator tests, on real MIGraphX."""

from pathlib import Path

import onnx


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
