"""The inside of a fork server: it loads its libraries once, and forks a child for each job. Standard library only.

Each child has its own process group and temporary folder, no core files, and limits on time, resident memory and
log size. If the coordinator dies, the child's group is killed.
"""

import contextlib
import ctypes
import gc
import os
import resource
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable
from typing import NoReturn

from bot.process.messages import JobLimits, Json, Message, Outcome, Topic
from bot.process.watch import Watch

_PR_SET_PDEATHSIG = 1
_STDIN = 0
_STDOUT = 1
_STDERR = 2
_SCRATCH = os.environ.get("TMPDIR")


class Channel:
    """A child's connection to the coordinator, by way of its fork server."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def enter(self, stage: str) -> None:
        self._send(Message(Topic.STAGE, stage))

    def report(self, report: Json) -> None:
        self._send(Message(Topic.REPORT, report))

    def ask(self, question: Json) -> Json:
        self._send(Message(Topic.QUESTION, question))
        with self._connection.makefile("rb") as stream:
            return Message.decode(stream.readline()).body

    def _send(self, message: Message) -> None:
        self._connection.sendall(message.encode())


Handler = Callable[[Json, Channel], Json]  # from a job to its report


class ServerLoop:
    def __init__(self) -> None:
        # Libraries print to the standard descriptors, so the protocol moves to descriptors of its own.
        self._requests = os.fdopen(os.dup(_STDIN), "rb")
        self._replies = os.fdopen(os.dup(_STDOUT), "wb")
        os.dup2(os.open(os.devnull, os.O_RDONLY), _STDIN)
        os.dup2(_STDERR, _STDOUT)
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        self._prctl = ctypes.CDLL(None).prctl

    def refuse(self, why: str) -> None:
        """Tell the coordinator that no job can be served."""
        self._reply(Message(Topic.UNAVAILABLE, why))

    def serve(self, handler: Handler, before_fork: Callable[[Json], None] | None = None) -> NoReturn:
        """Run jobs until the input closes. `before_fork` sees each job, and may load what children will need."""
        folder = _new_temporary_folder()
        gc.freeze()  # or else each child's collector would copy the parent's pages
        with contextlib.suppress(BrokenPipeError):
            self._reply(Message(Topic.READY))
            while line := self._requests.readline():
                limits, job = Message.decode(line).body
                if before_fork:
                    before_fork(job)
                outcome = self._run(handler, job, JobLimits(**limits))
                if not _is_empty(folder.name):
                    folder.cleanup()
                    folder = _new_temporary_folder()
                self._reply(Message(Topic.OUTCOME, outcome))
        folder.cleanup()
        os._exit(0)

    def _reply(self, message: Message) -> None:
        self._replies.write(message.encode())
        self._replies.flush()

    def _relay(self, question: Message) -> bytes:
        self._reply(question)
        answer = self._requests.readline()
        if not answer:
            raise BrokenPipeError
        return answer

    def _run(self, handler: Handler, job: Json, limits: JobLimits) -> Outcome[Json]:
        ours, theirs = socket.socketpair()
        log_read, log_write = os.pipe()
        pid = os.fork()
        if pid == 0:
            for descriptor in (self._requests.fileno(), self._replies.fileno(), log_read, ours.detach()):
                os.close(descriptor)
            self._run_in_child(handler, job, Channel(theirs), log_write)
        theirs.close()
        os.close(log_write)
        watch = Watch(
            pid=pid,
            limits=limits,
            connection=ours,
            log_pipe=log_read,
            coordinator=self._requests.fileno(),
            relay=self._relay,
            announce=self._reply,
        )
        try:
            outcome = watch.wait()
        finally:
            status = _kill_and_reap(pid)
            ours.close()
            os.close(log_read)
        outcome.status = status
        return outcome

    def _run_in_child(self, handler: Handler, job: Json, channel: Channel, log: int) -> NoReturn:
        status = 1
        try:
            os.setpgid(0, 0)
            self._prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(log, _STDOUT)
            os.dup2(log, _STDERR)
            channel.report(handler(job, channel))
            status = 0
        except BaseException:
            traceback.print_exc()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            os._exit(status)  # tearing down an inherited ONNX Runtime can hang


def _new_temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Make the children's temporary folder. From ROCm 7.2 on, a failed compile leaves the whole program there."""
    folder = tempfile.TemporaryDirectory(dir=_SCRATCH, ignore_cleanup_errors=True)
    os.environ["TMPDIR"] = tempfile.tempdir = folder.name
    return folder


def _is_empty(folder: str) -> bool:
    try:
        return not os.listdir(folder)  # noqa: PTH208  (a Path costs more than the call)
    except OSError:
        return False


def _kill_and_reap(pid: int) -> int:
    """Kill the child and all that it started, and return its exit status."""
    for kill in (os.killpg, os.kill):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            kill(pid, signal.SIGKILL)
    _, status = os.waitpid(pid, 0)
    return os.waitstatus_to_exitcode(status)
