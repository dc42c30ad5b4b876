"""One model through all its cases: reuse earlier results, and fetch and prepare the model for the rest."""

import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from bot.core.backends import BACKENDS, REFERENCE_TARGET
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Prepare
from bot.core.jobs.prepared import RANGED_FOLDER, Prepared
from bot.core.records.case_list import Job, Request
from bot.core.records.results import Model, Override, Result
from bot.core.system import activity
from bot.core.terms import DOING
from bot.process.workspace import Workspace
from bot.sources.fetch import Fetched, Fetcher
from bot.sweep import verdict as verdicts
from bot.sweep.guidance.guide import Guide
from bot.sweep.machine.runtimes import Runtime
from bot.sweep.options import Options
from bot.sweep.plan.reuse import Reuse
from bot.sweep.recording import Recorder
from bot.sweep.testing.budget import Deadline, DiagnosisBudget
from bot.sweep.testing.case import CaseTester, Examination
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.testing.result_maker import ResultMaker, reused
from bot.sweep.verdict import Verdict

_SPOILT = f"It fails on {REFERENCE_TARGET.name} already."

ReuseKeys = dict[CaseKey, str]  # the cases that are still to run


class _Sizes(NamedTuple):
    dynamic: bool
    realistic: bool


@dataclass(frozen=True, kw_only=True)
class _FetchedJob:
    job: Job
    urgency: int
    override: Override
    fetched: Fetched
    fetch_seconds: float
    examined: list[Examination] = field(default_factory=list)  # its cases so far

    def is_spoilt_for(self, case: CaseKey) -> bool:
        """Whether it is a generated model that the CPU target fails on. A slower backend would only repeat that."""
        if self.fetched.model.kind != "generated" or self.job.also or not BACKENDS[case.variant.backend].is_migraphx:
            return False
        if case.variant.dynamic:  # the GPU target makes a static program for each size, and so goes another way
            return False
        as_on_ref = Variant(REFERENCE_TARGET.name, case.variant.precision)
        return any(found.result.variant == as_on_ref and found.result.blame == "compiler" for found in self.examined)


@dataclass(frozen=True, kw_only=True)
class FailingCase:
    """A real model's case that the compiler fails on, and whose result has been recorded."""

    job: Job
    result: Result
    line: int  # the position of its result
    reuse_key: str
    examination: Examination | None = None  # None if the result was reused


@dataclass(frozen=True, kw_only=True)
class ModelTester:
    workspace: Workspace
    options: Options
    request: Request | None
    runtimes: Mapping[Lane, Runtime]
    deadline: Deadline
    fetcher: Fetcher
    reuse: Reuse
    budget: DiagnosisBudget
    guide: Guide
    cases: CaseTester
    results: ResultMaker
    recorder: Recorder
    failing: list[FailingCase] = field(default_factory=list)  # so far, if their rest is to be tested

    def record_all(self, model: Model, cases: Iterable[CaseKey], verdict: Verdict) -> None:
        for case in cases:
            self.recorder.add(self.results.of_model(model, case, verdict), verdict.log, {})

    def test(self, job: Job, cases: Sequence[CaseKey], urgency: int) -> None:
        model = job.model
        override = self._override(model)
        keys: ReuseKeys = {}
        if model.revision:  # a pinned model needs no download to be known
            keys = self._reuse_results(job, cases, model.revision, override)
            cases = list(keys)
        if not cases:
            return
        if self.deadline.passed:
            self.record_all(model, cases, verdicts.skipped("fetch", "not-run"))
            return
        with ExitStack() as held:
            started = time.monotonic()
            try:
                fetched = held.enter_context(self.fetcher.fetch(job))
            except ModelError as problem:
                self.record_all(model, cases, verdicts.of_problem(problem, "fetch"))
                return
            seconds = time.monotonic() - started
            if not model.revision:
                keys = self._reuse_results(job, cases, fetched.digest + fetched.surroundings, override)
            work = _FetchedJob(job=job, urgency=urgency, override=override, fetched=fetched, fetch_seconds=seconds)
            self._test_fetched(work, keys)

    def _reuse_results(self, job: Job, cases: Sequence[CaseKey], content: str, override: Override) -> ReuseKeys:
        to_run = {}
        for case in cases:
            key = self.reuse.key(case, content, override)
            cached = self.reuse.find(job, case.variant, key)
            if cached is None:
                to_run[case] = key
                continue
            self.budget.note(cached.fingerprint, cached.result.size, cached.result.diagnosis)
            result = reused(cached.result, job.model)
            line = self.recorder.add(result, cached.log, cached.reproducer)
            self._note(FailingCase(job=job, result=result, line=line, reuse_key=key))
        return to_run

    def _note(self, case: FailingCase) -> None:
        if self.options.tests_rest and case.result.may_hide_defects and not case.result.trial:
            self.failing.append(case)

    @contextmanager
    def ready_again(self, job: Job, case: CaseKey, urgency: int) -> Iterator[ReadyCase]:
        """Fetch and prepare a case that has been tested before. Raises ModelError if that fails now."""
        with self.fetcher.fetch(job) as fetched:
            override = self._override(job.model)
            work = _FetchedJob(job=job, urgency=urgency, override=override, fetched=fetched, fetch_seconds=0)
            with self._prepared(work, self._sizes_of(case.variant)) as (prepared, data):
                yield self._ready(work, case, prepared, data)

    def _ready(self, work: _FetchedJob, case: CaseKey, prepared: Prepared, data: Path) -> ReadyCase:
        return ReadyCase(
            urgency=work.urgency,
            variant=case.variant,
            runtime=self.runtimes[case.lane],
            fetched=work.fetched,
            prepared=prepared,
            data=data,
            override=work.override,
            job=work.job,
            asks_for_checks=self.workspace.settings.gpu_checks,
        )

    def _test_fetched(self, work: _FetchedJob, keys: ReuseKeys) -> None:
        if self.options.until == "fetch":
            self.record_all(work.fetched.model, keys, verdicts.passed("fetch"))
            return
        groups: dict[_Sizes, ReuseKeys] = defaultdict(dict)
        for case, key in keys.items():
            groups[self._sizes_of(case.variant)][case] = key
        for sizes, group in sorted(groups.items()):
            self._test_group(work, group, sizes)
        examined = work.examined
        if work.fetched.model.kind == "generated":
            self.guide.note(
                work.fetched,
                {feature for found in examined for feature in found.reached.features},
                seconds=sum(found.result.backend_seconds for found in examined),
                passed=all(found.result.status != "fail" for found in examined),
            )

    def _test_group(self, work: _FetchedJob, keys: ReuseKeys, sizes: _Sizes) -> None:
        """Test the cases that share one set of inputs, and so one run of the reference."""
        with ExitStack() as held:
            started = time.monotonic()
            activity.enter(DOING["inputs"])
            try:
                prepared, data = held.enter_context(self._prepared(work, sizes))
            except ModelError as problem:
                self.record_all(work.fetched.model, keys, verdicts.of_problem(problem, "inputs"))
                return
            seconds = {"fetch": work.fetch_seconds, "inputs": time.monotonic() - started}
            if self.options.on_prepared:
                self.options.on_prepared(work.fetched, data)
            if work.fetched.model.kind == "real" and prepared.checked:
                self.guide.take_pieces(work.fetched, data)
            for case, key in keys.items():
                if work.is_spoilt_for(case):
                    self.record_all(work.fetched.model, [case], verdicts.skipped("parse", "inconclusive", _SPOILT))
                    continue
                ready = self._ready(work, case, prepared, data)
                with activity.doing(str(case), "waiting for its turn"):
                    found, line = self.cases.test(ready, reuse_key=key, seconds=seconds)
                self._note(FailingCase(job=work.job, result=found.result, line=line, reuse_key=key, examination=found))
                seconds = {}  # the first case bears the shared time
                work.examined.append(found)

    @contextmanager
    def _prepared(self, work: _FetchedJob, sizes: _Sizes) -> Iterator[tuple[Prepared, Path]]:
        """Prepare the model, and yield what is known of its inputs with the folder that holds them."""
        fetched = work.fetched
        own = fetched.ranged if sizes.dynamic else fetched.prepared
        if own and not work.override.changes_inputs:
            yield own, fetched.path.parent / (RANGED_FOLDER if sizes.dynamic else "")
            return
        with self.workspace.scratch.folder() as data:
            job = Prepare(
                model=fetched.path,
                configs=fetched.configs,
                data=data,
                override=work.override,
                realistic=sizes.realistic,
                dynamic=sizes.dynamic,
                seconds=self.workspace.graphs.usual_seconds,
            )
            yield self.workspace.graphs.run(job), data

    def _override(self, model: Model) -> Override:
        if model.kind == "reproducer":
            return Override()
        override = self.workspace.settings.override(model.name)
        if self.request is None:
            return override
        if self.request.dims:  # a whole shape would outrank the dimension that was asked for
            override = replace(override, shapes={})
        return replace(override, dims=override.dims | self.request.dims, shapes=override.shapes | self.request.shapes)

    def _sizes_of(self, variant: Variant) -> _Sizes:
        sizes = self.workspace.settings.sizes
        traits = BACKENDS[variant.backend]
        realistic = traits.compiles_for_gpu and not traits.is_emulated if sizes == "auto" else sizes == "realistic"
        return _Sizes(dynamic=variant.dynamic, realistic=realistic)
