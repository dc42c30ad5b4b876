"""Opening a model file: what is wrong with it, and which weight files it names."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from bot.core.errors import ModelError
from bot.core.files import inside
from bot.graphs.inputs.graph import all_tensors, tensor_type

_PROTOBUF_LIMIT = 2**31


def _broken(title: str, detail: str) -> ModelError:
    return ModelError(title, detail, blame="model")


def _refuse_impostor(path: Path, what: str) -> None:
    with path.open("rb") as stream:
        head = stream.read(300).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if head.startswith(b"version https://git-lfs"):
        raise _broken(f"The {what} is a Git LFS pointer", f"Run `git lfs pull` to get the real {path.name}.")
    if head.startswith((b"<!doctype", b"<html", b"<?xml", b"<head")):
        raise _broken(f"The {what} is a web page", f"{path.name} holds HTML. Download it by its raw address.")


def open_model(path: Path) -> onnx.ModelProto:
    """The model, without its external weights."""
    _refuse_impostor(path, "model file")
    size = path.stat().st_size
    if not size:
        raise _broken("The model file is empty", "Download or export it again.")
    if size >= _PROTOBUF_LIMIT:
        raise _broken("The model file is over ONNX's limit of 2 GB", "Save it with external weights.")
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        raise _broken("The model file is cut off, or is not ONNX", "Download or export it again.") from error
    if not model.graph.output or (model.ir_version >= 3 and not model.opset_import):
        raise _broken("The model file is cut off, or is not ONNX", "It has no graph outputs, or no opset.")
    for item in model.graph.input:
        if not isinstance(item.name, str) or tensor_type(item).elem_type not in onnx.TensorProto.DataType.values():
            raise _broken("The model is not valid ONNX", f"The input {item.name!r} has a bad name or an unknown type.")
    return model


def weight_files(model: onnx.ModelProto, folder: Path) -> dict[str, int]:
    """Each external file that the model names, with the size that it must at least have."""
    needed: dict[str, int] = {}
    for tensor in all_tensors(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        if tensor.data_location != onnx.TensorProto.EXTERNAL and not entries:  # MIGraphX goes by the entries alone
            continue
        # MIGraphX takes the first entry for the location, whatever its key.
        for location in {entries.get("location", ""), *(entry.value for entry in tensor.external_data[:1])}:
            if ".." in Path(location).parts or inside(folder, location) is None:
                raise _broken(
                    "A weights path leaves the model's folder",
                    f"The model names {location!r}. Keep weights beside the model, as real files and not links.",
                )
        numbers = [entries.get(key, "0") for key in ("offset", "length")]
        end = sum(int(number) for number in numbers if number.isdecimal())
        name = Path(entries["location"]).as_posix()
        needed[name] = max(needed.get(name, 0), end)
    return needed


def check_weights(needed: dict[str, int], folder: Path) -> None:
    for name, size in needed.items():
        if not (folder / name).is_file():
            raise _broken("External weights are missing", f"The model needs {name!r} beside it.")
        _refuse_impostor(folder / name, "weights file")
        if (actual := (folder / name).stat().st_size) < size:
            raise _broken("The weights file is cut off", f"{name!r} has {actual} bytes, and needs {size}.")


def checker_complaint(path: Path) -> str:
    """What ONNX's own checker holds against the file, if anything."""
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        newer_than_checker = "ir_version" in str(error) and "higher" in str(error)
        return "" if newer_than_checker else str(error)
    return ""
