"""Which cases of a job this run has to test."""

from collections.abc import Collection, Iterable, Sequence
from itertools import product, starmap

from msgspec.structs import replace

from bot.core.backends import BACKENDS, REFERENCE_TARGET
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.names import has_free_dimension, parse_source
from bot.core.records.case_list import Job
from bot.core.records.results import Model, Result
from bot.core.settings.schema import Settings
from bot.core.terms import CALIBRATED
from bot.sweep.options import Options, ShapeModes


def _dynamic_or_not(shapes: ShapeModes, settings: Settings) -> list[bool]:
    if shapes == "both" or (shapes == "settings" and settings.dynamic):
        return [False, True]
    return [shapes == "dynamic"]


def _takes_ranges(variant: Variant) -> bool:
    return BACKENDS[variant.backend].takes_ranges and variant.precision not in CALIBRATED


def _cost_of_diagnosing(variant: Variant) -> tuple[bool, bool]:
    """Order backends so that a defect which they share is diagnosed on the quickest, and is known on the others."""
    traits = BACKENDS[variant.backend]
    return traits.compiles_for_gpu, traits is not REFERENCE_TARGET


def _without_guided(jobs: Sequence[Job], count: int) -> list[Job]:
    """Drop so many guided jobs. An unfinished run has done those under other names."""
    dropped = set([position for position, job in enumerate(jobs) if job.guided][:count])
    return [job for position, job in enumerate(jobs) if position not in dropped]


class Agenda:
    """The cases to test, less those in `done`: the results of an unfinished run that this one resumes."""

    def __init__(
        self,
        jobs: Sequence[Job],
        *,
        lanes: Sequence[Lane],
        settings: Settings,
        options: Options,
        done: Collection[Result],
    ) -> None:
        self._listed = {job.model.name for job in jobs}
        self._lanes = lanes
        self._settings = settings
        self._named_precisions = options.precisions
        self._done = {result.case for result in done}
        chosen = {result.model for result in done if result.kind == "generated"} - self._listed
        self.jobs = _without_guided(jobs, count=len(chosen))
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
        """List a model's usual variants. Our own models run static if they may, unless they have a free dimension."""
        static = [variant for variant in self._usual if not variant.dynamic]
        if not static or model.kind == "real":
            return self._usual
        if model.kind != "generated":
            return static
        static.sort(key=_cost_of_diagnosing)
        source = parse_source(model.source)
        if source.is_mutant or not has_free_dimension(int(source.revision or 0)):
            return static
        return [Variant(variant.backend, variant.precision, _takes_ranges(variant)) for variant in static]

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
