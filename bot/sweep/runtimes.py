"""Finding each backend on this machine."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from bot.backends.machine import Gpu, find_gpus, identify
from bot.core.backends import BACKENDS, BEST_FIRST, Backend, Traits
from bot.core.errors import SickRunnerError, TriageError
from bot.core.records import Build, digest
from bot.process.children import Child, Launch, StartError
from bot.process.environment import worker_environment
from bot.process.workspace import Workspace
from bot.sweep.health import check_health
from bot.sweep.launches import Candidate, candidates, named_prefix, on_gpu


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """A backend that works on this machine."""

    traits: Traits
    build: Build
    binding: str
    launch: Launch
    environment: dict[str, str]  # the variables that steer it
    gpus: tuple[Gpu, ...]
    child: Child  # the one that passed the first check, on the first GPU

    @property
    def backend(self) -> Backend:
        return self.traits.name

    @property
    def identity(self) -> str:
        """Results of two runtimes stand for each other only if this is the same."""
        return digest(self.build.id, self.environment)

    def __str__(self) -> str:
        return f"{self.backend}: {self.build.label}, through its {self.binding}"


def open_runtime(workspace: Workspace, backend: Backend) -> Runtime:
    traits = BACKENDS[backend]
    failures: list[TriageError] = []
    for candidate in candidates(workspace, traits):
        try:
            return _start(workspace, traits, candidate)
        except (StartError, SickRunnerError) as error:
            failures.append(error)
    hint = traits.install_hint
    if prefix := named_prefix(workspace, traits):
        hint = f"Correct MIGRAPHX_TRIAGE_PREFIX or runtimes.{backend}.prefix, if {prefix} is not the build to test."
    # A library that is there and fails is worth more words than one that is absent.
    for failure in failures:
        if isinstance(failure, SickRunnerError):
            raise SickRunnerError(f"{failure}\n{hint}")
    raise TriageError(f"{backend} is not available: {failures[-1]}\n{hint}")


def open_runtimes(workspace: Workspace, named: Sequence[Backend]) -> tuple[list[Runtime], list[str]]:
    """The named backends, all of which must work, or else the best that does, with why the better ones do not."""
    if named:
        return [open_runtime(workspace, backend) for backend in dict.fromkeys(named)], []
    passed_over: list[str] = []
    # Whoever names a prefix means that build, and nothing else may stand in for it.
    with_prefix = under_a_prefix(workspace)
    for backend in with_prefix or BEST_FIRST:
        try:
            return [open_runtime(workspace, backend)], passed_over
        except TriageError as error:
            passed_over.append(str(error))
    problem = "No backend works here."
    if with_prefix:
        prefix = named_prefix(workspace, BACKENDS[with_prefix[0]])
        problem = f"The build in {prefix} does not work."
    raise TriageError("\n".join([problem, *passed_over]))


def under_a_prefix(workspace: Workspace) -> list[Backend]:
    """The backends for which a build was named, best first."""
    return [backend for backend in BEST_FIRST if named_prefix(workspace, BACKENDS[backend])]


def _start(workspace: Workspace, traits: Traits, candidate: Candidate) -> Runtime:
    gpus = tuple(find_gpus()) if traits.needs_gpu else ()
    first_gpu = next(iter(gpus), None)
    child = workspace.pool.child(on_gpu(candidate.launch, first_gpu))
    try:
        child.start()  # so that it loads its libraries while the known-good model is written
        report = check_health(workspace, traits.name, child)
    except (StartError, SickRunnerError):
        child.close()
        raise
    assert report.library
    under_test = [file for file in report.loaded_files if _is_under_test(file, traits)]
    arch = first_gpu.arch if first_gpu else ""
    return Runtime(
        traits=traits,
        build=identify(report.library, under_test, workspace.result_cache.hash_file, candidate.commit, arch),
        binding=report.library.binding,
        launch=candidate.launch,
        environment=worker_environment(candidate.launch.env),
        gpus=gpus,
        child=child,
    )


def _is_under_test(file: str, traits: Traits) -> bool:
    return any(part in Path(file).name for part in traits.libraries)
