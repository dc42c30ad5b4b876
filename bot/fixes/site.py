"""What all work on the commits of one repository shares."""

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.core.settings.schema import Settings
from bot.core.system.files import cache_folder
from bot.core.system.scratch import Scratch
from bot.fixes.builder import Builder
from bot.fixes.repository import Repository


@dataclass(frozen=True, kw_only=True)
class BuildSite:
    repository: Repository
    builder: Builder
    settings: Settings
    cache: Path
    archs: Sequence[str]
    deadline: float  # of `time.monotonic`; no step of a bisection starts after it


@contextmanager
def open_site(source: Path, settings: Settings, archs: Sequence[str], minutes: float | None) -> Iterator[BuildSite]:
    cache = cache_folder()
    with closing(Scratch(cache)) as scratch, scratch.folder() as work:
        repository = Repository(source, work)
        yield BuildSite(
            repository=repository,
            builder=Builder(repository, settings.build, cache),
            settings=settings,
            cache=cache,
            archs=archs,
            deadline=time.monotonic() + (minutes or math.inf) * 60,
        )
