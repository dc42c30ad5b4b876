"""Finding the pass or switch without which a reproducer gives right answers."""

from collections.abc import Sequence
from functools import partial

from bot.core.jobs.graph_jobs import Trial
from bot.core.migraphx.switches import Switch
from bot.core.migraphx.variables import TRACE_MATCHES, combined
from bot.graphs.diagnose.reduce.narrow import minimize
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.references.specimen import Specimen


class PassSearch:
    """The search for the pass at fault. It turns switches off in groups, since most failures survive them all."""

    def __init__(self, specimen: Specimen, trials: TrialRunner, failure: Trial) -> None:
        self._specimen = specimen
        self._trials = trials
        self._failure = failure

    def first_cure(self, switches: Sequence[Switch]) -> Switch | None:
        """The first switch with which the specimen passes twice, and after which it fails again."""
        if not switches:
            return None
        trial = self._without(switches)
        if len(switches) == 1:
            return switches[0] if trial.passed and self._without(switches).passed and self._still_fails() else None
        if self._is_unchanged(trial):
            return None
        middle = len(switches) // 2
        return self.first_cure(switches[:middle]) or self.first_cure(switches[middle:])

    def least_broken(self, cure: Switch, *, on_ref: bool) -> Specimen:
        """The fewest nodes that the pass breaks in any way. An error may come from a later node that only suffers."""

        def is_broken(positions: list[int]) -> bool:
            piece = self._specimen.cut(positions)
            run = partial(self._trials.run, piece, like=self._failure, on_ref=on_ref, to_the_end=True)
            trial = run()
            is_wrong = bool(trial.symptom) and not self._trials.is_rounding(piece, trial)
            return is_wrong and run(environment=cure.env).passed

        positions = list(range(len(self._specimen.nodes)))
        return self._specimen.cut(minimize(positions, is_broken))

    def rule_at_fault(self, cure: Switch, broken: Specimen, *, on_ref: bool) -> str:
        """Name the rewrite rule that breaks these nodes, or return "" if the trace does not single one out.

        That is the only rule that fires neither without the pass, nor in the parts that pass.
        """

        def traced(piece: Specimen, environment: dict[str, str]) -> Trial:
            environment = environment | {TRACE_MATCHES: "1"}
            return self._trials.run(piece, like=self._failure, environment=environment, on_ref=on_ref, to_the_end=True)

        suspects = set(traced(broken, {}).rules)
        if suspects:
            suspects -= set(traced(broken, cure.env).rules)
        count = len(broken.nodes)
        for positions in (range(1, count), range(count - 1)):
            if len(suspects) > 1 and positions and (part := traced(broken.cut(positions), {})).passed:
                suspects -= set(part.rules)
        return suspects.pop() if len(suspects) == 1 else ""

    def _still_fails(self) -> bool:
        return self._trials.shows_failure(self._without([]))

    def _without(self, switches: Sequence[Switch]) -> Trial:
        environment = combined(switch.env for switch in switches)
        return self._trials.run(self._specimen, like=self._failure, environment=environment)

    def _is_unchanged(self, trial: Trial) -> bool:
        """Whether the trial failed just as before. A crash may be a new one, as the GPU target needs some passes."""
        is_same = trial.fingerprint == self._failure.fingerprint and trial.wrong == self._failure.wrong
        return is_same and trial.symptom in ("error", "wrong", "hang")
