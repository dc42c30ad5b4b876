"""MIGraphX's GPU compiler with no card: by its own cross-compiling, or over our stand-in for the device."""

import ctypes
import json
import os
from ctypes import c_void_p
from dataclasses import replace

from bot.backends import no_card
from bot.backends.archs import why_unknown
from bot.backends.jobs import LibraryInfo
from bot.backends.loaded import loaded_file
from bot.backends.migraphx_c import CLibrary
from bot.backends.problem_cache import PROBLEM_CACHE
from bot.backends.protocol import BackendError, UnavailableError
from bot.core.backends import REFERENCE_TARGET
from bot.core.system.files import file_holds
from bot.core.terms import Device

_CROSS_COMPILING = "target_create_with_options"
_ONLY_WITH_MLIR = b"Invalid MLIR created"  # a message that is compiled into the GPU target only beside MLIR


def load(target: str, prefix: str) -> "Compiler":
    return Compiler(prefix, target, has_stand_in=load_stand_in())


def load_stand_in() -> bool:
    """Prepare this process for having no card, and return whether it was given a library in place of one."""
    os.environ.pop(PROBLEM_CACHE, None)  # tuning measures nothing here, so its choices must not be kept
    os.environ.setdefault("MIGRAPHX_GPU_COMPILE_PARALLEL", "1")  # every core has a case of its own
    if stand_in := os.environ.get(no_card.STAND_IN):
        # Loaded before ROCm's libraries, its functions hide theirs. ROCm compiles each kernel in a further process.
        ctypes.CDLL(stand_in, mode=ctypes.RTLD_GLOBAL)
        os.environ["LD_PRELOAD"] = f"{stand_in} {os.environ.get('LD_PRELOAD', '')}".strip()
        os.environ.update(no_card.OVER_STAND_IN)
    return bool(stand_in)


class Compiler(CLibrary):
    def __init__(self, prefix: str, target: str, *, has_stand_in: bool) -> None:
        super().__init__(prefix, target)
        cross_compiles = no_card.MAY_CROSS_COMPILE in os.environ and self.has(_CROSS_COMPILING)
        if not cross_compiles and not has_stand_in:
            problem = "this build cannot cross-compile, so it needs our stand-in"
            raise UnavailableError(f"{problem}. {no_card.COMPILER_HINT}")
        self._device: Device = "cross-compiled" if cross_compiles else "stand-in"
        try:
            self.make_target()  # loads its libraries once, for all workers
        except BackendError as error:
            raise UnavailableError("the libraries of MIGraphX's GPU target do not load") from error
        if problem := why_unknown(os.environ[no_card.ARCH]):
            raise UnavailableError(problem)

    def make_target(self) -> c_void_p:
        if self._device == "stand-in":
            return super().make_target()
        options = json.dumps({"gpu_arch": os.environ[no_card.ARCH]})
        return self.make(_CROSS_COMPILING, self.target.encode(), options.encode())

    def make_calibrating_target(self) -> c_void_p:
        """Make the CPU target, since calibration runs the model and there is no card."""
        return self.make("target_create", REFERENCE_TARGET.target.encode())

    def describe(self) -> LibraryInfo:
        return replace(
            super().describe(),
            device=self._device,
            kernels_skipped=no_card.SKIP_KERNELS in os.environ,
            lacks_mlir=not file_holds(loaded_file("libmigraphx_gpu."), _ONLY_WITH_MLIR),
        )
