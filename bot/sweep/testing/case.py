"""One ready case to its recorded result: run it, and if the compiler fails, find out what can be known."""

import dataclasses
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from bot.core.migraphx.coverage import Reached
from bot.core.records.results import Result
from bot.core.result_cache import ResultCache
from bot.signatures.causes import title_with_cause
from bot.signatures.fingerprint import Signer
from bot.signatures.traces import CAUSE_LINE
from bot.sweep import verdict as verdicts
from bot.sweep.options import Options
from bot.sweep.plan.reuse import Reusable
from bot.sweep.recording import Recorder
from bot.sweep.testing.attempt import Attempt, CaseRunner
from bot.sweep.testing.baseline import BaselineTester
from bot.sweep.testing.diagnoser import Diagnosed, Diagnoser
from bot.sweep.testing.missing_operators import OperatorProber, what_is_missing
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.testing.result_maker import ResultMaker
from bot.sweep.verdict import Verdict

_MOST_PLACES = 10
_LONGEST_PLACE = 300


@dataclass(frozen=True, kw_only=True)
class Examination:
    """All that running and diagnosing a case has shown."""

    result: Result
    verdict: Verdict  # the final one, whose log has the cause
    as_run: Verdict  # before the diagnosis
    diagnosed: Diagnosed
    needs_closer_look: bool
    reached: Reached


@dataclass(frozen=True, kw_only=True)
class CaseTester:
    options: Options
    signer: Signer
    runner: CaseRunner
    prober: OperatorProber
    diagnoser: Diagnoser
    baseline: BaselineTester
    results: ResultMaker
    recorder: Recorder
    result_cache: ResultCache

    def test(self, case: ReadyCase, *, reuse_key: str, seconds: dict[str, float]) -> tuple[Examination, int]:
        """Examine and record a case, and also return its line's position. `seconds` is what it has taken so far."""
        found = self.examine(case, seconds)
        verdict = found.verdict
        reusable = None
        if found.result.flaky or found.needs_closer_look or verdict.blame == "infrastructure":
            self.result_cache.forget(reuse_key)
        elif verdict.reason != "not-run" and case.kind != "generated":
            had_its_turn = self.options.diagnose and self.options.reduce and not found.diagnosed.postponed
            reusable = Reusable(key=reuse_key, fingerprint=verdict.fingerprint_id, diagnosed=had_its_turn)
        return found, self.recorder.add(found.result, verdict.log, found.diagnosed.reproducer, reusable)

    def examine(self, case: ReadyCase, seconds: dict[str, float]) -> Examination:
        """Run a case, or a part of its model, and diagnose it if the compiler fails."""
        attempt = self._run(case)
        reached = attempt.reached
        diagnosed = self._diagnose(case, verdicts.unless_invalid(attempt.verdict, case.prepared))
        stricter = self.runner.stricter_tolerance(case, attempt.verdict)
        if stricter and (self.options.diagnose or case.kind == "reproducer"):
            attempt, diagnosed = self._look_closer(case, stricter) or (attempt, diagnosed)
        if attempt.as_judged and self.options.diagnose:
            attempt, diagnosed = self._look_past_overflow(case, attempt) or (attempt, diagnosed)
        verdict = self._with_what_is_missing(case, diagnosed)
        result = self.results.of_case(case, verdict, seconds | attempt.seconds)
        diagnosis = diagnosed.diagnosis
        is_flaky = attempt.flaky or bool(diagnosis and diagnosis.cause.fails_in)
        places = tuple(str(place)[:_LONGEST_PLACE] for place in diagnosed.places[:_MOST_PLACES])
        result = replace(
            result, flaky=is_flaky, diagnosis=diagnosis, places=places, rules=tuple(sorted(set(reached.rules)))
        )
        if diagnosis and verdict.fingerprint:
            result = replace(result, title=title_with_cause(result.title, verdict.fingerprint, diagnosis))
        if verdict.blame == "compiler":
            result = self._with_evidence(result, case, attempt.verdict)
            if self.options.diagnose or case.has_other_words(attempt.verdict):
                result = replace(result, cut_short=diagnosed.cut_short or not self.options.diagnose)
            result = replace(result, baseline=self.baseline.run(case, result, verdict.log, diagnosed.reproducer))
        return Examination(
            result=result,
            verdict=verdict,
            as_run=attempt.verdict,
            diagnosed=diagnosed,
            reached=reached,
            needs_closer_look=bool(stricter) and (diagnosed.postponed or not self.options.diagnose),
        )

    def _run(self, case: ReadyCase) -> Attempt:
        if case.variant.dynamic and not any(item.ranges for item in case.prepared.inputs):
            why = "None of the inputs that it reads can take a second size"
            return Attempt(verdict=verdicts.skipped("inputs", "inconclusive", why))
        if self.options.until != "inputs":
            return self.runner.run(case, self.options.until)
        if case.prepared.basis == "refused":
            return Attempt(verdict=verdicts.no_inputs(case.fetched.model.name, case.prepared))
        return Attempt(verdict=verdicts.passed("inputs"))

    def _diagnose(self, case: ReadyCase, verdict: Verdict) -> Diagnosed:
        if verdict.blame != "compiler" or not self.options.diagnose:
            return Diagnosed(verdict=verdict)
        # A stored reproducer is small already, but its cause may have to be found again.
        wants_reproducer = self.options.reduce and case.kind != "reproducer"
        if wants_reproducer or self.diagnoser.lacks_cause(case, verdict):
            return self.diagnoser.diagnose(case, verdict)
        return Diagnosed(verdict=verdict)

    def _look_closer(self, case: ReadyCase, tolerance: float) -> tuple[Attempt, Diagnosed] | None:
        """Look for a few nodes that drift far beyond their rounding, in a model that is within the tolerance."""
        case = dataclasses.replace(case, fp16_tolerance=tolerance)
        strict = self.runner.run(case, self.options.until)
        if strict.as_judged and self.options.diagnose:
            return self._look_past_overflow(case, strict)
        if not case.may_be_rounding(strict.verdict):
            return None
        diagnosed = self._diagnose(case, strict.verdict)
        has_no_such_nodes = self.options.diagnose and diagnosed.diagnosis is None and not diagnosed.cut_short
        return None if has_no_such_nodes else (strict, diagnosed)

    def _look_past_overflow(self, case: ReadyCase, attempt: Attempt) -> tuple[Attempt, Diagnosed] | None:
        """Look for a defect among the nodes that do not overflow. Without one, the overflow is to blame."""
        assert attempt.as_judged
        diagnosed = self.diagnoser.diagnose(case, attempt.as_judged)
        return (dataclasses.replace(attempt, verdict=attempt.as_judged), diagnosed) if diagnosed.diagnosis else None

    def _with_what_is_missing(self, case: ReadyCase, diagnosed: Diagnosed) -> Verdict:
        verdict = diagnosed.verdict
        if verdict.blame != "compiler":
            return verdict
        at_fault = diagnosed.diagnosis.operator if diagnosed.diagnosis else ""
        missing = what_is_missing(verdict, case.prepared, at_fault, partial(self.prober.missing, case))
        return verdict.with_line(CAUSE_LINE + missing, self.signer) if missing else verdict

    def _with_evidence(self, result: Result, case: ReadyCase, verdict: Verdict) -> Result:
        """Add why the failure is the compiler's, and which other operators of the model the build lacks."""
        assert verdict.fingerprint
        if verdict.stage == "parse":
            result = replace(result, missing_operators=self.prober.missing(case))
        return replace(
            result,
            how=verdict.how,
            evidence="input-independent" if verdict.fingerprint.input_free else case.prepared.basis,
            unproven=(case.may_be_rounding(verdict) or case.needs_witness(verdict)) and not self.options.diagnose,
        )
