"""What a worker is asked, and what it reports. Standard library only, since workers import this."""

from dataclasses import dataclass, field
from typing import Literal

from bot.core.findings import Finding
from bot.core.terms import Device, Precision, Stage


@dataclass(frozen=True, kw_only=True)
class CaseJob:
    model: str  # the path of the ONNX file
    data: str  # the folder of its prepared inputs and outputs
    precision: Precision
    until: Stage
    tolerances: dict[str, float]  # by precision, and for `quantized`
    any_rank: bool = False  # axes of length 1 do not count in an output's shape
    inner_outputs: tuple[str, ...] = ()  # nor in these, which are inside the model that they were cut from
    same_type: bool = False  # an output's floats must have the reference's type
    identify: bool = False  # also report which library ran it
    kernel_cache: str = ""  # a folder in which the stand-in for the card keeps kernels
    environment: dict[str, str] = field(default_factory=dict)  # MIGraphX reads each variable on its first use
    other_backend: str = ""  # to run on instead, in the same build


@dataclass(frozen=True, kw_only=True)
class LibraryInfo:
    name: str
    binding: str
    version: str = ""  # empty if the library does not report it
    commit: str = ""
    # The fields below are copied to the `Build`.
    device: Device = ""
    kernels_skipped: bool = False
    lacks_mlir: bool = False
    passes: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class CaseReport:
    # `error`: the library reported a failure, which is in the log. `unavailable`: it cannot be used on this machine.
    # `harness`: we cannot feed or read this case.
    ending: Literal["done", "error", "unavailable", "harness"]
    detail: str = ""
    findings: tuple[Finding, ...] = ()  # one for each output of the last data set that ran
    data_set: int = 0
    notes: tuple[str, ...] = ()
    library: LibraryInfo | None = None
    loaded_files: tuple[str, ...] = ()  # the shared libraries
