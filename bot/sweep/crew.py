"""Working through rounds of tasks on threads, until they are done, one fails, or a signal comes."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from itertools import count

from bot.core.errors import CancelledError

Task = Callable[[int], None]  # it is given its urgency, which is lower for an earlier task


class Crew:
    """Threads that each take one task from start to end. A round is asked for once the one before it has ended."""

    def __init__(self, size: int) -> None:
        self._size = size
        self._urgencies = count()
        self._lock = threading.Lock()
        self._over = threading.Event()
        self._trouble: BaseException | None = None

    def work(self, rounds: Iterable[Sequence[Task]], if_cancelled: str) -> BaseException | None:
        """Do all the tasks and return None. On the first error or signal, return that error at once."""
        with _on_signals(lambda: self._fail(CancelledError(if_cancelled))):
            self._start(lambda: self._lead(rounds))
            self._over.wait()
        return self._trouble

    def _lead(self, rounds: Iterable[Sequence[Task]]) -> None:
        for tasks in rounds:
            queue = iter(tasks)
            threads = [self._start(partial(self._take_tasks, queue)) for _ in tasks[: self._size]]
            for thread in threads:
                thread.join()
            if self._over.is_set():
                return
        self._over.set()

    def _start(self, work: Callable[[], None]) -> threading.Thread:
        def guarded() -> None:
            try:
                work()
            except BaseException as trouble:
                self._fail(trouble)

        thread = threading.Thread(target=guarded, daemon=True)  # a download must not hold up a stop
        thread.start()
        return thread

    def _fail(self, trouble: BaseException) -> None:
        self._trouble = self._trouble or trouble
        self._over.set()

    def _take_tasks(self, queue: Iterator[Task]) -> None:
        while not self._over.is_set():
            with self._lock:
                task = next(queue, None)
                urgency = next(self._urgencies)
            if task is None:
                return
            task(urgency)


@contextmanager
def _on_signals(act: Callable[[], None]) -> Iterator[None]:
    previous = {number: signal.signal(number, lambda *_: act()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
