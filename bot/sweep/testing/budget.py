"""A sweep's limits on time: its deadline, its budget for diagnoses, and the stopwatch of one diagnosis."""

import copy
import math
import threading
import time
from collections import Counter

from bot.core.records.case_list import CaseList
from bot.core.records.results import Diagnosis, KnownDefect
from bot.core.settings.schema import Limits

_MODELS_PER_MESSAGE = 3  # how many models are tried for one message's reproducer
_GOOD_ENOUGH_BYTES = 100_000
_SHARE_FOR_SLOW_MODELS = 0.03


class Deadline:
    def __init__(self, minutes: float | None) -> None:
        self._end = time.monotonic() + (math.inf if minutes is None else minutes * 60)

    def within(self, minutes: float) -> "Deadline":
        """Return a deadline that ends this long from now, or with this one if that is sooner."""
        return Deadline(min(minutes, self.seconds_left / 60))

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

    def __init__(self, limits: Limits, cases: CaseList) -> None:
        self.lock = threading.RLock()
        self._limits = limits
        self._minutes = limits.diagnose_minutes
        self._spent = 0.0
        self._tries: Counter[str] = Counter()
        # By fingerprint, the size of the smallest model that gave it a good reproducer.
        self._smallest = dict.fromkeys(cases.reproduced, 0)
        self.cures = dict(cases.cures)  # by fingerprint, the variables with which its reproducer passes
        self._known = list(cases.known_defects)

    def without_total(self) -> "DiagnosisBudget":
        """Return a budget for work that has a deadline of its own. It shares what is known of each fingerprint."""
        budget = copy.copy(self)
        budget._minutes = math.inf
        return budget

    @property
    def known_defects(self) -> tuple[KnownDefect, ...]:
        """Those of the ledger, and those that this sweep has found."""
        return tuple(self._known)

    def has_reproducer(self, fingerprint: str) -> bool:
        return fingerprint in self._smallest

    def wants_reproducer(self, fingerprint: str, model_size: int) -> bool:
        """Whether a fingerprint has tries left, and no reproducer or only one from a model of over twice this size."""
        if self._tries[fingerprint] >= _MODELS_PER_MESSAGE:
            return False
        return fingerprint not in self._smallest or self._smallest[fingerprint] > 2 * model_size

    def needs_first_reproducer(self, fingerprint: str) -> bool:
        return fingerprint not in self._smallest and self._tries[fingerprint] < _MODELS_PER_MESSAGE

    def seconds_for(self, *, known: bool, sweep_seconds: float) -> float | None:
        """Return a diagnosis's time, or None if too little is left. `known` failures may use only half the budget."""
        allowed = self._minutes * 60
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
        if diagnosis and diagnosis.cause.workaround:
            self.cures[fingerprint] = diagnosis.cause.workaround
        if diagnosis and 0 < diagnosis.size <= _GOOD_ENOUGH_BYTES:
            with self.lock:
                self._smallest[fingerprint] = min(self._smallest.get(fingerprint, model_size), model_size)
                if (defect := KnownDefect.of(diagnosis)) and defect not in self._known:
                    self._known.append(defect)


class Patience:
    """The time for generated models that go past their short limit. Most are only slow, and a few hang."""

    def __init__(self) -> None:
        self._started = time.monotonic()
        self._spent = 0.0

    def take(self, seconds: float) -> bool:
        """Take this much time, if all that was taken before is a small share of the sweep's."""
        if self._spent > _SHARE_FOR_SLOW_MODELS * (time.monotonic() - self._started):
            return False
        self._spent += seconds
        return True

    def give_back(self, seconds: float) -> None:
        self._spent -= seconds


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
