"""Downloads, kept under a disk budget. Only folders that the store made are ever removed."""

import fcntl
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from bot.core.errors import CancelledError, ModelError, disk_full, is_disk_full
from bot.core.records.base import digest
from bot.core.system.console import human_size
from bot.core.system.files import MB, locked, tree_size, try_lock
from bot.core.system.seal import seal, unbroken_seal

Fill = Callable[[Path], Path]  # fills an empty folder, and returns the path of the model in it

_HEADROOM = 64 * MB
_POLL_SECONDS = 0.1
# An entry is the store's folder for one revision of one model. Its seal's note is the model's path in this subfolder.
_FILES = "files"


class Stored(NamedTuple):
    folder: Path  # the folder that was filled
    path: Path  # what filling it returned


class _GiveWayError(Exception):
    """This entry must give up what it has so far, or it and another might wait for each other for ever."""


class Store:
    """A cache of downloads. An entry in use is locked, so that no sweep on the machine evicts it."""

    def __init__(self, root: Path, budget: int, stopping: threading.Event) -> None:
        self._root = root
        self._budget = budget
        self._stopping = stopping
        self._lock = threading.Lock()  # guards the next two
        self._promised: dict[Path, int] = {}  # the size that each growing entry has been given room for
        self._waiting: Path | None = None  # the one entry that may hold room while it waits for more

    @contextmanager
    def hold(self, name: str, revision: str, fill: Fill) -> Iterator[Stored]:
        """Keep a model's entry from being evicted, and fill it first unless it is whole."""
        entry = self._root / digest(name, revision)
        with _in_use(entry):
            with locked(entry / ".lock"):
                # With no revision, nothing says that a whole entry is still current.
                sealed = unbroken_seal(entry) if revision else None
                path = entry / sealed.note if sealed else self._fill(entry, fill)
            yield Stored(folder=entry / _FILES, path=path)

    def _fill(self, entry: Path, fill: Fill) -> Path:
        while True:
            try:
                with suppress(_GiveWayError):
                    return _fill_entry(entry, fill)
            finally:
                with self._lock:
                    self._promised.pop(entry, None)
                    if self._waiting == entry:
                        self._waiting = None
            while self._waiting:
                self._pause()

    def make_room(self, entry: Path, more: int) -> None:
        """Evict, oldest first, until `more` bytes fit in `entry`. This waits for models that are being tested."""
        held = tree_size(entry / _FILES)
        if held + more > self._budget:
            raise ModelError(f"It is larger than limits.disk-gb, {human_size(self._budget)}", reason="too-large")
        while True:
            with self._lock:
                self._promised[entry] = held
                if self._evict_for(entry, more):
                    self._promised[entry] = held + more
                    if self._waiting == entry:
                        self._waiting = None
                    return
                if held and self._waiting not in (None, entry):
                    raise _GiveWayError
                if held:
                    self._waiting = entry
            self._pause()

    def _evict_for(self, entry: Path, more: int) -> bool:
        """Evict what is needed and not in use. Returns whether there is room now."""
        written = self._sizes_oldest_first()
        sizes = {other: max(size, self._promised.get(other, 0)) for other, size in written.items()}
        used = sum(sizes.values())
        unwritten = used - sum(written.values())
        worth_waiting = False
        for other, size in sizes.items():
            if other == entry:
                continue
            if self._fits(used + more, unwritten + more):
                return True
            if _evict(other):
                used -= size
            elif size > 0:
                worth_waiting = True
        if self._fits(used + more, unwritten + more):
            return True
        if not worth_waiting:
            raise disk_full(self._root)
        return False

    def _pause(self) -> None:
        if self._stopping.wait(_POLL_SECONDS):
            raise CancelledError

    def _sizes_oldest_first(self) -> dict[Path, int]:
        try:
            entries = sorted(filter(Path.is_dir, self._root.iterdir()), key=lambda entry: entry.stat().st_mtime)
            return {entry: tree_size(entry / _FILES) for entry in entries}
        except FileNotFoundError:  # A file was evicted or renamed just now.
            return self._sizes_oldest_first()

    def _fits(self, total: int, unwritten: int) -> bool:
        return total <= self._budget and unwritten + _HEADROOM <= shutil.disk_usage(self._root).free


@contextmanager
def _in_use(entry: Path) -> Iterator[None]:
    """Make the entry if need be, hold a shared lock on it, and mark it as the newest."""
    while True:
        entry.mkdir(parents=True, exist_ok=True)
        try:
            descriptor = os.open(entry, os.O_RDONLY)
        except FileNotFoundError:
            continue
        try:
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            evicted_while_waiting = os.fstat(descriptor).st_nlink == 0
            if not evicted_while_waiting:
                os.utime(entry)
                yield
                return
        finally:
            os.close(descriptor)


def _fill_entry(entry: Path, fill: Fill) -> Path:
    files = entry / _FILES
    try:
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()
        path = fill(files)
        seal(entry, note=str(path.relative_to(entry)))
    except BaseException as error:
        shutil.rmtree(files, ignore_errors=True)
        if is_disk_full(error):
            raise disk_full(entry.parent) from error
        raise
    return path


def _evict(entry: Path) -> bool:
    """Remove an entry unless it is in use, and say whether it is gone."""
    try:
        descriptor = os.open(entry, os.O_RDONLY)
    except FileNotFoundError:
        return True
    try:
        if not try_lock(descriptor):
            return False
        shutil.rmtree(entry, ignore_errors=True)
        return True
    finally:
        os.close(descriptor)
