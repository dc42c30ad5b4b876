"""`doctor`: the checks that a sweep starts with, for every backend."""

import shutil
from argparse import Namespace
from textwrap import indent

from bot.backends.machine import find_gpus
from bot.cli.clients import settings_of
from bot.core.backends import BACKENDS, Backend
from bot.core.console import human_size, say
from bot.core.errors import TriageError
from bot.process.workspace import Workspace, open_workspace
from bot.reports.templates import Templates
from bot.sweep.runtimes import open_runtime


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    Templates(settings.issues.templates)  # refuses broken ones
    with open_workspace(settings) as workspace:
        _describe_machine(workspace)
        working = {backend for backend in arguments.backend or BACKENDS if _check(workspace, backend)}
    needed = set(arguments.backend or settings.backends)
    return 0 if working and needed <= working else TriageError.exit_code


def _describe_machine(workspace: Workspace) -> None:
    free = shutil.disk_usage(workspace.cache).free
    gpus = ", ".join(gpu.arch for gpu in find_gpus())
    git = shutil.which("git") or "missing. Install it, or keep the ledger in a folder with --state."
    say(f"Cache: {workspace.cache}, with {human_size(free)} free")
    say(f"GPUs: {gpus or 'none'}")
    say(f"git: {git}\n")


def _check(workspace: Workspace, backend: Backend) -> bool:
    try:
        runtime = open_runtime(workspace, backend)
    except TriageError as error:
        say(f"no   {indent(str(error), '     ').lstrip()}")
        return False
    say(f"yes  {runtime}")
    return True
