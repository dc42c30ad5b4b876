"""A warm parent that forks one supervised child a job. Standard library only.

It reads one JSON job a line and answers with one JSON line. Each child has its own process group, no core
files, and limits on time, resident memory and log size. If the coordinator dies, the child's group is killed.
"""

import contextlib
import ctypes
import gc
import json
import os
import resource
import select
import signal
import socket
import sys
import time
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

Message = dict[str, Any]
_POLL_SECONDS = 0.05
_PAGE = resource.getpagesize()
_PR_SET_PDEATHSIG = 1


class Channel:
    """A child's line to the coordinator."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send(self, **message: Any) -> None:
        """`stage` marks progress. `report` is kept even if the child dies later; the last one wins."""
        self._connection.sendall(json.dumps(message).encode() + b"\n")

    def ask(self, question: Message) -> Message:
        self.send(ask=question)
        with self._connection.makefile("rb") as stream:
            answer: Message = json.loads(stream.readline())
        return answer


Handler = Callable[[Message, Channel], Message]


class _Log:
    """The first quarter and the last three quarters of what a child prints."""

    def __init__(self, limit: int) -> None:
        self._limit, self._data, self._dropped = limit, bytearray(), 0

    def add(self, chunk: bytes) -> None:
        self._data += chunk
        if (excess := len(self._data) - self._limit) > 0:
            del self._data[self._limit // 4 : self._limit // 4 + excess]
            self._dropped += excess

    def text(self) -> str:
        cut = self._limit // 4
        gap = f"\n[{self._dropped} bytes left out]\n".encode() if self._dropped else b""
        return (self._data[:cut] + gap + self._data[cut:]).decode(errors="replace")


def resident_bytes(pid: int) -> int:
    """Of a process and its descendants. Address space says nothing: ROCm reserves far more than it uses."""
    total = 0
    with contextlib.suppress(OSError):
        total = int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * _PAGE
        for listing in Path(f"/proc/{pid}/task").glob("*/children"):
            total += sum(resident_bytes(int(child)) for child in listing.read_text().split())
    return total


class Server:
    def __init__(self) -> None:
        # Libraries print to descriptors 1 and 2, so the protocol moves to descriptors of its own.
        self._requests, self._replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(2, 1)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._prctl = ctypes.CDLL(None).prctl

    def reply(self, message: Message) -> None:
        self._replies.write(json.dumps(message).encode() + b"\n")
        self._replies.flush()

    def serve(self, handler: Handler) -> NoReturn:
        gc.freeze()  # else each child's collector would copy the parent's pages
        with contextlib.suppress(BrokenPipeError):
            self.reply({"ready": True})
            while line := self._requests.readline():
                self.reply(self._run(handler, json.loads(line)))
        os._exit(0)

    def _run(self, handler: Handler, job: Message) -> Message:
        ours, theirs = socket.socketpair()
        log_read, log_write = os.pipe()
        pid = os.fork()
        if pid == 0:
            for descriptor in (self._requests.fileno(), self._replies.fileno(), log_read, ours.detach()):
                os.close(descriptor)
            self._be_child(handler, job, theirs, log_write)
        theirs.close()
        os.close(log_write)
        try:
            outcome = self._watch(pid, job, ours, log_read)
        finally:
            for kill in (os.killpg, os.kill):
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    kill(pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            ours.close()
            os.close(log_read)
        return {**outcome, "status": status}

    def _be_child(self, handler: Handler, job: Message, connection: socket.socket, log: int) -> NoReturn:
        status = 1
        try:
            os.setpgid(0, 0)
            self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(log, 1)
            os.dup2(log, 2)
            channel = Channel(connection)
            channel.send(report=handler(job, channel))
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)  # tearing down an inherited ONNX Runtime can hang

    def _watch(self, pid: int, job: Message, connection: socket.socket, log_read: int) -> Message:
        log, pending = _Log(job["log_bytes"]), b""
        outcome: Message = {"stage": "", "seconds": {}, "report": None, "limit": ""}
        started = entered = checked = time.monotonic()
        sources: list[Any] = [connection, log_read]

        def enter(stage: str) -> None:
            nonlocal entered
            if name := outcome["stage"]:
                outcome["seconds"][name] = outcome["seconds"].get(name, 0) + time.monotonic() - entered
            outcome["stage"], entered = stage, time.monotonic()

        while sources and not outcome["limit"]:
            ready = select.select([*sources, self._requests], [], [], _POLL_SECONDS)[0]
            if self._requests in ready:  # nothing is sent during a job, so this is the coordinator's end
                raise BrokenPipeError
            if log_read in ready:
                log.add(chunk := os.read(log_read, 1 << 16))
                if not chunk:
                    sources.remove(log_read)
            if connection in ready:
                *lines, pending = (pending + (chunk := _receive(connection))).split(b"\n")
                for message in map(json.loads, lines):
                    if "stage" in message:
                        enter(message["stage"])
                    elif "ask" in message:
                        asked = time.monotonic()
                        self._relay(message, connection)
                        started += time.monotonic() - asked  # an answer has a time limit of its own
                    else:
                        outcome["report"] = message["report"]
                if not chunk:
                    sources.remove(connection)
            if time.monotonic() - checked >= _POLL_SECONDS:
                checked = time.monotonic()
                if not ready and os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                    break  # the child is dead, and something that it started holds the pipes open
                if checked - started > job["timeout"]:
                    outcome["limit"] = "time"
                elif resident_bytes(pid) > job["memory_bytes"]:
                    outcome["limit"] = "memory"
        enter(outcome["stage"])
        return {**outcome, "log": log.text()}

    def _relay(self, question: Message, connection: socket.socket) -> None:
        self.reply(question)
        if not (answer := self._requests.readline()):
            raise BrokenPipeError
        with contextlib.suppress(OSError):
            connection.sendall(answer)


def _receive(connection: socket.socket) -> bytes:
    try:
        return connection.recv(1 << 16)
    except ConnectionResetError:
        return b""
