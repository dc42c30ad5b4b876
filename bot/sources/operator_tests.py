"""ONNX's operator tests. The onnx wheel holds only the code that builds them, so they are built once and kept."""

import shutil
import threading
from functools import cached_property
from importlib.metadata import version
from pathlib import Path

import msgspec

from bot.core.errors import ModelError, TriageError, UsageError
from bot.core.jobs.graph_jobs import WriteOperatorTests
from bot.core.jobs.prepared import OwnModel
from bot.core.names import Source, SourceKind
from bot.core.patterns import matches
from bot.core.records.results import Model
from bot.core.settings.reader import did_you_mean
from bot.core.system import activity
from bot.core.system.files import GB, locked
from bot.core.system.own_code import preparing_code_digest
from bot.core.system.seal import seal, unbroken_seal
from bot.process.workspace import Workspace

_BUILD_SECONDS = 900
_BUILD_MEMORY_BYTES = 8 * GB


class OperatorTests:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._lock = threading.Lock()
        self._index: dict[SourceKind, dict[str, OwnModel]] = {}

    @cached_property
    def folder(self) -> Path:
        return self._workspace.cache / "onnx-ops" / f"{version('onnx')}-{preparing_code_digest()}"

    @cached_property
    def revision(self) -> str:
        return f"onnx-{version('onnx')}"

    def path(self, source: Source) -> Path:
        return self.folder / source.kind / source.target / "model.onnx"

    def index(self, kind: SourceKind = "onnx-ops") -> dict[str, OwnModel]:
        """Return every test by its name, after building them if the cache has none."""
        with self._lock:
            if not self._index:
                self._index = self._load_index()
        return self._index[kind]

    def _load_index(self) -> dict[SourceKind, dict[str, OwnModel]]:
        path = self.folder / "index.json"
        with locked(self._workspace.cache / "onnx-ops.lock"):
            if not unbroken_seal(self.folder):
                with activity.doing("ONNX's operator tests", "writing them into the cache"):
                    self._build()
        return msgspec.json.decode(path.read_bytes(), type=dict[SourceKind, dict[str, OwnModel]])

    def _build(self) -> None:
        draft = self._workspace.scratch.path / "onnx-ops"
        try:
            job = WriteOperatorTests(folder=draft)
            self._workspace.graphs.run(job, seconds=_BUILD_SECONDS, memory_bytes=_BUILD_MEMORY_BYTES)
        except ModelError as error:
            raise TriageError(f"Could not build ONNX's operator tests. Reinstall onnx.\n{error.detail}") from error
        seal(draft)
        all_versions = self.folder.parent
        shutil.rmtree(all_versions, ignore_errors=True)
        all_versions.mkdir()
        draft.rename(self.folder)

    def models(self, kind: SourceKind, pattern: str) -> list[Model]:
        tests = self.index(kind)
        names = _matching_names(pattern, tests)
        if not names and _matching_names(pattern, self.index()):
            raise UsageError(f"The tests that match {pattern!r} have no input to freeze. Use onnx-ops for them.")
        if not names:
            raise UsageError(f"No operator test matches {pattern!r}.{did_you_mean(pattern, tests)}")
        models = []
        for name in sorted(names):
            source = Source(kind=kind, target=name)
            models.append(Model(name=source.name, source=source.text, revision=self.revision, size=tests[name].size))
        return models


def _matching_names(pattern: str, tests: dict[str, OwnModel]) -> list[str]:
    """List the tests that match. A pattern may leave out the leading `test_`, and an empty one matches all."""
    if pattern in tests:
        return [pattern]
    if not pattern:
        return list(tests)
    return [name for name in tests if matches(name, [pattern, f"test_{pattern}"])]
