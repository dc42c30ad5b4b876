"""A sweep's limits on time: its deadline, its budget for diagnoses, and the stopwatch of one diagnosis."""

import math
import threading
import time
from collections import Counter
from collections.abc import Iterable

from bot.core.records.results import Diagnosis
from bot.core.settings.schema import Limits

_MODELS_PER_MESSAGE = 3  # how many models are tried for one message's reproducer
_GOOD_ENOUGH_BYTES = 100_000


class Deadline:
    def __init__(self, limits: Limits) -> None:
        minutes = limits.sweep_minutes or math.inf
        self._end = time.monotonic() + minutes * 60

    @property
    def seconds_left(self) -> float:
        return self._end - time.monotonic()

    @property
    def passed(self) -> bool:
        return self.seconds_left <= 0


class DiagnosisBudget:
    """Decides which failures are diagnosed, and for how long.

    Hold `lock` from asking until `count_try`, so that two threads do not both take the last try.
    """

    def __init__(self, limits: Limits, reproduced: Iterable[str]) -> None:
        self.lock = threading.RLock()
        self._limits = limits
        self._spent = 0.0
        self._tries: Counter[str] = Counter()
        # By fingerprint, the size of the smallest model that gave it a good reproducer.
        self._smallest = dict.fromkeys(reproduced, 0)

    def wants_reproducer(self, fingerprint: str, model_size: int) -> bool:
        """Whether a fingerprint has tries left, and no reproducer or only one from a model of over twice this size."""
        if self._tries[fingerprint] >= _MODELS_PER_MESSAGE:
            return False
        return fingerprint not in self._smallest or self._smallest[fingerprint] > 2 * model_size

    def needs_first_reproducer(self, fingerprint: str) -> bool:
        return fingerprint not in self._smallest and self._tries[fingerprint] < _MODELS_PER_MESSAGE

    def seconds_for(self, *, known: bool, sweep_seconds: float) -> float | None:
        """Return a diagnosis's time, or None if too little is left. `known` failures may use only half the budget."""
        allowed = self._limits.diagnose_minutes * 60
        if known:
            allowed /= 2
        seconds = min(self._limits.diagnose_seconds, allowed - self._spent, sweep_seconds)
        least = min(1, self._limits.diagnose_seconds)
        return seconds if seconds >= least else None

    def count_try(self, fingerprint: str) -> None:
        with self.lock:
            self._tries[fingerprint] += 1

    def spend(self, seconds: float) -> None:
        with self.lock:
            self._spent += seconds

    def note(self, fingerprint: str, model_size: int, diagnosis: Diagnosis | None) -> None:
        if diagnosis and 0 < diagnosis.size <= _GOOD_ENOUGH_BYTES:
            with self.lock:
                self._smallest[fingerprint] = min(self._smallest.get(fingerprint, model_size), model_size)


class Stopwatch:
    """A diagnosis's own time. Waiting for a slot behind other models' cases is left out, up to `spare` seconds."""

    def __init__(self, spare: float) -> None:
        self._started = time.monotonic()
        self._spare = max(spare, 0)

    def leave_out(self, waited: float) -> float:
        """Take a wait off the clock, and return how much of it was taken off."""
        granted = min(max(waited, 0), self._spare)
        self._started += granted
        self._spare -= granted
        return granted

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started
