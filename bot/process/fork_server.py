"""The coordinator's side of a fork server: starting it with a clean environment, and giving it jobs."""

import contextlib
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bot
from bot.core.errors import TriageError
from bot.core.settings.schema import Limits
from bot.core.system.files import GB
from bot.process.environment import child_environment
from bot.process.messages import JobLimits, Json, Message, Outcome, Topic
from bot.process.typed import from_json, to_json

# Loads our package alone: our site-packages must not leak into another Python, nor the working folder into any.
_BOOTSTRAP = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import importlib, importlib.util
spec = importlib.util.spec_from_file_location("bot", sys.argv[1])
sys.modules["bot"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["bot"])
importlib.import_module(sys.argv[2]).main(*sys.argv[3:])
"""
_SHARE_OF_MEMORY = 0.8
_SECONDS_TO_EXIT = 2


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to start a fork server: its module's `main` is called with the arguments."""

    module: str
    arguments: tuple[str, ...] = ()
    python: tuple[str, ...] = (sys.executable,)  # with its launcher, if it needs one
    env: Mapping[str, str] = field(default_factory=dict)


def python_command(python: Sequence[str], module: str) -> list[str]:
    """Return the command that calls a module's `main` with any further words."""
    return [*python, "-c", _BOOTSTRAP, bot.__file__, module]


class StartError(TriageError):
    """A fork server did not start, or has died."""


def _memory_bytes(limits: Limits) -> int:
    if limits.memory_gb:
        return int(limits.memory_gb * GB)
    installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return int(installed * _SHARE_OF_MEMORY)


class ForkServer:
    """A process that forks one child for each job. It starts on first use, and serves one thread at a time."""

    def __init__(self, launch: Launch, limits: Limits, scratch: Path) -> None:
        self._launch = launch
        self._limits = limits
        self._scratch = scratch
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = False
        self._stopped = False

    def start(self) -> None:
        if self._stopped:
            raise StartError("The sweep is stopping.")
        if self._process is not None:
            return
        launch = self._launch
        self._errors = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115  (lives as long as the process)
        try:
            self._process = subprocess.Popen(
                [*python_command(launch.python, launch.module), *launch.arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env={**child_environment(), "TMPDIR": str(self._scratch), **launch.env},
                start_new_session=True,
            )
        except OSError as error:
            raise StartError(f"{launch.python[0]} does not start: {error.strerror}") from error

    def run(
        self,
        job: object,
        report_type: Any,
        *,
        seconds: float | None = None,
        memory_bytes: int | None = None,
        answer: Callable[[Json], Json] | None = None,
        on_stage: Callable[[str], None] | None = None,
    ) -> Outcome[Any]:
        """Run one job, under the settings' limits unless others are given. `answer` serves its questions."""
        self.wait_until_ready()
        limits = JobLimits(
            seconds=seconds or self._limits.timeout,
            memory_bytes=memory_bytes or _memory_bytes(self._limits),
            log_bytes=self._limits.log_kb * 1024,
        )
        reply = self._exchange(Message(Topic.JOB, to_json((limits, job))))
        while reply.topic is not Topic.OUTCOME:
            response = None
            if reply.topic is Topic.QUESTION:
                assert answer is not None
                response = Message(Topic.ANSWER, answer(reply.body))
            elif on_stage:
                on_stage(reply.body)
            reply = self._exchange(response)
        outcome: Outcome[Any] = from_json(reply.body, Outcome[report_type])
        return outcome

    def wait_until_ready(self) -> None:
        self.start()
        if self._ready:
            return
        greeting = self._exchange(None)
        if greeting.topic is Topic.UNAVAILABLE:
            raise StartError(greeting.body)
        self._ready = True

    def _exchange(self, message: Message | None) -> Message:
        process = self._process
        assert process and process.stdin and process.stdout
        with contextlib.suppress(OSError, ValueError):  # a closed pipe shows as no reply
            if message is not None:
                process.stdin.write(message.encode())
                process.stdin.flush()
            return Message.decode(process.stdout.readline())
        if last_error := self._last_error_line():
            raise StartError(f"The worker's parent process ended: {last_error[:500]}")
        raise StartError("The worker's parent process was killed. Check the machine's memory, and run again to resume.")

    def _last_error_line(self) -> str:
        try:
            self._errors.seek(0)
            printed = self._errors.read().decode(errors="replace")
        except (OSError, ValueError):
            return ""
        return printed.strip().rpartition("\n")[2]

    def stop(self) -> None:
        """Close the server's input, which makes it kill its child and exit. Safe to call from any thread."""
        self._stopped = True
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.close()

    def close(self) -> None:
        self.stop()
        if self._process is None:
            return
        try:
            self._process.wait(_SECONDS_TO_EXIT if self._ready else 0)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()
        self._errors.close()
