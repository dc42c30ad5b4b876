"""Reading and writing `test_data_set_N` folders, the layout of ONNX's tests and MIGraphX's test runner."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import ValueInfoProto, numpy_helper

from bot.core.errors import ModelError
from bot.graphs.inputs.graph import dtype_of, fed_inputs, tensor_type, to_array

MOST_SETS = 10


class DataSet(NamedTuple):
    inputs: dict[str, Any]
    outputs: dict[str, Any]  # empty if only inputs are shipped


def _numbered(folder: Path, pattern: str) -> list[Path]:
    found = [(match, path) for path in folder.iterdir() if (match := re.fullmatch(pattern, path.name, re.IGNORECASE))]
    return [path for _, path in sorted(found, key=lambda pair: int(pair[0][1]))]


def read_sets(graph: onnx.GraphProto, folder: Path) -> list[DataSet]:
    sets = []
    for path in [path for path in _numbered(folder, r"test_data_set_(\d+)") if path.is_dir()][:MOST_SETS]:
        inputs, outputs = (_numbered(path, rf"{side}_(\d+)\.pb") for side in ("input", "output"))
        try:
            sets.append(
                DataSet(_read(inputs, fed_inputs(graph), True), _read(outputs, graph.output, False) if outputs else {})
            )
        except (DecodeError, ValueError, TypeError, KeyError) as error:
            if sum(file.suffix.lower() == ".onnx" for file in folder.iterdir()) > 1:
                return []  # it belongs to another model in the folder
            detail = f"{path.name}: {error}. Mend or remove that folder."
            raise ModelError("The test data does not fit the model", detail, blame="model") from error
    return sets


def _read(files: Sequence[Path], items: Sequence[ValueInfoProto], strict: bool) -> dict[str, Any]:
    if len(files) != len(items):
        raise ValueError(f"{len(files)} files for the graph's {len(items)} {'inputs' if strict else 'outputs'}")
    loaded = [_load(file, item) for file, item in zip(files, items, strict=True)]
    by_name = dict(loaded)
    if set(by_name) != {item.name for item in items}:  # files are often unnamed, and then go by position
        by_name = {item.name: data for item, (_, data) in zip(items, loaded, strict=True)}
    for item in items if strict else ():
        _check(item, by_name[item.name])
    return {item.name: by_name[item.name] for item in items}


def _load(file: Path, item: ValueInfoProto) -> tuple[str, Any]:
    if item.type.HasField("sequence_type"):
        sequence = onnx.SequenceProto.FromString(file.read_bytes())
        return sequence.name, numpy_helper.to_list(sequence)
    if item.type.HasField("optional_type"):
        optional = onnx.OptionalProto.FromString(file.read_bytes())
        return optional.name, numpy_helper.to_optional(optional)
    tensor = onnx.TensorProto.FromString(file.read_bytes())
    if tensor.external_data:
        raise ValueError(f"{file.name} refers to another file")
    return tensor.name, numpy_helper.to_array(tensor)


def _check(item: ValueInfoProto, data: Any) -> None:
    if not item.type.HasField("tensor_type"):
        return
    if data.dtype != dtype_of(item):
        raise ValueError(f"{item.name!r} is {data.dtype}, and the graph wants {dtype_of(item)}")
    declared = [dim.dim_value for dim in tensor_type(item).shape.dim]
    if declared and (
        len(declared) != data.ndim or any(0 < want != got for want, got in zip(declared, data.shape, strict=True))
    ):
        raise ValueError(f"{item.name!r} has shape {list(data.shape)}, and the graph wants {declared}")


def write_set(graph: onnx.GraphProto, folder: Path, data: DataSet) -> None:
    (folder / "test_data_set_0").mkdir(parents=True, exist_ok=True)
    sides: tuple[tuple[str, Sequence[ValueInfoProto], Mapping[str, Any]], ...] = (
        ("input", fed_inputs(graph), data.inputs),
        ("output", graph.output if data.outputs else (), data.outputs),
    )
    for side, items, values in sides:
        for index, item in enumerate(items):
            (folder / f"test_data_set_0/{side}_{index}.pb").write_bytes(_serialized(item, values[item.name]))


def _serialized(item: ValueInfoProto, data: Any) -> bytes:
    if item.type.HasField("optional_type"):
        return numpy_helper.from_optional(data, item.name).SerializeToString()
    if isinstance(data, list):
        return numpy_helper.from_list(data, item.name).SerializeToString()
    return numpy_helper.from_array(to_array(data), item.name).SerializeToString()
