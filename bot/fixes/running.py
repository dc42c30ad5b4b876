"""Running a few jobs on one build, with nothing kept but their results."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bot.core.backends import BACKENDS, Backend
from bot.core.errors import BackendUnusableError
from bot.core.records.case_list import CaseList, Job, Probe
from bot.core.records.results import Result
from bot.core.records.tried import Observation
from bot.core.settings.schema import RuntimeSettings, Settings
from bot.core.system.files import Files
from bot.core.terms import FORMAT, Precision
from bot.fixes.builder import Builder, BuildError
from bot.process.workspace import open_workspace
from bot.results.showing import showing
from bot.signatures.fingerprint import Signer
from bot.sources.catalog import Catalog
from bot.sweep.options import Options, ShapeModes
from bot.sweep.progress import Progress
from bot.sweep.run import sweep


@dataclass(frozen=True, kw_only=True)
class CaseOutput:
    result: Result
    log: str
    reproducer: Files

    def says_of(self, probe: Probe, settings: Settings) -> Observation:
        return showing(probe, self.result, self.log, Signer(settings.rules))


@dataclass(frozen=True, kw_only=True)
class Plan:
    """With no `backends`, the best that works."""

    jobs: Sequence[Job]
    backends: Sequence[Backend]
    archs: Sequence[str] = ()
    precisions: Sequence[Precision] = ()
    shapes: ShapeModes = "settings"
    runner_sources: Sequence[str] = ()
    diagnose: bool = True
    reduce: bool = False


def run(settings: Settings, plan: Plan) -> list[CaseOutput]:
    """Raises BackendUnusableError if the build does not load, or fails the known-good model."""
    cases = CaseList(format=FORMAT, id="", jobs=tuple(plan.jobs), runner_sources=tuple(plan.runner_sources))
    only_compiles = any(BACKENDS[backend].compiles_only for backend in plan.backends)
    settings = replace(settings, backends=[], exclude=[], limits=replace(settings.limits, sweep_minutes=None))
    with open_workspace(settings) as workspace, workspace.scratch.folder() as out:
        options = Options(
            out=out,
            backends=plan.backends,
            archs=[arch for arch in plan.archs if arch and only_compiles],
            precisions=plan.precisions,
            shapes=plan.shapes,
            diagnose=plan.diagnose,
            reduce=plan.reduce,
            fresh=True,
            keeps_results=False,
        )
        folder = sweep(workspace, Catalog(workspace), cases, options, Progress(quiet=True))
        return [
            CaseOutput(result=item, log=folder.log(item), reproducer=folder.reproducer(item))
            for item in folder.results()
        ]


@contextmanager
def on_commit(builder: Builder, settings: Settings, commit: str) -> Iterator[Settings]:
    """Settings under which the backends use this commit's build. Raises BuildError if that is of no use."""
    with builder.prefix(commit) as prefix:
        try:
            yield replace(settings, runtimes=_under_prefix(settings, prefix, commit))
        except BackendUnusableError as error:
            raise BuildError(error.problem.replace(str(prefix), "$PREFIX")) from error


def _under_prefix(settings: Settings, prefix: Path, commit: str) -> dict[Backend, RuntimeSettings]:
    runtimes = dict(settings.runtimes)
    for name, traits in BACKENDS.items():
        if traits.part:
            runtimes[name] = replace(runtimes.get(name, RuntimeSettings()), prefix=str(prefix), commit=commit)
    return runtimes


def backends_of(jobs: Sequence[Job]) -> list[Backend]:
    return sorted({variant.backend for job in jobs for variant in job.cases or ()})


def moved_to(job: Job, backend: Backend | None, precision: Precision | None = None) -> Job:
    """With this backend and this precision, where they are given, in place of its own."""
    cases = (own.changed(backend=backend, precision=precision) for own in job.cases or ())
    return replace(job, cases=tuple(dict.fromkeys(cases))) if job.cases else job
