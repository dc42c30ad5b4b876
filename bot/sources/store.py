"""Downloads, kept under a disk budget. Only folders that this class made are ever removed."""

import fcntl
import os
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.core.console import human_size
from bot.core.errors import CancelledError, ModelError, disk_full
from bot.core.files import MB, tree_size
from bot.core.locks import try_lock
from bot.core.records import digest

_HEADROOM = 64 * MB


class Store:
    """A folder in use is locked, so that neither this sweep nor another on the machine evicts it."""

    def __init__(self, root: Path, budget: int, stopping: threading.Event) -> None:
        self._root, self._budget, self._stopping = root, budget, stopping
        # One model grows at a time. Two that each held half the budget and waited for more would wait for ever.
        self.growing = threading.Lock()

    @contextmanager
    def hold(self, *key: str) -> Iterator[Path]:
        folder = self._root / digest(*key)
        while True:
            folder.mkdir(parents=True, exist_ok=True)
            try:
                descriptor = os.open(folder, os.O_RDONLY)
            except FileNotFoundError:
                continue
            try:
                fcntl.flock(descriptor, fcntl.LOCK_SH)
                if os.fstat(descriptor).st_nlink:  # else it was evicted while we waited
                    os.utime(folder)
                    yield folder
                    return
            finally:
                os.close(descriptor)

    def make_room(self, folder: Path, more: int) -> None:
        """Evict, oldest first, until `more` bytes fit in `folder`. Waits for models that are being tested."""
        if tree_size(folder) + more > self._budget:
            raise ModelError(f"It is larger than limits.disk-gb, {human_size(self._budget)}", reason="too-large")
        while True:
            sizes = self._sizes()
            busy = False
            for other in [other for other in sizes if other != folder]:
                if self._fits(sum(sizes.values()), more):
                    return
                if self._evict(other):
                    del sizes[other]
                else:
                    busy = busy or sizes[other] > 0
            if self._fits(sum(sizes.values()), more):
                return
            if not busy:
                raise disk_full(self._root)
            if self._stopping.wait(0.1):
                raise CancelledError

    def _sizes(self) -> dict[Path, int]:
        try:
            return {
                folder: tree_size(folder) for folder in sorted(self._root.iterdir(), key=lambda p: p.stat().st_mtime)
            }
        except FileNotFoundError:  # another sweep evicted something just now
            return self._sizes()

    def _fits(self, used: int, more: int) -> bool:
        return used + more <= self._budget and more + _HEADROOM <= shutil.disk_usage(self._root).free

    @staticmethod
    def _evict(folder: Path) -> bool:
        try:
            descriptor = os.open(folder, os.O_RDONLY)
        except FileNotFoundError:
            return True
        try:
            if free := try_lock(descriptor):
                shutil.rmtree(folder, ignore_errors=True)
            return free
        finally:
            os.close(descriptor)
