"""Places for a case to run: one a core, or several a GPU. Threads borrow them, most urgent job first."""

import heapq
import itertools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass

from bot.core.cases import Lane
from bot.core.settings.schema import Settings
from bot.process.fork_server import ForkServer
from bot.process.pool import ProcessPool
from bot.sweep.machine.launches import on_gpu
from bot.sweep.machine.runtimes import Runtime

_MOST_CORES = 8
_MOST_ON_A_GPU = 8
_BEFORE_ALL = -1  # the urgency that outranks every job


@dataclass(kw_only=True, eq=False)
class Slot:
    servers: dict[Lane, ForkServer]
    gpu: int  # the index of its GPU. Without a GPU, no two slots have the same number.
    had_company: bool = False  # another case was on its GPU at some time since it was borrowed


class Slots:
    def __init__(self, pool: ProcessPool, runtimes: Sequence[Runtime], settings: Settings) -> None:
        gpus = _gpu_count(runtimes)
        self.count = _count_on_gpus(gpus, settings) if gpus else _count_on_cores(runtimes, settings)
        self.all = [Slot(servers={runtime.lane: runtime.server for runtime in runtimes}, gpu=0)]
        self.all += [_new_slot(pool, runtimes, index % (gpus or self.count)) for index in range(1, self.count)]
        self._by_gpu = [[slot for slot in self.all if slot.gpu == first.gpu] for first in self.all[: gpus or None]]
        self._busy: set[Slot] = set()
        self._changed = threading.Condition()
        self._arrivals = itertools.count()
        self._waiting: list[tuple[int, int]] = []  # a heap of (urgency, arrival)

    def borrow(self, urgency: int, *, whole_gpu: bool = False) -> AbstractContextManager[Slot]:
        """Wait for a slot and hold it. A smaller `urgency` is served first."""
        return self._taking(self._a_whole_gpu if whole_gpu else self._one_slot, urgency)

    def borrow_alone(self) -> AbstractContextManager[Slot]:
        """Wait for every other case to end, and let none start."""
        return self._taking(lambda: [] if self._busy else self.all, _BEFORE_ALL)

    def _one_slot(self) -> list[Slot]:
        """Choose a free slot on the GPU that has the fewest cases."""
        with_room = [slots for slots in self._by_gpu if not self._busy.issuperset(slots)]
        emptiest = min(with_room, key=lambda slots: len(self._busy.intersection(slots)), default=[])
        return [slot for slot in emptiest if slot not in self._busy][:1]

    def _a_whole_gpu(self) -> list[Slot]:
        return next((slots for slots in self._by_gpu if self._busy.isdisjoint(slots)), [])

    @contextmanager
    def _taking(self, choose: Callable[[], list[Slot]], urgency: int) -> Iterator[Slot]:
        """Wait for this turn, hold the slots that `choose` gives, and yield the first. It gives none while busy."""
        ticket = (urgency, next(self._arrivals))
        with self._changed:
            heapq.heappush(self._waiting, ticket)
            self._changed.wait_for(lambda: self._waiting[0] == ticket and choose())
            heapq.heappop(self._waiting)
            taken = choose()
            self._note_company(taken[0])
            self._busy.update(taken)
            self._changed.notify_all()
        try:
            yield taken[0]
        finally:
            with self._changed:
                self._busy.difference_update(taken)
                self._changed.notify_all()

    def _note_company(self, slot: Slot) -> None:
        neighbours = self._busy.intersection(self._by_gpu[slot.gpu])
        slot.had_company = bool(neighbours)
        for neighbour in neighbours:
            neighbour.had_company = True


def _gpu_count(runtimes: Sequence[Runtime]) -> int:
    return min((len(runtime.gpus) or 1 for runtime in runtimes if runtime.traits.needs_gpu), default=0)


def _cores() -> int:
    return len(os.sched_getaffinity(0))


def _count_on_gpus(gpus: int, settings: Settings) -> int:
    """Count the slots for the GPUs. A small case spends its time compiling, so the cores set the default."""
    by_cores = max(min(_cores() // gpus, _MOST_ON_A_GPU), 1)
    most = gpus * (settings.cases_per_gpu or by_cores)
    return min(settings.jobs or most, most)


def _count_on_cores(runtimes: Sequence[Runtime], settings: Settings) -> int:
    if any(runtime.traits.takes_arch for runtime in runtimes):
        return settings.jobs or _cores()
    return settings.jobs or min(_cores(), _MOST_CORES)


def _new_slot(pool: ProcessPool, runtimes: Sequence[Runtime], gpu: int) -> Slot:
    servers = {}
    for runtime in runtimes:
        card = runtime.gpus[gpu] if runtime.gpus else None
        servers[runtime.lane] = pool.new_server(on_gpu(runtime.launch, card))
    return Slot(servers=servers, gpu=gpu)
