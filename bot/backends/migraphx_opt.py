"""MIGraphX's optimizer, and then its CPU target. The C library cannot run a pass, so the build's driver does."""

import os
import re
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from ctypes import c_void_p
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from bot.backends.jobs import LibraryInfo
from bot.backends.loaded import loaded_file
from bot.backends.migraphx_c import CLibrary, CProgram
from bot.backends.protocol import BackendError, HarnessError, Shapes, UnavailableError
from bot.core.migraphx.variables import RULE_FIRED
from bot.core.system.files import file_holds

_CLEAN_UP = "dead_code_elimination"
# The GPU target's passes, in its order. Those that a build's driver does not offer are left out. `ref` itself runs
# insert_pad and auto_contiguous. The fusions are left out: `ref` cannot run a fused reduction or attention, and its
# threads race on a fused pointwise operator.
_PASSES = (
    "simplify_dyn_ops", _CLEAN_UP,
    "normalize_ops", _CLEAN_UP,
    "eliminate_identity", _CLEAN_UP,
    "simplify_qdq", "rewrite_quantization", _CLEAN_UP,
    "rewrite_rnn", _CLEAN_UP,
    "rewrite_resize", _CLEAN_UP,
    "simplify_reshapes", "eliminate_identity", "eliminate_pad", _CLEAN_UP,
    "inline_module", "rewrite_pooling", _CLEAN_UP,
    "rewrite_gelu", "optimize_module", _CLEAN_UP,
    "fuse_horizontal", _CLEAN_UP,
    "rewrite_reduce", _CLEAN_UP,
    "simplify_reshapes", _CLEAN_UP,
    "optimize_module", _CLEAN_UP,
)  # fmt: skip
_LOOP = b"\xa4name\xa4loop"  # how a saved program names that operator
_UNKNOWN_PASS = re.compile(r"Unknown pass: (\w+)")
_DRIVER_CHATTER = re.compile(r"(?:\[[\d :.-]+\] ?)?(?:\[INFO\].*|Running \[|Reading: |$)")
_FOLDERS_SEARCHED = 3  # how far above the C library its build's `bin` may be


def load(target: str, prefix: str) -> "Optimizer":
    return Optimizer(prefix, target)


class Optimizer(CLibrary):
    def __init__(self, prefix: str, target: str) -> None:
        super().__init__(prefix, target)
        self._driver = _find_driver(prefix)
        self._passes = self._known_passes()

    def _known_passes(self) -> list[str]:
        """Find which passes this driver offers, by trial: it has no list, but names the first that it does not know."""
        passes = list(_PASSES)
        with tempfile.TemporaryDirectory() as folder:
            empty = self._save(self.make("program_create"), Path(folder))
            while (done := self._run_driver(empty, passes)).returncode:
                unknown = _UNKNOWN_PASS.search(done.stdout)
                if not unknown or unknown[1] not in passes:
                    raise UnavailableError(f"{self._driver} does not work: {done.stdout.strip()[-300:]}")
                passes = [name for name in passes if name != unknown[1]]
        return [name for name, _ in groupby(passes)]

    def describe(self) -> LibraryInfo:
        return replace(super().describe(), passes=tuple(self._passes))

    def parse(self, path: str, shapes: Shapes) -> "OptimizedProgram":
        return OptimizedProgram(self, self.parse_to_handle(path, shapes))

    def optimize(self, program: c_void_p) -> c_void_p:
        """Run the passes in the driver, by way of a file. What saving and loading alone break is a `HarnessError`."""
        with tempfile.TemporaryDirectory() as folder:
            saved = self._save(program, Path(folder))
            self.call("program_destroy", program)
            done = self._run_driver(saved, self._passes)
            if done.returncode and self._run_driver(saved, [_CLEAN_UP]).returncode:
                raise HarnessError("MIGraphX cannot read this program back from a file, so no pass was run")
            for line in done.stdout.splitlines() if not done.returncode else ():
                if line.startswith(RULE_FIRED):
                    print(line, file=sys.stderr)
            _repeat_failure(done)
            if file_holds(_output_of(saved), _LOOP):
                raise HarnessError("The passes ran, but a loop's inputs lose their order in MIGraphX's files")
            try:
                return self.make("load", os.fsencode(_output_of(saved)), self.make("file_options_create"))
            except BackendError as error:
                raise HarnessError("MIGraphX cannot read the optimized program back from a file") from error

    def _save(self, program: c_void_p, folder: Path) -> Path:
        path = folder / "parsed.mxr"
        try:
            self.call("save", program, os.fsencode(path), self.make("file_options_create"))
        except BackendError as error:
            raise HarnessError("MIGraphX cannot save this program, so no pass was run") from error
        return path

    def _run_driver(self, saved: Path, passes: Sequence[str]) -> "subprocess.CompletedProcess[str]":
        command = [str(self._driver), "read", str(saved), "--migraphx", "--binary", "--output", str(_output_of(saved))]
        for name in passes:
            command += ["-p", name]
        return subprocess.run(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, encoding="utf-8", errors="replace", check=False
        )


class OptimizedProgram(CProgram):
    def __init__(self, optimizer: Optimizer, handle: c_void_p) -> None:
        super().__init__(optimizer, handle)
        self._optimizer = optimizer

    def compile(self) -> None:
        self._handle = self._optimizer.optimize(self._handle)
        super().compile()


def _output_of(saved: Path) -> Path:
    return saved.with_name("optimized.mxr")


def _find_driver(prefix: str) -> Path:
    roots = [Path(prefix)] if prefix else loaded_file("libmigraphx_c.").parents[:_FOLDERS_SEARCHED]
    for root in roots:
        if (driver := root / "bin/migraphx-driver").is_file():
            return driver
    raise UnavailableError("this build has no bin/migraphx-driver")


def _repeat_failure(driver: "subprocess.CompletedProcess[str]") -> None:
    """Repeat a failure of the driver in this worker. A throw or an assert is raised, and any other signal resent."""
    if driver.returncode == 0:
        return
    printed = [line for line in driver.stdout.splitlines() if not _DRIVER_CHATTER.match(line)]
    print("\n".join(printed), file=sys.stderr, flush=True)
    if driver.returncode < 0 and driver.returncode != -signal.SIGABRT:
        os.kill(os.getpid(), -driver.returncode)
    raise BackendError
