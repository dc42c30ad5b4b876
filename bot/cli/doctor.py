"""`doctor`: the checks that a sweep starts with, for every backend."""

import shutil
from argparse import Namespace
from textwrap import indent

from bot.backends.machine import find_gpus
from bot.cli.clients import settings_of
from bot.core.console import human_size, say
from bot.core.errors import TriageError
from bot.core.terms import BACKENDS
from bot.process.workspace import Workshop
from bot.reports.templates import Templates
from bot.sweep.runtimes import open_runtime


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    Templates(settings.issues.templates)
    working = set()
    with Workshop(settings) as workshop:
        say(f"Cache: {workshop.cache}, with {human_size(shutil.disk_usage(workshop.cache).free)} free")
        say(f"GPUs: {', '.join(gpu.arch for gpu in find_gpus()) or 'none'}")
        say(f"git: {shutil.which('git') or 'missing. Install it, or keep the ledger in a folder with --state.'}\n")
        for backend in arguments.backend or BACKENDS:
            try:
                runtime = open_runtime(workshop, backend)
            except TriageError as error:
                say(f"no   {indent(str(error), '     ').lstrip()}")
            else:
                working.add(backend)
                say(f"yes  {backend}: {runtime.build.label}, through its {runtime.binding}")
    needed = set(arguments.backend or settings.backends)
    return 0 if working and needed <= working else TriageError.exit_code
