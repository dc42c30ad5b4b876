"""`doctor`: the checks that a sweep starts with, for every backend and for a repository."""

import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent

from bot.backends.machine import find_gpus
from bot.cli.shared.clients import open_state, settings_of
from bot.cli.shared.flag_groups import LedgerFlags
from bot.cli.shared.readiness import Check, checks
from bot.core.backends import BACKENDS, Backend
from bot.core.errors import TriageError
from bot.core.settings.expected_failures import ExpectedFailures
from bot.core.settings.schema import Settings
from bot.core.system.console import human_size, say
from bot.process.workspace import Workspace, open_workspace
from bot.reports.templates import Templates
from bot.sweep.machine.runtimes import Runtime, lacks_card, open_backend, under_a_prefix

# A runner saves PATH and LD_LIBRARY_PATH as they were when it was registered, and never the others.
_PROFILE_VARIABLES = (
    "ROCM_PATH", "MIGRAPHX_PATH", "HIP_PATH", "LD_LIBRARY_PATH", "LD_PRELOAD", "PYTHONPATH", "HSA_OVERRIDE_GFX_VERSION",
)  # fmt: skip


@dataclass(frozen=True, kw_only=True)
class DoctorArguments(LedgerFlags):
    backend: Sequence[Backend] | None
    arch: Sequence[str]


def main(arguments: DoctorArguments) -> int:
    settings = settings_of(arguments)
    Templates(settings.issues.templates)  # refuses broken ones
    ExpectedFailures(settings.expected_failures)  # and a file that cannot be read
    with open_workspace(settings) as workspace:
        _describe_machine(workspace)
        backends = arguments.backend or sorted(BACKENDS, key=lacks_card)
        asked = {*(arguments.backend or settings.backends)}
        working = {name for name in backends if _backend_works(workspace, name, arguments.arch, is_asked=name in asked)}
        any_of = arguments.backend or under_a_prefix(workspace) or BACKENDS
    is_ready = _check_publishing(arguments, settings)
    return 0 if is_ready and working.intersection(any_of) and asked <= working else TriageError.exit_code


def _check_publishing(arguments: DoctorArguments, settings: Settings) -> bool:
    if not arguments.names_ledger:
        return True
    say("")
    with open_state(arguments, settings) as state:
        every_check = list(checks(arguments, settings, state))
        held = [_holds(check) for check in every_check if not check.is_advice]
    for check in every_check:
        if check.is_advice and all(held):
            check.run()
    return all(held)


def _holds(check: Check) -> bool:
    try:
        check.run()
    except TriageError as error:
        _say_no(error)
        return False
    say(f"yes  {check.claim}")
    return True


def _say_no(error: TriageError) -> None:
    say(f"no   {indent(str(error), '     ').lstrip()}")


def _describe_machine(workspace: Workspace) -> None:
    free = shutil.disk_usage(workspace.cache).free
    gpus = ", ".join(gpu.arch for gpu in find_gpus())
    git = shutil.which("git") or "missing. Install it, or keep the ledger in a folder with --state."
    say(f"Cache: {workspace.cache}, with {human_size(free)} free")
    say(f"GPUs: {gpus or 'none'}")
    say(f"git: {git}\n")


def _backend_works(workspace: Workspace, backend: Backend, archs: Sequence[str], *, is_asked: bool) -> bool:
    try:
        runtimes = open_backend(workspace, backend, archs)
    except TriageError as error:
        if is_asked or not lacks_card(backend):
            _say_no(error)
        else:
            say(f"-    {backend} needs an AMD GPU, which this machine does not have")
        return False
    for runtime in runtimes:
        say(f"yes  {runtime}")
    first = runtimes[0]
    if first.traits.part and not first.build.commit:
        say(
            "     This build names no commit, so its regressions get no compare link and no bisection. "
            f"Install MIGraphX's development package, which has version.h, or set runtimes.{backend}.commit."
        )
    if needed := _variables_from_the_shell(workspace, first, archs):
        say(
            f"     This build is found only through this shell's {', '.join(needed)}, which a runner's service may "
            f"lack. Set runtimes.{backend}.prefix, or put what is needed in runtimes.{backend}.env."
        )
    return True


def _variables_from_the_shell(workspace: Workspace, runtime: Runtime, archs: Sequence[str]) -> list[str]:
    """Name the profile's variables that are set, if the backend has another build or none without them."""
    present = {name: os.environ[name] for name in _PROFILE_VARIABLES if name in os.environ}
    if not present or os.environ.get("GITHUB_ACTIONS"):
        return []
    for name in present:
        del os.environ[name]
    try:
        builds = [other.build for other in open_backend(workspace, runtime.backend, archs)]
    except TriageError:
        builds = []
    finally:
        os.environ.update(present)
    return [] if runtime.build in builds else list(present)
