"""Files and folders: atomic writes, paths that stay inside a folder, and locks."""

import fcntl
import mmap
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from bot.core.errors import UsageError

MB = 2**20
GB = 2**30
Files = dict[str, bytes]  # a small folder's contents, by relative path


def shipped(relative: str) -> Path:
    """Locate a data file of the repository, in a checkout or in the installed wheel."""
    package = Path(__file__).parents[2]
    in_wheel = package / "data"
    if in_wheel.is_dir():
        return in_wheel / relative
    return package.parent / relative


def cache_folder() -> Path:
    if chosen := os.environ.get("MIGRAPHX_TRIAGE_CACHE"):
        return Path(chosen).absolute()
    caches = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(caches).absolute() / "migraphx-triage"


def write_atomically(path: Path, *pieces: bytes | bytearray) -> None:
    with replacing(path) as stream:
        stream.writelines(pieces)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Open a draft, which takes the file's place once it has been written whole."""
    if path.is_dir():
        raise UsageError(f"{path} is a folder, and a file is to be written there. Give a file's name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with draft.open("wb") as stream:
            yield stream
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_tree(folder: Path, files: Mapping[str, bytes]) -> None:
    for name, data in files.items():
        target = inside(folder, name)
        if target is None:
            raise UsageError(f"The stored file name {name!r} leaves its folder. Make the file that lists it again.")
        write_atomically(target, data)


def read_tree(folder: Path) -> Files:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in tree_files(folder)}


def tree_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def tree_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in tree_files(folder))


def file_holds(path: Path, data: bytes) -> bool:
    """Whether the file contains these bytes. It may be of any size, but not empty."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return contents.find(data) >= 0


def is_relative(text: str) -> bool:
    return bool(text) and "\0" not in text and not text.startswith("/")


def inside(folder: Path, relative: str) -> Path | None:
    """`folder/relative`, or None if `..`, an absolute path or a link takes it out of the folder."""
    if not is_relative(relative):
        return None
    path = folder / relative
    if _leads_straight_down(os.fspath(folder), relative):  # the usual case, and far cheaper to tell
        return path
    root = os.path.realpath(folder).rstrip("/")
    if not os.path.realpath(path).startswith(f"{root}/"):
        return None
    return path


def _leads_straight_down(folder: str, relative: str) -> bool:
    for part in relative.split("/"):
        folder = f"{folder}/{part}"
        if part in ("", ".", "..") or os.path.islink(folder):  # noqa: PTH114  (a Path costs more than the check)
            return False
    return True


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Wait for the lock on this file, which is made if it is not there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield
