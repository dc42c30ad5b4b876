"""Which axes of a dynamic case's tensors are free, so that a piece of the model is as dynamic as the whole."""

from collections.abc import Mapping

import numpy as np

from bot.core.jobs.graph_jobs import Diagnose
from bot.core.terms import Ranges
from bot.graphs.model.ranges import ranges_between
from bot.graphs.references.bundles import read_bundle
from bot.graphs.references.specimen import GIVEN, Specimen, evaluate
from bot.tensors.bundle import Bundle


class FreeAxes:
    """The range of each axis of a dynamic case's tensors. For a static case it is empty, and so false."""

    def __init__(self, ranges: Mapping[str, Ranges] | None = None) -> None:
        self._ranges = ranges or {}

    @classmethod
    def of_case(cls, job: Diagnose, whole: Specimen) -> "FreeAxes":
        """Find the case's free axes: those that have another length at its other size."""
        ranges = Bundle(job.data).index.ranges
        if not ranges:
            return cls()
        sets = read_bundle(job.data)
        other = evaluate(whole.model, sets[job.data_set - 1].inputs, whole.folder)
        return cls(ranges_between(whole.values, other.values) | ranges)

    def __bool__(self) -> bool:
        return bool(self._ranges)

    def of_inputs(self, specimen: Specimen) -> dict[str, Ranges]:
        """The ranges of the specimen's inputs, each moved to include its present length, which may have shrunk."""
        ranges = {}
        for name, data in specimen.data.inputs.items():
            known = self._ranges.get(name.removesuffix(GIVEN))
            if known and len(known) == np.ndim(data):
                ranges[name] = tuple(map(_range_including, known, np.shape(data)))
        return ranges


def _range_including(known: tuple[int, int], size: int) -> tuple[int, int]:
    low, high = known
    if low <= size <= high:
        return known
    return size, size + high - low
