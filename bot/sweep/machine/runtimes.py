"""Opening the backends that work on this machine, each with its build identified and its cache of kernels."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

from bot.backends import no_card
from bot.backends.machine import Gpu, find_gpus, identify
from bot.core.backends import BACKENDS, BEST_FIRST, DEFAULT_ARCH, Backend, Traits
from bot.core.cases import Lane
from bot.core.errors import BackendUnusableError, SickRunnerError, TriageError, UsageError
from bot.core.records.base import digest
from bot.core.records.results import Build
from bot.core.settings.schema import RuntimeSettings
from bot.core.system.console import warn
from bot.core.system.files import file_holds, locked
from bot.core.terms import Stage, is_before
from bot.process.environment import worker_environment
from bot.process.fork_server import ForkServer, Launch, StartError
from bot.process.workspace import Workspace
from bot.sweep.machine.health import check_health
from bot.sweep.machine.launches import BuildLaunch, launches_for, named_prefix, on_gpu, with_build

_WITHOUT_CARD = {
    "stand-in": ", over a stand-in for the card",
    "cross-compiled": ", cross-compiling",
    "emulated": ", over an emulator of the card",
}
_MOST_BUILDS = 4


@dataclass(frozen=True, kw_only=True)
class Runtime:
    """A backend that works on this machine."""

    traits: Traits
    build: Build
    binding: str
    launch: Launch
    environment: dict[str, str]  # the variables that steer it
    gpus: tuple[Gpu, ...]
    server: ForkServer  # the server that passed the first check, on the first GPU
    checked_until: Stage  # how far the known-good model is taken
    kernel_cache: str
    migraphx_libraries: tuple[Path, ...]  # as the worker loaded them
    _words: dict[str, bool] = field(default_factory=dict)

    def has(self, word: str) -> bool:
        """Whether MIGraphX's libraries hold this name. With none to look in, it may be there."""
        if word not in self._words:
            libraries = self.migraphx_libraries
            self._words[word] = not libraries or any(file_holds(path, word.encode()) for path in libraries)
        return self._words[word]

    @property
    def backend(self) -> Backend:
        return self.traits.name

    @property
    def lane(self) -> Lane:
        return Lane(self.backend, self.build.arch)

    @property
    def identity(self) -> str:
        """A hash of the build and its variables. Results are reused only between runtimes that share it."""
        return digest(self.build.id, self.environment)

    def __str__(self) -> str:
        text = f"{self.backend}: {self.build.label}, through its {self.binding}"
        if self.build.device:
            text += _WITHOUT_CARD[self.build.device]
        if self.build.kernels_skipped:
            text += ", with kernels skipped"
        return text


def open_runtimes(
    workspace: Workspace, named: Sequence[Backend], archs: Sequence[str] = (), until: Stage = "verify"
) -> tuple[list[Runtime], list[str]]:
    """Open all the named backends, or else the best that works. Also return why each better one does not."""
    if named:
        opened = (open_backend(workspace, backend, archs, until) for backend in dict.fromkeys(named))
        return list(chain.from_iterable(opened)), []
    passed_over: list[str] = []
    worth_saying: list[str] = []
    # Whoever names a prefix means that build, and nothing else may stand in for it.
    with_prefix = under_a_prefix(workspace)
    for backend in with_prefix or BEST_FIRST:
        try:
            return open_backend(workspace, backend, until=until), worth_saying
        except TriageError as error:
            passed_over.append(str(error))
            if not lacks_card(backend):
                worth_saying.append(str(error))
    problem = "No backend works here."
    if with_prefix:
        prefix = named_prefix(workspace, BACKENDS[with_prefix[0]])
        problem = f"The build in {prefix} does not work."
    raise BackendUnusableError("\n".join([problem, *(worth_saying or passed_over)]))


def lacks_card(backend: Backend) -> bool:
    """Whether the backend needs a GPU and the machine has none, so that its absence is no news."""
    return BACKENDS[backend].needs_gpu and not find_gpus()


def under_a_prefix(workspace: Workspace) -> list[Backend]:
    """The backends for which a build was named, best first."""
    return [backend for backend in BEST_FIRST if named_prefix(workspace, BACKENDS[backend])]


def open_baseline(workspace: Workspace, build: RuntimeSettings, beside: Sequence[Runtime]) -> dict[Lane, Runtime]:
    """Open the baseline in each lane that runs MIGraphX. It must work in one, and be no later version."""
    on_baseline = replace(workspace, settings=with_build(workspace.settings, build))
    opened = {}
    problems = []
    for runtime in beside:
        if not runtime.traits.part:
            problems.append(f"{runtime.backend} does not run MIGraphX.")
            continue
        try:
            arch = runtime.build.arch if runtime.traits.takes_arch else ""
            earlier = _open(on_baseline, runtime.traits, arch, runtime.checked_until)
        except (BackendUnusableError, SickRunnerError) as error:
            problems.append(error.problem)
            continue
        earlier.server.close()  # each slot starts its own when it first needs one
        if earlier.build.release > runtime.build.release:
            raise UsageError(
                f"The baseline is {earlier.build.label}, which is newer than the build under test. Swap them."
            )
        opened[runtime.lane] = earlier
    if not opened:
        raise UsageError(
            "\n".join([f"The baseline in {build.prefix} does not work. Name another, or none.", *problems])
        )
    for problem in problems:
        warn(f"The baseline is left out for one backend. {problem}")
    return opened


def open_backend(
    workspace: Workspace, backend: Backend, archs: Sequence[str] = (), until: Stage = "verify"
) -> list[Runtime]:
    """Open a backend: once for each architecture if it has no card. `until` is where its cases will stop."""
    traits = BACKENDS[backend]
    # A sweep that runs nothing on the GPU needs no proof that the GPU computes.
    checked_until = "compile" if traits.needs_gpu and is_before(until, "run") else traits.last_stage
    if not traits.takes_arch:
        return [_open(workspace, traits, "", checked_until)]
    archs = archs or workspace.settings.archs or [gpu.arch for gpu in find_gpus()] or [DEFAULT_ARCH]
    return [_open(workspace, traits, arch, checked_until) for arch in dict.fromkeys(map(str.lower, archs))]


def _open(workspace: Workspace, traits: Traits, arch: str, checked_until: Stage) -> Runtime:
    backend = traits.name
    failures: list[TriageError] = []
    for candidate in launches_for(workspace, traits, arch):
        try:
            return _start(workspace, traits, candidate, arch, checked_until)
        except (StartError, SickRunnerError) as error:
            if no_card.UNKNOWN_ARCH in str(error):
                raise BackendUnusableError(f"{backend} is not available: {error}") from error
            failures.append(error)
    hint = traits.install_hint
    if prefix := named_prefix(workspace, traits):
        hint = f"Correct MIGRAPHX_TRIAGE_PREFIX or runtimes.{backend}.prefix, if {prefix} is not the build to test."
    # A library that is there and fails is worth more words than one that is absent.
    for failure in failures:
        if isinstance(failure, SickRunnerError):
            raise SickRunnerError(str(failure), hint)
    raise BackendUnusableError(f"{backend} is not available: {failures[-1]}", hint)


def _start(workspace: Workspace, traits: Traits, candidate: BuildLaunch, arch: str, checked_until: Stage) -> Runtime:
    gpus = tuple(find_gpus()) if traits.needs_gpu else ()
    first_gpu = next(iter(gpus), None)
    server = workspace.pool.new_server(on_gpu(candidate.launch, first_gpu))
    try:
        server.start()  # so that it loads its libraries while the known-good model is written
        # The emulator compiles a kernel when it first runs, which can wait until the build's cache is known.
        report = check_health(workspace, traits.name, server, "compile" if traits.is_emulated else checked_until)
        assert report.library
        under_test = [file for file in report.loaded_files if _is_under_test(file, traits)]
        arch = first_gpu.arch if first_gpu else arch
        build = identify(report.library, under_test, workspace.result_cache.hash_file, candidate.commit, arch)
        keeps_kernels = traits.takes_arch and not build.kernels_skipped
        kernel_cache = str(_open_kernel_cache(workspace.cache, build)) if keeps_kernels else ""
        if traits.is_emulated:
            check_health(workspace, traits.name, server, checked_until, kernel_cache)
    except (StartError, SickRunnerError):
        server.close()
        raise
    return Runtime(
        traits=traits,
        build=build,
        binding=report.library.binding,
        launch=candidate.launch,
        environment=worker_environment(candidate.launch.env),
        gpus=gpus,
        server=server,
        checked_until=checked_until,
        kernel_cache=kernel_cache,
        migraphx_libraries=tuple(filter(_holds_passes, map(Path, under_test))),
    )


def _is_under_test(file: str, traits: Traits) -> bool:
    return any(part in Path(file).name for part in traits.libraries)


def _holds_passes(library: Path) -> bool:
    return library.name.startswith(("libmigraphx.", "libmigraphx_gpu.")) and library.is_file()


def _open_kernel_cache(cache: Path, build: Build) -> Path:
    """Make the folder for a build's compiled kernels, and remove those of the builds that were used longest ago."""
    folder = cache / "kernels" / build.libraries
    with locked(cache / "kernels.lock"):
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        stalest_first = sorted(folder.parent.iterdir(), key=lambda other: other.stat().st_mtime)
        for stale in stalest_first[:-_MOST_BUILDS]:
            shutil.rmtree(stale, ignore_errors=True)
    return folder
