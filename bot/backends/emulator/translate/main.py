"""The translator's process. It reads a kernel's source on its input, and writes the kernel's library."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bot.backends import no_card
from bot.backends.emulator.translate.hiprtc import bitcode_of
from bot.backends.emulator.translate.llvm import Api, Module, find_library
from bot.backends.emulator.translate.retarget import retarget
from bot.backends.emulator.translate.source import Source, UntranslatableError
from bot.core.terms import EMULATOR_LINE

_RESTARTED = "MIGRAPHX_TRIAGE_UNDER_LAUNCHER"
_LONGEST_REASON = 800


def main(hiprtc: str, kernel: str, target: str) -> None:
    _restart_under_launcher(Path(hiprtc))
    try:
        source = Source.decode(sys.stdin.buffer.read(), Path(os.environ[no_card.HEADERS]))
        _translate(source, hiprtc, kernel, Path(target))
    except (UntranslatableError, OSError, subprocess.CalledProcessError) as error:
        reason = " ".join(str(error).split())[:_LONGEST_REASON]
        sys.exit(f"{EMULATOR_LINE}cannot go on: the kernel {kernel} is not translated: {reason}")
    os._exit(0)  # LLVM's destructors take time, and do nothing that is needed


def _restart_under_launcher(hiprtc: Path) -> None:
    """Start again through the loader that came with hiprtc, if it has one, as that of `install-ref` does."""
    launchers = (folder / "bin/with-migraphx" for folder in hiprtc.resolve().parents)
    launcher = next(filter(Path.exists, launchers), None)
    if launcher and _RESTARTED not in os.environ:
        os.execve(launcher, [str(launcher), *sys.orig_argv], os.environ | {_RESTARTED: "1"})


def _translate(source: Source, hiprtc: str, kernel: str, target: Path) -> None:
    bitcode = bitcode_of(source, hiprtc)
    module = Module(Api(find_library()), bitcode)
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        code, library = Path(folder, "kernel.o"), Path(folder, "kernel.so")
        retarget(module, kernel, source, code)
        subprocess.run(["ld", "-shared", "-z", "noexecstack", "-o", library, code], check=True)
        library.replace(target)
