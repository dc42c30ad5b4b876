"""The time after which a sweep starts no more cases."""

import math
import time

from bot.core.config import Limits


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
