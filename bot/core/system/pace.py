"""How long the bot waits between requests to GitHub and to a git server."""

import os
import re
import time
from collections.abc import Callable
from dataclasses import dataclass

from bot.core.errors import UsageError

_SCALE_VARIABLE = "MIGRAPHX_TRIAGE_PACE"


@dataclass(frozen=True, kw_only=True)
class Pace:
    """The waits, in seconds."""

    between_writes: float = 1  # GitHub asks this of its clients
    first_retry: float = 2  # each further retry waits twice as long
    lease: float = 180  # a lease that is not renewed for this long belongs to a publisher that was killed
    sleep: Callable[[float], None] = time.sleep

    @classmethod
    def from_environment(cls) -> "Pace":
        """The usual pace, with the waits for writes and retries scaled by MIGRAPHX_TRIAGE_PACE."""
        scale = os.environ.get(_SCALE_VARIABLE, "").strip() or "1"
        if not re.fullmatch(r"\d{1,2}(\.\d+)?", scale):
            raise UsageError(f"{_SCALE_VARIABLE} is {scale!r}. Set it to a number from 0 to 99, or unset it.")
        return cls(between_writes=cls.between_writes * float(scale), first_retry=cls.first_retry * float(scale))
