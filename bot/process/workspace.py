"""The caches, scratch folder and processes that one command uses on this machine."""

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from bot.core.result_cache import ResultCache
from bot.core.settings.schema import Settings
from bot.core.system.files import cache_folder
from bot.core.system.scratch import Scratch
from bot.process.graph_runner import GraphRunner
from bot.process.pool import ProcessPool


@dataclass(frozen=True, kw_only=True)
class Workspace:
    settings: Settings
    cache: Path
    scratch: Scratch
    result_cache: ResultCache
    pool: ProcessPool
    graphs: GraphRunner


@contextmanager
def open_workspace(settings: Settings) -> Iterator[Workspace]:
    cache = cache_folder()
    with ExitStack() as held:
        scratch = held.enter_context(closing(Scratch(cache)))
        result_cache = held.enter_context(closing(ResultCache(cache)))
        pool = held.enter_context(closing(ProcessPool(settings.limits, scratch.path)))
        yield Workspace(
            settings=settings,
            cache=cache,
            scratch=scratch,
            result_cache=result_cache,
            pool=pool,
            graphs=GraphRunner(pool, settings.limits, cache),
        )
