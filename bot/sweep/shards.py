"""Dividing a list of jobs among runners."""

import heapq
from collections.abc import Sequence

from bot.core.records import Job, digest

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


def shard_by_name(name: str, count: int) -> int:
    """The shard of a model that only runners know of. It does not depend on what else a runner has."""
    return int(digest(name), 16) % count + 1
