"""Models on this machine: listing a file, a folder or a glob, and finding which linked files must be copied."""

import glob
import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from bot.core.errors import UsageError
from bot.core.names import NAMED_KINDS, is_archive, is_generated_name, parse_source, public, source_of
from bot.core.records.results import Model
from bot.core.settings.reader import did_you_mean
from bot.core.system.console import warn
from bot.core.system.files import inside

_HUB_CACHE_FOLDER = "blobs"


class NoModelsError(UsageError):
    """A path holds no model on this machine."""


def holds(text: str, model: Model) -> bool:
    """Whether a path or a glob would list this model, if its file were there."""
    pattern = str(Path(text).expanduser())
    file = Path(model.source)
    return any(fnmatchcase(str(path), pattern) for path in (file, *file.parents))


def is_elsewhere(text: str) -> bool:
    """Whether it is a path outside the checkout, which another machine may have, or have otherwise."""
    return text.startswith(("/", "~"))


def is_only_on_runner(text: str) -> bool:
    if not is_elsewhere(text):
        return False
    try:
        local_models(text)
    except NoModelsError:
        return True
    return False


def local_models(text: str) -> list[Model]:
    path = Path(text).expanduser()
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        return _glob_models(path, text)
    if not path.is_dir():
        return _named_models([path], root=path.parent)
    files = sorted(_model_files_under(path))
    if not files:
        raise NoModelsError(f"The folder {text} holds no .onnx or .tar.gz file. Check the path.")
    return _named_models(files, root=path)


def _glob_models(pattern: Path, text: str) -> list[Model]:
    matched = glob.glob(str(pattern), recursive=True)  # noqa: PTH207  (the pattern may be absolute)
    paths = [path for path in matched if Path(path).exists()]  # a glob also matches a link that leads nowhere
    if not paths:
        raise NoModelsError(f"There is no file or folder {public(text)}.{_hint_for_missing(text)}")
    return [model for path in sorted(paths) for model in local_models(path)]


def _hint_for_missing(text: str) -> str:
    if is_generated_name(text):
        return f" For that generated model, write {source_of(text)}."
    if text.lower() == "fuzz":
        return " For generated models, write their number, as in fuzz:100."
    kind = text.partition(":")[0]
    spelling_hint = did_you_mean(kind, NAMED_KINDS)
    if spelling_hint:
        return spelling_hint
    looks_like_repository = text.count("/") == 1
    if looks_like_repository:
        return f" For the Hub, write hf:{text}."
    return " Check the path."


def _model_files_under(folder: Path) -> Iterator[Path]:
    """Find the model files, less hidden ones. Linked folders are followed, and each real one is read once."""
    root = folder.resolve()
    visited = {root}
    for parent, folders, names in os.walk(folder, followlinks=True):
        visible = [Path(parent, name) for name in sorted(folders) if not name.startswith(".")]
        folders[:] = [inner.name for inner in visible if _is_first_visit(inner, root, visited)]
        for file in (Path(parent, name) for name in names if not name.startswith(".")):
            if file.is_symlink() and not file.exists():
                warn(f"Left out {file}: it is a link that leads nowhere.")
            elif file.suffix.lower() == ".ort":
                warn(f"Left out {file}: it is in ONNX Runtime's .ort format. Give the .onnx file that it came from.")
            elif _is_model_name(file.name) and file.is_file():
                yield file


def _is_first_visit(folder: Path, root: Path, visited: set[Path]) -> bool:
    real = folder.resolve()
    leads_back = folder.is_symlink() and (real.is_relative_to(root) or root.is_relative_to(real))
    if leads_back or real in visited:
        warn(f"Left out {folder}: it leads back to {real}.")
        return False
    visited.add(real)
    return True


def _is_model_name(name: str) -> bool:
    return name.lower().endswith(".onnx") or is_archive(name)


def _named_models(files: list[Path], root: Path) -> list[Model]:
    """Describe each file as a model, whose name is the name of `root` followed by the file's path under it."""
    root_name = Path(os.path.abspath(root)).name  # noqa: PTH100  (resolving links would change the name)
    models = []
    for file in files:
        name = Path(root_name, file.relative_to(root)).as_posix()
        models.append(Model(name=name, source=_source_text(file), size=file.stat().st_size))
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


def files_to_copy(model: Path, weights: list[str]) -> list[str]:
    """List the model's weights and test data if links mean that they must be copied to be read, or else nothing.

    A link may lead into the Hub's cache or the model's own folder. Any other is left for the check of the weights to
    refuse: a cloned repository could name a secret of the machine as its weights, and a reproducer would publish it.
    """
    folder = model.parent
    test_data = [file.relative_to(folder).as_posix() for file in sorted(folder.glob("test_data_set_*/*.pb"))]
    names = [name for name in (*weights, *test_data) if (folder / name).is_file()]
    linked = [name for name in names if (folder / name).is_symlink() or not inside(folder, name)]
    if linked and all(_may_follow(folder / name, model) for name in linked):
        return names
    return []


def _may_follow(link: Path, model: Path) -> bool:
    target = link.resolve()
    in_hub_cache = _HUB_CACHE_FOLDER in target.parent.parts
    is_with_model = any(target.is_relative_to(home) for home in (model.resolve().parent, model.parent.resolve()))
    return in_hub_cache or is_with_model
