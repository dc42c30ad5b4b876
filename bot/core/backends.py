"""All that the bot knows about each backend, in one table. No other module tells backends apart by name."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from bot.core.terms import PRECISIONS, Part, Precision, Stage


@dataclass(frozen=True, kw_only=True)
class Traits:
    name: str
    module: str  # has `load(target, prefix)`, which returns a `Library` of bot/backends/protocol.py
    target: str = ""  # tells that module which of its backends is meant
    libraries: tuple[str, ...] = ()  # parts of the names of the shared libraries whose contents make a build
    install_hint: str  # what to do when it does not work
    precisions: tuple[Precision, ...] = ("fp32",)
    takes_ranges: bool = True  # it can build one program for several sizes
    part: Part | None = None  # the last part of the compiler that it runs, and so the default suspect
    needs_gpu: bool = False
    compiles_for_gpu: bool = False  # it runs the GPU's passes and kernel compiler, with or without a card
    compiles_only: bool = False  # its cases end after `compile`
    is_emulated: bool = False  # our own code runs its programs, so a failure of theirs needs a second witness
    automatic: bool = False  # it may be chosen when no backend is named; earlier rows are tried first
    is_migraphx: bool = False  # MIGraphX itself parses the model, so its prefix, parser and driver all apply
    in_debian_build: bool = False  # `install-ref` brings it, if need be with --gpu
    pads_outputs: bool = False  # an output whose size depends on the data is padded to its largest size
    slow_by_design: bool = False  # so a time-out while running is no defect
    driver_flags: tuple[str, ...] = ()  # that choose the same target in migraphx-driver; empty if it has none
    driver_verifies: bool = False  # `migraphx-driver verify` has another target to compare it with

    @property
    def takes_arch(self) -> bool:
        """Whether it has no card, and compiles for any architecture that is named."""
        return self.compiles_for_gpu and not self.needs_gpu

    @property
    def last_stage(self) -> Stage:
        return "compile" if self.compiles_only else "verify"


DEFAULT_ARCH = "gfx942"
ARCH_PATTERN = r"^[gG][fF][xX][0-9]{1,2}[0-9a-fA-F]{2}$"
# Without this, the GPU target swallows what a kernel's generator throws, and then crashes or says nothing of it.
GPU_TARGET_VARIABLES = {"MIGRAPHX_TRACE_BENCHMARKING": "1"}
_GPU_FLAGS = ("--gpu", "--enable-offload-copy")  # the bindings copy to and from the card, and the driver does not
_NO_CARD_HINT = "Run `migraphx-triage install-ref --gpu`, or set runtimes.{}.prefix."


_MIGRAPHX_LIBRARIES = ("migraphx", "libamdhip", "libhiprtc", "libMIOpen", "librocblas", "libhipblaslt", "libamd_comgr")

_ROWS = (
    Traits(
        name="migraphx-gpu",
        module="bot.backends.migraphx",
        target="gpu",
        libraries=_MIGRAPHX_LIBRARIES,
        install_hint="Install ROCm's MIGraphX: amdrocm10-migraphx and amdrocm10-migraphx-dev, or before ROCm 10 "
        "migraphx. Give this user /dev/kfd and /dev/dri through the groups video and render. "
        "With no AMD GPU, use --backend migraphx-ref, or migraphx-gpu-emulated for a defect of the GPU target.",
        precisions=PRECISIONS,
        part="GPU",
        needs_gpu=True,
        compiles_for_gpu=True,
        automatic=True,
        is_migraphx=True,
        pads_outputs=True,
        driver_flags=_GPU_FLAGS,
        driver_verifies=True,
    ),
    Traits(
        name="migraphx-ref",
        module="bot.backends.migraphx",
        target="ref",
        libraries=_MIGRAPHX_LIBRARIES,
        install_hint="Run `migraphx-triage install-ref`, or set runtimes.migraphx-ref.prefix.",
        precisions=PRECISIONS,
        part="parser",
        automatic=True,
        is_migraphx=True,
        in_debian_build=True,
        pads_outputs=True,
        slow_by_design=True,
        driver_flags=("--ref",),
    ),
    Traits(
        name="migraphx-gpu-compile",
        module="bot.backends.migraphx_compile",
        target="gpu",
        libraries=(*_MIGRAPHX_LIBRARIES, "libLLVM"),
        install_hint=_NO_CARD_HINT.format("migraphx-gpu-compile"),
        precisions=PRECISIONS,
        part="GPU",
        compiles_for_gpu=True,
        compiles_only=True,
        is_migraphx=True,
        in_debian_build=True,
        driver_flags=_GPU_FLAGS,
    ),
    Traits(
        name="migraphx-gpu-emulated",
        module="bot.backends.emulator.backend",
        target="gpu",
        libraries=(*_MIGRAPHX_LIBRARIES, "libLLVM"),
        install_hint=_NO_CARD_HINT.format("migraphx-gpu-emulated"),
        precisions=("fp32", "fp16", "bf16", "int8"),
        part="GPU",
        compiles_for_gpu=True,
        is_emulated=True,
        is_migraphx=True,
        in_debian_build=True,
        pads_outputs=True,
        slow_by_design=True,
        driver_flags=_GPU_FLAGS,
        driver_verifies=True,
    ),
    Traits(
        name="migraphx-opt",
        module="bot.backends.migraphx_opt",
        target="ref",
        libraries=_MIGRAPHX_LIBRARIES,
        install_hint=_NO_CARD_HINT.format("migraphx-opt"),
        precisions=PRECISIONS,
        takes_ranges=False,  # the GPU's pipeline first splits them by a pass that the driver does not offer
        part="optimizer",
        is_migraphx=True,
        in_debian_build=True,
        pads_outputs=True,
        slow_by_design=True,
        driver_flags=("--ref",),
    ),
    Traits(
        name="ort-migraphx",
        module="bot.backends.ort",
        target="migraphx",
        libraries=("onnxruntime", *_MIGRAPHX_LIBRARIES),
        install_hint="In an environment of its own, install onnxruntime with AMD's wheels of migraphx and "
        "onnxruntime-ep-migraphx, or up to ROCm 7.14 only onnxruntime-migraphx. Then set runtimes.ort-migraphx.python.",
        precisions=("fp32", "fp16", "bf16"),  # for 8 bits it wants a calibration table from another tool
        part="ONNX Runtime provider",
        needs_gpu=True,
        compiles_for_gpu=True,
        pads_outputs=True,
        driver_flags=_GPU_FLAGS,
    ),
    Traits(
        name="ort-cpu",
        module="bot.backends.ort",
        target="cpu",
        libraries=("onnxruntime",),
        install_hint="Install onnxruntime for the worker's Python.",
        automatic=True,
    ),
)

BACKENDS: dict[str, Traits] = {row.name: row for row in _ROWS}
BEST_FIRST = tuple(row.name for row in _ROWS if row.automatic)
REFERENCE_TARGET = next(row for row in _ROWS if row.part == "parser")
OPTIMIZER = next(row for row in _ROWS if row.part == "optimizer")
DEBIAN_BACKEND, *DEBIAN_GPU_BACKENDS = (row.name for row in _ROWS if row.in_debian_build)

# A backend's name. At run time the type lists the table's names, so that settings and stored files are checked.
if TYPE_CHECKING:
    Backend = str
else:
    Backend = Literal[tuple(BACKENDS)]
