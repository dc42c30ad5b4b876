"""What this machine has: its GPUs, and the build behind the libraries that a worker loaded."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bot.backends.jobs import LibraryInfo
from bot.core.records.base import digest
from bot.core.records.results import Build

_TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
_HIP_DEVICE_VARIABLES = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")  # HIP obeys the first that is set.

_SONAME = re.compile(r"libmigraphx\.so\.(\d{7,})")
_VERSION_HEADERS = ("include/migraphx/version.h", "src/include/migraphx/version.h")
# MIGraphX's "tweak" is the last part of its version: a short commit, or `git describe` output that ends in one.
_TWEAK = re.compile(r'MIGRAPHX_VERSION_TWEAK "([^"]*)"')
_COMMIT_IN_TWEAK = re.compile(r"(?:^|-g)([0-9a-f]{7,40})(?:-dirty)?$")
_ROCM_VERSION = re.compile(r"([\d.]+)")
_FOLDERS_SEARCHED = 4  # how far above a library the files that were installed with it may be


class Gpu(NamedTuple):
    device: str  # its value for ROCR_VISIBLE_DEVICES
    arch: str
    memory_bytes: int = 0  # 0 if the kernel does not say

    @property
    def environment(self) -> dict[str, str]:
        """ROCr hides the other GPUs, so HIP then numbers this one 0."""
        return {"ROCR_VISIBLE_DEVICES": self.device, "HIP_VISIBLE_DEVICES": "0"}


def find_gpus(topology: Path = _TOPOLOGY, environ: Mapping[str, str] = os.environ) -> list[Gpu]:
    """List the visible GPUs that have the first one's architecture. It reads the kernel's list, and opens no GPU."""
    gpus: list[Gpu] = []
    by_uuid = {}
    for node, properties in _node_properties(topology):
        target_version = int(properties.get("gfx_target_version", 0))
        if not target_version:  # This node is a CPU.
            continue
        gpu = Gpu(device=str(len(gpus)), arch=_arch_name(target_version), memory_bytes=_memory_bytes(node))
        gpus.append(gpu)
        unique_id = int(properties.get("unique_id", 0))
        by_uuid[f"GPU-{unique_id:016x}"] = gpu
    for device_list in _device_lists(environ):
        by_index = {str(index): gpu for index, gpu in enumerate(gpus)}
        known = by_index | {uuid: gpu for uuid, gpu in by_uuid.items() if gpu in gpus}
        devices = device_list.replace(" ", "").split(",")
        gpus = [known[device] for device in devices if device in known]
    return [gpu for gpu in gpus if gpu.arch == gpus[0].arch]


def _node_properties(topology: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    for node in sorted(topology.glob("[0-9]*"), key=lambda path: int(path.name)):
        try:
            text = (node / "properties").read_text(encoding="utf-8")
        except OSError:  # A container may not read the GPUs that it was not given, and ROCm skips them too.
            continue
        yield node, dict(re.findall(r"(\w+) (\d+)", text))


def _memory_bytes(node: Path) -> int:
    banks = "".join(path.read_text(encoding="utf-8") for path in node.glob("mem_banks/*/properties"))
    return sum(map(int, re.findall(r"size_in_bytes (\d+)", banks)))


def _arch_name(target_version: int) -> str:
    """Name an architecture by the kernel's number for it: 90010 is gfx90a."""
    major, rest = divmod(target_version, 10_000)
    minor, stepping = divmod(rest, 100)
    return f"gfx{major}{minor:x}{stepping:x}"


def _device_lists(environ: Mapping[str, str]) -> Iterator[str]:
    """Yield the lists of visible devices in the order in which they apply: ROCr's, then HIP's among those left."""
    if devices := environ.get("ROCR_VISIBLE_DEVICES"):
        yield devices
    for variable in _HIP_DEVICE_VARIABLES:
        if devices := environ.get(variable):
            yield devices
            return


def identify(
    reported: LibraryInfo, files: Sequence[str], hash_file: Callable[[Path], str], commit: str, arch: str
) -> Build:
    """Work out which build a worker loaded. `files` are the loaded libraries that are under test.

    The C library has no version call, so the version comes from its soname and the header installed with it.
    """
    libraries = [Path(file) for file in files if Path(file).exists()]
    version = reported.version
    tweak = reported.commit
    for library in libraries:
        if soname := _SONAME.match(library.name):
            version = _dotted_version(int(soname[1]))
            tweak = tweak or _read_near(library, _VERSION_HEADERS, _TWEAK)
    return Build(
        name=reported.name,
        version=version,
        commit=commit or _commit_in(tweak),
        arch=arch,
        rocm=_rocm_version(libraries) if arch else "",
        libraries=digest(sorted(map(hash_file, libraries))),
        device=reported.device,
        kernels_skipped=reported.kernels_skipped,
        lacks_mlir=reported.lacks_mlir,
        passes=reported.passes,
    )


def _dotted_version(soname_number: int) -> str:
    """Turn a soname's number into a version: 2012000 is 2.12.0."""
    major, rest = divmod(soname_number, 1_000_000)
    minor, patch = divmod(rest, 1000)
    return f"{major}.{minor}.{patch}"


def _commit_in(tweak: str) -> str:
    found = _COMMIT_IN_TWEAK.search(tweak)
    return found[1] if found else ""


def _rocm_version(libraries: Sequence[Path]) -> str:
    for library in libraries:
        if library.name.startswith("libamdhip"):
            return _read_near(library, (".info/version",), _ROCM_VERSION)
    return ""


def _read_near(library: Path, names: Sequence[str], pattern: re.Pattern[str]) -> str:
    """Search files of these names in the folders above a library, and return the pattern's group."""
    for folder in library.parents[:_FOLDERS_SEARCHED]:
        for name in names:
            file = folder / name
            if file.is_file() and (found := pattern.search(file.read_text(encoding="utf-8", errors="replace"))):
                return found[1]
    return ""
