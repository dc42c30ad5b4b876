"""Watching one child until it ends or goes past a limit. Standard library only."""

import contextlib
import os
import select
import socket
import time
from collections.abc import Callable

from bot.process.messages import JobLimits, Json, Message, Outcome, Topic
from bot.process.usage import TimeSpent, usage_of

_POLL_SECONDS = 0.05
_READ_BYTES = 1 << 16
_MOST_TIMES_THE_LIMIT = 10  # that a job may last on a busy machine


class _Log:
    """The first quarter and the last three quarters of what a child prints."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._head = limit // 4
        self._data = bytearray()
        self._dropped = 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        excess = len(self._data) - self._limit
        if excess > 0:
            del self._data[self._head : self._head + excess]
            self._dropped += excess

    def text(self) -> str:
        data = self._data
        if self._dropped:
            gap = f"\n[{self._dropped} bytes left out]\n".encode()
            data = data[: self._head] + gap + data[self._head :]
        return data.decode(errors="replace")


class Watch:
    """Collects one child's log and messages, and checks its limits.

    `coordinator` is the descriptor that jobs come from. `relay` sends a question there, and returns the answer.
    `announce` sends the current stage there, once a poll, since most stages end too soon to be worth a message.
    """

    def __init__(
        self,
        *,
        pid: int,
        limits: JobLimits,
        connection: socket.socket,
        log_pipe: int,
        coordinator: int,
        relay: Callable[[Message], bytes],
        announce: Callable[[Message], None],
    ) -> None:
        self._pid = pid
        self._limits = limits
        self._connection = connection
        self._log_pipe = log_pipe
        self._coordinator = coordinator
        self._relay = relay
        self._announce = announce
        self._announced_stage = ""
        self._open_descriptors = [connection.fileno(), log_pipe]
        self._log = _Log(limits.log_bytes)
        self._unfinished_line = b""
        self._outcome: Outcome[Json] = Outcome()
        self._entered = time.monotonic()
        self._measured = self._entered
        self._spent = TimeSpent()

    def wait(self) -> Outcome[Json]:
        checked = time.monotonic()
        while self._open_descriptors and not self._outcome.limit:
            has_sent = self._poll()
            if time.monotonic() - checked < _POLL_SECONDS:
                continue
            checked = time.monotonic()
            if not has_sent and self._has_exited():
                break  # something that the child started holds the pipes open
            self._check_limits()
            if self._outcome.stage != self._announced_stage:
                self._announced_stage = self._outcome.stage
                self._announce(Message(Topic.STAGE, self._announced_stage))
        self._enter(self._outcome.stage)
        self._outcome.log = self._log.text()
        return self._outcome

    def _poll(self) -> bool:
        """Read what the child has sent, and return whether there was anything."""
        ready, _, _ = select.select([*self._open_descriptors, self._coordinator], [], [], _POLL_SECONDS)
        if self._coordinator in ready:  # it sends nothing during a job, so it has gone
            raise BrokenPipeError
        if self._log_pipe in ready:
            self._read_log()
        if self._connection.fileno() in ready:
            self._read_messages()
        return bool(ready)

    def _read_log(self) -> None:
        chunk = os.read(self._log_pipe, _READ_BYTES)
        self._log.add(chunk)
        if not chunk:
            self._open_descriptors.remove(self._log_pipe)

    def _read_messages(self) -> None:
        try:
            chunk = self._connection.recv(_READ_BYTES)
        except ConnectionResetError:
            chunk = b""
        *lines, self._unfinished_line = (self._unfinished_line + chunk).split(b"\n")
        for line in lines:
            self._handle(Message.decode(line))
        if not chunk:
            self._open_descriptors.remove(self._connection.fileno())

    def _handle(self, message: Message) -> None:
        if message.topic is Topic.STAGE:
            self._enter(message.body)
        elif message.topic is Topic.QUESTION:
            asked = time.monotonic()
            answer = self._relay(message)
            with contextlib.suppress(OSError):
                self._connection.sendall(answer)
            self._measured += time.monotonic() - asked  # an answer has a time limit of its own
        else:
            self._outcome.report = message.body

    def _enter(self, stage: str) -> None:
        moment = time.monotonic()
        seconds = self._outcome.seconds
        if previous_stage := self._outcome.stage:
            seconds[previous_stage] = seconds.get(previous_stage, 0) + moment - self._entered
        self._outcome.stage = stage
        self._entered = moment

    def _has_exited(self) -> bool:
        return os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None

    def _check_limits(self) -> None:
        usage = usage_of(self._pid)
        moment = time.monotonic()
        self._spent.add(moment - self._measured, usage)
        self._measured = moment
        if self._spent.seconds > self._limits.seconds:
            self._outcome.limit = "time"
        elif self._spent.elapsed > _MOST_TIMES_THE_LIMIT * self._limits.seconds:
            self._outcome.limit = "waiting"
        elif usage.resident_bytes > self._limits.memory_bytes:
            self._outcome.limit = "memory"
