"""The clone, the builder and the limits that all work on one repository's commits shares."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bot.core.backends import BACKENDS
from bot.core.errors import BackendUnusableError
from bot.core.settings.schema import RuntimeSettings, Settings
from bot.core.system.files import cache_folder
from bot.core.system.scratch import Scratch
from bot.fixes.builder import BuildError, CommitBuilder
from bot.fixes.repository import Clone


@dataclass(frozen=True, kw_only=True)
class BuildSite:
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
            runtimes = dict(self.settings.runtimes)
            for name, traits in BACKENDS.items():
                if traits.part:
                    runtimes[name] = replace(runtimes.get(name, RuntimeSettings()), prefix=str(prefix), commit=commit)
            try:
                yield replace(self.settings, runtimes=runtimes)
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
