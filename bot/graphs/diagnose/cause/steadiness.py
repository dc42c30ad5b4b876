"""Seeing that a failure repeats, before any trial's pass is believed."""

import math
from typing import NamedTuple

from bot.core.jobs.graph_jobs import Diagnose, Trial
from bot.core.migraphx.variables import combined
from bot.core.terms import Symptom
from bot.graphs.diagnose.trials import TINY_BYTES, TrialRunner
from bot.graphs.references.specimen import Specimen

# So many failures in a row, alike to the last digit, show a steady one. Crashes all look alike, so they need more.
_ALIKE: dict[Symptom, int] = {"error": 2, "wrong": 3, "crash": 5, "hang": 1}
_RUNS_TO_MEASURE = 20
_CHANCE_OF_A_FALSE_PASS = 0.001
_MOST_RUNS_FOR_A_PASS = 60
_Z = 1.64  # for a bound that holds 19 times in 20
_HANG_TIMES = 4  # as long as the sound variant takes
_HANG_SLACK_SECONDS = 2


class Steadiness(NamedTuple):
    failures: int
    runs: int

    @property
    def is_flaky(self) -> bool:
        return self.failures < self.runs

    @property
    def runs_for_a_pass(self) -> int:
        """How many passes in a row the failure leaves less than one chance in a thousand, or 0 if that is too many."""
        if self.runs < _RUNS_TO_MEASURE:
            return 1
        rate = _least_rate(self.failures, self.runs)
        runs = math.ceil(math.log(_CHANCE_OF_A_FALSE_PASS) / math.log1p(-rate)) if self.failures else 0
        return runs if runs <= _MOST_RUNS_FOR_A_PASS else 0


def measure_steadiness(specimen: Specimen, trials: TrialRunner) -> Steadiness:
    """Run the specimen a few times, and many times unless it fails in just the same way in each."""
    first = trials.run(specimen)
    runs: list[Trial] = [first]
    while len(runs) < _RUNS_TO_MEASURE:
        are_alike = all((trial.fingerprint, trial.wrong) == (first.fingerprint, first.wrong) for trial in runs)
        if are_alike and trials.shows_failure(first) and len(runs) >= _ALIKE[trials.symptom]:
            break
        runs.append(trials.run(specimen, like=first))
    trials.other_errors = {trial.fingerprint for trial in runs if trial.symptom == "error"}
    return Steadiness(failures=sum(not trial.passed for trial in runs), runs=len(runs))


def _least_rate(failures: int, runs: int) -> float:
    """Wilson's lower bound on how often it fails."""
    spread = _Z * math.sqrt(failures * (runs - failures) / runs + _Z**2 / 4)
    return (failures + _Z**2 / 2 - spread) / (runs + _Z**2)


def set_hang_limit(job: Diagnose, whole: Specimen, trials: TrialRunner) -> None:
    """Time a variant that does not hang, and give each trial a few times as long.

    That is the model with the switches off, or else one of its nodes. One tiny node needs no such measure.
    """
    computing = [position for position, node in enumerate(whole.nodes) if not whole.constants.issuperset(node.output)]
    variants = [(whole, combined(switch.env for switch in job.switches))] if job.switches else []
    variants += [(whole.cut([position]), {}) for position in computing[:1] if len(computing) > 1]
    if not variants and whole.size <= TINY_BYTES:
        trials.hang_seconds = min(trials.hang_seconds, job.least_seconds)
    for specimen, environment in variants:
        trial = trials.run(specimen, environment=environment, most_seconds=2 * trials.hang_seconds)
        if trial.symptom != "hang" and (trial.passed or specimen is not whole):
            short = _HANG_SLACK_SECONDS + _HANG_TIMES * trial.seconds
            trials.hang_seconds = short if specimen is whole else max(short, trials.hang_seconds)
            return
