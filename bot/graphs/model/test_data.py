"""Reading and writing `test_data_set_N` folders, the layout of ONNX's tests and MIGraphX's test runner."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import onnx
from google.protobuf.message import DecodeError
from onnx import ValueInfoProto, numpy_helper

from bot.core.errors import ModelError
from bot.graphs.model.graph import dtype_of, fed_inputs, tensor_type, to_array

_MOST_SETS = 10

_Side = Literal["input", "output"]


class DataSet(NamedTuple):
    inputs: dict[str, Any]
    outputs: dict[str, Any]  # empty if only inputs are shipped
    watched: tuple[str, ...] = ()  # the tensors inside the model that are compared too


class _NamedData(NamedTuple):
    name: str
    data: object


def read_sets(graph: onnx.GraphProto, folder: Path) -> list[DataSet]:
    set_folders = [path for path in _numbered(folder, r"test_data_set_(\d+)") if path.is_dir()]
    sets = []
    for set_folder in set_folders[:_MOST_SETS]:
        try:
            sets.append(_read_set(graph, set_folder))
        except (DecodeError, ValueError, TypeError, KeyError) as error:
            if _holds_several_models(folder):
                return []  # The data belongs to another model in the folder.
            detail = f"{set_folder.name}: {error}. Mend or remove that folder."
            raise ModelError("The test data does not fit the model", detail, blame="model") from error
    return sets


def _numbered(folder: Path, pattern: str) -> list[Path]:
    """The folder's entries whose names match, in the order of the number that the pattern captures."""
    number_of = {}
    for path in folder.iterdir():
        if match := re.fullmatch(pattern, path.name, re.IGNORECASE):
            number_of[path] = int(match[1])
    return sorted(number_of, key=lambda path: number_of[path])


def _holds_several_models(folder: Path) -> bool:
    models = [file for file in folder.iterdir() if file.suffix.lower() == ".onnx"]
    return len(models) > 1


def _read_set(graph: onnx.GraphProto, folder: Path) -> DataSet:
    input_files = _numbered(folder, r"input_(\d+)\.pb")
    output_files = _numbered(folder, r"output_(\d+)\.pb")
    declared_inputs = fed_inputs(graph)
    inputs = _read_side("input", input_files, declared_inputs)
    for item in declared_inputs:
        _check_input(item, inputs[item.name])
    outputs = {}
    if output_files:
        outputs = _read_side("output", output_files, graph.output)
    return DataSet(inputs=inputs, outputs=outputs)


def _read_side(side: _Side, files: Sequence[Path], items: Sequence[ValueInfoProto]) -> dict[str, Any]:
    if len(files) != len(items):
        raise ValueError(f"{len(files)} files for the graph's {len(items)} {side}s")
    contents = [_load(file, item) for file, item in zip(files, items, strict=True)]
    names = [item.name for item in items]
    by_name = {loaded.name: loaded.data for loaded in contents}
    if set(by_name) == set(names):
        return {name: by_name[name] for name in names}
    # Files are often unnamed, and then they go by position.
    return {name: loaded.data for name, loaded in zip(names, contents, strict=True)}


def _load(file: Path, item: ValueInfoProto) -> _NamedData:
    if item.type.HasField("sequence_type"):
        sequence = onnx.SequenceProto.FromString(file.read_bytes())
        return _NamedData(name=sequence.name, data=numpy_helper.to_list(sequence))
    if item.type.HasField("optional_type"):
        optional = onnx.OptionalProto.FromString(file.read_bytes())
        return _NamedData(name=optional.name, data=numpy_helper.to_optional(optional))
    tensor = onnx.TensorProto.FromString(file.read_bytes())
    if tensor.external_data:
        raise ValueError(f"{file.name} refers to another file")
    return _NamedData(name=tensor.name, data=numpy_helper.to_array(tensor))


def _check_input(item: ValueInfoProto, data: Any) -> None:
    if not item.type.HasField("tensor_type"):
        return
    if data.dtype != dtype_of(item):
        raise ValueError(f"{item.name!r} is {data.dtype}, and the graph wants {dtype_of(item)}")
    declared = [dim.dim_value for dim in tensor_type(item).shape.dim]
    if declared and not _fits(data.shape, declared):
        raise ValueError(f"{item.name!r} has shape {list(data.shape)}, and the graph wants {declared}")


def _fits(shape: Sequence[int], declared: Sequence[int]) -> bool:
    if len(shape) != len(declared):
        return False
    return all(size == wanted for size, wanted in zip(shape, declared, strict=True) if wanted > 0)


def write_set(graph: onnx.GraphProto, folder: Path, data: DataSet) -> None:
    set_folder = folder / "test_data_set_0"
    set_folder.mkdir(parents=True, exist_ok=True)
    _write_side("input", set_folder, fed_inputs(graph), data.inputs)
    if data.outputs:
        _write_side("output", set_folder, graph.output, data.outputs)


def _write_side(side: _Side, folder: Path, items: Sequence[ValueInfoProto], values: Mapping[str, Any]) -> None:
    for number, item in enumerate(items):
        file = folder / f"{side}_{number}.pb"
        file.write_bytes(_serialized(item, values[item.name]))


def _serialized(item: ValueInfoProto, data: Any) -> bytes:
    if item.type.HasField("optional_type"):
        return numpy_helper.from_optional(data, item.name).SerializeToString()
    if isinstance(data, list):
        return numpy_helper.from_list(data, item.name).SerializeToString()
    return numpy_helper.from_array(to_array(data), item.name).SerializeToString()
