"""Having a failure diagnosed, serving the diagnosis its trials, and revising the verdict by what it found."""

import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePosixPath

import msgspec

from bot.backends.emulator.reading import said
from bot.core.backends import BACKENDS, REFERENCE_TARGET
from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Diagnose, SecondOpinion, Trial, TrialRequest
from bot.core.jobs.prepared import DiagnosisState, Place
from bot.core.migraphx.coverage import reached_in
from bot.core.migraphx.switches import Switch, switches_for
from bot.core.records.results import Cause, Diagnosis, KnownDefect
from bot.core.system import activity
from bot.core.system.files import Files, read_tree
from bot.core.terms import BUILDING_STAGES, CALIBRATED, NO_REPRODUCER, Stage
from bot.process.workspace import Workspace
from bot.signatures.fingerprint import Signer
from bot.signatures.traces import Trace
from bot.sweep import verdict as verdicts
from bot.sweep.testing.attempt import CaseRunner
from bot.sweep.testing.budget import Deadline, DiagnosisBudget, Stopwatch
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.verdict import Verdict

_GRACE_SECONDS = 10
_LEAST_CPU_SECONDS = 2
_LEAST_GPU_SECONDS = 60
_LEAST_SECONDS_WITHOUT_KERNELS = 4


@dataclass(frozen=True, kw_only=True)
class Diagnosed:
    verdict: Verdict
    diagnosis: Diagnosis | None = None
    reproducer: Files = field(default_factory=dict)
    cut_short: bool = False  # the log does not name the cause, and the diagnosis did not get as far as finding it
    postponed: bool = False  # the budget ran out, so a later sweep must not reuse this as final
    places: tuple[Place, ...] = ()  # of a real model's defect
    is_known: bool = False  # it has a reproducer from another case, so only its places were looked for
    is_repeat: bool = False  # a generated model shows what is known already, so its diagnosis was not finished


def _second_opinion(case: ReadyCase, verdict: Verdict) -> SecondOpinion:
    """Choose the second reference to ask. ONNX's own tests and a missing operator need none."""
    is_input_free = verdict.fingerprint is not None and verdict.fingerprint.input_free
    if case.kind == "operator test" or (is_input_free and case.kind != "generated"):
        return ""
    return "ONNX Runtime" if case.prepared.basis == "evaluated" else "evaluator"


def _unless_unexplained(case: ReadyCase, verdict: Verdict, state: DiagnosisState) -> Verdict:
    """Make drift inconclusive that was neither shown to be rounding nor to be more."""
    is_decided = state.false_alarm or state.diagnosis.operator or state.is_beyond_rounding
    if is_decided or not case.may_be_rounding(verdict):
        return verdict
    why = f"It drifts, and that may or may not be rounding. {state.drift or 'There was no time to measure that.'}"
    figures = "; ".join(finding.description for finding in verdict.wrong)
    return replace(verdicts.skipped("verify", "inconclusive", why, figures), error=verdict.error)


def _unless_unwitnessed(case: ReadyCase, found: Diagnosed) -> Diagnosed:
    """Make a failure inconclusive that only the emulator has shown."""
    diagnosis = found.diagnosis
    if not case.needs_witness(found.verdict) or (diagnosis and diagnosis.cause.witness):
        return found
    return replace(found, verdict=verdicts.without_witness(found.verdict, _why_no_witness(found)))


def _why_no_witness(found: Diagnosed) -> str:
    if found.is_repeat:
        return "No second witness is sought for a repeat of a known defect."
    if found.diagnosis is None or found.cut_short:
        why = "The diagnosis did not get as far as looking for a second witness. Give it more time."
    else:
        why = "No pass cures it, and neither the CPU target nor MIGraphX's checks confirm it."
    return f"Only the emulator shows this. {why}"


def _why_dropped(state: DiagnosisState, *, is_out_of_time: bool) -> str:
    """Say why a generated model's diagnosis is of no use. Half of one could file a known defect again."""
    if state.looks_like:
        return f"It looks like the known defect of {' → '.join(state.looks_like.operators)}."
    return "Its diagnosis ran out of time." if is_out_of_time else ""


def _least_seconds(case: ReadyCase) -> float:
    """The time that a trial of a tiny model may need. With a pass turned off, some spin for ever."""
    if case.runtime.build.kernels_skipped:
        return _LEAST_SECONDS_WITHOUT_KERNELS
    return _LEAST_GPU_SECONDS if case.runtime.traits.compiles_for_gpu else _LEAST_CPU_SECONDS


@dataclass(frozen=True, kw_only=True)
class Diagnoser:
    workspace: Workspace
    runner: CaseRunner
    signer: Signer
    budget: DiagnosisBudget
    deadline: Deadline

    def lacks_cause(self, case: ReadyCase, verdict: Verdict) -> bool:
        """Whether the log does not say enough to tell which defect this is."""
        if verdict.symptom != "error" or case.has_other_words(verdict):
            return True
        if self._names_its_place(verdict):
            return False
        return bool(self._switches(case, verdict)) or self.signer.is_from_helper(verdict.log)

    def _names_its_place(self, verdict: Verdict) -> bool:
        """Whether it is a throw or an assert of one place, which is one defect however many passes lead there."""
        is_telling = verdict.symptom == "error" and verdict.fingerprint and not verdict.fingerprint.is_generic
        return bool(is_telling) and not self.signer.is_from_helper(verdict.log)

    def _switches(self, case: ReadyCase, verdict: Verdict) -> list[Switch]:
        if verdict.stage == "parse" or (verdict.fingerprint and verdict.fingerprint.input_free):
            return []
        return switches_for(case.runtime.traits, self.workspace.settings.switches, case.runtime.has)

    def diagnose(self, case: ReadyCase, verdict: Verdict) -> Diagnosed:
        """Diagnose a failure within the budget. One whose log names its cause needs only one model's reproducer."""
        return _unless_unwitnessed(case, self._diagnose(case, verdict))

    def _diagnose(self, case: ReadyCase, verdict: Verdict) -> Diagnosed:
        budget = self.budget
        fingerprint = verdict.fingerprint_id
        size = case.fetched.model.size
        lacks_cause = self.lacks_cause(case, verdict)
        with budget.lock:
            is_generated_error = case.kind == "generated" and verdict.symptom == "error"
            if is_generated_error and not budget.needs_first_reproducer(fingerprint):
                noted = verdict.with_note("This error has been diagnosed already.")
                return Diagnosed(verdict=noted, cut_short=lacks_cause, is_repeat=True)
            only_locates = not lacks_cause and not budget.wants_reproducer(fingerprint, size)
            if only_locates and not case.needs_places:
                return Diagnosed(verdict=verdict)
            seconds = budget.seconds_for(known=case.job.diagnosed, sweep_seconds=self.deadline.seconds_left)
            if seconds is None:
                verdict = _unless_unexplained(case, verdict, DiagnosisState())
                return Diagnosed(verdict=verdict, cut_short=lacks_cause, postponed=True)
            wants_trigger = not lacks_cause or budget.needs_first_reproducer(fingerprint)
            if case.kind == "operator test":  # no second reference can take its failure back
                budget.count_try(fingerprint)
        activity.enter(f"diagnosing, for up to {seconds:.0f} s")
        stopwatch = Stopwatch(spare=self.deadline.seconds_left - seconds)
        try:
            state, reproducer = self._run_diagnosis(
                case, verdict, seconds, stopwatch, wants_trigger=wants_trigger, only_locates=only_locates
            )
        except ModelError as error:
            state = DiagnosisState()
            reproducer = {}
            verdict = verdict.with_note(f"{NO_REPRODUCER}The diagnosis failed: {error.detail[-500:] or error.title}")
        took = stopwatch.seconds
        budget.spend(took)
        had_less_time = seconds < self.workspace.settings.limits.diagnose_seconds
        if only_locates:
            return Diagnosed(
                verdict=verdict,
                places=state.places,
                is_known=budget.has_reproducer(fingerprint),
                postponed=not state.places and had_less_time and took >= seconds,
            )
        if case.kind == "generated" and (why := _why_dropped(state, is_out_of_time=took >= seconds)):
            return Diagnosed(verdict=verdict.with_note(why), cut_short=True, is_repeat=bool(state.looks_like))
        if case.kind != "operator test" and not state.false_alarm:
            budget.count_try(fingerprint)
        diagnosis = None
        if state.diagnosis.operator:
            cause = self._true_cause(verdict, state.diagnosis.cause)
            diagnosis = msgspec.structs.replace(state.diagnosis, cause=cause, seconds=round(took, 2))
        budget.note(fingerprint, size, diagnosis)
        if state.gave_up and not reproducer and not state.false_alarm:
            verdict = verdict.with_note(NO_REPRODUCER + state.gave_up)
        if case.kind == "generated" and diagnosis and not diagnosis.evaluator_agrees:
            verdict = verdict.with_note("It is not filed, since onnx's evaluator cannot confirm its reproducer.")
        lacks_trigger = verdict.symptom != "error" and diagnosis is not None and diagnosis.cause.trigger is None
        return Diagnosed(
            verdict=self._revise(_unless_unexplained(case, verdict, state), state),
            diagnosis=diagnosis,
            reproducer=reproducer,
            cut_short=lacks_cause and (lacks_trigger or not state.finished),
            postponed=(diagnosis is None or lacks_cause) and had_less_time and took >= seconds,
            places=state.places,
        )

    def _run_diagnosis(
        self,
        case: ReadyCase,
        verdict: Verdict,
        seconds: float,
        stopwatch: Stopwatch,
        *,
        wants_trigger: bool,
        only_locates: bool,
    ) -> tuple[DiagnosisState, Files]:
        assert verdict.fingerprint
        shipped = case.prepared.basis == "shipped"
        traits = case.runtime.traits
        with self.workspace.scratch.folder() as scratch:
            job = Diagnose(
                model=case.fetched.path,
                data=case.data,
                data_set=verdict.data_set,
                scratch=scratch,
                seconds=seconds,
                least_seconds=_least_seconds(case),
                precision=case.variant.precision,
                symptom=verdict.symptom,
                fingerprint=verdict.fingerprint.id,
                message=verdict.fingerprint.text,
                findings=verdict.wrong,
                needs_values=verdict.stage not in BUILDING_STAGES or case.variant.precision in CALIBRATED,
                is_from_helper=verdict.symptom == "error" and self.signer.is_from_helper(verdict.log),
                wants_trigger=wants_trigger and not verdict.fingerprint.input_free,
                may_be_rounding=verdict.overflows or case.may_be_rounding(verdict),
                tolerated=self.workspace.settings.tolerances.fp16 if case.fp16_tolerance else 0,
                overflows=verdict.overflows,
                is_quantized="quantized" in case.prepared.grades or case.variant.precision in CALIBRATED,
                made_up=not shipped,
                second_opinion=_second_opinion(case, verdict),
                specification=shipped and (case.kind in ("operator test", "reproducer")),
                switches=self._switches(case, verdict),
                tries_ref=traits.is_migraphx and traits is not REFERENCE_TARGET and verdict.symptom != "hang",
                needs_witness=case.needs_witness(verdict),
                wants_places=case.kind == "real",
                only_locates=only_locates,
                suspects=case.suspects,
                known=self._known_to(case, verdict),
                is_generated=case.kind == "generated",
            )
            trials = partial(self._trial, case, verdict, self.runner.tiny_limit(case) or seconds, stopwatch)
            state = self.workspace.graphs.run(job, seconds=seconds + _GRACE_SECONDS, try_on_backend=trials)
            reproducer = read_tree(Path(state.folder)) if state.folder else {}
        return state, reproducer

    def _known_to(self, case: ReadyCase, verdict: Verdict) -> tuple[KnownDefect, ...]:
        """The defects at which a diagnosis may stop. Only a generated model is not worth a whole one."""
        if case.kind != "generated" or verdict.symptom == "error":
            return ()
        return tuple(defect for defect in self.budget.known_defects if defect.is_silent)

    def _trial(
        self, case: ReadyCase, failure: Verdict, most_seconds: float, stopwatch: Stopwatch, request: TrialRequest
    ) -> Trial:
        """Run a piece of the model as far as the stage of the `failure` that is being diagnosed."""
        until: Stage = failure.stage if failure.stage in BUILDING_STAGES else "verify"
        other = BACKENDS.get(request.other_backend)
        if request.to_the_end:
            until = (other or case.runtime.traits).last_stage
        job = self.runner.job(case, request.folder / "model.onnx", request.folder, until)
        about_shapes = any(finding.kind == "shape" for finding in failure.wrong)
        job = replace(
            job,
            any_rank=not about_shapes and not request.exact_form,
            same_type=request.exact_form,
            precision="fp32" if request.in_fp32 else job.precision,
            environment=case.checks | request.environment,
            other_backend=request.other_backend,
        )
        submitted = time.monotonic()
        outcome = self.runner.submit(case, job, min(most_seconds, request.seconds))
        verdict = verdicts.judge(outcome, case.runtime.traits, self.signer)
        seconds = sum(outcome.seconds.values())
        waited = time.monotonic() - submitted - seconds
        return Trial(
            symptom=verdict.symptom,
            fingerprint=verdict.fingerprint_id,
            wrong=verdict.wrong,
            judged=verdict.stage == "verify",
            passed=verdict.status == "pass",
            seconds=seconds,
            waited=stopwatch.leave_out(waited),
            error=verdict.error or 0,
            rules=reached_in(outcome.log).rules,
            is_plain=not said(outcome.log, "uses"),
            kernel_aborted=bool(said(outcome.log, "aborted")),
        )

    def _revise(self, verdict: Verdict, state: DiagnosisState) -> Verdict:
        figures = "; ".join(finding.description for finding in verdict.wrong)[:800]
        match state.false_alarm:
            case "rounding":
                note = f"Rounding: each node is right given right inputs. {state.drift} Overall: {figures}"
                return replace(verdicts.passed("verify", note), error=verdict.error)
            case "excused":
                why = f"No node is wrong by itself. {state.excuse}"
                return verdicts.skipped("verify", "inconclusive", why, figures)
            case "invalid":
                return verdicts.invalid(verdict, f"onnx's evaluator refuses its {state.excuse}")
            case "disputed":
                why = f"ONNX Runtime and onnx's evaluator disagree on {state.excuse}"
                return verdicts.skipped(verdict.stage, "inconclusive", why, f"It ended in: {verdict.title}")
            case "stale data":
                title = "The shipped outputs differ from ONNX Runtime's, which the backend matches"
                return verdicts.own_failure("verify", "model", title, figures)
        lines = self._trace_of(verdict, state.diagnosis).lines()
        if state.is_beyond_rounding:
            verdict = verdict.with_note(state.drift)
        return verdict.with_line("\n".join(lines), self.signer) if lines else verdict

    def _true_cause(self, verdict: Verdict, cause: Cause) -> Cause:
        """Clear a pass that only leads to the code that throws. Turning it off stays a workaround."""
        file = PurePosixPath(self.signer.explain(verdict.log).cause.site).stem if cause.pass_at_fault else ""
        if not self._names_its_place(verdict) or cause.pass_at_fault.rpartition(":")[2].lower() in file:
            return cause
        return msgspec.structs.replace(cause, pass_at_fault="", rule="", part=None)

    def _trace_of(self, verdict: Verdict, diagnosis: Diagnosis) -> Trace:
        cause = diagnosis.cause
        if self._names_its_place(verdict):
            return Trace()
        is_named = verdict.title.lower().startswith(f"{diagnosis.operator.lower()}:")
        is_silent = verdict.symptom != "error" or bool(cause.noticed_by)
        needs_operator = is_silent or (self.signer.is_from_helper(verdict.log) and not is_named)
        return Trace(
            operators=(*cause.outer_operators, diagnosis.operator) if needs_operator and diagnosis.operator else (),
            trigger=cause.trigger if is_silent else None,
            how=cause.how,
            pass_at_fault=cause.pass_at_fault,
            pattern=cause.pattern,
            rule=cause.rule,
            noticed_by=cause.noticed_by,
        )
