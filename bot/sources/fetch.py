"""From a model to its files on disk, which stay there for as long as they are held."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from msgspec.structs import replace

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Generate
from bot.core.jobs.prepared import OwnModel, Prepared
from bot.core.names import OPERATOR_TEST_KINDS, Source, is_archive, is_hub_commit, parse_source
from bot.core.records.base import digest
from bot.core.records.case_list import Job
from bot.core.records.results import Model
from bot.core.system.files import GB, inside, tree_files, write_tree
from bot.process.workspace import Workspace
from bot.sources import export, url_weights
from bot.sources.catalog import Catalog
from bot.sources.contents import config_paths, file_hash, weight_names
from bot.sources.downloads import Downloader, check_model_size
from bot.sources.generated import generator_revision
from bot.sources.hub import models as hub_models
from bot.sources.local import files_to_copy
from bot.sources.store import Store, Stored

_PARENT = "parent"


@dataclass(frozen=True)
class Fetched:
    """A model on disk. `digest` covers it and its weights, and `surroundings` its test data and config files."""

    model: Model
    path: Path
    digest: str
    surroundings: str = ""
    weights: tuple[str, ...] = ()
    configs: tuple[Path, ...] = ()
    prepared: Prepared | None = None  # A model of our own comes prepared, in its own folder.
    ranged: Prepared | None = None  # see `OwnModel`


class Fetcher:
    def __init__(self, workspace: Workspace, catalog: Catalog) -> None:
        self._workspace = workspace
        self._catalog = catalog
        budget = int(workspace.settings.limits.disk_gb * GB)
        self._store = Store(root=workspace.cache / "models", budget=budget, stopping=workspace.pool.stopping)
        self._downloader = Downloader(workspace, catalog, self._store)

    def expand(self, model: Model) -> list[Model]:
        """List the files of a repository that `select` could not list, or of an export. Pin a URL's weights."""
        source = parse_source(model.source)
        if source.kind == "url":
            return [url_weights.pinned(self._workspace, model)]
        is_pinned_file = bool(source.file) and is_hub_commit(model.revision)
        if not source.on_hub or is_pinned_file:
            return [model]
        at_revision = Source(kind=source.kind, target=source.target, file=source.file, revision=model.revision)
        models = hub_models.pinned(self._catalog.hub, at_revision)
        is_whole_export = source.kind == "hf-export" and not source.file
        if is_whole_export:
            return self._exported_models(source, whole=models[0])
        return models

    def _exported_models(self, source: Source, whole: Model) -> list[Model]:
        return [
            replace(whole, name=f"{whole.name}/{file}", source=f"{whole.source}/{file}", size=size)
            for file, size in self._exported_sizes(source, whole.revision).items()
        ]

    def _exported_sizes(self, source: Source, revision: str) -> dict[str, int]:
        """The size of each ONNX file of an export. This is cached, so that listing them again needs no export."""
        cache = self._workspace.result_cache
        key = digest("sizes of export", source.target, revision, export.REQUIREMENTS)
        if known := cache.load(key, dict[str, int]):
            return known
        sizes = {}
        with self._hold_export(source, revision) as stored:
            for path in sorted(stored.path.rglob("*.onnx")):
                name = path.relative_to(stored.path).as_posix()
                sizes[name] = path.stat().st_size
        cache.store(key, sizes)
        return sizes

    @contextmanager
    def fetch(self, job: Job) -> Iterator[Fetched]:
        model = job.model
        source = parse_source(model.source)
        check_model_size(self._workspace, model.size)
        if source.kind in OPERATOR_TEST_KINDS:
            yield self._operator_test(model, source)
        elif source.kind == "fuzz":
            with self._workspace.scratch.folder() as folder:
                yield self._generated(job, int(source.revision or 0), folder)
        elif source.kind == "reproducer":
            with self._workspace.scratch.folder() as folder:
                write_tree(folder, job.files)
                yield self._describe(model, folder / "model.onnx", root=folder)
        elif source.kind == "hf-export":
            with self._hold_export(source, model.revision) as stored:
                if not (stored.path / source.file).is_file():
                    raise ModelError("The export has no such file", reason="gone")
                yield self._describe(model, stored.path / source.file, root=stored.path)
        elif source.kind == "path" and not is_archive(source.target):
            with self._hold_local(model, Path(source.target).absolute()) as fetched:
                yield fetched
        else:
            with self._hold_download(source, model) as stored:
                fetched = self._describe(model, stored.path, root=stored.folder)
                if source.kind == "url" and not is_archive(source.name):
                    url_weights.remember(self._workspace, model, fetched.weights)
                yield fetched

    @contextmanager
    def _hold_local(self, model: Model, path: Path) -> Iterator[Fetched]:
        """Hold a local model where it is, or a copy of it if its files are links into the Hub's cache."""
        root = path.parent.parent
        model_hash = self._hash(path)
        others = files_to_copy(path, weight_names(self._workspace, path, model_hash))
        if not others:
            yield self._describe(model, path, root=root)
            return
        revision = digest(model_hash, {name: self._hash(path.parent / name) for name in others})
        with self._store.hold(model.name, revision, partial(self._downloader.from_links, path, others)) as stored:
            yield self._describe(model, stored.path, root=root, found_at=path)

    def _generated(self, job: Job, seed: int, folder: Path) -> Fetched:
        write_tree(folder / _PARENT, job.files)
        parent = folder / _PARENT if job.files else None
        made = self._workspace.graphs.run(Generate(seed=seed, folder=folder, parent=parent, known=job.avoids))
        return _fetched_own_model(replace(job.model, revision=generator_revision()), folder / "model.onnx", made)

    def _operator_test(self, model: Model, source: Source) -> Fetched:
        if self._catalog.needs_other_onnx(model):
            detail = f"It was selected with {model.revision}. Give the runner a newer Python."
            raise ModelError("This runner's version of onnx has no such test", detail, blame="infrastructure")
        tests = self._catalog.operator_tests
        test = tests.index(source.kind).get(source.target)
        if test is None:
            raise ModelError("This version of onnx has no such test", reason="gone")
        return _fetched_own_model(replace(model, revision=tests.revision), tests.path(source), test)

    def _hold_export(self, source: Source, revision: str) -> AbstractContextManager[Stored]:
        fill = partial(self._downloader.from_export, source, revision)
        return self._store.hold(f"export/{source.target}", digest(revision, export.REQUIREMENTS), fill)

    def _hold_download(self, source: Source, model: Model) -> AbstractContextManager[Stored]:
        revision = model.revision
        if source.kind == "path":
            revision = self._hash(Path(source.target))
        return self._store.hold(name=model.name, revision=revision, fill=partial(self._download, source, model))

    def _download(self, source: Source, model: Model, folder: Path) -> Path:
        """Put the model's files in `folder`, and return the path of the model itself."""
        if source.kind == "path":
            return self._downloader.from_archive(Path(source.target), folder)
        if source.kind == "hf":
            return self._downloader.from_hub(source, model.revision, folder)
        return self._downloader.from_url(source.target, folder)

    def _describe(self, model: Model, path: Path, root: Path, found_at: Path | None = None) -> Fetched:
        """Measure and hash the model at `path`. Config files are sought from where it was found up to `root`."""
        model_hash = self._hash(path)
        weights = weight_names(self._workspace, path, model_hash)
        weight_files = _existing_files(path.parent, weights)
        size = sum(file.stat().st_size for file in (path, *weight_files))
        check_model_size(self._workspace, size)
        weight_hashes = [self._hash(file) for file in weight_files]
        whole_digest = digest(model_hash, weight_hashes)
        configs = [file for file in config_paths(found_at or path, root) if file.is_file()]
        surroundings = [*configs, *_test_data_files(path.parent)]
        return Fetched(
            model=replace(model, revision=model.revision or whole_digest, size=size),
            path=path,
            digest=whole_digest,
            surroundings=digest([(file.name, self._hash(file)) for file in surroundings]),
            weights=tuple(weights),
            configs=tuple(configs),
        )

    def _hash(self, path: Path) -> str:
        return file_hash(self._workspace, path)


def _fetched_own_model(model: Model, path: Path, made: OwnModel) -> Fetched:
    sized = replace(model, size=made.size)
    return Fetched(model=sized, path=path, digest=made.digest, prepared=made.prepared, ranged=made.ranged)


def _existing_files(folder: Path, names: list[str]) -> list[Path]:
    files = [inside(folder, name) for name in names]
    return [file for file in files if file is not None and file.is_file()]


def _test_data_files(folder: Path) -> list[Path]:
    return [file for data_set in sorted(folder.glob("test_data_set_*")) for file in tree_files(data_set)]
