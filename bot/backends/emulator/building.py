"""Building the emulator's library, and the variables with which a program runs over it."""

import shlex
import sys
from pathlib import Path

from bot.backends import c_compiler, no_card
from bot.core.system.own_code import translating_code_digest
from bot.process.fork_server import python_command

_FOLDER = Path(__file__).parent
_TRANSLATOR = "bot.backends.emulator.translate.main"
# MIGraphX's C++ names hold its version from 2.13 on.
_NAMESPACES = ("version_1", *(f"version_2_{minor}_0" for minor in range(13, 40)))
# The mangled parameters of each function in libraries/device_functions.c, after the stream. A build in which they
# differ calls its own function, which is refused.
_TWO_ARGUMENTS = "RKNS0_8argumentES7_"
_DEVICE_FUNCTIONS = {
    "argmax": f"{_TWO_ARGUMENTS}lb",
    "argmin": f"{_TWO_ARGUMENTS}lb",
    "contiguous": _TWO_ARGUMENTS,
    "fill": "RKNS0_8argumentEm",
    "logsoftmax": f"{_TWO_ARGUMENTS}l",
    "nonzero": _TWO_ARGUMENTS,
    "prefix_scan_sum": f"{_TWO_ARGUMENTS}ibb",
    "reverse": "NS0_8argumentES5_RKSt6vectorIlSaIlEE",
}


def sources() -> list[Path]:
    return [*c_compiler.stand_in_sources(), *sorted(_FOLDER.glob("*/*.[ch]"))]


def flags() -> list[str]:
    prefixes = [f"8migraphx{len(namespace)}{namespace}" for namespace in _NAMESPACES]
    names_of_share = ",".join(f'"_ZNK{prefix}8argument5shareEv"' for prefix in prefixes)
    aliases = [
        f"-Wl,--defsym=_ZN{prefix}3gpu6device{len(name)}{name}EP12ihipStream_t{parameters}=device_{name}"
        for prefix in prefixes
        for name, parameters in _DEVICE_FUNCTIONS.items()
    ]
    # Translated kernels call into both libraries.
    return [f"-DNAMES_OF_SHARE={names_of_share}", *aliases, "-Wl,--no-as-needed", "-lgcc_s", "-lm"]


def library(cache: Path) -> Path:
    return c_compiler.cached_library(cache, "emulator", sources(), flags())


def variables(cache: Path) -> dict[str, str]:
    """Return what a process needs, beside the library itself and the stand-in's own variables."""
    translator = ["env", "-u", "LD_PRELOAD", *python_command((sys.executable, "-S"), _TRANSLATOR)]
    headers = cache / "kernel-headers"
    headers.mkdir(exist_ok=True)
    return {
        no_card.HEADERS: str(headers),
        no_card.TRANSLATOR: f'exec {shlex.join(translator)} "$@"',
        no_card.TRANSLATOR_VERSION: translating_code_digest(),
    }
