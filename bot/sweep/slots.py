"""Places for a case to run: one a GPU, or one a core. Threads borrow them, most urgent job first."""

import heapq
import itertools
import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from bot.core.backends import Backend
from bot.process.children import Child
from bot.process.pool import ProcessPool
from bot.sweep.launches import on_gpu
from bot.sweep.runtimes import Runtime

Slot = dict[Backend, Child]
_MOST_CORES = 8
_BEFORE_ALL = -1  # an urgency


class Slots:
    def __init__(self, pool: ProcessPool, runtimes: Sequence[Runtime], jobs: int | None) -> None:
        self.count = _count(runtimes, jobs)
        self.all: list[Slot] = [{runtime.backend: runtime.child for runtime in runtimes}]
        self.all += [_new_slot(pool, runtimes, index) for index in range(1, self.count)]
        self._free = self.all[::-1]
        self._changed = threading.Condition()
        self._arrivals = itertools.count()
        self._waiting: list[tuple[int, int]] = []  # a heap of (urgency, arrival)

    @contextmanager
    def borrow(self, urgency: int) -> Iterator[Slot]:
        """A smaller number is more urgent."""
        with self._taking(1, urgency) as taken:
            yield taken[0]

    @contextmanager
    def borrow_alone(self) -> Iterator[Slot]:
        """Wait for every other case to end, and let none start."""
        with self._taking(self.count, _BEFORE_ALL) as taken:
            yield taken[0]

    @contextmanager
    def _taking(self, needed: int, urgency: int) -> Iterator[list[Slot]]:
        ticket = (urgency, next(self._arrivals))
        with self._changed:
            heapq.heappush(self._waiting, ticket)
            self._changed.wait_for(lambda: self._waiting[0] == ticket and len(self._free) >= needed)
            heapq.heappop(self._waiting)
            taken = [self._free.pop() for _ in range(needed)]
            self._changed.notify_all()
        try:
            yield taken
        finally:
            with self._changed:
                self._free += taken
                self._changed.notify_all()


def _count(runtimes: Sequence[Runtime], jobs: int | None) -> int:
    gpu_counts = [len(runtime.gpus) or 1 for runtime in runtimes if runtime.traits.needs_gpu]
    if gpu_counts:
        gpus = min(gpu_counts)
        return min(jobs or gpus, gpus)
    cores = len(os.sched_getaffinity(0))
    return jobs or min(cores, _MOST_CORES)


def _new_slot(pool: ProcessPool, runtimes: Sequence[Runtime], index: int) -> Slot:
    slot = {}
    for runtime in runtimes:
        gpu = runtime.gpus[index] if runtime.gpus else None
        slot[runtime.backend] = pool.child(on_gpu(runtime.launch, gpu))
    return slot
