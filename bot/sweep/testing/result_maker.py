"""From a verdict to a line of results.jsonl."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from bot.core.cases import CaseKey
from bot.core.names import public
from bot.core.records.base import now
from bot.core.records.results import Model, Override, Result
from bot.core.terms import FORMAT
from bot.sweep.machine.runtimes import Runtime
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.verdict import Verdict

_LONGEST_TITLE = 300
_MOST_WEIGHT_FILES = 50


class ResultMaker:
    def __init__(self, runtimes: Sequence[Runtime], *, trial: bool) -> None:
        self._runtimes = {runtime.lane: runtime for runtime in runtimes}
        self._trial = trial

    def of_model(self, model: Model, case: CaseKey, verdict: Verdict) -> Result:
        """Make a result from the model and the verdict alone, as for a case that ended before it had inputs."""
        runtime = self._runtimes[case.lane]
        return Result(
            format=FORMAT,
            model=model.name,
            backend=case.variant.backend,
            precision=case.variant.precision,
            dynamic=case.variant.dynamic,
            status=verdict.status,
            stage=verdict.stage,
            time=now(),
            source=public(model.source),
            revision=model.revision,
            size=model.size,
            downloads=model.downloads,
            build=runtime.build,
            environment=runtime.environment,
            trial=self._trial,
            blame=verdict.blame,
            title=verdict.title[:_LONGEST_TITLE],
            reason=verdict.reason or "",
            unproven=verdict.lacks_witness,
            notes=verdict.notes,
        )

    def of_case(self, case: ReadyCase, verdict: Verdict, seconds: Mapping[str, float]) -> Result:
        return replace(
            self.of_model(case.fetched.model, case.key, verdict),
            digest=case.fetched.digest,
            environment=case.runtime.environment | case.checks,
            opset=case.prepared.opset,
            model_type=case.prepared.own_type,
            error=verdict.error,
            weights=case.fetched.weights[:_MOST_WEIGHT_FILES],
            inputs=case.prepared.inputs_of(verdict.data_set),
            inputs_digest=case.prepared.inputs_digest,
            override=case.override if case.override != Override() else None,
            seconds={stage: round(value, 3) for stage, value in seconds.items()},
        )


def reused(result: Result, model: Model) -> Result:
    """Restate an earlier sweep's result as one of this sweep."""
    return replace(result, reused=True, time=now(), downloads=model.downloads, source=public(model.source))
