"""Models that the bot makes itself: ONNX's operator tests, the known-good model, and operator probes."""

import hashlib
import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, TensorProto, defs, helper, numpy_helper

from bot.core.jobs.prepared import Basis, OwnModel
from bot.core.migraphx.namesakes import MICROSOFT, PLAINEST, without_domain
from bot.core.names import OPERATOR_TEST_KINDS, SourceKind
from bot.core.records.results import Input
from bot.graphs.inputs.prepare import describe_shipped, package
from bot.graphs.model.editing import copy_of
from bot.graphs.model.graph import fed_inputs, main_opset, to_array
from bot.graphs.model.test_data import DataSet, write_set
from bot.graphs.references.bundles import write_bundle

_DIGEST_LENGTH = 16
_IR_VERSION = 7
_OPSET = 13
_LONG_ROW = 1600
_PROBE_HEADER = f'<ir_version: 10, opset_import: ["": 23, "{MICROSOFT}": 1]>'
# The specification's names for the inputs that configure an operator, and that real models give as constants.
_SETTING = re.compile(
    r"(.*_)?(shape|axes|axis|pads|[sS]cales?|sizes?|zero_point|threshold|length|step|hertz|bins|rate)"
    r"|constant_value|roi|starts?|ends|steps|limit|delta|split|repeats|k|depth|values|min|max|ratio|training_mode"
    r"|max_output_boxes_per_class|window"
)
# More such inputs, whose names mean data on other operators.
_OWN_SETTINGS = {("ConstantOfShape", "input"), ("TopK", "K")}


def write_operator_tests(folder: Path) -> dict[SourceKind, dict[str, OwnModel]]:
    """Write each of ONNX's operator tests to KIND/NAME, and its frozen form if it has inputs to freeze."""
    np.random.seed(0)  # The tests draw their inputs from NumPy's global generator, as they are imported.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        cases = collect_testcases(None)
    tests: dict[SourceKind, dict[str, OwnModel]] = {kind: {} for kind in OPERATOR_TEST_KINDS}
    plain_models = {case.name: case.model for case in cases}
    for case in cases:
        assert case.model and case.data_sets
        inputs, outputs = case.data_sets[0]
        data = DataSet(
            inputs=_by_name(fed_inputs(case.model.graph), inputs),
            outputs=_by_name(case.model.graph.output, outputs),
        )
        unexpanded = plain_models.get(case.name.partition("_expanded")[0]) or case.model
        forms = ((case.model, data), _frozen(case.model, data, like=unexpanded))
        for kind, form in zip(OPERATOR_TEST_KINDS, forms, strict=True):
            if form:
                tests[kind][case.name] = _write_operator_test(folder / kind / case.name, *form)
    return tests


def _write_operator_test(folder: Path, model: onnx.ModelProto, data: DataSet) -> OwnModel:
    write_set(model.graph, folder, data)
    return write_own_model(folder, model, data, inputs=describe_shipped(model.graph, data), basis="shipped")


def write_own_model(
    folder: Path, model: onnx.ModelProto, data: DataSet, *, inputs: Sequence[Input], basis: Basis
) -> OwnModel:
    serialized = model.SerializeToString()
    (folder / "model.onnx").write_bytes(serialized)
    return OwnModel(
        size=len(serialized),
        digest=hashlib.sha256(serialized).hexdigest()[:_DIGEST_LENGTH],
        prepared=package(model, folder, sets=[data], inputs=inputs, basis=basis),
    )


def _by_name(items: Iterable[onnx.ValueInfoProto], values: Iterable[object]) -> dict[str, Any]:
    named: dict[str, object] = {}
    for item, value in zip(items, values, strict=True):
        if value is None or isinstance(value, list):
            named[item.name] = value
        else:
            named[item.name] = to_array(value)
    return named


def _model(graph: onnx.GraphProto) -> onnx.ModelProto:
    opset = helper.make_opsetid("", _OPSET)
    return helper.make_model(graph, ir_version=_IR_VERSION, opset_imports=[opset])


def write_known_good(folder: Path) -> None:
    """Write a model that needs each of the GPU's libraries.

    ROCm's build gives most operators to MLIR. It leaves a 3x3 Conv to MIOpen, a product over more than 1,535 values
    to BLAS, and Softmax to hiprtc.
    """
    random = np.random.default_rng(0)
    inputs = {"image": random.standard_normal((1, 3, 4, 4)), "row": random.standard_normal((1, _LONG_ROW))}
    weights = {
        "kernel": random.standard_normal((4, 3, 3, 3)) / 5,
        "short": random.standard_normal((2, 5)),
        "long": random.standard_normal((_LONG_ROW, 5)) / 40,
    }
    windows = np.lib.stride_tricks.sliding_window_view(inputs["image"], (1, 1, 3, 3))[..., 0, 0, :, :]
    features = np.einsum("nchwij,ocij->nohw", windows, weights["kernel"])
    scores = np.exp(np.maximum(features, 0) @ weights["short"] + inputs["row"] @ weights["long"])
    expected = scores / scores.sum(axis=-1, keepdims=True)
    graph = helper.make_graph(
        nodes=[
            helper.make_node("Conv", ["image", "kernel"], ["features"]),
            helper.make_node("Relu", ["features"], ["active"]),
            helper.make_node("MatMul", ["active", "short"], ["mixed"]),
            helper.make_node("MatMul", ["row", "long"], ["shift"]),
            helper.make_node("Add", ["mixed", "shift"], ["logits"]),
            helper.make_node("Softmax", ["logits"], ["result"]),
        ],
        name="known_good",
        inputs=[helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape) for name, array in inputs.items()],
        outputs=[helper.make_tensor_value_info("result", TensorProto.FLOAT, expected.shape)],
        initializer=[numpy_helper.from_array(array.astype(np.float32), name) for name, array in weights.items()],
    )
    model = _model(graph)
    data = DataSet(
        inputs={name: array.astype(np.float32) for name, array in inputs.items()},
        outputs={"result": expected.astype(np.float32)},
    )
    package(model, folder, sets=[data], inputs=[], basis="shipped")
    onnx.save(model, folder / "model.onnx")


def write_probe(folder: Path, operator: str) -> None:
    """Write a model that shows whether the parser knows an operator.

    One bare node is enough, since the parser looks its operator up before anything else, by name alone. An operator
    whose name exists in two domains gets its simplest real use.
    """
    graph = helper.make_graph(
        nodes=[helper.make_node(without_domain(operator), [], ["y"])],
        name="probe",
        inputs=[],
        outputs=[helper.make_tensor_value_info("y", TensorProto.FLOAT, [1])],
    )
    model = _model(graph)
    if operator in PLAINEST:
        model = onnx.parser.parse_model(f"{_PROBE_HEADER} probe {PLAINEST[operator]}")
    no_data = DataSet(inputs={}, outputs={})
    write_bundle(folder, onnx.GraphProto(), [no_data], made_up=True)
    onnx.save(model, folder / "model.onnx")


def _frozen(model: ModelProto, data: DataSet, *, like: ModelProto) -> tuple[ModelProto, DataSet] | None:
    """Turn a test's shapes, axes and other such inputs into constants. Returns None if it has none.

    `like` is the test that the model is an expansion of, or else the model itself.
    """
    settings = {name for node in like.graph.node for name in _settings_of(node, main_opset(like))}
    constants = {
        name: value for name, value in data.inputs.items() if name in settings and isinstance(value, np.ndarray)
    }
    if not constants:
        return None
    changed = copy_of(model)
    changed.ir_version = max(model.ir_version, 4)  # before that, every constant had to be an input too
    graph = changed.graph
    del graph.input[:]
    graph.input.extend(item for item in model.graph.input if item.name not in constants)
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in constants.items())
    inputs = {name: value for name, value in data.inputs.items() if name not in constants}
    return changed, DataSet(inputs=inputs, outputs=data.outputs)


def _settings_of(node: NodeProto, opset: int) -> list[str]:
    if node.domain or not defs.has(node.op_type):
        return []
    formals = defs.get_schema(node.op_type, opset).inputs
    roles = zip(node.input, (formal.name for formal in formals), strict=False)
    return [name for name, role in roles if _SETTING.fullmatch(role) or (node.op_type, role) in _OWN_SETTINGS]
