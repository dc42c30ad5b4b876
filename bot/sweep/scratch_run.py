"""Running a few jobs in a scratch folder, with nothing kept but their results."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

from msgspec.structs import replace

from bot.core.backends import BACKENDS, Backend
from bot.core.records.case_list import CaseList, Job, Probe
from bot.core.records.results import Result
from bot.core.settings.schema import Settings
from bot.core.system.files import Files
from bot.core.terms import FORMAT, Observation, Precision
from bot.process.workspace import Workspace, open_workspace
from bot.results.folder import Folder
from bot.results.showing import showing
from bot.signatures.fingerprint import Signer
from bot.sources.catalog import Catalog
from bot.sweep.options import CaseOptions, Options
from bot.sweep.progress import Progress
from bot.sweep.run import sweep

RUNS_IF_FLAKY = 12  # A case that fails one time in three passes all of these less than once in a hundred.


@dataclass(frozen=True, kw_only=True)
class CaseOutput:
    result: Result
    log: str
    reproducer: Files
    hidden: Sequence["CaseOutput"] = ()  # the defects behind this one

    def observe(self, probe: Probe, settings: Settings) -> Observation:
        """Return what this case says about the probe's signature."""
        return showing(probe, self.result, self.log, Signer(settings.rules))


@dataclass(frozen=True, kw_only=True)
class ScratchRun(CaseOptions):
    """A small sweep that reuses no result. With no `backends`, it takes the best that works."""

    jobs: Sequence[Job]
    runner_sources: Sequence[str] = ()
    strict_archs: bool = False  # whether `archs` that no backend compiles for are refused, or only ignored

    def run(self, settings: Settings) -> list[CaseOutput]:
        """Run the jobs. Raises BackendUnusableError if the build does not load, or fails the known-good model."""
        with open_workspace(scratch_settings(settings)) as workspace:
            return self.run_in(workspace, Catalog(workspace))

    def run_in(self, workspace: Workspace, catalog: Catalog) -> list[CaseOutput]:
        """Run the jobs in a workspace that was opened with `scratch_settings`."""
        cases = CaseList(format=FORMAT, id="", jobs=tuple(self.jobs), runner_sources=tuple(self.runner_sources))
        chosen = {field.name: getattr(self, field.name) for field in fields(CaseOptions)}
        takes_archs = self.strict_archs or any(BACKENDS[backend].takes_arch for backend in self.backends)
        chosen["archs"] = [arch for arch in self.archs if arch and takes_archs]
        with workspace.scratch.folder() as out:
            options = Options(out=out, fresh=True, keeps_results=False, **chosen)
            folder = sweep(workspace, catalog, cases, options, Progress(quiet=True))
            return [_output(folder, result, result.hidden) for result in folder.results()]


def _output(folder: Folder, result: Result, hidden: Sequence[Result] = ()) -> CaseOutput:
    return CaseOutput(
        result=result,
        log=folder.log(result),
        reproducer=folder.reproducer(result),
        hidden=[_output(folder, defect) for defect in hidden],
    )


def scratch_settings(settings: Settings) -> Settings:
    """Drop the settings that only a nightly sweep obeys: its backends, its exclusions and its time limit."""
    return replace(settings, backends=[], exclude=[], limits=replace(settings.limits, sweep_minutes=None))


def backends_of(jobs: Sequence[Job]) -> list[Backend]:
    return sorted({variant.backend for job in jobs for variant in job.cases or ()})


def moved_to(job: Job, backend: Backend | None, precision: Precision | None = None) -> Job:
    """Return the job with this backend and this precision, where they are given, in place of its own."""
    cases = (own.changed(backend=backend, precision=precision) for own in job.cases or ())
    return replace(job, cases=tuple(dict.fromkeys(cases)), also=()) if job.cases else job
