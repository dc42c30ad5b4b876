"""Models on this machine: a file, the files under a folder, or those that a glob matches."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from bot.core.config_file import did_you_mean
from bot.core.errors import UsageError
from bot.core.names import KINDS, is_archive, parse_source, public
from bot.core.records import Model


def local_models(text: str) -> list[Model]:
    path = Path(text).expanduser()
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        return _glob_models(path, text)
    if not path.is_dir():
        return _named_models([path], root=path.parent)
    files = sorted(_model_files_under(path))
    if not files:
        raise UsageError(f"The folder {text} holds no .onnx or .tar.gz file. Check the path.")
    return _named_models(files, root=path)


def _glob_models(pattern: Path, text: str) -> list[Model]:
    matched = glob.glob(str(pattern), recursive=True)  # noqa: PTH207  (the pattern may be absolute)
    paths = [path for path in matched if Path(path).exists()]  # a glob also matches a link that leads nowhere
    if not paths:
        raise UsageError(f"There is no file or folder {public(text)}.{_hint_for_missing(text)}")
    models = []
    for path in sorted(paths):
        models += local_models(path)
    return models


def _hint_for_missing(text: str) -> str:
    kind = text.partition(":")[0]
    spelling_hint = did_you_mean(kind, KINDS)
    if spelling_hint:
        return spelling_hint
    looks_like_repository = text.count("/") == 1
    if looks_like_repository:
        return f" For the Hub, write hf:{text}."
    return " Check the path."


def _model_files_under(folder: Path) -> Iterator[Path]:
    """Hidden files and folders are left out."""
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            if _is_model_name(name) and Path(parent, name).is_file():
                yield Path(parent, name)


def _is_model_name(name: str) -> bool:
    if name.startswith("."):
        return False
    return name.lower().endswith(".onnx") or is_archive(name)


def _named_models(files: list[Path], root: Path) -> list[Model]:
    """A model's name is the name of `root`, followed by the file's path under it."""
    root_name = Path(os.path.abspath(root)).name  # noqa: PTH100  (resolving links would change the name)
    models = []
    for file in files:
        model = Model(
            name=Path(root_name, file.relative_to(root)).as_posix(),
            source=_source_text(file),
            size=file.stat().st_size,
        )
        models.append(model)
    return models


def _source_text(file: Path) -> str:
    """Write a path so that it cannot be taken for another kind of source, a flag or a home folder."""
    text = str(file)
    if parse_source(text).kind != "path" or text.startswith(("-", "~")):
        text = f"./{text}"
    is_utf8 = text.encode(errors="replace").decode() == text
    if not is_utf8:
        raise UsageError(f"The file name {text!r} is not UTF-8. Rename it.")
    return text
