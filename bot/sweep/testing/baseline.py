"""Running a failure's reproducer on the baseline, which shows whether the defect is new."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from bot.backends.jobs import CaseReport
from bot.core.cases import Lane
from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Prepare
from bot.core.records.results import BaselineRun, Override, Result
from bot.core.system import activity
from bot.core.system.files import Files, write_tree
from bot.core.terms import STAGES
from bot.process.fork_server import ForkServer
from bot.process.workspace import Workspace
from bot.results.showing import probe_of_failure, showing
from bot.signatures.fingerprint import Signer
from bot.sweep import verdict as verdicts
from bot.sweep.machine.launches import on_gpu
from bot.sweep.machine.runtimes import Runtime
from bot.sweep.machine.slots import Slot
from bot.sweep.options import CaseOptions
from bot.sweep.testing.attempt import CaseRunner
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.verdict import Verdict

_PASSES_IF_SILENT = 3  # a memory bug passes now and then
_LONGEST_TITLE = 300


@dataclass(frozen=True, kw_only=True)
class BaselineTester:
    workspace: Workspace
    options: CaseOptions
    runtimes: Mapping[Lane, Runtime]  # of the baseline; a lane that it lacks is not tested
    runner: CaseRunner
    signer: Signer
    _servers: dict[tuple[Slot, Lane], ForkServer] = field(default_factory=dict)

    def run(self, case: ReadyCase, failure: Result, log: str, reproducer: Files) -> BaselineRun | None:
        """Run the failure's new reproducer there. A stored reproducer, or the one case of `repro`, runs as it is."""
        runtime = self.runtimes.get(case.runtime.lane)
        runs_whole = case.kind == "reproducer" or not self.options.reduce
        if runtime is None or case.job.baseline == runtime.build.id or not (reproducer or runs_whole):
            return None
        activity.enter("running it on the baseline")
        try:
            with self._files(case, failure, {} if runs_whole else reproducer) as (model, data):
                verdict = self._verdict(case, runtime, model, data, is_silent=self.signer(log).silent)
        except ModelError:
            return None
        there = Result(
            format=failure.format,
            model=failure.model,
            source=failure.source if runs_whole else "reproducer:",
            backend=failure.backend,
            precision=failure.precision,
            status=verdict.status,
            stage=verdict.stage,
            blame=verdict.blame,
            cut_short=True,  # nothing is diagnosed there
        )
        observation = showing(probe_of_failure(failure, log, self.signer), there, verdict.log, self.signer)
        if observation == "passes" and failure.flaky:
            observation = "not run"
        return BaselineRun(build=runtime.build, observation=observation, title=verdict.title[:_LONGEST_TITLE])

    @contextmanager
    def _files(self, case: ReadyCase, failure: Result, reproducer: Files) -> Iterator[tuple[Path, Path]]:
        """Yield the model and the folder of its data: the reproducer's, or with none, the case's own."""
        if not reproducer:
            yield case.fetched.path, case.data
            return
        with self.workspace.scratch.folder() as folder, self.workspace.scratch.folder() as data:
            write_tree(folder, reproducer)
            job = Prepare(
                model=folder / "model.onnx",
                configs=(),
                data=data,
                override=Override(),
                realistic=False,
                dynamic=bool(failure.diagnosis and failure.diagnosis.ranges),
                seconds=self.workspace.graphs.usual_seconds,
            )
            self.workspace.graphs.run(job)
            yield job.model, data

    def _verdict(self, case: ReadyCase, runtime: Runtime, model: Path, data: Path, *, is_silent: bool) -> Verdict:
        until = min(self.options.until, runtime.traits.last_stage, key=STAGES.index)
        job = replace(self.runner.job(case, model, data, until), kernel_cache=runtime.kernel_cache)
        with self.runner.slots.borrow(case.urgency, whole_gpu=runtime.traits.needs_gpu) as slot:
            for _ in range(_PASSES_IF_SILENT if is_silent else 1):
                outcome = self._server(slot, runtime).run(job, CaseReport, seconds=self.runner.tiny_limit(case))
                verdict = verdicts.judge(outcome, runtime.traits, self.signer)
                if verdict.status != "pass":
                    break
        return verdict

    def _server(self, slot: Slot, runtime: Runtime) -> ForkServer:
        """The baseline's server for a slot. Only the thread that holds the slot asks for it."""
        key = (slot, runtime.lane)
        if key not in self._servers:
            card = runtime.gpus[slot.gpu] if runtime.gpus else None
            self._servers[key] = self.workspace.pool.new_server(on_gpu(runtime.launch, card))
        return self._servers[key]
