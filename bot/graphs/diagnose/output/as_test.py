"""A reproducer as Python, in the manner of MIGraphX's test/onnx/gen_onnx.py. Every name in it goes through `repr`."""

import keyword
import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bot.core.errors import ModelError
from bot.graphs.diagnose.output.verify_test import verify_test
from bot.graphs.model.editing import copy_of
from bot.graphs.model.graph import STANDARD_DOMAINS, fed_inputs, main_opset
from bot.graphs.model.test_data import DataSet, read_sets
from bot.graphs.references.agreement import agrees_with
from bot.graphs.references.evaluator import Evaluator
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen
from bot.tensors.values import Array

_INDENT = "    "
_CPU_ONLY = "# This test runs on the CPU target, so it passes for a defect that only the GPU or the optimizer shows."


def as_test(folder: Path, name: str) -> str:
    """The reproducer in `folder` as Python source for a test called `name`, which must be an identifier."""
    model = onnx.load(folder / "model.onnx", format="protobuf", load_external_data=False)
    if model.functions:
        raise ModelError("gen_onnx.py cannot write a model that defines functions of its own")
    data = next(iter(read_sets(model.graph, folder)), DataSet(inputs={}, outputs={}))  # a compile error needs none
    graph = model.graph
    opset = "" if data.outputs and _is_same_in_any_opset(model, data, folder) else f"opset_version={main_opset(model)}"
    parts = {
        "nodes": map(_node, graph.node),
        "inputs": map(_value_info, fed_inputs(graph)),
        "outputs": map(_value_info, graph.output),
        "weights": map(_tensor, graph.initializer),
    }
    lines = [f"@onnx_test({opset})", f"def {name}():"]
    for part, items in parts.items():
        lines += _assigned(part, "[]", items)
    lines += [f"{_INDENT}return ({', '.join(parts)})", "", "", f"def {name}_data():"]
    lines += _assigned("inputs", "{}", _entries(data.inputs))
    lines += _assigned("expected", "{}", _entries(data.outputs))
    lines.append(f"{_INDENT}return inputs, expected")
    # In a string, so that the whole stays Python.
    lines += ["", "", _CPU_ONLY, f"# Save it as test/onnx/verify/{name}.cpp:"]
    lines += ["r'''", verify_test(name, graph, data), "'''"]
    return "\n".join(lines)


def _is_same_in_any_opset(model: ModelProto, data: DataSet, folder: Path) -> bool:
    """Whether the model gives the same outputs in the newest opset.

    gen_onnx.py stamps that opset by default, and its older versions offer no other.
    """
    newest = copy_of(model)
    for item in newest.opset_import:
        if item.domain in STANDARD_DOMAINS:
            item.version = onnx.defs.onnx_opset_version()
    newest.ir_version = onnx.IR_VERSION
    try:
        onnx.checker.check_model(newest)
        outputs = Evaluator(newest, folder).run(data.inputs)
    except (onnx.checker.ValidationError, ReferenceRefusedError):
        return False
    specimen = Specimen(model=model, values=data.inputs | data.outputs, folder=folder)
    return agrees_with(specimen, outputs)


def _assigned(name: str, brackets: str, items: Iterable[str]) -> list[str]:
    rows = [f"{_INDENT * 2}{item}," for item in items]
    if not rows:
        return [f"{_INDENT}{name} = {brackets}"]
    return [f"{_INDENT}{name} = {brackets[0]}", *rows, _INDENT + brackets[1]]


def _entries(values: Mapping[str, Any]) -> list[str]:
    return [f"{name!a}: {_data(data)}" for name, data in values.items()]


def _listed(items: Iterable[str]) -> str:
    return f"[{', '.join(items)}]"


def _node(node: NodeProto) -> str:
    arguments = [ascii(node.op_type), f"inputs={list(node.input)!a}", f"outputs={list(node.output)!a}"]
    if node.domain:
        arguments.append(f"domain={node.domain!a}")
    attributes = {item.name: _literal(helper.get_attribute_value(item)) for item in node.attribute}
    if attributes:
        arguments.append(_keywords(attributes))
    return f"helper.make_node({', '.join(arguments)})"


def _keywords(attributes: Mapping[str, str]) -> str:
    if all(name.isascii() and name.isidentifier() and not keyword.iskeyword(name) for name in attributes):
        return ", ".join(f"{name}={text}" for name, text in attributes.items())
    return "**{" + ", ".join(f"{name!a}: {text}" for name, text in attributes.items()) + "}"


def _literal(value: Any) -> str:
    match value:
        case list():
            return _listed(map(_literal, value))
        case GraphProto():
            return _graph(value)
        case TensorProto():
            return _tensor(value)
        case onnx.TypeProto():
            return _type_proto(value)
        case bytes():
            return ascii(value.decode(errors="replace"))
        case float() if not math.isfinite(value):
            return f"float({str(value)!r})"
        case bool() | int() | float() | complex() | str():
            return ascii(value)
    raise ModelError(f"gen_onnx.py has no way to write a {type(value).__name__}")


def _graph(graph: GraphProto) -> str:
    nodes = _listed(map(_node, graph.node))
    inputs = _listed(map(_value_info, graph.input))
    outputs = _listed(map(_value_info, graph.output))
    weights = _listed(map(_tensor, graph.initializer))
    return f"helper.make_graph({nodes}, {graph.name!a}, {inputs}, {outputs}, {weights})"


def _type(number: int) -> str:
    return f"TensorProto.{TensorProto.DataType.Name(number)}"


def _value_info(item: ValueInfoProto) -> str:
    if item.type.WhichOneof("value") in ("sequence_type", "optional_type"):
        return f"helper.make_value_info({item.name!a}, {_type_proto(item.type)})"
    return f"helper.make_tensor_value_info({item.name!a}, {_type_and_shape(item.type.tensor_type)})"


def _type_proto(declared: onnx.TypeProto) -> str:
    match declared.WhichOneof("value"):
        case "sequence_type":
            return f"helper.make_sequence_type_proto({_type_proto(declared.sequence_type.elem_type)})"
        case "optional_type":
            return f"helper.make_optional_type_proto({_type_proto(declared.optional_type.elem_type)})"
    return f"helper.make_tensor_type_proto({_type_and_shape(declared.tensor_type)})"


def _type_and_shape(declared: onnx.TypeProto.Tensor) -> str:
    shape = None
    if declared.HasField("shape"):
        shape = [dim.dim_value if dim.HasField("dim_value") else dim.dim_param or None for dim in declared.shape.dim]
    return f"{_type(declared.elem_type)}, {shape!a}"


def _tensor(tensor: TensorProto) -> str:
    return f"from_array({_array(numpy_helper.to_array(tensor))}, {tensor.name!a})"


def _data(data: Any) -> str:
    if isinstance(data, list):
        return _listed(map(_data, data))
    return "None" if data is None else _array(np.asarray(data))


def _array(array: Array) -> str:
    dtype = f"np.{array.dtype.type.__name__}"
    items = array.ravel().tolist()
    if array.dtype.kind in "bO":
        dtype = "bool" if array.dtype.kind == "b" else "object"
    elif array.dtype == np.float32:
        items = [float(str(item)) for item in array.ravel()]  # the fewest digits that give the same value
    elif array.dtype.type.__module__ != "numpy":
        dtype = f"helper.tensor_dtype_to_np_dtype({_type(helper.np_dtype_to_tensor_dtype(array.dtype))})"
    return f"np.array({_literal(items)}, dtype={dtype}).reshape({list(array.shape)})"
