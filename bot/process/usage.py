"""What a process and its descendants use, from /proc. Standard library only."""

import contextlib
import os
import resource
from pathlib import Path
from typing import NamedTuple

_PAGE_BYTES = resource.getpagesize()
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")
# The places of some fields of /proc/PID/stat, counted from the one after the name.
_STATE = 0
_FLAGS = 6
_TICKS = slice(11, 15)  # its own and those of the children that it has waited for, each as user and as system
_RESIDENT_PAGES = 21
_FORKED_WITHOUT_EXEC = 0x40


class Usage(NamedTuple):
    resident_bytes: int = 0  # ROCm reserves far more address space than that
    cpu_seconds: float = 0
    wants_a_core: bool = False  # one of its threads is running, or is waiting for its turn to


def usage_of(pid: int, inherited: int = 0) -> Usage:
    """Measure a process with its descendants.

    Until a new process starts its own program, it reports its parent's memory too. That much is `inherited`.
    """
    parts = []
    with contextlib.suppress(OSError):
        fields = _stat(Path(f"/proc/{pid}"))
        own = int(fields[_RESIDENT_PAGES]) * _PAGE_BYTES
        is_copy = int(fields[_FLAGS]) & _FORKED_WITHOUT_EXEC
        seconds = sum(map(int, fields[_TICKS])) / _TICKS_A_SECOND
        parts.append(Usage(max(own - inherited, 0) if is_copy else own, seconds))
        for thread in Path(f"/proc/{pid}/task").iterdir():
            parts.append(Usage(wants_a_core=_stat(thread)[_STATE] == "R"))
            children = (thread / "children").read_text(encoding="utf-8").split()
            parts += [usage_of(int(child), inherited=own) for child in children]
    return Usage(
        resident_bytes=sum(part.resident_bytes for part in parts),
        cpu_seconds=sum(part.cpu_seconds for part in parts),
        wants_a_core=any(part.wants_a_core for part in parts),
    )


def _stat(folder: Path) -> list[str]:
    return (folder / "stat").read_text(encoding="utf-8", errors="replace").rpartition(")")[2].split()


class TimeSpent:
    """A job's time, without what it lost by waiting for a core. So a busy machine makes no hang.

    While the job wants a core, it spends only its CPU time. While it sleeps, as in a deadlock, it spends all the time.
    """

    def __init__(self) -> None:
        self._elapsed = 0.0
        self._asleep = 0.0
        self._cpu_seconds = 0.0

    def add(self, elapsed: float, usage: Usage) -> None:
        self._elapsed += elapsed
        self._cpu_seconds = max(self._cpu_seconds, usage.cpu_seconds)
        if not usage.wants_a_core:
            self._asleep += elapsed

    @property
    def elapsed(self) -> float:
        return self._elapsed

    @property
    def seconds(self) -> float:
        return min(self._elapsed, self._cpu_seconds + self._asleep)
