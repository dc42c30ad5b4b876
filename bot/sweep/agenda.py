"""Which cases of a job this run has to test."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from bot.core.backends import Backend
from bot.core.cases import CaseKey, Variant
from bot.core.config import Settings
from bot.core.records import Job, Model, Result
from bot.sweep.options import Options


class Agenda:
    """`done` holds the results of an unfinished run that this one goes on with."""

    def __init__(
        self,
        jobs: Sequence[Job],
        *,
        backends: Sequence[Backend],
        settings: Settings,
        options: Options,
        done: Iterable[Result],
    ) -> None:
        self.jobs = jobs
        self._listed = {job.model.name for job in jobs}
        self._backends = backends
        self._settings = settings
        self._named_precisions = options.precisions
        self._done = {result.case.on_any_gpu() for result in done}
        precisions = options.precisions or settings.precisions
        self._usual = [Variant(backend, precision) for backend in backends for precision in precisions]

    def variants(self, job: Job) -> list[Variant]:
        wanted = list(self._usual if job.cases is None else job.cases)
        wanted += [variant for variant in job.also if self._allows(variant)]
        return [variant for variant in dict.fromkeys(wanted) if self._is_due(CaseKey(job.model.name, variant))]

    def count(self, jobs: Iterable[Job]) -> int:
        return sum(len(self.variants(job)) for job in jobs)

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

    def _is_due(self, case: CaseKey) -> bool:
        return case.variant.backend in self._backends and case not in self._done
