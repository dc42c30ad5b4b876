"""From sources to models: listing and pinning, with no model downloaded."""

import glob
import os
import re
import shutil
import threading
from collections.abc import Iterable, Iterator
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import msgspec

from bot.core.config import matches
from bot.core.config_file import did_you_mean
from bot.core.errors import ModelError, TriageError, UsageError
from bot.core.files import MB
from bot.core.graph_jobs import WriteOperatorTests
from bot.core.locks import locked
from bot.core.names import KINDS, Source, is_archive, parse_source, public, written_source
from bot.core.own_code import preparing_code_digest
from bot.core.prepared import OperatorTest
from bot.core.records import Model
from bot.core.text import read_text
from bot.process.workspace import Workspace
from bot.sources.hub import ZOO, Hub, Repository

MOST_MODELS = 100_000
_LISTS = (".txt", ".list", ".lst")
_VARIANT = re.compile(r"(?i)[._-](quantized|q\d\w*|u?int\d|fp16|bnb4|O\d|qu?int8\w*)\.onnx$")


class Catalog:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._settings, self._lock = workspace, workspace.settings, threading.Lock()
        self._tests: dict[str, OperatorTest] = {}

    @cached_property
    def hub(self) -> Hub:
        return Hub()

    @cached_property
    def tests_folder(self) -> Path:
        return self._workspace.cache / "onnx-ops" / f"{version('onnx')}-{preparing_code_digest()}"

    def operator_tests(self) -> dict[str, OperatorTest]:
        """The onnx wheel holds only the code that builds them, so they are built once and kept."""
        with self._lock:
            if not self._tests:
                with locked(self._workspace.cache / "onnx-ops.lock"):
                    if not (self.tests_folder / "index.json").exists():
                        self._build_tests()
                index = (self.tests_folder / "index.json").read_bytes()
                self._tests = msgspec.json.decode(index, type=dict[str, OperatorTest])
        return self._tests

    def _build_tests(self) -> None:
        draft = self._workspace.scratch.path / "onnx-ops"
        try:
            self._workspace.graphs.run(WriteOperatorTests(folder=draft), seconds=900, memory_bytes=2**33)
        except ModelError as error:
            raise TriageError(f"Could not build ONNX's operator tests. Reinstall onnx.\n{error.detail}") from error
        shutil.rmtree(self.tests_folder.parent, ignore_errors=True)
        self.tests_folder.parent.mkdir()
        draft.rename(self.tests_folder)

    def models(self, sources: Iterable[str]) -> list[Model]:
        """Every model of the sources, once each, in their order."""
        texts = [text for source in sources for text in _expand_list(source)]
        parsed = [parse_source(text) for text in texts]  # refuse bad ones before any work
        found: dict[str, Model] = {}
        for source in parsed:
            for model in self.resolve(source):
                other = found.setdefault(model.name, model)
                if (
                    other.source != model.source
                    and source.kind == "path"
                    and not Path(other.source).samefile(model.source)
                ):
                    raise UsageError(
                        f"{other.source} and {model.source} would both be named {model.name}. "
                        "Give a folder that holds both, or rename one's folder."
                    )
                if len(found) > MOST_MODELS:
                    raise UsageError(f"The sources hold over {MOST_MODELS:,} models. Name fewer.")
        return [model for model in found.values() if not self._settings.excludes(model.name)]

    def resolve(self, source: Source) -> list[Model]:
        if source.kind == "onnx-ops":
            return self._operator_models(source.target)
        if source.kind == "url":
            from bot.sources import web

            return [Model(source.name, source.target, *web.peek(source.target))]
        if source.kind in ("hf", "hf-export"):
            try:
                return self.pinned(source)
            except ModelError:  # the sweep asks again, and reports what the Hub says as this model's result
                return [Model(source.name, source.text, source.revision)]
        if source.kind in ("hf-top", "zoo"):
            try:
                return self._top(int(source.target)) if source.kind == "hf-top" else self._zoo(source.target)
            except ModelError as error:
                raise TriageError(f"Cannot list the Hub's models: {error}. {error.detail} Try again later.") from error
        return _local(source.target)

    def _operator_models(self, pattern: str) -> list[Model]:
        tests = self.operator_tests()
        patterns = (pattern, f"test_{pattern}") if pattern else ("*",)
        names = [pattern] if pattern in tests else [name for name in tests if any(matches(name, p) for p in patterns)]
        if not names:
            raise UsageError(f"No operator test matches {pattern!r}.{did_you_mean(pattern, tests)}")
        revision = f"onnx-{version('onnx')}"
        return [Model(f"onnx-ops/{name}", f"onnx-ops:{name}", revision, tests[name].size) for name in sorted(names)]

    def pinned(self, source: Source) -> list[Model]:
        """An export's files are known only once it has run, so it stays one model until the sweep."""
        repository = self.hub.repository(source.target, source.revision)
        if source.kind == "hf-export":
            whole = Source("hf-export", repository.name, source.file)
            return [Model(whole.name, whole.text, repository.commit, 0, repository.downloads)]
        everything = _model_files(repository)
        files = [name for name in everything if matches(name, source.file)] if source.file else everything
        files = [source.file] if source.file in repository.files else files
        if not files and source.file:
            hint = did_you_mean(source.file, everything)
            raise ModelError(f"The repository has no file {source.file}.{hint}", reason="gone")
        if not files:
            hint = f"To export it, use hf-export:{source.target}."
            raise ModelError("The repository holds no ONNX file", hint, blame="setup")
        return [_hub_model(repository, name) for name in files]

    def _top(self, count: int) -> list[Model]:
        filters, limit = self._settings.hub, self._settings.limits.model_gb * 2**30
        listed = [
            repository
            for task in filters.tasks or [None]  # type: ignore[list-item]
            for repository in self.hub.listing(count * 5 + 100, filter="onnx", gated=False, pipeline_tag=task)
        ]
        chosen: dict[str, list[Model]] = {}
        for listing in sorted(listed, key=lambda repository: -repository.downloads):
            if len(chosen) == count:
                break
            if any(map(self._wanted, (f"{listing.name}/{file}" for file in _model_files(listing)))):
                try:
                    repository = self.hub.repository(listing.name, listing.commit)
                except ModelError as error:
                    if error.blame:
                        raise
                    continue
                files = sorted(_model_files(repository), key=lambda name: (bool(_VARIANT.search(name)), name))
                models = [_hub_model(repository, name, listing.downloads) for name in files]
                if models := [model for model in models if model.size <= limit and self._wanted(model.name)]:
                    chosen[listing.name] = models[: filters.files_per_repository]
        return [model for models in chosen.values() for model in models]

    def _wanted(self, name: str) -> bool:
        include = self._settings.hub.include or ["*"]
        return any(matches(name, pattern) for pattern in include) and not self._settings.excludes(name)

    def _zoo(self, pattern: str) -> list[Model]:
        models = [
            _hub_model(repository, file)
            for repository in self.hub.listing(MOST_MODELS, author=ZOO)
            for file in _model_files(repository)
            if not pattern
            or any(matches(name, pattern) for name in (repository.name.partition("/")[2], repository.name, file))
        ]
        if not models:
            raise UsageError(f"No model of the Zoo matches {pattern!r}. Its models are at huggingface.co/{ZOO}.")
        return models


def _model_files(repository: Repository) -> list[str]:
    files = sorted(name for name in repository.files if name.lower().endswith(".onnx") and "@" not in name)
    archived = not files and repository.name.startswith(f"{ZOO}/")
    return sorted(filter(is_archive, repository.files)) if archived else files


def _hub_model(repository: Repository, file: str, downloads: int = 0) -> Model:
    """Its size counts the files that are named like its weights. Only the model itself can say for sure."""
    size = sum(size for name, size in repository.files.items() if name.startswith(file))
    name = f"{repository.name}/{file}"
    return Model(name, f"hf:{name}", repository.commit, size, downloads or repository.downloads)


def _local(text: str) -> list[Model]:
    path = Path(text).expanduser()
    if not os.path.exists(path):  # noqa: PTH110  (Path.exists raises on a name that is too long)
        if found := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207  (the pattern may be absolute)
            return [model for match in found for model in _local(match)]
        hint = did_you_mean(text.partition(":")[0], KINDS) or (
            f" For the Hub, write hf:{text}." if text.count("/") == 1 else ""
        )
        raise UsageError(f"There is no file or folder {public(text)}.{hint or ' Check the path.'}")
    root, files = (path, sorted(_model_paths(path))) if path.is_dir() else (path.parent, [path])
    if not files:
        raise UsageError(f"The folder {text} holds no .onnx or .tar.gz file. Check the path.")
    own_name = Path(os.path.abspath(root)).name  # noqa: PTH100  (resolving links would change the name)
    models = []
    for file in files:
        source = (
            str(file)
            if parse_source(str(file)).kind == "path" and not str(file).startswith(("-", "~"))
            else f"./{file}"
        )
        if source.encode(errors="replace").decode() != source:
            raise UsageError(f"The file name {source!r} is not UTF-8. Rename it.")
        models.append(Model(Path(own_name, file.relative_to(root)).as_posix(), source, size=file.stat().st_size))
    return models


def _model_paths(folder: Path) -> Iterator[Path]:
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for name in names:
            wanted = not name.startswith(".") and (name.lower().endswith(".onnx") or is_archive(name))
            if wanted and Path(parent, name).is_file():
                yield Path(parent, name)


def _expand_list(source: str) -> list[str]:
    """A text file holds one source a line. Paths are from its own folder, and a bare ORG/NAME is the Hub's."""
    if not source.lower().endswith(_LISTS) or parse_source(source).kind != "path":
        return [source]
    path, sources = Path(source).expanduser(), []
    for number, line in enumerate(read_text(path, "a model list", 16 * MB).split("\n"), 1):
        text = (
            re.sub(r"(^|\s)#.*", "", re.sub("[\ufeff\u200b\x1a]", "", line)).strip().strip(",;").strip().strip("\"'“”")
        )
        if not text:
            continue
        try:
            text = written_source(text, path.parent, bare_repositories=True)
            if parse_source(text).kind == "path":
                text = str(path.parent / Path(text.replace("\\", "/")).expanduser())
                _local(text)
        except UsageError as error:
            raise UsageError(f"{path}, line {number}: {error}") from error
        sources.append(text)
    if not sources:
        raise UsageError(f"The model list {path} names no model. Write one source a line.")
    return sources
