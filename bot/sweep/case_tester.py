"""One ready case to its recorded result: run it, and if the compiler fails, find out what can be known."""

from dataclasses import dataclass

from msgspec.structs import replace

from bot.core.records import Result
from bot.core.result_cache import ResultCache
from bot.signatures.fingerprint import Signer
from bot.sweep import verdict as verdicts
from bot.sweep.blockers import Blockers
from bot.sweep.case import ReadyCase
from bot.sweep.diagnoser import Diagnosed, Diagnoser
from bot.sweep.options import Options
from bot.sweep.recorder import Recorder
from bot.sweep.result_maker import ResultMaker
from bot.sweep.reuse import Reusable
from bot.sweep.runner import Attempt, CaseRunner
from bot.sweep.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class CaseTester:
    options: Options
    signer: Signer
    runner: CaseRunner
    blockers: Blockers
    diagnoser: Diagnoser
    results: ResultMaker
    recorder: Recorder
    result_cache: ResultCache

    def test(self, case: ReadyCase, *, reuse_key: str, known: bool, seconds: dict[str, float]) -> None:
        """`known` says that the ledger has this model's operator at fault. `seconds` is what it has taken so far."""
        attempt = self._run(case)
        diagnosed = self._diagnose(case, verdicts.unless_invalid(attempt.verdict, case.prepared), known=known)
        verdict = verdicts.with_functions_named(diagnosed.verdict, case.prepared, self.signer)
        result = self.results.of_case(case, verdict, seconds | attempt.seconds)
        result = replace(result, flaky=attempt.flaky, diagnosis=diagnosed.diagnosis)
        if verdict.blame == "compiler":
            result = self._with_evidence(result, case, attempt.verdict)
        reusable = None
        if attempt.flaky or verdict.blame == "infrastructure":
            self.result_cache.forget(reuse_key)
        elif verdict.reason != "not-run":
            had_its_turn = self.options.diagnose and self.options.reduce and not diagnosed.postponed
            reusable = Reusable(key=reuse_key, fingerprint=verdict.fingerprint_id, diagnosed=had_its_turn)
        self.recorder.add(result, verdict.log, diagnosed.reproducer, reusable)

    def _run(self, case: ReadyCase) -> Attempt:
        if self.options.until != "inputs":
            return self.runner.run(case, self.options.until)
        if case.prepared.basis == "refused":
            return Attempt(verdict=verdicts.no_inputs(case.fetched.model.name, case.prepared))
        return Attempt(verdict=verdicts.passed("inputs"))

    def _diagnose(self, case: ReadyCase, verdict: Verdict, *, known: bool) -> Diagnosed:
        # A stored reproducer is small already, but a silent failure of it needs its operator named again.
        wants_reproducer = self.options.reduce and not case.fetched.model.is_reproducer
        wants_operator = verdict.symptom != "error"
        if verdict.blame == "compiler" and self.options.diagnose and (wants_reproducer or wants_operator):
            return self.diagnoser.diagnose(case, verdict, known=known)
        return Diagnosed(verdict=verdict)

    def _with_evidence(self, result: Result, case: ReadyCase, verdict: Verdict) -> Result:
        """With why the failure is the compiler's, and what else stands in the model's way."""
        assert verdict.fingerprint
        if verdict.stage == "parse":
            result = replace(result, missing_operators=self.blockers.missing(case))
        return replace(
            result,
            evidence="input-independent" if verdict.fingerprint.input_free else case.prepared.basis,
            unproven=case.may_be_rounding(verdict) and result.diagnosis is None,
        )
