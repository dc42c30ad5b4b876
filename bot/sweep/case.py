"""A case that is ready to run."""

from dataclasses import dataclass
from pathlib import Path

from bot.core.cases import Variant
from bot.core.prepared import Prepared
from bot.core.records import Override
from bot.sources.fetch import Fetched
from bot.sweep.runtimes import Runtime
from bot.sweep.verdict import Verdict


@dataclass(frozen=True, kw_only=True)
class ReadyCase:
    urgency: int
    variant: Variant
    runtime: Runtime
    fetched: Fetched
    prepared: Prepared
    data: Path  # the folder of its inputs and right outputs
    override: Override

    @property
    def is_operator_test(self) -> bool:
        return self.fetched.prepared is not None

    def may_be_rounding(self, verdict: Verdict) -> bool:
        """If so, the failure is the compiler's only once one node is shown to be wrong."""
        rounds = self.variant.precision != "fp32" or bool(self.prepared.grades)
        only_drifts = {finding.kind for finding in verdict.wrong} == {"drift"}
        return rounds and only_drifts
