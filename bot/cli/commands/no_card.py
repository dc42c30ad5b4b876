"""`no-card`: run a command, such as migraphx-driver, over the stand-in for the card or over the emulator."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from bot.backends import c_compiler, no_card
from bot.backends.emulator import building
from bot.backends.problem_cache import PROBLEM_CACHE
from bot.cli.shared.debian_build import find_program
from bot.core.backends import GPU_TARGET_VARIABLES
from bot.core.errors import TriageError, UsageError
from bot.core.system.console import warn
from bot.core.system.files import cache_folder

_RUNNING = frozenset({"run", "verify", "perf", "time"})  # the driver's commands that run a program


@dataclass(frozen=True, kw_only=True)
class NoCardArguments:
    arch: str
    skip_kernels: bool
    emulate: bool
    words: list[str]


def main(arguments: NoCardArguments) -> int:
    words = arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words
    if not words:
        raise UsageError("Name a command, as in `no-card --arch gfx942 migraphx-driver compile model.onnx --gpu`.")
    cache = cache_folder()
    program = find_program(words[0])
    if program is None:
        raise TriageError(
            f"There is no {words[0]} on PATH. `migraphx-triage install-ref --gpu` brings migraphx-driver."
        )
    is_driver = Path(program).name == "migraphx-driver"
    emulates = arguments.emulate or (is_driver and not arguments.skip_kernels and not _RUNNING.isdisjoint(words[1:2]))
    if emulates and arguments.skip_kernels:
        raise UsageError("--emulate runs the kernels, and --skip-kernels compiles none. Leave one of them out.")
    stand_in = str(building.library(cache) if emulates else c_compiler.stand_in(cache))
    if re.search(r"[ :]", stand_in):
        raise TriageError(f"LD_PRELOAD cannot hold the space or colon in {cache}. Set MIGRAPHX_TRIAGE_CACHE.")
    environment = GPU_TARGET_VARIABLES | dict(os.environ) | no_card.OVER_STAND_IN
    environment.pop(PROBLEM_CACHE, None)
    environment[no_card.ARCH] = arguments.arch
    environment["LD_PRELOAD"] = f"{stand_in} {os.environ.get('LD_PRELOAD', '')}".strip()
    if emulates:
        environment |= no_card.OVER_EMULATOR | building.variables(cache)
        warn("Kernels run in an emulator, so any time that is printed says nothing about a card.")
    if arguments.skip_kernels:
        environment[no_card.SKIP_KERNELS] = "1"
    os.execve(program, words, environment)
