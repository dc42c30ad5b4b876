"""Trying pieces of a model on the backend under test, within a time budget."""

import time
from collections.abc import Callable

import numpy as np
from onnx import numpy_helper

from bot.core.jobs.graph_jobs import Diagnose, Trial, TrialRequest
from bot.core.terms import Ranges
from bot.graphs.diagnose.excuses.rounding import rounded
from bot.graphs.diagnose.free_axes import FreeAxes
from bot.graphs.model.opening import link_weights
from bot.graphs.model.ranges import with_declared_ranges
from bot.graphs.references.bundles import write_bundle
from bot.graphs.references.specimen import Specimen, reevaluate

_TIMES_AS_LONG = 20  # A trial that takes this much longer than a similar one is spinning.
_TINY_BYTES = 10_000
_TIMES_THE_LEAST = 3  # A tiny piece gets this many times `least_seconds`, since it too can make a pass spin.
_HANGS_PER_BUDGET = 16  # A hang uses up whatever time it is given, so each trial gets only a share of the budget.


class OutOfTimeError(Exception):
    """The time budget is spent. The diagnosis ends with what it has."""


class TrialRunner:
    def __init__(self, job: Diagnose, ask: Callable[[TrialRequest], Trial]) -> None:
        self._job = job
        self._ask = ask
        self._folder = job.scratch / "trial"
        self._deadline = time.monotonic() + job.seconds
        self.symptom = job.symptom
        self.free_axes = FreeAxes()

    def run(
        self,
        specimen: Specimen,
        *,
        like: Trial | None = None,
        environment: dict[str, str] | None = None,
        on_ref: bool = False,
        in_fp32: bool = False,
        static: bool = False,
        to_the_end: bool = False,
    ) -> Trial:
        """Try a specimen on the backend. It is stopped if it takes far longer than `like`, a trial of similar work."""
        seconds = self._deadline - time.monotonic()
        if seconds <= 0:
            raise OutOfTimeError
        if self.symptom == "hang":
            seconds = min(seconds, self._job.seconds / _HANGS_PER_BUDGET)
        elif like:
            seconds = min(seconds, self._job.least_seconds + _TIMES_AS_LONG * like.seconds)
        elif specimen.size <= _TINY_BYTES:
            seconds = min(seconds, _TIMES_THE_LEAST * self._job.least_seconds)
        self._write(specimen, {} if static else self.free_axes.of_inputs(specimen))
        request = TrialRequest(
            self._folder, seconds, environment or {}, on_ref=on_ref, in_fp32=in_fp32, to_the_end=to_the_end
        )
        trial = self._ask(request)
        self._deadline += trial.waited
        if like and time.monotonic() > self._deadline:  # it was cut short, and so says nothing
            raise OutOfTimeError
        return trial

    def _write(self, specimen: Specimen, ranges: dict[str, Ranges]) -> None:
        """Put the model and its data in the trial's folder, with links to its external weights."""
        model = with_declared_ranges(specimen.model, ranges)
        write_bundle(self._folder, model.graph, [specimen.data], self._job.made_up, ranges)
        (self._folder / "model.onnx").write_bytes(model.SerializeToString())
        link_weights(model, specimen.folder, self._folder)

    def shows_failure(self, trial: Trial) -> bool:
        """Whether a trial failed in the way that is being traced."""
        if self.symptom == "error":
            return trial.fingerprint == self._job.fingerprint
        if self.symptom == "hang":
            return trial.symptom == "hang"
        # One memory bug may crash in one run and give a wrong output in the next.
        return trial.symptom in ("crash", "wrong")

    def fails(self, specimen: Specimen) -> bool:
        if not specimen.model.graph.output:
            return False
        return self.shows_failure(self.run(specimen))

    def with_rounded_inputs(self, specimen: Specimen) -> Specimen:
        """Round inputs and weights as the backend does, so that the reference starts from what it sees."""
        precision = self._job.precision
        if precision == "fp32" or self.symptom != "wrong":
            return specimen
        model = specimen.self_contained()
        for tensor in model.graph.initializer:
            weight = rounded(numpy_helper.to_array(tensor), precision)
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(weight), tensor.name))
        feeds = {name: rounded(data, precision) for name, data in specimen.data.inputs.items()}
        return reevaluate(model, feeds, specimen.folder) or specimen
