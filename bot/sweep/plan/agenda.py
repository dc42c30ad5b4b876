"""Which cases of a job this run has to test."""

from collections.abc import Iterable, Sequence
from itertools import product, starmap

from msgspec.structs import replace

from bot.core.cases import CaseKey, Lane, Variant
from bot.core.records.case_list import Job
from bot.core.records.results import Model, Result
from bot.core.settings.schema import Settings
from bot.sweep.options import Options, ShapeModes


def _dynamic_or_not(shapes: ShapeModes, settings: Settings) -> list[bool]:
    if shapes == "both" or (shapes == "settings" and settings.dynamic):
        return [False, True]
    return [shapes == "dynamic"]


class Agenda:
    """The cases to test, less those in `done`: the results of an unfinished run that this one resumes."""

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
        self._usual = list(starmap(Variant, product(backends, precisions, _dynamic_or_not(options.shapes, settings))))

    def cases(self, job: Job) -> list[CaseKey]:
        wanted = list(self._usual_for(job.model) if job.cases is None else job.cases)
        wanted += [variant for variant in job.also if self._allows(variant)]
        cases = [
            CaseKey(job.model.name, variant, lane.arch)
            for variant in dict.fromkeys(wanted)
            for lane in self._lanes
            if lane.backend == variant.backend
        ]
        return [case for case in cases if case not in self._done]

    def _usual_for(self, model: Model) -> list[Variant]:
        """List a model's usual variants. Our own models have no free dimension, so they run static if they may."""
        static = [variant for variant in self._usual if not variant.dynamic]
        return static if static and model.kind != "real" else self._usual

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
