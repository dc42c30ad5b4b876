"""From how a worker ended to a status and a blame. Pure."""

import math
import re
import signal
from collections.abc import Iterable
from dataclasses import dataclass, replace

import yaml

from bot.backends.emulator import reading
from bot.backends.jobs import CaseReport
from bot.core.backends import Traits
from bot.core.errors import ModelError
from bot.core.findings import Finding
from bot.core.jobs.prepared import Prepared
from bot.core.system.secrets import redact
from bot.core.terms import BUILDING_STAGES, DOING, OWN_LINE, STAGES, Blame, SkipReason, Stage, Status, Symptom
from bot.process.messages import Outcome
from bot.signatures.fingerprint import Fingerprint, Signer

_SHOWN_OUTPUTS = 5
_LONGEST_NOTE = 1000
_CARD_IS_FULL = re.compile(
    r"(?i)out of memory|OutOfMemory|Memory not available to allocate|Failed to allocate memory|OUT_OF_RESOURCES"
    r"|miopenStatusAllocFailed|status_memory_error|STATUS_ALLOC_FAILED"
)


@dataclass(frozen=True, kw_only=True)
class Verdict:
    status: Status
    stage: Stage
    blame: Blame | None = None
    title: str = ""
    log: str = ""
    fingerprint: Fingerprint | None = None
    symptom: Symptom = ""
    died: bool = False  # by a signal or the time limit, so it must be seen again to be believed
    wrong: tuple[Finding, ...] = ()
    error: float | None = None  # see `Result.error`
    data_set: int = 0
    overflows: bool = False  # the model overflows fp16, which may or may not be why it is wrong
    reason: SkipReason | None = None
    lacks_witness: bool = False  # it is skipped, because only the emulator has shown its failure
    notes: tuple[str, ...] = ()

    @property
    def fingerprint_id(self) -> str:
        return self.fingerprint.id if self.fingerprint else ""

    @property
    def how(self) -> str:
        """A few words on how it failed."""
        if self.wrong:
            return self.wrong[0].headline
        return self.title if self.symptom == "error" else self.symptom

    def with_note(self, note: str) -> "Verdict":
        return replace(self, notes=(*self.notes, note))

    def with_line(self, line: str, signer: Signer) -> "Verdict":
        """Append a line to the log, and take the fingerprint and the title again."""
        log = f"{self.log}{line}\n"
        fingerprint = signer(log)
        return replace(self, log=log, fingerprint=fingerprint, title=fingerprint.title)


def passed(stage: Stage, *notes: str) -> Verdict:
    return Verdict(status="pass", stage=stage, notes=notes)


def skipped(stage: Stage, reason: SkipReason, *notes: str) -> Verdict:
    kept = tuple(note[:_LONGEST_NOTE] for note in notes if note)
    return Verdict(status="skip", stage=stage, reason=reason, notes=kept)


def own_failure(stage: Stage, blame: Blame, title: str, detail: str) -> Verdict:
    """A failure that the bot itself names."""
    log = f"{OWN_LINE}verdict: {title}\n{detail}\n"
    return Verdict(status="fail", stage=stage, blame=blame, title=title, log=log)


def of_problem(problem: ModelError, stage: Stage) -> Verdict:
    if problem.reason:
        return skipped(stage, problem.reason, problem.title)
    return own_failure(stage, problem.blame or "infrastructure", problem.title, problem.detail)


def judge(outcome: Outcome[CaseReport], traits: Traits, signer: Signer) -> Verdict:
    """Judge what the backend did, before asking whether our inputs were fair."""
    verdict = _judge(outcome, traits, signer)
    if traits.is_emulated and verdict.status != "pass":
        verdict = _judge_emulated(verdict, redact(outcome.log), signer)
    if verdict.status == "fail" and outcome.report:
        return replace(verdict, data_set=outcome.report.data_set)
    return verdict


def _judge_emulated(verdict: Verdict, log: str, signer: Signer) -> Verdict:
    """Revise a verdict by what the emulator has said."""
    if refusals := reading.said(log, "cannot go on"):
        return skipped(verdict.stage, "inconclusive", f"The emulator cannot go on: {refusals[0]}")
    if verdict.blame != "compiler" or verdict.stage in BUILDING_STAGES:
        return verdict
    if doubts := reading.said(log, "doubt"):
        return skipped(
            verdict.stage, "inconclusive", f"A card may differ: {doubts[0]}", f"It ended in: {verdict.title}"
        )
    if finding := reading.memory_error(log):
        return _judge_outputs("run", CaseReport(ending="done", findings=(finding,)), log, signer)
    return verdict


def _judge(outcome: Outcome[CaseReport], traits: Traits, signer: Signer) -> Verdict:
    stage: Stage = next((stage for stage in STAGES if stage == outcome.stage), "parse")
    log = redact(outcome.log)  # before any part of it is cut, which could leave half a secret
    if log and not log.endswith("\n"):
        log += "\n"
    report = outcome.report
    if outcome.limit or outcome.status or not outcome.stage or report is None:
        return _judge_death(outcome, stage, log, traits, signer)
    if report.ending == "unavailable":
        return own_failure(stage, "infrastructure", report.detail, log)
    if report.ending == "harness":
        return skipped(stage, "inconclusive", report.detail)
    if report.ending == "error":
        if signer(log).silent:
            log += _symptom_line("Error without a cause", stage)
        return _failure(stage, log, signer, "crash")
    return _judge_outputs(stage, report, log, signer)


def _judge_death(outcome: Outcome[CaseReport], stage: Stage, log: str, traits: Traits, signer: Signer) -> Verdict:
    if stage == "verify":  # a crash while comparing comes from memory that the backend corrupted
        stage = "run"
    if outcome.limit == "memory":
        return skipped(stage, "too-large", "It went past limits.memory-gb")
    if outcome.limit == "waiting":
        return skipped(stage, "too-slow", "The machine was too busy to give it its time")
    if outcome.limit == "time" and stage == "run" and traits.slow_by_design:
        return skipped(stage, "too-slow", "It went past the time limit, on a target that is slow by design")
    if outcome.limit == "time":
        return _failure(stage, log + _symptom_line("Time-out", stage), signer, "hang", died=True)
    if outcome.status == -signal.SIGKILL:
        return own_failure(stage, "infrastructure", "The system killed the worker, probably for want of memory", log)
    python_failed = outcome.status > 0 and "Traceback (most recent call last)" in log and "MemoryError" not in log
    if python_failed or not outcome.stage:
        return own_failure(stage, "infrastructure", "The bot's own worker failed", log)
    return _failure(stage, log + _symptom_line(_how_it_ended(outcome.status), stage), signer, "crash", died=True)


def _how_it_ended(status: int) -> str:
    if status < 0:
        return f"{signal.strsignal(-status)} (signal {-status})"
    return f"Exit status {status}"


def _symptom_line(what: str, stage: Stage) -> str:
    return f"{OWN_LINE}symptom: {what} while {DOING[stage]}\n"


def _failure(stage: Stage, log: str, signer: Signer, if_silent: Symptom, *, died: bool = False) -> Verdict:
    """Make a failure from its log. `if_silent` is its symptom unless the log has a telling message."""
    fingerprint = signer(log)
    symptom: Symptom = if_silent if fingerprint.silent else "error"
    blame: Blame = "compiler"
    if fingerprint.blame == "infrastructure":
        blame = "infrastructure"
    return Verdict(
        status="fail",
        stage=stage,
        blame=blame,
        title=fingerprint.title,
        log=log,
        fingerprint=fingerprint,
        symptom=symptom,
        died=died or symptom == "crash",
    )


def _judge_outputs(stage: Stage, report: CaseReport, log: str, signer: Signer) -> Verdict:
    if wrong := tuple(finding for finding in report.findings if finding.wrong):
        log += f"{OWN_LINE}symptom: Wrong output in {len(wrong)} of {len(report.findings)}\n"
        log += "".join(map(_wrong_output_line, wrong[:_SHOWN_OUTPUTS]))
        return replace(
            _failure(stage, log, signer, "wrong"),
            title=f"Wrong output: {wrong[0].headline}",
            wrong=wrong,
            error=_largest_error(wrong),
        )
    unsure = [finding for finding in report.findings if finding.kind == "inconclusive"]
    remarks = [f"Output {finding.output[:100]!r} proves nothing: {finding.detail}" for finding in unsure]
    for finding in report.findings:
        if finding.padded and finding.kind == "match":
            remarks.append(f"Output {finding.output[:100]!r} is padded, and its leading rows are right.")
    notes = list(dict.fromkeys(remarks))[:_SHOWN_OUTPUTS]
    if unsure and len(unsure) == len(report.findings):
        return skipped(stage, "inconclusive", *notes, *report.notes)
    return replace(passed(stage, *notes, *report.notes), error=_largest_error(report.findings))


def _largest_error(findings: Iterable[Finding]) -> float | None:
    errors = [finding.error for finding in findings if finding.error is not None and math.isfinite(finding.error)]
    return float(f"{max(errors):.3g}") if errors else None


def _wrong_output_line(finding: Finding) -> str:
    if finding.output:
        return f"  output {finding.output!r}: {finding.description}\n"
    return f"  {finding.description}\n"


def with_unchecked_inputs(verdict: Verdict, model: str, prepared: Prepared, *, stopped_early: bool) -> Verdict:
    """Revise a verdict on inputs that no reference accepted. Only what no input could cause stays the compiler's."""
    input_free = verdict.fingerprint and verdict.fingerprint.input_free
    if input_free or verdict.blame == "infrastructure":
        return verdict
    if prepared.basis == "refused":
        return no_inputs(model, prepared)
    why = f"The reference cannot run this model: {prepared.detail}"
    if verdict.status == "fail":
        return skipped(verdict.stage, "inconclusive", why, f"With unchecked inputs it fails: {verdict.title}")
    if verdict.status == "pass" and stopped_early:
        return skipped("run", "inconclusive", why)
    return verdict


def unless_invalid(verdict: Verdict, prepared: Prepared) -> Verdict:
    """Blame the model if it breaks the specification, since a compiler may refuse it or give any answer for it."""
    is_input_free = verdict.fingerprint and verdict.fingerprint.input_free
    went_wrong = verdict.blame in ("compiler", "setup") or verdict.reason == "inconclusive"
    if not went_wrong or not prepared.flaw or is_input_free:
        return verdict
    return invalid(verdict, prepared.flaw)


def without_witness(verdict: Verdict, why: str) -> Verdict:
    figures = "; ".join(finding.description for finding in verdict.wrong)
    return replace(
        skipped(verdict.stage, "inconclusive", why, figures, *verdict.notes), title=verdict.title, lacks_witness=True
    )


def invalid(verdict: Verdict, why: str) -> Verdict:
    ending = verdict.title or " ".join(verdict.notes)
    return own_failure(verdict.stage, "model", "The model is not valid ONNX", f"{why}\nIt ended in: {ending}")


def unless_card_is_full(verdict: Verdict) -> Verdict:
    """Turn a large model's out-of-memory failure into a skip."""
    if verdict.status == "fail" and _CARD_IS_FULL.search(verdict.title):
        return skipped(verdict.stage, "too-large", f"It does not fit on the card: {verdict.title}")
    return verdict


def no_inputs(model: str, prepared: Prepared) -> Verdict:
    shapes = {item.name: list(item.shape) for item in prepared.inputs}
    settings = {"models": [{"match": model, "shapes": shapes}]}
    to_paste = yaml.safe_dump(settings, default_flow_style=None, sort_keys=False)
    advice = f"These shapes got furthest. Paste them into the settings and correct them, or add `values`:\n{to_paste}"
    return own_failure("inputs", "setup", "Found no inputs that the reference accepts", f"{advice}\n{prepared.detail}")
