"""Deciding which failures to diagnose within the sweep's budget, and serving each diagnosis its trials."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec

from bot.core.errors import ModelError
from bot.core.files import read_tree
from bot.core.prepared import Traced
from bot.core.records import Diagnosis
from bot.core.terms import Stage
from bot.process.children import Message
from bot.process.workspace import Workshop
from bot.signatures.fingerprint import OPERATOR_LINE, Signer
from bot.sweep import verdict as verdicts
from bot.sweep.case import Case, Runner
from bot.sweep.verdict import Verdict

_MODELS_PER_MESSAGE = 3  # how many models are tried for one message's reproducer
_GOOD_ENOUGH = 100_000  # bytes
_GRACE_SECONDS = 10


@dataclass(frozen=True)
class Diagnosed:
    verdict: Verdict
    diagnosis: Diagnosis | None = None
    reproducer: dict[str, bytes] = field(default_factory=dict)
    postponed: bool = False  # the budget ran out, so a later sweep must not reuse this as final


class _Clock:
    """A diagnosis's own time. Waiting for a slot behind other models' cases is left out, while the sweep has time."""

    def __init__(self, spare: float) -> None:
        self._started, self._spare = time.monotonic(), max(spare, 0)

    def excuse(self, waited: float) -> float:
        granted = min(max(waited, 0), self._spare)
        self._started, self._spare = self._started + granted, self._spare - granted
        return granted

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started


class Diagnoser:
    def __init__(self, workshop: Workshop, runner: Runner, signer: Signer, reproduced: Iterable[str]) -> None:
        self._workshop, self._runner, self._signer = workshop, runner, signer
        self._lock, self._spent = threading.Lock(), 0.0
        self._tries: Counter[str] = Counter()
        self._smallest = dict.fromkeys(reproduced, 0)  # of the models that gave each fingerprint a good reproducer

    def note(self, fingerprint: str, model_size: int, diagnosis: Diagnosis | None) -> None:
        if diagnosis and 0 < diagnosis.size <= _GOOD_ENOUGH:
            with self._lock:
                self._smallest[fingerprint] = min(self._smallest.get(fingerprint, model_size), model_size)

    def diagnose(self, case: Case, verdict: Verdict, known: bool, seconds_left: float) -> Diagnosed:
        """A silent failure always needs its operator. One `known` to the ledger may use only half the budget."""
        limits, size = self._workshop.settings.limits, case.fetched.model.size
        assert verdict.fingerprint
        key = verdict.fingerprint.id
        with self._lock:
            needless = self._smallest.get(key, 2 * size + 1) <= 2 * size or self._tries[key] >= _MODELS_PER_MESSAGE
            if verdict.symptom == "error" and needless:
                return Diagnosed(verdict)
            left = limits.diagnose_minutes * 60 / (2 if known else 1) - self._spent
            if (seconds := min(limits.diagnose_seconds, left, seconds_left)) < min(1, limits.diagnose_seconds):
                return Diagnosed(verdict, postponed=True)
            self._tries[key] += 1
        clock = _Clock(seconds_left - seconds)
        try:
            with self._workshop.folder() as scratch:
                traced = self._trace(case, verdict, scratch, seconds, clock)
                files = read_tree(Path(traced.folder)) if traced.folder else {}
        except ModelError as error:
            traced, files = Traced(), {}
            verdict = replace(
                verdict, notes=(*verdict.notes, f"The diagnosis failed: {error.detail[-500:] or error.title}")
            )
        took = clock.seconds
        with self._lock:
            self._spent += took
        diagnosis = (
            msgspec.structs.replace(traced.diagnosis, seconds=round(took, 2)) if traced.diagnosis.operator else None
        )
        self.note(key, size, diagnosis)
        cut_short = diagnosis is None and took >= seconds and seconds < limits.diagnose_seconds
        return Diagnosed(self._revise(verdict, traced), diagnosis, files, cut_short)

    def _trace(self, case: Case, verdict: Verdict, scratch: Path, seconds: float, clock: _Clock) -> Traced:
        until: Stage = verdict.stage if verdict.stage in ("parse", "quantize", "compile") else "verify"

        def answer(question: Message) -> Message:
            folder = Path(question["folder"])
            job = self._runner.job(case, folder / "model.onnx", folder, until)
            job["timeout"] = min(job.get("timeout", seconds), question["seconds"])
            job["any_rank"] = not any(how.startswith("wrong shape") for how in verdict.wrong.values())
            asked = time.monotonic()
            outcome = self._runner.submit(case, job)
            trial = verdicts.judge(outcome, case.runtime.backend, self._signer)
            return {
                "waited": clock.excuse(time.monotonic() - asked - sum(outcome.seconds.values())),
                "symptom": trial.symptom,
                "fingerprint": trial.fingerprint.id if trial.fingerprint else "",
                "wrong": trial.wrong,
                "judged": trial.stage == "verify",
            }

        assert verdict.fingerprint
        return self._workshop.lab(
            "diagnose",
            Traced,
            answer,
            model=case.fetched.path,
            data=case.data,
            data_set=verdict.data_set,
            scratch=scratch,
            seconds=seconds,
            timeout=seconds + _GRACE_SECONDS,
            symptom=verdict.symptom,
            fingerprint=verdict.fingerprint.id,
            message=verdict.fingerprint.text,
            outputs=[name for name in verdict.wrong if name],
            precision=case.precision,
            lossy=is_drift(case, verdict),
            made_up=case.prepared.basis != "shipped",
            specification=case.fetched.prepared is not None and case.prepared.basis == "shipped",
        )

    def _revise(self, verdict: Verdict, traced: Traced) -> Verdict:
        figures = "; ".join(verdict.wrong.values())[:800]
        if traced.cleared == "rounding":
            return Verdict(
                "pass", "verify", notes=(f"Rounding: each node is right given right inputs. Overall: {figures}",)
            )
        if traced.cleared == "excused":
            return verdicts.skipped("verify", "inconclusive", f"No node is wrong by itself. {traced.why}", figures)
        if traced.cleared == "stale data":
            title = "The shipped outputs differ from ONNX Runtime's, which the backend matches"
            return verdicts.own_failure("verify", "model", title, figures)
        if verdict.symptom == "error" or not traced.diagnosis.operator:
            return verdict
        log = f"{verdict.log}{OPERATOR_LINE}{traced.diagnosis.operator}\n"
        fingerprint = self._signer(log)
        return replace(verdict, log=log, fingerprint=fingerprint, title=fingerprint.title)


def is_drift(case: Case, verdict: Verdict) -> bool:
    """Whether rounding could explain it, so that it is the compiler's only once one node is shown to be wrong."""
    return case.lossy and bool(verdict.wrong) and all(how.startswith("wrong values") for how in verdict.wrong.values())
