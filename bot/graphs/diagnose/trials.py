"""Trying pieces of a model on the backend under test, within a time budget."""

import copy
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace
from onnx import numpy_helper

from bot.core.backends import OPTIMIZER, REFERENCE_TARGET
from bot.core.findings import Finding
from bot.core.jobs.graph_jobs import Diagnose, Trial, TrialRequest
from bot.core.terms import Ranges
from bot.graphs.diagnose.excuses.noise import FAR_BEYOND, explained_errors, times_explained
from bot.graphs.diagnose.excuses.rounding import rounded
from bot.graphs.diagnose.free_axes import FreeAxes
from bot.graphs.model.opening import link_weights
from bot.graphs.model.ranges import with_declared_ranges
from bot.graphs.references.bundles import write_bundle
from bot.graphs.references.specimen import Specimen, reevaluate

_TIMES_AS_LONG = 20  # A trial that takes this much longer than a similar one is spinning.
_ONE_STEP_IN_8_BITS = 1 / 255
_TIMES_IN_A_CLOSER_LOOK = 10  # what rounding explains, for an error that is within the tolerance
TINY_BYTES = 10_000
_TIMES_THE_LEAST = 3  # A tiny piece gets this many times `least_seconds`, since it too can make a pass spin.
_HANGS_PER_BUDGET = 16  # A hang uses up whatever time it is given, so each trial gets only a share of the budget.


class OutOfTimeError(Exception):
    """The time budget is spent. The diagnosis ends with what it has."""


@dataclass
class _Shared:
    """What a runner shares with its copies."""

    deadline: float
    written: Specimen | None = None  # what the trial's folder holds, with these ranges
    ranges: dict[str, Ranges] | None = None


class _Failure(NamedTuple):
    specimen: Specimen
    free_axes: FreeAxes
    trial: Trial


class TrialRunner:
    def __init__(self, job: Diagnose, ask: Callable[[TrialRequest], Trial]) -> None:
        self._job = job
        self._ask = ask
        self._folder = job.scratch / "trial"
        self._shared = _Shared(deadline=time.monotonic() + job.seconds)
        self._checks_forms = False
        self._last_failure: _Failure | None = None
        self.symptom = job.symptom
        self.free_axes = FreeAxes()
        self.other_errors: set[str] = set()  # fingerprints that the silent failure has shown in some runs
        self.runs_for_a_pass = 1  # more for a failure that comes and goes
        self.hang_seconds = job.seconds / _HANGS_PER_BUDGET  # a trial that takes longer counts as a hang

    def checking_forms(self) -> "TrialRunner":
        """Return a runner on the same clock that looks for wrong types and shapes, on a target that gives outputs."""
        runner = copy.copy(self)
        runner.symptom = "wrong"
        runner._checks_forms = True
        runner._last_failure = None
        return runner

    def run(
        self,
        specimen: Specimen,
        *,
        like: Trial | None = None,
        most_seconds: float | None = None,
        environment: dict[str, str] | None = None,
        on_ref: bool = False,
        on_optimizer: bool = False,
        in_fp32: bool = False,
        static: bool = False,
        to_the_end: bool = False,
    ) -> Trial:
        """Try a specimen on the backend, until it fails or has passed often enough to be believed.

        It is stopped after `most_seconds`, or if it takes far longer than `like`, a trial of similar work.
        """
        self._write(specimen, {} if static else self.free_axes.of_inputs(specimen))
        other_backend = OPTIMIZER.name if on_optimizer else ""
        if on_ref or (self._checks_forms and self._job.tries_ref):
            other_backend = REFERENCE_TARGET.name
        request = TrialRequest(
            folder=self._folder,
            seconds=most_seconds or self._time_limit(specimen, like),
            environment=environment or {},
            other_backend=other_backend,
            in_fp32=in_fp32 or self._checks_forms,
            to_the_end=to_the_end or self._checks_forms,
            exact_form=self._checks_forms,
        )
        trials = (self._run_once(request) for _ in range(self.runs_for_a_pass))
        for trial in trials:
            if not trial.passed:
                break
        is_as_usual = not (environment or on_ref or on_optimizer or in_fp32 or static or to_the_end)
        if is_as_usual and self.shows_failure(trial):
            self._last_failure = _Failure(specimen, self.free_axes, trial)
        return trial

    def run_unless_just_failed(self, specimen: Specimen) -> Trial:
        """Run a specimen, for a caller that needs to see how it fails, and not whether it does so again."""
        last = self._last_failure
        if last and last.specimen is specimen and last.free_axes is self.free_axes:
            return last.trial
        return self.run(specimen)

    def _time_limit(self, specimen: Specimen, like: Trial | None) -> float:
        if self.symptom == "hang":
            return self.hang_seconds
        if like:
            return self._job.least_seconds + _TIMES_AS_LONG * like.seconds
        return _TIMES_THE_LEAST * self._job.least_seconds if specimen.size <= TINY_BYTES else math.inf

    def _run_once(self, request: TrialRequest) -> Trial:
        seconds_left = self._shared.deadline - time.monotonic()
        if seconds_left <= 0:
            raise OutOfTimeError
        trial = self._ask(replace(request, seconds=min(request.seconds, seconds_left)))
        self._shared.deadline += trial.waited
        if time.monotonic() > self._shared.deadline and not trial.judged:  # it was cut short, and so says nothing
            raise OutOfTimeError
        return trial

    def _write(self, specimen: Specimen, ranges: dict[str, Ranges]) -> None:
        """Put the model and its data in the trial's folder, with links to its external weights."""
        if self._shared.written is specimen and self._shared.ranges == ranges:
            return
        self._shared.written = None
        model = with_declared_ranges(specimen.model, ranges)
        write_bundle(self._folder, model.graph, [specimen.data], self._job.made_up, ranges)
        (self._folder / "model.onnx").write_bytes(model.SerializeToString())
        link_weights(model, specimen.folder, self._folder)
        self._shared.written = specimen
        self._shared.ranges = ranges

    def shows_failure(self, trial: Trial) -> bool:
        """Whether a trial failed in the way that is being traced."""
        if self.symptom == "error":
            return trial.fingerprint == self._job.fingerprint
        if self.symptom == "hang":
            return trial.symptom == "hang"
        if self._checks_forms:
            return any(finding.kind in ("type", "shape") for finding in trial.wrong)
        # One memory bug may crash in one run, give a wrong output in the next, and trip an assert in a third.
        return trial.symptom in ("crash", "wrong") or trial.fingerprint in self.other_errors

    def fails(self, specimen: Specimen) -> bool:
        if not specimen.model.graph.output:
            return False
        trial = self.run(specimen)
        return self.shows_failure(trial) and not self.is_rounding(specimen, trial)

    def is_rounding(self, specimen: Specimen, trial: Trial) -> bool:
        """Whether the rounding between the specimen's nodes may explain how the trial's outputs are wrong."""
        if not self._job.may_be_rounding or len(specimen.nodes) == 1 or not trial.wrong:
            return False
        return not self.beyond_rounding(specimen, trial.wrong)

    def beyond_rounding(self, specimen: Specimen, wrong: Sequence[Finding]) -> list[Finding]:
        """Return the findings that rounding is shown not to explain, the furthest beyond it first."""
        if misshapen := [finding for finding in wrong if finding.kind in ("count", "shape")]:
            return misshapen
        explained = explained_errors(specimen, self._job.precision, [finding.output for finding in wrong])
        if explained is None:
            return []
        if self._job.is_quantized:  # a piece may have lost its quantizer, or sit at the very end of a range
            explained = {name: max(error, _ONE_STEP_IN_8_BITS) for name, error in explained.items()}
        times = {finding: times_explained([finding], explained) for finding in wrong}
        least = _TIMES_IN_A_CLOSER_LOOK if self._job.tolerated else FAR_BEYOND
        beyond = [finding for finding in wrong if times[finding] > least]
        return sorted(beyond, key=times.__getitem__, reverse=True)

    def with_rounded_inputs(self, specimen: Specimen) -> Specimen:
        """Round inputs and weights as the backend does, so that the reference starts from what it sees."""
        precision = self._job.precision
        if precision == "fp32" or self.symptom != "wrong" or self._checks_forms:
            return specimen
        model = specimen.self_contained()
        for tensor in model.graph.initializer:
            weight = rounded(numpy_helper.to_array(tensor), precision)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(weight), tensor.name))
        feeds = {name: rounded(data, precision) for name, data in specimen.data.inputs.items()}
        return reevaluate(model, feeds, specimen.folder) or specimen
