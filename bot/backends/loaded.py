"""The shared libraries that this process really has loaded. Standard library only."""

from pathlib import Path


def loaded_files() -> tuple[str, ...]:
    files = set()
    mappings = Path("/proc/self/maps").read_text(errors="replace")
    for line in mappings.splitlines():
        if "/" in line and ".so" in line:
            path_start = line.index("/")
            files.add(line[path_start:])
    return tuple(sorted(files))


def loaded_file(name_start: str) -> Path:
    return next(path for path in map(Path, loaded_files()) if path.name.startswith(name_start))
