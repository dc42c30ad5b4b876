"""One command's temporary files, in a folder of the cache that a later command clears if this one is killed."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.core.errors import TriageError
from bot.core.system.files import locked, try_lock


class Scratch:
    def __init__(self, cache: Path) -> None:
        self._lock_file = cache / "scratch.lock"
        root = cache / "scratch"
        try:
            with locked(self._lock_file):
                root.mkdir(exist_ok=True)
                _remove_abandoned(root)
                self.path = Path(tempfile.mkdtemp(dir=root))
                self._held = os.open(self.path, os.O_RDONLY)
                try_lock(self._held)
        except OSError as error:
            raise TriageError(f"Cannot use the cache {cache}: {error.strerror}. Set MIGRAPHX_TRIAGE_CACHE.") from error

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.path, ignore_cleanup_errors=True) as name:
            yield Path(name)

    def close(self) -> None:
        with locked(self._lock_file):
            shutil.rmtree(self.path, ignore_errors=True)
        os.close(self._held)


def _remove_abandoned(root: Path) -> None:
    """Remove the folders of killed commands. A running command holds a lock on its own."""
    for folder in root.iterdir():
        if not folder.is_dir():  # another release's
            continue
        descriptor = os.open(folder, os.O_RDONLY)
        if try_lock(descriptor):
            shutil.rmtree(folder, ignore_errors=True)
        os.close(descriptor)
