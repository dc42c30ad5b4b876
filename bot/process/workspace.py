"""What one command works with: the cache, a scratch folder, and a pool of lab processes."""

import fcntl
import os
import shutil
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from bot.core.config import Settings
from bot.core.errors import ModelError, TriageError
from bot.core.files import cache_folder
from bot.core.result_cache import Memo
from bot.process.children import Child, Launch, Message

T = TypeVar("T")
_LEAST_LAB_SECONDS = 120


def disk_full(where: object) -> TriageError:
    return TriageError(
        f"The disk that holds {where} is full. Free some space, lower limits.disk-gb, or point "
        "MIGRAPHX_TRIAGE_CACHE at a larger disk. The same command then goes on where it stopped."
    )


def try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Take turns with other processes. The kernel lets go if this one is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as stream:
        fcntl.flock(stream, fcntl.LOCK_EX)
        yield


class Workshop:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.cache = settings, cache_folder()
        try:
            with locked(self.cache / "scratch.lock"):
                self._make_scratch(self.cache / "scratch")
        except OSError as error:
            raise TriageError(
                f"Cannot use the cache {self.cache}: {error.strerror}. Set MIGRAPHX_TRIAGE_CACHE."
            ) from error
        self.memo = Memo(self.cache)
        self._children: list[Child] = []
        self._idle_labs: list[Child] = []
        self._lock, self.stopping = threading.Lock(), threading.Event()

    def _make_scratch(self, root: Path) -> None:
        """A running command holds a lock on its folder, so any other is a killed command's."""
        root.mkdir(exist_ok=True)
        for folder in root.iterdir():
            descriptor = os.open(folder, os.O_RDONLY)
            if try_lock(descriptor):
                shutil.rmtree(folder, ignore_errors=True)
            os.close(descriptor)
        self.scratch = Path(tempfile.mkdtemp(dir=root))
        self._held = os.open(self.scratch, os.O_RDONLY)
        try_lock(self._held)

    def __enter__(self) -> "Workshop":
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()
        for child in self._children:
            child.close()
        self.memo.close()
        with locked(self.cache / "scratch.lock"):
            shutil.rmtree(self.scratch, ignore_errors=True)
        os.close(self._held)

    def stop(self) -> None:
        """Kill whatever is running, and start nothing more."""
        self.stopping.set()
        for child in list(self._children):
            child.stop()

    def child(self, launch: Launch) -> Child:
        self._children.append(child := Child(launch, self.settings.limits, self.scratch))
        if self.stopping.is_set():
            child.stop()
        return child

    @contextmanager
    def folder(self) -> Iterator[Path]:
        with tempfile.TemporaryDirectory(dir=self.scratch, ignore_cleanup_errors=True) as name:
            yield Path(name)

    def lab(self, do: str, kind: type[T], answer: Callable[[Message], Message] | None = None, **job: Any) -> T:
        """Run a job of sweep/lab.py. If it dies, its last checkpoint stands, except past our own limits."""
        with self._lock:
            child = self._idle_labs.pop() if self._idle_labs else self.child(Launch("bot.graphs.server"))
        job = {"do": do, "timeout": max(self.settings.limits.timeout, _LEAST_LAB_SECONDS), **job}
        outcome = child.run(
            {key: str(value) if isinstance(value, Path) else value for key, value in job.items()}, answer
        )
        self._idle_labs.append(child)
        report = outcome.report or {}
        if "disk_full" in report:
            raise disk_full(self.cache)
        if problem := report.get("problem"):
            raise ModelError(problem[0], problem[1], blame=problem[2], reason=problem[3])
        if outcome.limit and not (do == "diagnose" and report):
            reason = "too-large" if outcome.limit == "memory" else "too-slow"
            raise ModelError(f"The reference went past the {outcome.limit} limit", reason=reason)
        if outcome.status > 0 and not (do == "diagnose" and report):
            raise ModelError("The bot could not make inputs for this model", outcome.log[-3000:], blame="setup")
        if "value" not in report:
            raise ModelError("The model crashed ONNX's own parser", outcome.log[-3000:], blame="model")
        return msgspec.convert(report["value"], kind)
