"""Which cases of a job this run has to test."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bot.core.cases import CaseKey, Lane, Variant
from bot.core.config import Settings
from bot.core.records import Job, Model, Result
from bot.sweep.options import Options


class Agenda:
    """`done` holds the results of an unfinished run that this one goes on with."""

    def __init__(
        self,
        jobs: Sequence[Job],
        *,
        lanes: Sequence[Lane],
        settings: Settings,
        options: Options,
        done: Iterable[Result],
    ) -> None:
        self.jobs = jobs
        self._listed = {job.model.name for job in jobs}
        self._lanes = lanes
        self._settings = settings
        self._named_precisions = options.precisions
        self._done = {result.case for result in done}
        precisions = options.precisions or settings.precisions
        backends = dict.fromkeys(lane.backend for lane in lanes)
        self._usual = [Variant(backend, precision) for backend in backends for precision in precisions]

    def cases(self, job: Job) -> list[CaseKey]:
        wanted = list(self._usual if job.cases is None else job.cases)
        wanted += [variant for variant in job.also if self._allows(variant)]
        cases = [
            CaseKey(job.model.name, variant, lane.arch)
            for variant in dict.fromkeys(wanted)
            for lane in self._lanes
            if lane.backend == variant.backend
        ]
        return [case for case in cases if case not in self._done]

    def count(self, jobs: Iterable[Job]) -> int:
        return sum(len(self.cases(job)) for job in jobs)

    def jobs_for(self, job: Job, files: Iterable[Model]) -> list[Job]:
        """A job for each file of a repository or an export, less those that are excluded or have their own."""
        jobs = []
        for model in files:
            taken = model.name in self._listed or self._settings.excludes(model.name)
            if model.name == job.model.name or not taken:
                jobs.append(replace(job, model=model))
        return jobs

    def _allows(self, variant: Variant) -> bool:
        return not self._named_precisions or variant.precision in self._named_precisions
