"""The jobs of one runner, whose files and operator tests may differ from those of the machine that selected."""

from typing import NamedTuple

from msgspec.structs import replace

from bot.core.console import plural, say, warn
from bot.core.errors import UsageError
from bot.core.records import CaseList, Job, Model
from bot.sources.catalog import Catalog, unlisted_notice
from bot.sweep.shards import shard_by_name, shard_of


class RunnerJobs(NamedTuple):
    jobs: list[Job]
    unlisted: list[str]  # what this runner could not list, and why


def runner_jobs(catalog: Catalog, cases: CaseList, shard: tuple[int, int]) -> RunnerJobs:
    """The list is divided before it is adapted, so that all runners divide it alike."""
    index, count = shard
    own: dict[str, Model] = {}
    unlisted = []
    for source in cases.runner_sources:
        try:
            own |= {model.name: model for model in catalog.models([source])}
        except UsageError as error:
            unlisted.append(unlisted_notice(source, f"On the runner: {error}"))
            warn(unlisted[-1])

    listed = shard_of(cases.jobs, index, count)
    jobs = [_adapted(job, own) for job in listed if cases.request or not catalog.needs_other_onnx(job.model)]
    if left_out := len(listed) - len(jobs):
        say(f"Left out {plural(left_out, 'operator test')} that this runner's version of onnx does not have.")
    known = {job.model.name for job in cases.jobs}
    added = [model for name, model in own.items() if name not in known and shard_by_name(name, count) == index]
    return RunnerJobs(jobs=[*jobs, *(Job(model=model) for model in added)], unlisted=unlisted)


def _adapted(job: Job, own: dict[str, Model]) -> Job:
    """A model that the runner lists is taken as the runner has it, and runs all its cases."""
    model = own.get(job.model.name)
    return replace(job, model=model, cases=None) if model else job
