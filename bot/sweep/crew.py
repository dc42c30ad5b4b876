"""The threads that keep the slots busy, and how their work ends."""

import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from bot.core.errors import CancelledError
from bot.core.records import Job


class Crew:
    """Each thread takes one job from start to end. The last one to run out of jobs calls `finish`."""

    def __init__(
        self, jobs: Sequence[Job], *, size: int, do: Callable[[Job, int], None], finish: Callable[[], None]
    ) -> None:
        self._queue = enumerate(jobs)
        self._working = size
        self._do = do
        self._finish = finish
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._trouble: BaseException | None = None

    def work(self, if_cancelled: str) -> BaseException | None:
        """Returns when all is done, or at once on the first trouble or signal, with that."""
        with _on_signals(lambda: self._fail(CancelledError(if_cancelled))):
            for _ in range(self._working):
                threading.Thread(target=self._take_jobs, daemon=True).start()  # a download must not hold up a stop
            self._over.wait()
        return self._trouble

    def _fail(self, trouble: BaseException) -> None:
        self._trouble = self._trouble or trouble
        self._over.set()

    def _take_jobs(self) -> None:
        try:
            while taken := self._next_job():
                urgency, job = taken
                self._do(job, urgency)
            if self._leave() and not self._over.is_set():
                self._finish()
                self._over.set()
        except BaseException as trouble:
            self._fail(trouble)

    def _next_job(self) -> tuple[int, Job] | None:
        if self._over.is_set():
            return None
        with self._lock:
            return next(self._queue, None)

    def _leave(self) -> bool:
        """Returns whether this thread was the last."""
        with self._lock:
            self._working -= 1
            return self._working == 0


@contextmanager
def _on_signals(act: Callable[[], None]) -> Iterator[None]:
    previous = {number: signal.signal(number, lambda *_: act()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
