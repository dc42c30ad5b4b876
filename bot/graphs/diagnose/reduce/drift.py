"""Telling rounding from a defect of several nodes, where a model drifts and no node is wrong by itself."""

from collections.abc import Iterator
from typing import NamedTuple

from bot.core.jobs.graph_jobs import Diagnose
from bot.graphs.diagnose.excuses.noise import FAR_BEYOND, explained_errors, times_explained
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.graph import all_reads, ancestors, depths_of
from bot.graphs.references.specimen import Specimen

_WELL_WITHIN = 1.5  # times what rounding explains
_ABSURD_ERROR = 10  # times the output's largest magnitude. Even if rounding can do that, a pass would prove nothing.
_SHARE_FOR_REFERENCE_TARGET = 1 / 4  # of the time, since that target is slow
# Which layers to leave out, by their period. Each chain of three nodes ends a band, and each of eight lies in one.
_BANDS = {4: (0, 1, 2, 3), 16: (0, 8)}
_PIECES_TO_CONFIRM = 3


class Drift(NamedTuple):
    """A model's drift, beside its two controls."""

    error: float
    explained: float | None  # by rounding the reference; None if that could not be measured
    times: float  # how many times as large as that it is, in the output in which it is furthest beyond
    on_ref: float | None  # the error on the same build's reference target; None if that was not run
    has_ref: bool  # the backend is another target of MIGraphX, so that this control applies

    @property
    def is_explained(self) -> bool:
        return self.times <= FAR_BEYOND

    @property
    def is_rounding(self) -> bool:
        return self.is_explained and self.error < _ABSURD_ERROR

    @property
    def is_surely_rounding(self) -> bool:
        """Whether both controls give as much, so that no piece of the model needs a closer look."""
        stays_on_ref = self.on_ref is not None and self.on_ref * _WELL_WITHIN >= self.error
        return self.is_rounding and self.times <= _WELL_WITHIN and stays_on_ref

    @property
    def is_beyond_both(self) -> bool:
        if self.explained is None:
            return False
        if not self.has_ref:  # one control must then give the margin of both
            return self.times > FAR_BEYOND**2
        return not self.is_explained and self.on_ref is not None and self.error > FAR_BEYOND * self.on_ref

    def __str__(self) -> str:
        text = f"The RMS error is {self.error:.3g}, and "
        text += (
            "rounding could not be measured" if self.explained is None else f"rounding explains {self.explained:.3g}"
        )
        return text + ("." if self.on_ref is None else f". On the reference target it is {self.on_ref:.3g}.")


def measure_drift(job: Diagnose, whole: Specimen, trials: TrialRunner) -> Drift:
    explained = explained_errors(whole, job.precision, job.outputs)
    worst = max(job.findings, key=lambda finding: times_explained([finding], explained or {}))
    on_ref = None
    if job.tries_ref:
        trial = trials.run(whole, on_ref=True, most_seconds=job.seconds * _SHARE_FOR_REFERENCE_TARGET)
        on_ref = trial.error if trial.judged else None
    return Drift(
        error=worst.error or 0,
        explained=None if explained is None else explained.get(worst.output, 0),
        times=times_explained(job.findings, explained or {}),
        on_ref=on_ref,
        has_ref=job.tries_ref,
    )


def first_drifting_piece(whole: Specimen, trials: TrialRunner) -> Specimen | None:
    """Find a short chain of nodes that drifts far beyond its own rounding. A whole model's rounding can hide it."""
    for positions in _bands(whole):
        bands = whole.cut(positions)
        trial = trials.run(bands)
        for finding in trials.beyond_rounding(bands, trial.wrong)[:_PIECES_TO_CONFIRM]:
            piece = bands.cut(ancestors(bands.nodes, [finding.output]))
            if piece.nodes and trials.fails(piece):
                return piece
    return None


def _bands(whole: Specimen) -> Iterator[list[int]]:
    """Yield the model without every so many layers of nodes, so that each band in between gets the right inputs."""
    nodes = whole.nodes
    at_run_time = [position for position, node in enumerate(nodes) if not whole.constants.issuperset(node.output)]
    depths = dict(zip(at_run_time, depths_of([nodes[position] for position in at_run_time]), strict=True))
    dequantizers = {
        node.output[0]: position for position, node in enumerate(whole.nodes) if node.op_type == "DequantizeLinear"
    }
    deepest = max(depths.values(), default=0)
    for period, offsets in _BANDS.items():
        for offset in offsets if deepest >= period else ():
            kept = [position for position, depth in depths.items() if depth % period != offset]
            weights = whole.constants.intersection(all_reads([whole.nodes[position] for position in kept]))
            yield [*kept, *(dequantizers[name] for name in weights & dequantizers.keys())]
