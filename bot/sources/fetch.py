"""From a model to its files on disk, which stay there for as long as they are held."""

import posixpath
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, urlsplit

import msgspec
from msgspec.structs import replace

from bot.core.console import human_size
from bot.core.errors import ModelError, disk_full, is_disk_full
from bot.core.files import inside, tree_files, tree_size, write_tree
from bot.core.graph_jobs import ListWeights
from bot.core.locks import locked
from bot.core.model_files import config_paths
from bot.core.names import Source, is_archive, parse_source
from bot.core.prepared import Prepared
from bot.core.records import Job, Model, digest
from bot.process.workspace import Workspace
from bot.sources import export
from bot.sources.catalog import Catalog
from bot.sources.hub import Repository
from bot.sources.store import Store

_COMPLETE = ".complete"  # holds the model's path, once everything that it needs is there


@dataclass(frozen=True)
class Fetched:
    """`digest` covers the model and its weights. `surroundings` covers its test data and config files."""

    model: Model
    path: Path
    digest: str
    surroundings: str = ""
    weights: tuple[str, ...] = ()
    configs: tuple[Path, ...] = ()
    prepared: Prepared | None = None  # an operator test comes prepared, in its own folder


class Fetcher:
    def __init__(self, workspace: Workspace, catalog: Catalog) -> None:
        self._workspace, self._catalog, limits = workspace, catalog, workspace.settings.limits
        self._store = Store(workspace.cache / "models", int(limits.disk_gb * 2**30), workspace.pool.stopping)
        self._largest = limits.model_gb * 2**30

    def expand(self, model: Model) -> list[Model]:
        """The files of a repository that `select` could not list, or of an export."""
        source = parse_source(model.source)
        if source.kind not in ("hf", "hf-export") or (source.file and re.fullmatch("[0-9a-f]{40}", model.revision)):
            return [model]
        models = self._catalog.pinned(Source(source.kind, source.target, source.file, model.revision))
        if source.kind == "hf" or source.file:
            return models
        whole = models[0]
        key = digest("export", source.target, whole.revision, export.REQUIREMENTS)
        if not (listing := self._workspace.result_cache.get(key)):
            with self._exported(source, whole.revision) as folder:
                files = {
                    path.relative_to(folder).as_posix(): path.stat().st_size for path in sorted(folder.rglob("*.onnx"))
                }
            self._workspace.result_cache.put(key, listing := msgspec.json.encode(files))
        return [
            replace(whole, name=f"{whole.name}/{file}", source=f"{whole.source}/{file}", size=size)
            for file, size in msgspec.json.decode(listing, type=dict[str, int]).items()
        ]

    @contextmanager
    def fetch(self, job: Job) -> Iterator[Fetched]:
        model, source = job.model, parse_source(job.model.source)
        self._check_size(model.size)
        if source.kind == "onnx-ops":
            if (test := self._catalog.operator_tests().get(source.target)) is None:
                raise ModelError("This version of onnx has no such test", reason="gone")
            yield Fetched(
                model, self._catalog.tests_folder / source.target / "model.onnx", test.digest, prepared=test.prepared
            )
        elif source.kind == "reproducer":
            with self._workspace.scratch.folder() as folder:
                write_tree(folder, job.files)
                yield self._survey(model, folder / "model.onnx", folder)
        elif source.kind == "hf-export":
            with self._exported(source, model.revision) as folder:
                yield self._survey(model, folder / source.file, folder)
        elif source.kind == "path" and not is_archive(source.target):
            path = Path(source.target).absolute()
            yield self._survey(model, path, path.parent.parent)
        else:
            revision = model.revision if source.kind != "path" else self._survey_file(Path(source.target))
            with self._filled(model.name, revision, lambda folder: self._bring(source, model, folder)) as (
                folder,
                path,
            ):
                yield self._survey(model, path, folder)

    def _check_size(self, size: int) -> None:
        if size > self._largest:
            raise ModelError(f"At {human_size(size)} it is over limits.model-gb", reason="too-large")

    @contextmanager
    def _filled(self, name: str, revision: str, fill: Callable[[Path], Path]) -> Iterator[tuple[Path, Path]]:
        """A folder of the store, filled unless it is complete. With no revision, nothing says that it still is."""
        with self._store.hold(name, revision) as folder:
            if not revision or not (folder / _COMPLETE).exists():
                with self._store.growing, locked(folder / ".lock"):
                    if not revision or not (folder / _COMPLETE).exists():
                        self._fill(folder, fill)
            yield folder / "files", folder / (folder / _COMPLETE).read_text()

    def _fill(self, folder: Path, fill: Callable[[Path], Path]) -> None:
        try:
            shutil.rmtree(folder / "files", ignore_errors=True)
            (folder / "files").mkdir()
            (folder / _COMPLETE).write_text(str(fill(folder / "files").relative_to(folder)))
        except BaseException as error:
            shutil.rmtree(folder / "files", ignore_errors=True)
            (folder / _COMPLETE).unlink(missing_ok=True)
            if is_disk_full(error):
                raise disk_full(folder.parent) from error
            raise

    def _room(self, files: Path, more: int) -> None:
        self._check_size(tree_size(files) + more)
        self._store.make_room(files.parent, more)

    def _bring(self, source: Source, model: Model, folder: Path) -> Path:
        from bot.sources import web

        def room(more: int) -> None:
            self._room(folder, more)

        if source.kind == "path":
            return web.unpack(Path(source.target), folder, room)
        if source.kind == "hf":
            repository = self._catalog.hub.repository(source.target, model.revision)
            if source.file not in repository.files:
                raise ModelError("The repository no longer has this file", reason="gone")
            path = folder / source.file
            near = {file.relative_to(folder).as_posix() for file in config_paths(path, folder)}
            data = posixpath.join(posixpath.dirname(source.file), "test_data_set_")
            self._download(
                repository, [source.file, *(n for n in repository.files if n in near or n.startswith(data))], folder
            )
        else:
            url = urlsplit(source.target)
            path = folder / ("model.tar.gz" if is_archive(url.path) else "model.onnx")
            web.download(source.target, path, room)
        if is_archive(path.name):
            unpacked = web.unpack(path, folder / "unpacked", room)
            path.unlink()
            return unpacked
        weights = self._weights(path, self._survey_file(path))
        if source.kind == "hf":
            names = [posixpath.join(posixpath.dirname(source.file), name) for name in weights]
            self._download(repository, [name for name in names if name in repository.files], folder)
        for name in weights if source.kind == "url" else ():
            beside = url._replace(path=posixpath.join(posixpath.dirname(url.path), quote(name))).geturl()
            try:
                web.download(beside, folder / name, room)
            except ModelError as error:
                if error.reason != "gone":  # a missing file is the model's fault, which preparing it will say
                    raise
        return path

    def _download(self, repository: Repository, names: list[str], folder: Path) -> None:
        names = [name for name in names if inside(folder, name)]
        if names:
            self._room(folder, sum(self._catalog.hub.size(repository, name) for name in names))
        for name in names:
            self._catalog.hub.download(repository, name, folder)

    @contextmanager
    def _exported(self, source: Source, revision: str) -> Iterator[Path]:
        def fill(folder: Path) -> Path:
            repository = self._catalog.hub.repository(source.target, revision)
            names = export.wanted_files(repository)
            if not any(name.endswith(".safetensors") for name in names):
                raise ModelError(
                    "The repository has no safetensors weights", "Pickles are never loaded.", blame="model"
                )
            self._download(repository, names, folder / "snapshot")
            self._room(folder, tree_size(folder))
            export.export(self._workspace, repository, folder / "snapshot", folder / "onnx")
            shutil.rmtree(folder / "snapshot")
            self._store.make_room(folder.parent, 0)
            return folder / "onnx"

        with self._filled(f"export/{source.target}", digest(revision, export.REQUIREMENTS), fill) as (_, folder):
            yield folder

    def _survey_file(self, path: Path) -> str:
        try:
            return self._workspace.result_cache.hash_file(path)
        except (FileNotFoundError, NotADirectoryError) as error:
            raise ModelError("The file is no longer there", reason="gone") from error
        except OSError as error:
            raise ModelError("The file cannot be read", f"{path}: {error.strerror}", blame="infrastructure") from error

    def _weights(self, path: Path, content: str) -> list[str]:
        key = digest("weights", content)
        if not (known := self._workspace.result_cache.get(key)):
            self._workspace.result_cache.put(
                key, known := msgspec.json.encode(self._workspace.graphs.run(ListWeights(model=path)))
            )
        return msgspec.json.decode(known, type=list[str])

    def _survey(self, model: Model, path: Path, root: Path) -> Fetched:
        content = self._survey_file(path)
        weights = self._weights(path, content)
        files = [file for name in weights if (file := inside(path.parent, name)) and file.is_file()]
        self._check_size(size := sum(file.stat().st_size for file in (path, *files)))
        whole = digest(content, list(map(self._survey_file, files)))
        configs = [file for file in config_paths(path, root) if file.is_file()]
        data = [file for folder in sorted(path.parent.glob("test_data_set_*")) for file in tree_files(folder)]
        surroundings = digest([(file.name, self._survey_file(file)) for file in (*configs, *data)])
        model = replace(model, revision=model.revision or whole, size=size)
        return Fetched(model, path, whole, surroundings, tuple(weights), tuple(configs))
