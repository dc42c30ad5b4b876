"""The shared libraries that this process really has loaded. Standard library only."""

from pathlib import Path


def loaded_files() -> tuple[str, ...]:
    mappings = Path("/proc/self/maps").read_text(encoding="utf-8", errors="replace").splitlines()
    files = {line[line.index("/") :] for line in mappings if "/" in line and ".so" in line}
    return tuple(sorted(files))


def loaded_file(name_start: str) -> Path:
    return next(path for path in map(Path, loaded_files()) if path.name.startswith(name_start))
