"""Where ROCm's packages put MIGraphX. A runner's service reads no shell profile that would say so."""

import os
import re
from pathlib import Path

_USUAL_ROOT = Path("/opt/rocm")


def migraphx_prefixes() -> list[Path]:
    """List the folders that hold a MIGraphX apart from the rest of ROCm, as from ROCm 10 on, the best first."""
    named = [Path(path) for path in [os.environ.get("MIGRAPHX_PATH")] if path]
    extras = _newest_first(_root(), "extras-*")
    major = _version(named_core())[:1]
    extras.sort(key=lambda folder: _version(folder)[:1] != major)
    return [folder for folder in dict.fromkeys([*named, *extras]) if any(folder.glob("lib*/libmigraphx_c.so*"))]


def core_libraries(prefix: Path) -> list[Path]:
    """List the folders of the ROCm libraries that a MIGraphX in `extras-N` needs. Any other prefix gets none."""
    if not prefix.name.startswith("extras-"):
        return []
    cores = [named_core(), *_newest_first(prefix.parent, "core-*")]
    fitting = [core for core in cores if core.is_dir() and _version(core)[:1] == _version(prefix)[:1]]
    return [core / "lib" for core in fitting[:1]]


def named_core() -> Path:
    return Path(os.environ.get("ROCM_PATH") or _USUAL_ROOT)


def _root() -> Path:
    named = named_core()
    return named.parent if named.name.startswith("core") else named


def _newest_first(root: Path, pattern: str) -> list[Path]:
    return sorted(root.glob(pattern), key=_version, reverse=True)


def _version(folder: Path) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", folder.name)]
