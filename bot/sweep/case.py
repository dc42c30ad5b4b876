"""One case on its way through a backend: run, run again if it died, weigh, and check for overflow."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from bot.core.errors import ModelError
from bot.core.names import REPRODUCER
from bot.core.prepared import Prepared
from bot.core.records import Override
from bot.core.terms import GPU_BACKENDS, STAGES, Precision, Stage
from bot.process.children import Message, Outcome
from bot.process.workspace import Workshop
from bot.signatures.fingerprint import Signer
from bot.sources.fetch import Fetched
from bot.sweep import verdict as verdicts
from bot.sweep.runtimes import Runtime, case_job
from bot.sweep.slots import Slot, Slots
from bot.sweep.verdict import Verdict

_TINY_CPU_SECONDS, _TINY_GPU_SECONDS = 10, 180


@dataclass(frozen=True)
class Case:
    urgency: int
    runtime: Runtime
    precision: Precision
    fetched: Fetched
    prepared: Prepared
    data: Path
    override: Override

    @property
    def lossy(self) -> bool:
        """Whether rounding alone could make it differ from the reference."""
        return self.precision != "fp32" or bool(self.prepared.grades)


@dataclass(frozen=True)
class Ran:
    verdict: Verdict
    seconds: dict[str, float]
    flaky: bool = False


class Runner:
    def __init__(
        self,
        workshop: Workshop,
        slots: Slots,
        signer: Signer,
        after: Callable[[Runtime, Slot, Verdict], None],
    ) -> None:
        """`after` sees each verdict while its slot is still held, and may check the runner's health on it."""
        self._workshop, self._slots, self._signer, self._after = workshop, slots, signer, after

    def job(self, case: Case, model: Path, data: Path, until: Stage) -> Message:
        job = case_job(self._workshop, case.runtime.backend, model, data, case.precision, until)
        if case.fetched.prepared or case.fetched.model.name.startswith(REPRODUCER):
            # These take milliseconds, and a memory bug can spin for ever in one.
            limits = self._workshop.settings.limits
            usual = _TINY_GPU_SECONDS if case.runtime.backend in GPU_BACKENDS else _TINY_CPU_SECONDS
            job["timeout"] = min(limits.timeout, limits.tiny_timeout or usual)
        if case.override.tolerance:
            job["tolerances"] = dict.fromkeys(job["tolerances"], case.override.tolerance)
        return job

    def submit(self, case: Case, job: Message) -> Outcome:
        with self._slots.borrow(case.urgency) as slot:
            return slot[case.runtime.backend].run(job)

    def run(self, case: Case, until: Stage, in_time: Callable[[], bool]) -> Ran:
        reach: Stage = until if case.prepared.checked else STAGES[min(STAGES.index(until), STAGES.index("compile"))]
        job = self.job(case, case.fetched.path, case.data, reach)
        with self._slots.borrow(case.urgency) as slot:
            if not in_time():
                return Ran(verdicts.skipped("fetch", "not-run"), {})
            ran = self._attempt(case, job, slot)
        if case.prepared.checked and ran.verdict.died:
            ran = self._confirm(case, job, ran)
        advice = override_to_paste(case.fetched.model.name, case.prepared) if not case.prepared.checked else ""
        return replace(
            ran, verdict=self._overflow(case, verdicts.weigh(ran.verdict, case.prepared, advice, reach != until))
        )

    def _attempt(self, case: Case, job: Message, slot: Slot) -> Ran:
        outcome = slot[case.runtime.backend].run(job)
        verdict = verdicts.judge(outcome, case.runtime.backend, self._signer)
        self._after(case.runtime, slot, verdict)
        return Ran(verdict, outcome.seconds)

    def _confirm(self, case: Case, job: Message, first: Ran) -> Ran:
        """Believed if it fails again in one of two runs alone. A case that both failed and passed is flaky."""
        with self._slots.borrow(case.urgency, alone=True) as slot:
            second = self._attempt(case, job, slot)
            if second.verdict.status != "pass":
                return second
            third = self._attempt(case, job, slot)
        notes = (*third.verdict.notes, f"It did not do so every time: {first.verdict.title}")
        return replace(third, verdict=replace(third.verdict, notes=notes), flaky=True)

    def _overflow(self, case: Case, verdict: Verdict) -> Verdict:
        if verdict.symptom == "wrong" and "fp16" in (case.precision, *case.prepared.grades):
            outputs = [
                name for name, how in verdict.wrong.items() if not how.startswith(("wrong shape", "wrong number"))
            ]
            with suppress(ModelError):
                if found := self._workshop.lab(
                    "overflow", list[str], model=case.fetched.path, data=case.data, outputs=outputs
                ):
                    detail = "\n".join([found[1], *verdict.wrong.values()])
                    return verdicts.own_failure("verify", "model", f"fp16 overflow in {found[0][:100]}", detail)
        return verdict


def override_to_paste(name: str, prepared: Prepared) -> str:
    entry = {"match": name, "shapes": {item.name: list(item.shape) for item in prepared.inputs}}
    text = yaml.safe_dump({"models": [entry]}, default_flow_style=None, sort_keys=False)
    return f"These shapes got furthest. Paste them into the settings and correct them, or add `values`:\n{text}"
