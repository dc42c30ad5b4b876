"""Places for a case to run: one a GPU, or one a core. Threads borrow them, most urgent job first."""

import heapq
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bot.core.terms import GPU_BACKENDS, Backend
from bot.process.children import Child
from bot.process.workspace import Workshop
from bot.sweep.runtimes import Runtime, on_gpu

Slot = dict[Backend, Child]
_MOST_CORES = 8


class Slots:
    def __init__(self, workshop: Workshop, runtimes: Sequence[Runtime], jobs: int | None) -> None:
        gpus = [len(runtime.gpus) or 1 for runtime in runtimes if runtime.backend in GPU_BACKENDS]
        self.count = min([*gpus, jobs or max(gpus, default=min(len(os.sched_getaffinity(0)), _MOST_CORES))])
        self.all: list[Slot] = [{runtime.backend: runtime.child for runtime in runtimes}]
        for index in range(1, self.count):
            launches = {item.backend: on_gpu(item.launch, item.gpus[index] if item.gpus else None) for item in runtimes}
            self.all.append({backend: workshop.child(launch) for backend, launch in launches.items()})
        self._free, self._changed, self._tickets = self.all[::-1], threading.Condition(), itertools.count()
        self._waiting: list[tuple[int, int]] = []

    @contextmanager
    def borrow(self, urgency: int, *, alone: bool = False) -> Iterator[Slot]:
        """`alone` waits for every other case to end, and lets none start."""
        needed, ticket = self.count if alone else 1, (-1 if alone else urgency, next(self._tickets))
        with self._changed:
            heapq.heappush(self._waiting, ticket)
            self._changed.wait_for(lambda: self._waiting[0] == ticket and len(self._free) >= needed)
            heapq.heappop(self._waiting)
            taken = [self._free.pop() for _ in range(needed)]
            self._changed.notify_all()
        try:
            yield taken[0]
        finally:
            with self._changed:
                self._free += taken
                self._changed.notify_all()
