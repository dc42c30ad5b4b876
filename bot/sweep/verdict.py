"""From how a worker ended to a status and a blame. Pure."""

import signal
from dataclasses import dataclass, field, replace

from bot.core.errors import ModelError
from bot.core.prepared import Prepared
from bot.core.terms import DOING, OWN_LINE, STAGES, Backend, Blame, Stage, Status
from bot.process.children import Outcome
from bot.signatures.fingerprint import Fingerprint, Signer

_WRONG = {
    "count": "wrong number of outputs",
    "shape": "wrong shape",
    "non-finite": "NaN or infinity",
    "zeros": "all zeros",
    "drift": "wrong values",
}
_SHOWN_OUTPUTS = 5


@dataclass(frozen=True)
class Verdict:
    """`symptom` is `error` for a telling message, `crash`, `hang`, `wrong`, or empty if the backend did not fail."""

    status: Status
    stage: Stage
    blame: Blame | None = None
    title: str = ""
    log: str = ""
    fingerprint: Fingerprint | None = None
    symptom: str = ""
    died: bool = False  # by a signal or the time limit, so it must be seen again to be believed
    wrong: dict[str, str] = field(default_factory=dict)  # how each wrong output differs
    data_set: int = 0
    reason: str = ""
    notes: tuple[str, ...] = ()


def skipped(stage: Stage, reason: str, *notes: str) -> Verdict:
    return Verdict("skip", stage, reason=reason, notes=tuple(note[:1000] for note in notes if note))


def own_failure(stage: Stage, blame: Blame, title: str, detail: str) -> Verdict:
    """A failure that the bot itself names."""
    return Verdict("fail", stage, blame, title, f"{OWN_LINE}verdict: {title}\n{detail}\n")


def of_problem(problem: ModelError, stage: Stage) -> Verdict:
    if problem.reason:
        return skipped(stage, problem.reason, problem.title)
    blames: dict[str, Blame] = {"model": "model", "setup": "setup"}
    return own_failure(stage, blames.get(problem.blame, "infrastructure"), problem.title, problem.detail)


def judge(outcome: Outcome, backend: Backend, signer: Signer) -> Verdict:
    """What the backend did, before asking whether our inputs were fair."""
    stage: Stage = next((stage for stage in STAGES if stage == outcome.stage), "parse")
    report, log = outcome.report or {}, outcome.log
    log += "\n" if log and not log.endswith("\n") else ""
    # Comparing is our own code: what goes wrong there was sown while the backend ran.
    struck: Stage = "run" if stage == "verify" else stage
    if outcome.limit == "memory":
        return skipped(struck, "too-large", "It went past limits.memory-gb")
    if outcome.limit == "time":
        if backend == "migraphx-ref" and struck == "run":
            return skipped(struck, "too-slow", "It went past the time limit, on a target that is slow by design")
        return _failure(struck, f"{log}{OWN_LINE}symptom: Time-out while {DOING[struck]}\n", signer, "hang", died=True)
    if outcome.status == -signal.SIGKILL:
        return own_failure(struck, "infrastructure", "The system killed the worker, probably for want of memory", log)
    if not outcome.stage or (
        outcome.status > 0 and "Traceback (most recent call last)" in log and "MemoryError" not in log
    ):
        return own_failure(struck, "infrastructure", "The bot's own worker failed", log)
    if outcome.status or not report:
        how = (
            f"{signal.strsignal(-outcome.status)} (signal {-outcome.status})"
            if outcome.status < 0
            else f"Exit status {outcome.status}"
        )
        return _failure(struck, f"{log}{OWN_LINE}symptom: {how} while {DOING[struck]}\n", signer, "crash", died=True)
    if report["ended"] == "unavailable":
        return own_failure(stage, "infrastructure", report["detail"], log)
    if report["ended"] == "harness":
        return skipped(stage, "inconclusive", report["detail"])
    if report["ended"] == "error":
        if signer(log).silent:
            log += f"{OWN_LINE}symptom: Error without a cause while {DOING[stage]}\n"
        return _failure(stage, log, signer, "crash")
    return _judge_outputs(stage, report, log, signer)


def _failure(stage: Stage, log: str, signer: Signer, silent_symptom: str, *, died: bool = False) -> Verdict:
    fingerprint = signer(log)
    symptom = silent_symptom if fingerprint.silent else "error"
    blame: Blame = "infrastructure" if fingerprint.blame == "infrastructure" else "compiler"
    return Verdict("fail", stage, blame, fingerprint.title, log, fingerprint, symptom, died or symptom == "crash")


def _judge_outputs(stage: Stage, report: dict[str, list[dict[str, str]]], log: str, signer: Signer) -> Verdict:
    findings, notes = report.get("findings", []), tuple(map(str, report.get("notes", ())))
    if wrong := [finding for finding in findings if finding["kind"] in _WRONG]:
        details = {item["output"]: f"{_WRONG[item['kind']]}: {item['detail']}" for item in wrong}
        lines = [f"output {name!r}: {detail}" if name else detail for name, detail in details.items()][:_SHOWN_OUTPUTS]
        log += f"{OWN_LINE}symptom: Wrong output in {len(wrong)} of {len(findings)}\n" + "".join(
            f"  {line}\n" for line in lines
        )
        title = f"Wrong output: {_WRONG[wrong[0]['kind']]}"
        return replace(_failure(stage, log, signer, "wrong"), title=title, wrong=details, data_set=int(wrong[0]["set"]))
    unsure = [
        f"Output {item['output'][:100]!r} proves nothing: {item['detail']}"
        for item in findings
        if item["kind"] != "match"
    ]
    if findings and len(unsure) == len(findings):
        return skipped(stage, "inconclusive", *unsure[:_SHOWN_OUTPUTS], *notes)
    return Verdict("pass", stage, notes=(*unsure[:_SHOWN_OUTPUTS], *notes))


def weigh(verdict: Verdict, prepared: Prepared, advice: str, stopped_early: bool) -> Verdict:
    """Without inputs that the reference accepted, only what no input could have caused is the compiler's."""
    if (
        prepared.checked
        or verdict.blame == "infrastructure"
        or (verdict.fingerprint and verdict.fingerprint.input_free)
    ):
        return verdict
    if prepared.basis == "refused":
        return no_inputs(prepared, advice)
    why = f"The reference cannot run this model: {prepared.detail}"
    if verdict.status == "fail":
        return skipped(verdict.stage, "inconclusive", why, f"With unchecked inputs it fails: {verdict.title}")
    return skipped("run", "inconclusive", why) if verdict.status == "pass" and stopped_early else verdict


def of_function(verdict: Verdict, prepared: Prepared, signer: Signer) -> Verdict:
    """A model's own functions have any names, and not knowing them is one defect."""
    if not verdict.fingerprint or verdict.fingerprint.unknown_operator not in prepared.functions:
        return verdict
    fingerprint = signer(log := f"{verdict.log}{OWN_LINE}cause: Model-local functions are not supported\n")
    return replace(verdict, log=log, fingerprint=fingerprint, title=fingerprint.title)


def no_inputs(prepared: Prepared, advice: str) -> Verdict:
    return own_failure("inputs", "setup", "Found no inputs that the reference accepts", f"{advice}\n{prepared.detail}")
