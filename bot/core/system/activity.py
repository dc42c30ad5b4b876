"""What each thread is busy with, so that a long silence can be broken with something true."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from bot.core.system import console

Speaker = Callable[[str], None]

LONGEST_SILENCE = 20  # seconds
_MOST_NAMED = 4
_LONGEST_SUBJECT = 200


@dataclass
class _Task:
    subject: str
    stage: str
    since: float = field(default_factory=time.monotonic)

    def __str__(self) -> str:
        subject = " ".join(self.subject.split())[:_LONGEST_SUBJECT]
        return f"{subject}: {self.stage}, {time.monotonic() - self.since:.0f} s"


_tasks: dict[int, list[_Task]] = {}  # by thread, the innermost last
_speakers: list[Speaker] = [console.warn]


@contextmanager
def doing(subject: str, stage: str) -> Iterator[None]:
    stack = _tasks.setdefault(threading.get_ident(), [])
    stack.append(_Task(subject, stage))
    try:
        yield
    finally:
        stack.pop()


def enter(stage: str) -> None:
    """Record that this thread's task has reached another stage."""
    if stack := _tasks.get(threading.get_ident()):
        stack[-1] = _Task(stack[-1].subject, stage)


def running() -> list[str]:
    """Describe each thread's current task. The one that has been longest in its stage comes first."""
    innermost = [task for stack in list(_tasks.values()) for task in stack[-1:]]
    return [str(task) for task in sorted(innermost, key=lambda task: task.since)]


@contextmanager
def spoken_by(speaker: Speaker) -> Iterator[None]:
    """Send the heartbeat to `speaker`. By default it goes to standard error, where it spoils no command's output."""
    _speakers.append(speaker)
    try:
        yield
    finally:
        _speakers.pop()


@contextmanager
def heartbeat() -> Iterator[None]:
    started = time.monotonic()
    over = threading.Event()

    def beat() -> None:
        beaten = started
        while not over.wait(1):
            if time.monotonic() - max(beaten, console.last_printed()) >= LONGEST_SILENCE:
                beaten = time.monotonic()
                with suppress(OSError):  # the command itself will find that its reader has left
                    _speakers[-1](_still_working(beaten - started))

    threading.Thread(target=beat, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def _still_working(seconds: float) -> str:
    tasks = running()
    if len(tasks) > _MOST_NAMED:
        tasks[_MOST_NAMED:] = [f"{len(tasks) - _MOST_NAMED} more"]
    return f"Still working after {seconds:.0f} s. {'; '.join(tasks)}".rstrip()
