"""The jobs of one runner: its shard of the case list, adapted to the models that it has itself."""

import heapq
from collections.abc import Sequence

from msgspec.structs import replace

from bot.core.errors import UsageError
from bot.core.records.base import digest
from bot.core.records.case_list import CaseList, Job
from bot.core.records.results import Model
from bot.core.system.console import plural, say
from bot.sources.catalog import Catalog

_LEAST_COST = 0.001


def runner_jobs(catalog: Catalog, cases: CaseList, shard: tuple[int, int]) -> list[Job]:
    """Return this runner's jobs. The list is divided before it is adapted, so that all runners divide it alike."""
    index, count = shard
    own: dict[str, Model] = {}
    for source in cases.runner_sources:
        try:
            own |= {model.name: model for model in catalog.models([source])}
        except UsageError as error:
            catalog.report(source, f"On the runner: {error}")

    listed = shard_of(cases.jobs, index, count)
    jobs = [_adapted(job, own) for job in listed if cases.request or not catalog.needs_other_onnx(job.model)]
    if left_out := len(listed) - len(jobs):
        say(f"Left out {plural(left_out, 'operator test')} that this runner's version of onnx does not have.")
    known = {job.model.name for job in cases.jobs}
    added = [model for name, model in own.items() if name not in known and _shard_by_name(name, count) == index]
    return [*jobs, *(Job(model=model) for model in added)]


def shard_of(jobs: Sequence[Job], index: int, count: int) -> list[Job]:
    """Return one shard's jobs. The costliest goes first, each to the lightest shard, so all shards divide alike."""
    costliest_first = sorted(enumerate(jobs), key=lambda item: (-item[1].cost, item[1].model.name))
    loads = [(0.0, shard) for shard in range(1, count + 1)]
    positions = []
    for position, job in costliest_first:
        load, shard = heapq.heappop(loads)
        heapq.heappush(loads, (load + max(job.cost, _LEAST_COST), shard))
        if shard == index:
            positions.append(position)
    return [jobs[position] for position in sorted(positions)]


def _shard_by_name(name: str, count: int) -> int:
    """The shard of a model that only runners know of. It does not depend on what else a runner has."""
    return int(digest(name), 16) % count + 1


def _adapted(job: Job, own: dict[str, Model]) -> Job:
    """Use the runner's own version of the job's model, if it lists one, and then run all its cases."""
    model = own.get(job.model.name)
    return replace(job, model=model, cases=None) if model else job
