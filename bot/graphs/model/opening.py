"""Opening a model file: what is wrong with it, and which weight files it names."""

import codecs
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from bot.core.errors import ModelError
from bot.core.system.files import inside, is_relative
from bot.graphs.model.editing import sort_nodes
from bot.graphs.model.graph import all_tensors, tensor_type

_PROTOBUF_LIMIT = 2**31
_FIRST_IR_VERSION_WITH_OPSETS = 3
_HEAD_BYTES = 300
_ORT_MARK = b"ORTM"
_WEB_PAGE_STARTS = (b"<!doctype", b"<html", b"<?xml", b"<head")


def _broken(title: str, detail: str) -> ModelError:
    return ModelError(title, detail, blame="model")


def _refuse_impostor(path: Path, what: str) -> None:
    """Raise ModelError if the file is a Git LFS pointer, a web page or an .ort model."""
    with path.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if head[4:8] == _ORT_MARK:
        advice = "Only ONNX Runtime reads it. Give the .onnx file that it was made from."
        raise ModelError(f"The {what} is in ONNX Runtime's .ort format, and not ONNX", advice, blame="setup")
    head = head.removeprefix(codecs.BOM_UTF8).lstrip().lower()
    if head.startswith(b"version https://git-lfs"):
        raise _broken(f"The {what} is a Git LFS pointer", f"Run `git lfs pull` to get the real {path.name}.")
    if head.startswith(_WEB_PAGE_STARTS):
        raise _broken(f"The {what} is a web page", f"{path.name} holds HTML. Download it by its raw address.")


def open_model(path: Path) -> onnx.ModelProto:
    """Load a model without its external weights. Raises ModelError if the file is broken."""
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
    lacks_opset = model.ir_version >= _FIRST_IR_VERSION_WITH_OPSETS and not model.opset_import
    if not model.graph.output or lacks_opset:
        raise _broken("The model file is cut off, or is not ONNX", "It has no graph outputs, or no opset.")
    for item in model.graph.input:
        has_good_name = isinstance(item.name, str)  # Protobuf gives bytes for a name that is not UTF-8.
        has_known_type = tensor_type(item).elem_type in onnx.TensorProto.DataType.values()
        if not has_good_name or not has_known_type:
            raise _broken("The model is not valid ONNX", f"The input {item.name!r} has a bad name or an unknown type.")
    sort_nodes(model.graph)  # ONNX Runtime's own fp16 converter appends the casts of the inputs last.
    return model


def weight_files(model: onnx.ModelProto, folder: Path | None) -> dict[str, int]:
    """Each external file that the model names, with its least size. Links are checked only if `folder` is given."""
    needed: dict[str, int] = {}
    for tensor in all_tensors(model):
        entries = {entry.key: entry.value for entry in tensor.external_data}
        # MIGraphX goes by the entries alone, whatever `data_location` says.
        is_external = bool(entries) or tensor.data_location == onnx.TensorProto.EXTERNAL
        if not is_external:
            continue
        _refuse_outside(folder, entries.get("location", ""))
        if entries:
            # MIGraphX takes the first entry for the location, whatever its key.
            first_entry = tensor.external_data[0].value
            if first_entry != entries.get("location"):
                _refuse_outside(folder, first_entry)
        end = _byte_count(entries, "offset") + _byte_count(entries, "length")
        name = Path(entries["location"]).as_posix()
        needed[name] = max(needed.get(name, 0), end)
    return needed


def _refuse_outside(folder: Path | None, location: str) -> None:
    is_linked_out = folder is not None and inside(folder, location) is None
    if not is_relative(location) or ".." in Path(location).parts or is_linked_out:
        raise _broken(
            "A weights path leaves the model's folder",
            f"The model names {location!r}. Keep weights beside it. A link may lead only into the Hub's cache.",
        )


def _byte_count(entries: dict[str, str], key: str) -> int:
    text = entries.get(key, "0")
    if not text.isdecimal():
        return 0
    return int(text)


def check_weights(needed: dict[str, int], folder: Path) -> None:
    for name, least_size in needed.items():
        file = folder / name
        if not file.is_file():
            raise _broken("External weights are missing", f"The model needs {name!r} beside it.")
        _refuse_impostor(file, "weights file")
        size = file.stat().st_size
        if size < least_size:
            raise _broken("The weights file is cut off", f"{name!r} has {size} bytes, and needs {least_size}.")


def checker_complaint(path: Path) -> str:
    """The error that ONNX's checker reports for the file, or an empty string."""
    try:
        onnx.checker.check_model(path)
    except onnx.checker.ValidationError as error:
        complaint = str(error)
        is_newer_than_checker = "ir_version" in complaint and "higher" in complaint
        if not is_newer_than_checker:
            return complaint
    return ""


def link_weights(model: onnx.ModelProto, source: Path, folder: Path) -> None:
    """Link the model's external weights from `source` into `folder`, where a copy or a piece of it needs them."""
    for name in weight_files(model, folder=None):
        link = folder / name
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source / name)
