"""Seals, which tell whether a folder of the cache is still as it was written."""

import os
from pathlib import Path

import msgspec

from bot.core.system.files import tree_files, write_atomically

_SEAL_FILE = ".complete"


class Seal(msgspec.Struct):
    note: str
    stamps: dict[str, tuple[int, int]]  # each file's size and time of change


def seal(folder: Path, note: str = "") -> None:
    """Record the folder's files. `note` comes back with the seal."""
    own_files = (folder / _SEAL_FILE, folder / ".lock")
    names = [file.relative_to(folder).as_posix() for file in tree_files(folder) if file not in own_files]
    stamps = {name: _stamp(folder, name) for name in names}
    write_atomically(folder / _SEAL_FILE, msgspec.json.encode(Seal(note, stamps)))


def unbroken_seal(folder: Path) -> Seal | None:
    """Return the folder's seal, or None if it has none or any of its files has changed or gone since."""
    try:
        found = msgspec.json.decode((folder / _SEAL_FILE).read_bytes(), type=Seal)
        is_whole = all(_stamp(folder, name) == stamp for name, stamp in found.stamps.items())
    except (OSError, ValueError):
        return None
    return found if is_whole else None


def _stamp(folder: Path, name: str) -> tuple[int, int]:
    stat = os.stat(f"{folder}/{name}")  # noqa: PTH116  (a Path costs more than the call)
    return stat.st_size, stat.st_mtime_ns
