"""Reusing the results of earlier sweeps on this machine."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version

import msgspec
from msgspec.structs import replace

from bot.core.cases import CaseKey, Lane, Variant
from bot.core.records.base import Record, digest
from bot.core.records.case_list import Job
from bot.core.records.results import Override, Result
from bot.core.result_cache import ResultCache
from bot.core.settings.schema import Settings
from bot.core.system.files import Files
from bot.core.system.own_code import all_code_digest
from bot.process.workspace import Workspace
from bot.results.folder import Folder
from bot.sweep.machine.runtimes import Runtime
from bot.sweep.options import Options


@dataclass(frozen=True, kw_only=True)
class Reusable:
    """What is kept beside a result, so that a later sweep can tell whether to reuse it."""

    key: str
    fingerprint: str
    diagnosed: bool  # diagnosis was on, looked for a reproducer, and had its turn


class CachedResult(Record, frozen=True):
    result: Result
    fingerprint: str = ""
    diagnosed: bool = False
    log: str = ""
    reproducer: Files = {}


class Reuse:
    def __init__(
        self,
        workspace: Workspace,
        runtimes: Sequence[Runtime],
        baselines: Mapping[Lane, Runtime],
        options: Options,
        *,
        allowed: bool,
    ) -> None:
        self._cache = workspace.result_cache
        self._allowed = allowed
        self._baselines = baselines
        self._needs_diagnosis = options.diagnose
        self._conditions = _conditions(workspace.settings, options)
        self._runtimes = {runtime.lane: runtime.identity for runtime in runtimes}

    def key(self, case: CaseKey, content: str, override: Override) -> str:
        return digest("result", self._conditions, str(case), content, self._runtimes[case.lane], override)

    def find(self, job: Job, variant: Variant, key: str) -> CachedResult | None:
        if job.fresh or not self._allowed:
            return None
        cached = self._cache.load(key, CachedResult)
        if cached is None:
            return None
        may_be_compilers = cached.result.blame == "compiler" or cached.result.reason == "inconclusive"
        if self._needs_diagnosis and may_be_compilers and not cached.diagnosed:
            return None
        if not self._has_baseline_run(cached):
            return None
        # An open issue can be closed only by a fresh run, so whatever might close one is run afresh.
        awaited = job.open_fingerprints.get(str(variant))
        if awaited is not None and cached.fingerprint not in awaited:
            return None
        return cached

    def _has_baseline_run(self, cached: CachedResult) -> bool:
        """Whether the result's reproducer, if it has one, ran on this sweep's baseline, or on none if there is none."""
        baseline = self._baselines.get(cached.result.lane)
        run = cached.result.baseline
        return not cached.reproducer or (run.build if run else None) == (baseline.build if baseline else None)


def keep_for_reuse(cache: ResultCache, folder: Folder, results: Iterable[tuple[Reusable, Result]]) -> None:
    def entries() -> Iterator[tuple[str, bytes]]:
        for reusable, result in results:
            cached = CachedResult(result=result, fingerprint=reusable.fingerprint, diagnosed=reusable.diagnosed)
            if result.status == "fail":
                cached = replace(cached, log=folder.log(result), reproducer=folder.reproducer(result))
            yield reusable.key, msgspec.msgpack.encode(cached)

    cache.put_all(entries())


def _conditions(settings: Settings, options: Options) -> str:
    """A hash of everything but the model and the build that can change a result."""
    limits_of_a_case = replace(
        settings.limits,
        disk_gb=1,
        sweep_minutes=None,
        diagnose_minutes=1,
        rest_minutes=1,
        network_seconds=1,
        download_minutes=1,
    )
    return digest(
        all_code_digest(),
        version("onnx"),
        version("onnxruntime"),
        limits_of_a_case,
        settings.tolerances,
        settings.sizes,
        settings.gpu_checks,
        settings.rules,
        settings.switches,
        settings.runtimes,
        options.until,
    )
