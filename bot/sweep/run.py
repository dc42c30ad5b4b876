"""A whole sweep: starting its run, putting its parts together, working through its jobs on threads, and ending it."""

import os
import re
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from bot import __version__
from bot.core.backends import ARCH_PATTERN, BACKENDS, Backend
from bot.core.cases import Lane
from bot.core.errors import (
    CancelledError,
    ModelError,
    SickRunnerError,
    TriageError,
    UsageError,
    disk_full,
    is_disk_full,
)
from bot.core.records.base import digest, now
from bot.core.records.case_list import CaseList, Job
from bot.core.records.results import Build, Result
from bot.core.records.run import Run, RunState
from bot.core.settings.schema import Settings
from bot.core.system import activity
from bot.core.system.console import plural, say
from bot.core.terms import DOING, Stage
from bot.process.workspace import Workspace
from bot.results.folder import Folder
from bot.results.writer import ResultsWriter
from bot.signatures.fingerprint import Signer
from bot.sources.catalog import Catalog
from bot.sources.fetch import Fetcher
from bot.sweep import verdict as verdicts
from bot.sweep.crew import Crew, Task
from bot.sweep.guidance.guide import Guide
from bot.sweep.machine.runtimes import Runtime, open_baseline, open_runtimes
from bot.sweep.machine.slots import Slots
from bot.sweep.options import Options
from bot.sweep.plan.agenda import Agenda
from bot.sweep.plan.reuse import Reuse
from bot.sweep.plan.shards import runner_jobs
from bot.sweep.progress import Progress
from bot.sweep.recording import Recorder, ended
from bot.sweep.rest.tester import RestTester
from bot.sweep.testing.attempt import CaseRunner
from bot.sweep.testing.baseline import BaselineTester
from bot.sweep.testing.budget import Deadline, DiagnosisBudget
from bot.sweep.testing.case import CaseTester
from bot.sweep.testing.diagnoser import Diagnoser
from bot.sweep.testing.missing_operators import OperatorProber
from bot.sweep.testing.model import ModelTester
from bot.sweep.testing.result_maker import ResultMaker

_AHEAD = 2  # models being fetched and prepared, beyond one for each slot, so that no slot waits
_CHECK_EVERY = 500  # results
_STATE_AFTER: dict[type, RunState] = {SickRunnerError: "sick", CancelledError: "cancelled"}


def sweep(workspace: Workspace, catalog: Catalog, cases: CaseList, options: Options, progress: Progress) -> Folder:
    settings = workspace.settings
    jobs = runner_jobs(catalog, cases, options.shard)
    with closing(ResultsWriter(options.out)) as writer:
        run = _new_run(cases, options, catalog.unlisted)
        named = options.backends or _requested_backends(cases, jobs) or settings.backends
        _check_archs(options, named)
        try:
            runtimes = _open_and_announce(workspace, named, options.archs or _requested_archs(cases), options.until)
            baselines = _open_baselines(workspace, options, runtimes)
        except TriageError as error:
            writer.refuse(ended(run, "sick", str(error)))
            raise
        run = replace(run, builds=_builds(runtimes))
        run = replace(run, command=_work_digest(runtimes, jobs, cases, settings, options))
        run, done = writer.begin(run, is_unfinished=partial(_awaits_rest, options))
        if done:
            say(f"Going on with the unfinished run in {options.out}: {len(done):,} cases are done.")
        lanes = [runtime.lane for runtime in runtimes]
        agenda = Agenda(jobs, lanes=lanes, settings=settings, options=options, done=done)
        del done
        recorder = Recorder(workspace, writer, run, progress.add)
        slots = Slots(workspace.pool, runtimes, settings)
        tester = _tester(
            workspace,
            catalog,
            cases,
            options,
            guide=Guide(workspace, jobs, cases.fixed),
            runtimes=runtimes,
            baselines=baselines,
            slots=slots,
            recorder=recorder,
        )
        _RunningSweep(agenda=agenda, tester=tester, slots=slots, recorder=recorder, progress=progress).work()
        return Folder.open(options.out)


def _awaits_rest(options: Options, result: Result) -> bool:
    return options.tests_rest and result.may_hide_defects and result.rest is None


def _takes_time_left(job: Job) -> bool:
    """Whether it is a generated model that no issue waits for."""
    return job.model.kind == "generated" and not job.also


def workflow_url() -> str:
    server = os.environ.get("GITHUB_SERVER_URL")
    repository = os.environ.get("GITHUB_REPOSITORY")
    number = os.environ.get("GITHUB_RUN_ID")
    if server and repository and number:
        return f"{server}/{repository}/actions/runs/{number}"
    return ""


def _new_run(cases: CaseList, options: Options, unlisted: Sequence[str]) -> Run:
    index, count = options.shard
    return Run(
        id=uuid.uuid4().hex[:16],
        sweep=cases.id,
        state="running",
        started=now(),
        shard=f"{index}/{count}",
        retest=cases.request is not None,
        url=workflow_url(),
        attempt=os.environ.get("GITHUB_RUN_ATTEMPT", ""),
        bot=__version__,
        unlisted=tuple(dict.fromkeys((*cases.unlisted, *unlisted))),  # one catalog may have served `select` too
    )


def _requested_backends(cases: CaseList, jobs: Sequence[Job]) -> list[Backend]:
    """List the backends that a comment's command needs."""
    if cases.request is None:
        return []
    return sorted({variant.backend for job in jobs for variant in job.cases or ()})


def _requested_archs(cases: CaseList) -> list[str]:
    """List the architectures for which a comment's cases were compiled. The case list is untrusted."""
    requested = cases.request.cases if cases.request else ()
    archs = {case.arch for case in requested if BACKENDS[case.backend].takes_arch}
    return sorted(arch for arch in archs if re.fullmatch(ARCH_PATTERN, arch))


def _check_archs(options: Options, named: Sequence[Backend]) -> None:
    if options.archs and not any(BACKENDS[backend].takes_arch for backend in named):
        takers = " or ".join(name for name, traits in BACKENDS.items() if traits.takes_arch)
        raise UsageError(f"--arch is for {takers}. Name that backend, or leave out --arch.")


def _builds(runtimes: Sequence[Runtime]) -> dict[str, Build]:
    """Map each backend to its build. A further architecture of one backend is keyed by its lane."""
    builds: dict[str, Build] = {}
    for runtime in runtimes:
        builds[str(runtime.lane) if runtime.backend in builds else runtime.backend] = runtime.build
    return builds


def _open_and_announce(
    workspace: Workspace, named: Sequence[Backend], archs: Sequence[str], until: Stage
) -> list[Runtime]:
    with activity.doing("the backends", "running the known-good model"):
        runtimes, passed_over = open_runtimes(workspace, named, archs, until)
    for reason in passed_over:
        say(reason)
    for runtime in runtimes:
        say(f"Using {runtime}.")
    return runtimes


def _open_baselines(workspace: Workspace, options: Options, runtimes: Sequence[Runtime]) -> dict[Lane, Runtime]:
    if options.baseline is None:
        return {}
    with activity.doing("the baseline", "running the known-good model"):
        baselines = open_baseline(workspace, options.baseline, runtimes)
    for label in dict.fromkeys(runtime.build.label for runtime in baselines.values()):
        say(f"The baseline is {label}, in {options.baseline.prefix}.")
    return baselines


def _work_digest(
    runtimes: Sequence[Runtime], jobs: Sequence[Job], cases: CaseList, settings: Settings, options: Options
) -> str:
    """A hash of the work that is asked for. Only the same work may go on with an unfinished run."""
    # Without a seed, the same command lists other generated models each time.
    models = sorted(("" if job.model.kind == "generated" else job.model.name, job.model.revision) for job in jobs)
    identities = {str(runtime.lane): runtime.identity for runtime in runtimes}
    return digest(
        models, identities, options.precisions, options.shapes, options.until, options.diagnose, settings, cases.request
    )


def _tester(
    workspace: Workspace,
    catalog: Catalog,
    cases: CaseList,
    options: Options,
    *,
    guide: Guide,
    runtimes: Sequence[Runtime],
    baselines: Mapping[Lane, Runtime],
    slots: Slots,
    recorder: Recorder,
) -> ModelTester:
    settings = workspace.settings
    request = cases.request
    signer = Signer(settings.rules)
    deadline = Deadline(settings.limits.sweep_minutes)
    budget = DiagnosisBudget(settings.limits, cases)
    results = ResultMaker(runtimes, trial=request is not None and request.is_trial)
    runner = CaseRunner(
        workspace=workspace, slots=slots, signer=signer, deadline=deadline, after_attempt=recorder.after_attempt
    )
    case_tester = CaseTester(
        options=options,
        signer=signer,
        runner=runner,
        prober=OperatorProber(workspace, runner),
        diagnoser=Diagnoser(workspace=workspace, runner=runner, signer=signer, budget=budget, deadline=deadline),
        baseline=BaselineTester(workspace=workspace, options=options, runtimes=baselines, runner=runner, signer=signer),
        results=results,
        recorder=recorder,
        result_cache=workspace.result_cache,
    )
    return ModelTester(
        workspace=workspace,
        options=options,
        request=request,
        runtimes={runtime.lane: runtime for runtime in runtimes},
        deadline=deadline,
        fetcher=Fetcher(workspace, catalog),
        reuse=Reuse(workspace, runtimes, baselines, options, allowed=not options.fresh and request is None),
        budget=budget,
        guide=guide,
        cases=case_tester,
        results=results,
        recorder=recorder,
    )


@dataclass(frozen=True, kw_only=True)
class _RunningSweep:
    agenda: Agenda
    tester: ModelTester
    slots: Slots
    recorder: Recorder
    progress: Progress

    def work(self) -> None:
        out = self.tester.options.out
        if_cancelled = "Cancelled."
        if self.tester.options.keeps_results:
            if_cancelled += f" The results so far are in {out}, and the same command goes on."
        with self.progress.showing(self.agenda.count(self.agenda.jobs)):
            trouble = Crew(self.slots.count + _AHEAD).work(self._rounds(), if_cancelled)
        if trouble is None:
            self.tester.guide.save()
            self.recorder.end("done")
            return
        self.tester.workspace.pool.stop()
        if is_disk_full(trouble):
            trouble = disk_full(getattr(trouble, "filename", None) or out)
        try:
            self.recorder.end(_STATE_AFTER.get(type(trouble), "stopped"), str(trouble))
        finally:
            raise trouble

    def _rounds(self) -> Iterator[list[Task]]:
        """Yield the models, the rest of those that fail, and last the generated models, which take the time left."""
        yield [partial(self._do, job) for job in self.agenda.jobs if not _takes_time_left(job)]
        if tasks := RestTester(self.tester, show=self.progress.note, check_health=self._check_everywhere).tasks():
            self._check_everywhere()
            yield tasks
        last = list(filter(_takes_time_left, self.agenda.jobs))
        yield [partial(self._do_if_in_time, job) for job in last]
        if count := len(self.recorder.left_out):
            say(f"limits.sweep-minutes left no time for {count:,} of {plural(len(last), 'generated model')}.")
        self._check_everywhere()

    def _do(self, job: Job, urgency: int) -> None:
        with activity.doing(job.model.name, DOING["fetch"]):
            file_jobs = self._expand(job)
        for file_job in file_jobs:
            with activity.doing(file_job.model.name, DOING["fetch"]):
                self.tester.test(file_job, self.agenda.cases(file_job), urgency)
        if self.recorder.unconfirmed >= _CHECK_EVERY:
            self._check_everywhere()

    def _do_if_in_time(self, job: Job, urgency: int) -> None:
        """Test a generated model. Once the time is up, it is only counted."""
        if self.tester.deadline.passed:
            self.recorder.left_out.add(job.model.name)
        else:
            self._do(self.tester.guide.chosen_for(job, self.tester.budget.known_defects), urgency)

    def _expand(self, job: Job) -> list[Job]:
        """One job for each file, where the job is a whole repository or export."""
        cases = self.agenda.cases(job)
        if not cases:
            return []
        if self.tester.deadline.passed:
            return [job]
        try:
            files = self.tester.fetcher.expand(job.model)
        except ModelError as problem:
            self.tester.record_all(job.model, cases, verdicts.of_problem(problem, "fetch"))
            return []
        jobs = self.agenda.jobs_for(job, files)
        self.progress.grow(self.agenda.count(jobs) - len(cases))
        return jobs

    def _check_everywhere(self) -> None:
        with self.slots.borrow_alone():
            if not self.recorder.unconfirmed:
                return
            for runtime in self.tester.runtimes.values():
                one_for_each_gpu = self.slots.all[: len(runtime.gpus) or 1]
                for slot in one_for_each_gpu:
                    self.recorder.check(runtime, slot)
            self.recorder.confirm()
            self.tester.guide.save()
