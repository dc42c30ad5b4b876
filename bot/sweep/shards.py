"""Dividing a list of jobs among runners."""

import heapq
from collections.abc import Sequence

from bot.core.records import Job

_LEAST_COST = 0.001


def shard_of(jobs: Sequence[Job], index: int, count: int) -> list[Job]:
    """Dearest first, each to the lightest shard so far. The same list gives every shard the same answer."""
    dearest_first = sorted(enumerate(jobs), key=lambda item: (-item[1].cost, item[1].model.name))
    loads = [(0.0, shard) for shard in range(1, count + 1)]
    positions = []
    for position, job in dearest_first:
        load, shard = heapq.heappop(loads)
        heapq.heappush(loads, (load + max(job.cost, _LEAST_COST), shard))
        if shard == index:
            positions.append(position)
    return [jobs[position] for position in sorted(positions)]
