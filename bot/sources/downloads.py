"""Filling a folder of the store with a model and all that it needs, within the limits on size."""

import posixpath
import shutil
import threading
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from bot.core.errors import ModelError
from bot.core.names import Source, is_archive
from bot.core.system.console import human_size
from bot.core.system.files import GB, inside, tree_size
from bot.process.workspace import Workspace
from bot.sources import export, url_weights
from bot.sources.catalog import Catalog
from bot.sources.contents import config_paths, file_hash, weight_names
from bot.sources.hub.api import HubRepository
from bot.sources.store import Store


def check_model_size(workspace: Workspace, size: int) -> None:
    if size > workspace.settings.limits.model_gb * GB:
        raise ModelError(f"At {human_size(size)} it is over limits.model-gb", reason="too-large")


class Downloader:
    """Each public method fills `folder`, and returns the path of what is to be tested in it."""

    def __init__(self, workspace: Workspace, catalog: Catalog, store: Store) -> None:
        self._workspace = workspace
        self._catalog = catalog
        self._store = store
        self._exporting = threading.Lock()  # Each export takes much of the machine's memory.

    def from_archive(self, archive: Path, folder: Path) -> Path:
        from bot.sources import web

        return web.unpack(archive, folder, partial(self._make_room, folder))

    def from_links(self, model: Path, others: list[str], folder: Path) -> Path:
        """Copy a model and the files beside it, since onnx reads no weights through a link, soft or hard."""
        names = [model.name, *others]
        self._make_room(folder, sum((model.parent / name).stat().st_size for name in names))
        for name in names:
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(model.parent / name, folder / name)
        return folder / model.name

    def from_hub(self, source: Source, revision: str, folder: Path) -> Path:
        repository = self._catalog.hub.repository(source.target, revision)
        if source.file not in repository.files:
            raise ModelError("The repository no longer has this file", reason="gone")
        names = [source.file, *_configs_and_test_data(repository, source.file, folder)]
        self._download_from_hub(repository, names, folder)
        path = folder / source.file
        if is_archive(path.name):
            return self._unpack_in_place(path, folder)
        weights = [_beside(source.file, name) for name in self._weight_names(path)]
        available = [name for name in weights if name in repository.files]
        self._download_from_hub(repository, available, folder)
        return path

    def from_url(self, url: str, folder: Path) -> Path:
        from bot.sources import web

        limits = self._workspace.settings.limits
        download = partial(web.download, make_room=partial(self._make_room, folder), limits=limits)
        if is_archive(urlsplit(url).path):
            archive = folder / "model.tar.gz"
            download(url, archive)
            return self._unpack_in_place(archive, folder)
        path = folder / "model.onnx"
        download(url, path)
        for name in self._weight_names(path):
            try:
                download(url_weights.address_of(url, name), folder / name)
            except ModelError as error:
                # A missing file is the model's fault, which preparing it will say.
                if error.reason != "gone":
                    raise
        return path

    def from_export(self, source: Source, revision: str, folder: Path) -> Path:
        """Export a repository, and return the folder of the export, since it may hold several models."""
        repository = self._catalog.hub.repository(source.target, revision)
        names = export.wanted_files(repository)
        if not any(name.endswith(".safetensors") for name in names):
            raise ModelError("The repository has no safetensors weights", "Pickles are never loaded.", blame="model")
        snapshot = folder / "snapshot"
        exported = folder / "onnx"
        self._download_from_hub(repository, names, snapshot)
        self._make_room(folder, tree_size(folder))  # The export is about as large as the snapshot.
        with self._exporting:
            export.export(self._workspace, repository, snapshot, exported)
        shutil.rmtree(snapshot)
        self._store.make_room(folder.parent, 0)
        return exported

    def _download_from_hub(self, repository: HubRepository, names: list[str], folder: Path) -> None:
        hub = self._catalog.hub
        safe_names = [name for name in names if inside(folder, name)]
        if not safe_names:
            return
        size = sum(hub.size(repository, name) for name in safe_names)
        self._make_room(folder, size)
        for name in safe_names:
            hub.download(repository, name, folder)

    def _unpack_in_place(self, archive: Path, folder: Path) -> Path:
        from bot.sources import web

        path = web.unpack(archive, folder / "unpacked", partial(self._make_room, folder))
        archive.unlink()
        return path

    def _weight_names(self, path: Path) -> list[str]:
        return weight_names(self._workspace, path, file_hash(self._workspace, path))

    def _make_room(self, folder: Path, more: int) -> None:
        check_model_size(self._workspace, tree_size(folder) + more)
        self._store.make_room(folder.parent, more)


def _configs_and_test_data(repository: HubRepository, file: str, folder: Path) -> list[str]:
    configs = {path.relative_to(folder).as_posix() for path in config_paths(folder / file, folder)}
    test_data_prefix = _beside(file, "test_data_set_")
    return [name for name in repository.files if name in configs or name.startswith(test_data_prefix)]


def _beside(file: str, name: str) -> str:
    return posixpath.join(posixpath.dirname(file), name)
