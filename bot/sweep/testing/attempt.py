"""One case on its way through a backend: run, run again if it died, and check for overflow."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from bot.backends.jobs import CaseJob, CaseReport
from bot.core.errors import ModelError
from bot.core.findings import MEMORY_ERRORS
from bot.core.jobs.graph_jobs import FindOverflow
from bot.core.migraphx.coverage import Reached, reached_in, tracing, without_tracing
from bot.core.system import activity
from bot.core.terms import DOING, STAGES, Stage, is_before
from bot.process.messages import Outcome
from bot.process.workspace import Workspace
from bot.signatures.fingerprint import Signer
from bot.sweep import verdict as verdicts
from bot.sweep.machine.runtimes import Runtime
from bot.sweep.machine.slots import Slot, Slots
from bot.sweep.testing.budget import Deadline, Patience
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.verdict import Verdict

_TINY_CPU_SECONDS = 10
_TINY_GPU_SECONDS = 180
_GENERATED_SECONDS_WITHOUT_KERNELS = 20
_FIRST_SHARE_OF_LIMIT = 1 / 6
_USUAL_SHARE_OF_FP16_TOLERANCE = 1 / 8


@dataclass(frozen=True, kw_only=True)
class Attempt:
    verdict: Verdict
    seconds: dict[str, float] = field(default_factory=dict)  # by stage
    flaky: bool = False
    as_judged: Verdict | None = None  # the wrong output, where `verdict` puts it down to overflow
    in_doubt: bool = False  # it went wrong while it shared a GPU, which another case may have upset
    reached: Reached = field(default_factory=Reached)  # by a generated model


def _show_stage(name: str) -> None:
    activity.enter(next((doing for stage, doing in DOING.items() if stage == name), name))


@dataclass(frozen=True, kw_only=True)
class CaseRunner:
    """Runs cases. `after_attempt` sees each verdict while its slot is held, and may check the runner's health on it."""

    workspace: Workspace
    slots: Slots
    signer: Signer
    deadline: Deadline
    after_attempt: Callable[[Runtime, Slot, Verdict], None]
    patience: Patience = field(default_factory=Patience)

    def run(self, case: ReadyCase, until: Stage) -> Attempt:
        until = min(until, case.last_stage, key=STAGES.index)
        checked = case.prepared.checked
        stops_early = not checked and is_before("compile", until)  # running with unchecked inputs would prove nothing
        job = self.job(case, case.fetched.path, case.data, "compile" if stops_early else until)
        with self.slots.borrow(case.urgency, whole_gpu=case.needs_whole_gpu) as slot:
            if self.deadline.passed:
                return Attempt(verdict=verdicts.skipped("fetch", "not-run"))
            attempt = (self._attempt_generated if case.kind == "generated" else self._attempt)(case, job, slot)
        died_twice = False
        if attempt.in_doubt:
            died_twice = attempt.verdict.died
            attempt = self._again_on_whole_gpu(case, job, attempt)
        if not checked:
            name = case.fetched.model.name
            verdict = verdicts.with_unchecked_inputs(attempt.verdict, name, case.prepared, stopped_early=stops_early)
            return replace(attempt, verdict=verdict)
        # A generated model's diagnosis repeats its failure anyway, and without one it counts for nothing.
        if attempt.verdict.died and not died_twice and case.kind != "generated":
            attempt = self._confirm(case, job, attempt)
        if overflow := self._overflow(case, attempt.verdict):
            return replace(attempt, verdict=overflow, as_judged=replace(attempt.verdict, overflows=True))
        return attempt

    def stricter_tolerance(self, case: ReadyCase, verdict: Verdict) -> float | None:
        """Return the drift that fp16 usually stays within, if an fp16 model has passed with more."""
        tolerance = self.workspace.settings.tolerances.fp16 * _USUAL_SHARE_OF_FP16_TOLERANCE
        is_unusual = verdict.status == "pass" and (verdict.error or 0) > tolerance
        may_look_closer = case.kind != "operator test" and not case.override.tolerance
        is_only_fp16 = {case.variant.precision, *case.prepared.grades} - {"fp32"} == {"fp16"}
        return tolerance if is_unusual and may_look_closer and is_only_fp16 else None

    def job(self, case: ReadyCase, model: Path, data: Path, until: Stage) -> CaseJob:
        """Make a worker's job under the case's conditions, for its own model or for a piece of it."""
        tolerances = msgspec.structs.asdict(self.workspace.settings.tolerances)
        if case.override.tolerance:
            tolerances = dict.fromkeys(tolerances, case.override.tolerance)
        if case.fp16_tolerance:
            tolerances["fp16"] = case.fp16_tolerance
        return CaseJob(
            model=str(model),
            data=str(data),
            precision=case.variant.precision,
            until=until,
            tolerances=tolerances,
            kernel_cache=case.runtime.kernel_cache,
            environment=case.checks | case.environment,
            inner_outputs=case.inner_outputs,
        )

    def tiny_limit(self, case: ReadyCase) -> float | None:
        """Return the shorter time limit of a tiny model, or None for any other. A memory bug can spin for ever."""
        if not case.is_tiny:
            return None
        limits = self.workspace.settings.limits
        usual = _TINY_GPU_SECONDS if case.runtime.traits.compiles_for_gpu else _TINY_CPU_SECONDS
        if case.kind == "generated" and (usual == _TINY_CPU_SECONDS or case.runtime.build.kernels_skipped):
            usual = _GENERATED_SECONDS_WITHOUT_KERNELS
        return min(limits.timeout, limits.tiny_timeout or usual)

    def submit(self, case: ReadyCase, job: CaseJob, seconds: float | None = None) -> Outcome[CaseReport]:
        """Run a job on the case's backend, in the case's turn, and judge nothing."""
        with self.slots.borrow(case.urgency, whole_gpu=case.needs_whole_gpu) as slot:
            return slot.servers[case.runtime.lane].run(job, CaseReport, seconds=seconds)

    def _attempt_generated(self, case: ReadyCase, job: CaseJob, slot: Slot) -> Attempt:
        """Run a generated model with tracing, and at first for only a share of its limit."""
        traced = replace(job, environment=tracing(case.runtime.traits) | job.environment)
        attempt = self._attempt(case, traced, slot, share_of_limit=_FIRST_SHARE_OF_LIMIT)
        if attempt.verdict.symptom != "hang":
            return attempt
        limit = self.tiny_limit(case) or 0
        if not self.patience.take(limit):
            why = "It may hang or only be slow, and the sweep has used its time for telling which."
            return replace(attempt, verdict=verdicts.skipped(attempt.verdict.stage, "too-slow", why))
        whole = self._attempt(case, job, slot)
        self.patience.give_back(limit - sum(whole.seconds.values()))
        return replace(whole, reached=attempt.reached)

    def _attempt(self, case: ReadyCase, job: CaseJob, slot: Slot, *, share_of_limit: float = 1) -> Attempt:
        _show_stage("parse")
        server = slot.servers[case.runtime.lane]
        limit = self.tiny_limit(case)
        outcome = server.run(job, CaseReport, seconds=limit and share_of_limit * limit, on_stage=_show_stage)
        reached = Reached()
        if case.kind == "generated":
            reached = reached_in(outcome.log)
            outcome.log = without_tracing(outcome.log)
        verdict = verdicts.judge(outcome, case.runtime.traits, self.signer)
        if case.may_fill_card:
            verdict = verdicts.unless_card_is_full(verdict)
        went_wrong = verdict.status == "fail" or verdict.reason == "too-large"
        in_doubt = went_wrong and verdict.stage != "parse" and case.runtime.traits.needs_gpu and slot.had_company
        if not in_doubt:
            self.after_attempt(case.runtime, slot, verdict)
        return Attempt(verdict=verdict, seconds=outcome.seconds, in_doubt=in_doubt, reached=reached)

    def _again_on_whole_gpu(self, case: ReadyCase, job: CaseJob, shared: Attempt) -> Attempt:
        with self.slots.borrow(case.urgency, whole_gpu=True) as slot:
            alone = self._attempt(case, job, slot)
        if alone.verdict.status != "pass":
            return alone
        note = f"It failed only while it shared the GPU: {shared.verdict.title or shared.verdict.reason}"
        return replace(alone, verdict=alone.verdict.with_note(note))

    def _confirm(self, case: ReadyCase, job: CaseJob, first: Attempt) -> Attempt:
        """Rerun a crash or a hang alone, up to twice. A case that both failed and passed is flaky."""
        with self.slots.borrow_alone() as slot:
            second = self._attempt(case, job, slot)
            if second.verdict.status != "pass":
                return second
            third = self._attempt(case, job, slot)
        verdict = third.verdict.with_note(f"It did not do so every time: {first.verdict.title}")
        return replace(third, verdict=verdict, flaky=True)

    def _overflow(self, case: ReadyCase, verdict: Verdict) -> Verdict | None:
        """Blame a wrong output on the model, and not on the compiler, if one of its values does not fit in fp16."""
        in_fp16 = "fp16" in (case.variant.precision, *case.prepared.grades)
        is_memory_error = any(finding.kind in MEMORY_ERRORS for finding in verdict.wrong)
        if verdict.symptom != "wrong" or is_memory_error or not in_fp16:
            return None
        outputs = [finding.output for finding in verdict.wrong if finding.kind not in ("shape", "count")]
        try:
            overflow = self.workspace.graphs.run(FindOverflow(model=case.fetched.path, data=case.data, outputs=outputs))
        except ModelError:
            return None
        if overflow is None:
            return None
        lines = [overflow.detail, *(finding.description for finding in verdict.wrong)]
        return verdicts.own_failure("verify", "model", f"fp16 overflow in {overflow.operator[:100]}", "\n".join(lines))
