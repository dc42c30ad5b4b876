"""Downloads, kept under a disk budget. Only folders that the store made are ever removed."""

import fcntl
import os
import shutil
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from bot.core.console import human_size
from bot.core.errors import CancelledError, ModelError, disk_full, is_disk_full
from bot.core.files import MB, tree_size
from bot.core.locks import locked, try_lock
from bot.core.records import digest

Fill = Callable[[Path], Path]  # fills an empty folder, and returns the path of the model in it

_HEADROOM = 64 * MB
_POLL_SECONDS = 0.1
# An entry is the store's folder for one revision of one model. It holds these two.
_FILES = "files"
_COMPLETE = ".complete"  # This holds the model's path, once everything that it needs is there.


class Stored(NamedTuple):
    folder: Path  # the folder that was filled
    path: Path  # what filling it returned


class Store:
    """An entry in use is locked, so that neither this sweep nor another on the machine evicts it."""

    def __init__(self, root: Path, budget: int, stopping: threading.Event) -> None:
        self._root = root
        self._budget = budget
        self._stopping = stopping
        # One entry grows at a time. Two that each held half the budget and waited for more would wait for ever.
        self._growing = threading.Lock()

    @contextmanager
    def hold(self, name: str, revision: str, fill: Fill) -> Iterator[Stored]:
        """Keep a model's entry from being evicted, and fill it first unless it is complete."""
        entry = self._root / digest(name, revision)
        with _in_use(entry):
            if _needs_filling(entry, revision):
                with self._growing, locked(entry / ".lock"):
                    if _needs_filling(entry, revision):  # Another may have filled it while we waited.
                        _fill_entry(entry, fill)
            relative_path = (entry / _COMPLETE).read_text()
            yield Stored(folder=entry / _FILES, path=entry / relative_path)

    def make_room(self, entry: Path, more: int) -> None:
        """Evict, oldest first, until `more` bytes fit in `entry`. This waits for models that are being tested."""
        if tree_size(entry) + more > self._budget:
            raise ModelError(f"It is larger than limits.disk-gb, {human_size(self._budget)}", reason="too-large")
        while True:
            sizes = self._sizes_oldest_first()
            used = sum(sizes.values())
            worth_waiting = False
            for other, size in sizes.items():
                if other == entry:
                    continue
                if self._fits(used, more):
                    return
                if _evict(other):
                    used -= size
                elif size > 0:
                    worth_waiting = True
            if self._fits(used, more):
                return
            if not worth_waiting:
                raise disk_full(self._root)
            if self._stopping.wait(_POLL_SECONDS):
                raise CancelledError

    def _sizes_oldest_first(self) -> dict[Path, int]:
        try:
            entries = sorted(self._root.iterdir(), key=lambda entry: entry.stat().st_mtime)
            return {entry: tree_size(entry) for entry in entries}
        except FileNotFoundError:  # Another sweep evicted something just now.
            return self._sizes_oldest_first()

    def _fits(self, used: int, more: int) -> bool:
        if used + more > self._budget:
            return False
        return more + _HEADROOM <= shutil.disk_usage(self._root).free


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


def _needs_filling(entry: Path, revision: str) -> bool:
    """With no revision, nothing says that a complete entry is still current."""
    return not revision or not (entry / _COMPLETE).exists()


def _fill_entry(entry: Path, fill: Fill) -> None:
    files = entry / _FILES
    marker = entry / _COMPLETE
    try:
        shutil.rmtree(files, ignore_errors=True)
        files.mkdir()
        path = fill(files)
        marker.write_text(str(path.relative_to(entry)))
    except BaseException as error:
        shutil.rmtree(files, ignore_errors=True)
        marker.unlink(missing_ok=True)
        if is_disk_full(error):
            raise disk_full(entry.parent) from error
        raise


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
