"""Building commits of MIGraphX, each once, under a disk budget."""

import math
import os
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from bot.core.errors import BackendUnusableError, ModelError, TriageError, UsageError, disk_full
from bot.core.migraphx.variables import is_secret
from bot.core.settings.schema import BuildSettings, RuntimeSettings, Settings
from bot.core.system.console import say
from bot.core.system.files import GB, cache_folder
from bot.core.system.scratch import Scratch
from bot.core.system.secrets import redact
from bot.fixes.repository import Clone
from bot.sources.store import Store
from bot.sweep.machine.launches import with_build

# When our end of the pipe closes, however that comes about, the command and all that it started are killed.
_WITH_WATCHDOG = 'exec 3<&0 </dev/null; (read -r _ <&3; kill -KILL 0) & exec bash -eo pipefail -c "$0" 3<&-'
_WORKFLOW_VARIABLE = re.compile(r"(?:GITHUB|ACTIONS|TRIAGE|GIT_CONFIG)_\w+|GIT_(?:DIR|WORK_TREE|INDEX_FILE)")
_QUOTED_BYTES = 3000


class BuildError(Exception):
    """The commit does not build, or what it built does not work. The message ends with what was printed."""

    @property
    def error_line(self) -> str:
        """The first line that names an error, or else the last, which is most often only make's."""
        lines = str(self).splitlines()
        return next((line for line in lines if "error:" in line.lower()), lines[-1])


class CommitBuilder:
    def __init__(self, repository: Clone, settings: BuildSettings, cache: Path) -> None:
        if not settings.command:
            raise UsageError("No command builds MIGraphX. Give --build, or set build.command.")
        self._repository = repository
        self._settings = settings
        self._store = _store_of_builds(settings, cache)

    @contextmanager
    def prefix(self, commit: str) -> Iterator[Path]:
        """Yield the folder that holds a commit's build. Hold one at a time: room is made by removing other builds."""
        with self._store.hold(self._settings.command, commit, partial(self._build, commit)) as stored:
            yield stored.path

    def _build(self, commit: str, prefix: Path) -> Path:
        say(f"Building {commit[:12]} ...")
        self._repository.check_out(commit)
        self._run(prefix)
        if not any(prefix.iterdir()):
            raise BuildError("The command put nothing into $PREFIX.")
        try:
            self._store.make_room(prefix.parent, 0)
        except ModelError as error:
            raise TriageError("One build is larger than build.disk-gb. Raise that.") from error
        return prefix

    def _run(self, prefix: Path) -> None:
        with tempfile.TemporaryFile() as log:
            with subprocess.Popen(
                ["bash", "-c", _WITH_WATCHDOG, self._settings.command],
                cwd=self._repository.work,
                env=_environment() | {"PREFIX": str(prefix)},
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            ) as process:
                try:
                    problem = "The command failed." if process.wait(self._settings.minutes * 60) else ""
                except subprocess.TimeoutExpired:
                    problem = "The command took longer than build.minutes."
            log.seek(max(log.seek(0, os.SEEK_END) - _QUOTED_BYTES, 0))
            printed = redact(log.read().decode(errors="replace")).strip()
        if problem and "No space left on device" in printed:
            raise disk_full(prefix)
        if problem:
            raise BuildError(f"{problem}\n{printed}".strip())


def _store_of_builds(settings: BuildSettings, cache: Path) -> Store:
    return Store(root=cache / "builds", budget=int(settings.disk_gb * GB), stopping=threading.Event())


@contextmanager
def earlier_build(settings: BuildSettings, commit: str) -> Iterator[Path]:
    """Yield the prefix of a commit that the bot has built on this machine, and keep it from being removed."""

    def refuse(_: Path) -> Path:
        raise UsageError(f"The baseline {commit} has not been built here with build.command. Name a build's prefix.")

    with _store_of_builds(settings, cache_folder()).hold(settings.command, commit, refuse) as stored:
        yield stored.path


def _environment() -> dict[str, str]:
    return {
        name: text
        for name, text in os.environ.items()
        if not is_secret(name) and not _WORKFLOW_VARIABLE.fullmatch(name)
    }


@dataclass(frozen=True, kw_only=True)
class BuildSite:
    """The clone, the builder and the limits that all work on one repository's commits shares."""

    repository: Clone
    builder: CommitBuilder
    settings: Settings
    cache: Path
    archs: Sequence[str]
    deadline: float  # of `time.monotonic`; no step of a bisection starts after it

    @contextmanager
    def on_commit(self, commit: str) -> Iterator[Settings]:
        """Build a commit, and yield settings under which the backends use it. Raises BuildError if it is unusable."""
        with self.builder.prefix(commit) as prefix:
            try:
                yield with_build(self.settings, RuntimeSettings(prefix=str(prefix), commit=commit))
            except BackendUnusableError as error:
                raise BuildError(error.problem.replace(str(prefix), "$PREFIX")) from error


@contextmanager
def open_site(source: Path, settings: Settings, archs: Sequence[str], minutes: float | None) -> Iterator[BuildSite]:
    cache = cache_folder()
    with closing(Scratch(cache)) as scratch, scratch.folder() as work:
        repository = Clone(source, work)
        yield BuildSite(
            repository=repository,
            builder=CommitBuilder(repository, settings.build, cache),
            settings=settings,
            cache=cache,
            archs=archs,
            deadline=time.monotonic() + (minutes or math.inf) * 60,
        )
