"""Skipping the seeds whose models would only show a known defect again."""

import itertools
import time
from pathlib import Path

from bot.core.jobs.graph_jobs import PickSeeds
from bot.graphs.diagnose.cause.known import Contents
from bot.graphs.fuzz.models import generate
from bot.graphs.references.specimen import Specimen

_KEPT_ANYWAY = 10  # One seed in this many, since a pattern that is common holds other defects too.
_MOST_SECONDS = 60  # After this, the remaining seeds are taken as they come.


def pick_seeds(job: PickSeeds) -> list[int]:
    deadline = time.monotonic() + _MOST_SECONDS

    def is_wanted(seed: int) -> bool:
        if seed % _KEPT_ANYWAY == 0 or time.monotonic() > deadline:
            return True
        generated = generate(seed)
        contents = Contents(Specimen(model=generated.model, values=generated.inputs, folder=Path()))
        return not any(map(contents.may_show, job.known))

    return list(itertools.islice(filter(is_wanted, itertools.count(job.first)), job.count))
