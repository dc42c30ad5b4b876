"""Models that the bot makes itself: ONNX's operator tests, the known-good model, and operator probes."""

import hashlib
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from bot.core.prepared import OperatorTest
from bot.graphs.inputs.bundles import write_bundle
from bot.graphs.inputs.graph import fed_inputs, to_array
from bot.graphs.inputs.prepare import describe_shipped, package
from bot.graphs.inputs.shipped import DataSet, write_set


def write_operator_tests(folder: Path) -> dict[str, OperatorTest]:
    np.random.seed(0)  # the tests draw their inputs from NumPy's global generator, as they are imported
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    tests = {}
    for case in cases:
        assert case.model and case.data_sets
        graph, place = case.model.graph, folder / case.name
        inputs, outputs = case.data_sets[0]
        data = DataSet(_named(fed_inputs(graph), inputs), _named(graph.output, outputs))
        write_set(graph, place, data)
        (place / "model.onnx").write_bytes(serialized := case.model.SerializeToString())
        prepared = package(case.model, place, [data], describe_shipped(graph, data), "shipped")
        tests[case.name] = OperatorTest(len(serialized), hashlib.sha256(serialized).hexdigest()[:16], prepared)
    return tests


def _named(items: Any, values: Any) -> dict[str, Any]:
    return {
        item.name: value if value is None or isinstance(value, list) else to_array(value)
        for item, value in zip(items, values, strict=True)
    }


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    return helper.make_model(graph, ir_version=7, opset_imports=[helper.make_opsetid("", 13)])


def write_known_good(folder: Path) -> None:
    """A convolution, a pointwise kernel and a matrix product: on a GPU each takes another library."""
    random = np.random.default_rng(0)
    image, kernel, weights = (
        random.standard_normal(s).astype(np.float32) for s in ((1, 3, 4, 4), (4, 3, 1, 1), (4, 5))
    )
    expected = np.maximum(np.einsum("nchw,oc->nohw", image, kernel[:, :, 0, 0]), 0) @ weights
    graph = helper.make_graph(
        [
            helper.make_node("Conv", ["image", "kernel"], ["features"]),
            helper.make_node("Relu", ["features"], ["active"]),
            helper.make_node("MatMul", ["active", "weights"], ["result"]),
        ],
        "known_good",
        [helper.make_tensor_value_info("image", TensorProto.FLOAT, image.shape)],
        [helper.make_tensor_value_info("result", TensorProto.FLOAT, expected.shape)],
        [numpy_helper.from_array(kernel, "kernel"), numpy_helper.from_array(weights, "weights")],
    )
    package(model := _model(graph), folder, [DataSet({"image": image}, {"result": expected})], [], "shipped")
    onnx.save(model, folder / "model.onnx")


def write_probe(folder: Path, operator: str) -> None:
    """One bare node. The parser looks its operator up before anything else, and by name alone."""
    output = helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])
    model = _model(helper.make_graph([helper.make_node(operator, [], ["y"])], "probe", [], [output]))
    write_bundle(folder, onnx.GraphProto(), [DataSet({}, {})], made_up=True)
    onnx.save(model, folder / "model.onnx")
