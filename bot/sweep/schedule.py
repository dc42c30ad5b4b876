"""A whole sweep: its shard of the list, threads that keep the slots busy, and how it ends."""

import heapq
import os
import signal
import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager

from msgspec.structs import replace

from bot import __version__
from bot.core.console import say
from bot.core.errors import CancelledError, ModelError, SickRunnerError, TriageError, is_disk_full
from bot.core.records import CaseList, Job, Run, digest, now
from bot.core.terms import Pair
from bot.process.workspace import Workshop, disk_full
from bot.results.folder import Folder, Writer
from bot.sources.catalog import Catalog
from bot.sweep import verdict as verdicts
from bot.sweep.model import ModelTester, Options
from bot.sweep.progress import Progress
from bot.sweep.recorder import Recorder
from bot.sweep.runtimes import Runtime, open_runtimes
from bot.sweep.slots import Slots

_AHEAD = 2  # models being fetched and prepared, beyond one for each slot
_CHECK_EVERY = 500  # results


def shard_of(jobs: Sequence[Job], index: int, count: int) -> list[Job]:
    """Dearest first, each to the lightest shard so far. The same list gives every shard the same answer."""
    loads, mine = [(0.0, shard) for shard in range(1, count + 1)], set()
    for position in sorted(range(len(jobs)), key=lambda position: (-jobs[position].cost, jobs[position].model.name)):
        load, shard = heapq.heappop(loads)
        heapq.heappush(loads, (load + max(jobs[position].cost, 0.001), shard))
        if shard == index:
            mine.add(position)
    return [job for position, job in enumerate(jobs) if position in mine]


def sweep(workshop: Workshop, catalog: Catalog, cases: CaseList, options: Options, progress: Progress) -> Folder:
    settings, jobs = workshop.settings, shard_of(cases.jobs, *options.shard)
    asked = sorted({backend for job in jobs for backend, _ in job.cases or ()}) if cases.request else []
    with closing(Writer(options.out)) as writer:
        run = Run(
            id=uuid.uuid4().hex[:16],
            sweep=cases.id,
            state="running",
            started=now(),
            shard="{}/{}".format(*options.shard),
            retest=cases.request is not None,
            url=_run_url(),
            bot=__version__,
        )
        try:
            runtimes, passed_over = open_runtimes(workshop, options.backends or asked or settings.backends)
        except TriageError as error:
            writer.refuse(replace(run, state="sick", finished=now(), trouble=str(error)[:2000]))
            raise
        for reason in passed_over:
            say(reason)
        for runtime in runtimes:
            say(f"Using {runtime.backend}: {runtime.build.label}, through its {runtime.binding}.")
        builds = {str(runtime.backend): runtime.build for runtime in runtimes}
        models = sorted((job.model.name, job.model.revision) for job in jobs)
        command = digest(models, builds, options.precisions, options.until, options.diagnose, settings, cases.request)
        run, done = writer.begin(replace(run, command=command, builds=builds))
        if done:
            say(f"Going on with the unfinished run in {options.out}: {len(done):,} cases are done.")
        recorder = Recorder(workshop, writer, run, progress.add)
        slots = Slots(workshop, runtimes, settings.jobs)
        tester = ModelTester(workshop, catalog, runtimes, slots, recorder, cases, options)
        finished: set[tuple[str, str, str]] = {(result.model, result.backend, result.precision) for result in done}
        del done
        crew = _Crew(workshop, runtimes, slots, recorder, tester, options, progress, finished)
        crew.work(jobs)
        return Folder(options.out, recorder.run)


def _run_url() -> str:
    parts = [os.environ.get(name) for name in ("GITHUB_SERVER_URL", "GITHUB_REPOSITORY", "GITHUB_RUN_ID")]
    return "{}/{}/actions/runs/{}".format(*parts) if all(parts) else ""


class _Crew:
    """Each thread takes one model from start to end. There are more threads than slots, so no slot waits."""

    def __init__(
        self,
        workshop: Workshop,
        runtimes: Sequence[Runtime],
        slots: Slots,
        recorder: Recorder,
        tester: ModelTester,
        options: Options,
        progress: Progress,
        finished: set[tuple[str, str, str]],
    ) -> None:
        self._workshop, self._runtimes, self._slots, self._recorder = workshop, runtimes, slots, recorder
        self._tester, self._options, self._progress, self._finished = tester, options, progress, finished
        self._lock, self._over = threading.Lock(), threading.Event()
        self._trouble: BaseException | None = None
        self._working = 0

    def _pairs(self, job: Job) -> list[Pair]:
        backends = [runtime.backend for runtime in self._runtimes]
        usual = [(b, p) for b in backends for p in self._options.precisions or self._workshop.settings.precisions]
        also = [pair for pair in job.also if not self._options.precisions or pair[1] in self._options.precisions]
        pairs = dict.fromkeys([*(usual if job.cases is None else job.cases), *also])
        return [pair for pair in pairs if pair[0] in backends and (job.model.name, *pair) not in self._finished]

    def work(self, jobs: Sequence[Job]) -> None:
        self._queue, self._named = iter(enumerate(jobs)), {job.model.name for job in jobs}
        self._working = self._slots.count + _AHEAD
        with self._progress.showing(sum(len(self._pairs(job)) for job in jobs)), self._cancellable():
            for _ in range(self._working):
                threading.Thread(target=self._take_jobs, daemon=True).start()  # a download must not hold up a stop
            self._over.wait()
        trouble = self._trouble
        if trouble is None:
            return self._recorder.end("done")
        self._workshop.stop()
        if is_disk_full(trouble):
            trouble = disk_full(getattr(trouble, "filename", None) or self._options.out)
        states: dict[type, str] = {SickRunnerError: "sick", CancelledError: "cancelled"}
        try:
            self._recorder.end(states.get(type(trouble), "stopped"), str(trouble))
        finally:
            raise trouble

    @contextmanager
    def _cancellable(self) -> Iterator[None]:
        def cancel(*_: object) -> None:
            self._fail(
                CancelledError(
                    f"Cancelled. The results so far are in {self._options.out}, and the same command goes on."
                )
            )

        previous = {number: signal.signal(number, cancel) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _fail(self, trouble: BaseException) -> None:
        self._trouble = self._trouble or trouble
        self._over.set()

    def _take_jobs(self) -> None:
        try:
            while not self._over.is_set():
                with self._lock:
                    taken = next(self._queue, None)
                    if taken is None:
                        self._working -= 1
                        last = not self._working
                if taken is None:
                    if last:
                        self._check_everywhere()
                        self._over.set()
                    return
                self._do(*taken)
                if self._recorder.unvouched >= _CHECK_EVERY:
                    self._check_everywhere()
        except BaseException as trouble:
            self._fail(trouble)

    def _check_everywhere(self) -> None:
        with self._slots.borrow(0, alone=True):
            if self._recorder.unvouched:
                for runtime in self._runtimes:
                    for slot in self._slots.all[: len(runtime.gpus) or 1]:
                        self._recorder.check(runtime, slot)
                self._recorder.vouch()

    def _do(self, urgency: int, job: Job) -> None:
        if not (pairs := self._pairs(job)):
            return
        try:
            models = self._tester.fetcher.expand(job.model) if self._tester.in_time() else [job.model]
        except ModelError as problem:
            self._tester.end_all(job.model, pairs, verdicts.of_problem(problem, "fetch"))
            return
        excludes = self._workshop.settings.excludes
        jobs = [
            replace(job, model=model)
            for model in models
            if model.name == job.model.name or not (model.name in self._named or excludes(model.name))
        ]
        self._progress.grow(sum(len(self._pairs(item)) for item in jobs) - len(pairs))
        for item in jobs:
            self._tester.test(urgency, item, self._pairs(item))
