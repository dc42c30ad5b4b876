"""What this machine has: its GPUs, and the build behind the libraries that a worker loaded."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from bot.backends.jobs import LibraryInfo
from bot.core.records import Build, digest

TOPOLOGY = Path("/sys/class/kfd/kfd/topology/nodes")
_VISIBLE = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


class Gpu(NamedTuple):
    device: str  # its value for ROCR_VISIBLE_DEVICES
    arch: str

    @property
    def environment(self) -> dict[str, str]:
        """ROCr hides the other GPUs, so HIP then numbers this one 0."""
        return {"ROCR_VISIBLE_DEVICES": self.device, "HIP_VISIBLE_DEVICES": "0"}


def find_gpus(topology: Path = TOPOLOGY, environ: Mapping[str, str] = os.environ) -> list[Gpu]:
    """The visible GPUs that are like the first, from the kernel's list, so that none is touched."""
    gpus: list[Gpu] = []
    by_uuid = {}
    for node in sorted(topology.glob("[0-9]*"), key=lambda path: int(path.name)):
        try:
            properties = dict(re.findall(r"(\w+) (\d+)", (node / "properties").read_text()))
        except OSError:  # a container may not read the GPUs that it was not given, and ROCm skips them too
            continue
        if version := int(properties.get("gfx_target_version", 0)):
            gpus.append(Gpu(str(len(gpus)), f"gfx{version // 10000}{version // 100 % 100:x}{version % 100:x}"))
            by_uuid[f"GPU-{int(properties.get('unique_id', 0)):016x}"] = gpus[-1]
    for chosen in (environ.get("ROCR_VISIBLE_DEVICES"), next(filter(None, map(environ.get, _VISIBLE)), None)):
        if chosen:
            known = {**{str(index): gpu for index, gpu in enumerate(gpus)}, **by_uuid}
            gpus = [known[item] for item in chosen.replace(" ", "").split(",") if item in known]
    return [gpu for gpu in gpus if gpu.arch == gpus[0].arch]


def identify(
    told: LibraryInfo, files: Sequence[str], hash_file: Callable[[Path], str], commit: str, arch: str
) -> Build:
    """The C library has no version call, so its soname and the header installed with it tell.

    `files` are the loaded libraries that are under test.
    """
    paths = [Path(file) for file in files if Path(file).exists()]
    version, tweak = told.version, told.commit
    for path in paths:
        if number := re.match(r"libmigraphx\.so\.(\d{7,})", path.name):
            code = int(number[1])
            version = f"{code // 10**6}.{code // 1000 % 1000}.{code % 1000}"
            headers = ("include/migraphx/version.h", "src/include/migraphx/version.h")
            tweak = tweak or _read_near(path, headers, r'MIGRAPHX_VERSION_TWEAK "([^"]*)"')
    # The tweak is a short commit, or `git describe` output that ends in one.
    found = re.search(r"(?:^|-g)([0-9a-f]{7,40})(?:-dirty)?$", tweak)
    hip = next((path for path in paths if path.name.startswith("libamdhip")), None)
    return Build(
        name=told.name,
        version=version,
        commit=commit or (found[1] if found else ""),
        arch=arch,
        rocm=_read_near(hip, (".info/version",), r"([\d.]+)") if hip and arch else "",
        libraries=digest(sorted(hash_file(path) for path in paths)),
    )


def _read_near(library: Path, names: Sequence[str], pattern: str) -> str:
    for folder in library.parents[:4]:
        for name in names:
            if (folder / name).is_file() and (found := re.search(pattern, (folder / name).read_text(errors="replace"))):
                return found[1]
    return ""
