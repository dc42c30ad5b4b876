"""The lease by which publishers take turns: a git ref that only one of them can create."""

import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.core.errors import OutageError, TriageError
from bot.core.system.console import warn
from bot.core.system.git import Git, GitResult
from bot.core.system.pace import Pace

_RENEWALS_IN_A_LEASE = 3
_LONGEST_WAIT_SECONDS = 3600
_SHORTEST_POLL_SECONDS = 0.2
_LONGEST_POLL_SECONDS = 15
_MOST_REFUSALS = 5  # losing a race for the lease looks like being refused, but it does not happen again and again


class Lease:
    def __init__(self, git: Git, ref: str, pace: Pace) -> None:
        self.is_lost = False
        self._git = git
        self._ref = ref
        self._pace = pace
        self._commit = ""
        self._lock = threading.Lock()  # one thread renews the lease, and another releases it

    @contextmanager
    def held(self) -> Iterator[None]:
        """Hold the lease, and keep renewing it, for as long as the block runs."""
        self._acquire()
        finished = threading.Event()
        threading.Thread(target=self._renew_until, args=(finished,), daemon=True).start()
        try:
            yield
        finally:
            finished.set()
            with self._lock, suppress(OutageError):  # a lease that is left behind soon expires
                self._git.replace_ref(self._ref, expected=self._commit, commit="")

    def _acquire(self) -> None:
        started = time.monotonic()
        refusals = 0
        has_warned = False
        while (waited := time.monotonic() - started) < _LONGEST_WAIT_SECONDS:
            lease = self._git.fetch(self._ref)
            if not lease or self._is_abandoned(lease):
                push = self._replace(expected=lease)
                if push.returncode == 0:
                    return
                refusals += 1
                if refusals >= _MOST_REFUSALS:
                    raise self._git.error_for(push)
            else:
                refusals = 0
                if not has_warned:
                    warn("Another publisher has the ledger. Waiting for it.")
                    has_warned = True
                self._pace.sleep(min(_SHORTEST_POLL_SECONDS + waited / 4, _LONGEST_POLL_SECONDS))
        raise TriageError("Another publisher has held the ledger for an hour. Stop it, and publish again.")

    def _is_abandoned(self, lease: str) -> bool:
        """Whether the lease has expired, or its process was on this machine and has ended."""
        words = self._git.output("show", "--no-patch", "--format=%ct %s", lease).split()
        committed_at, machine, process_id, *_ = [*words, "", ""]  # a commit that is not ours may have fewer words
        if time.time() - int(committed_at) > self._pace.lease:
            return True
        return machine == _machine_id() and not Path("/proc", process_id).exists()

    def _renew_until(self, finished: threading.Event) -> None:
        while not finished.wait(self._pace.lease / _RENEWALS_IN_A_LEASE):
            with suppress(TriageError):
                push = self._replace(expected=self._commit)
                if "stale info" in push.stderr:  # the ref no longer holds our lease
                    self.is_lost = True
                    return

    def _replace(self, expected: str) -> GitResult:
        """Put a new lease of ours in place of `expected`, if that is still what is there."""
        with self._lock:
            holder = f"{_machine_id()} {os.getpid()} {uuid.uuid4().hex}"
            commit = self._git.output("commit-tree", self._git.output("mktree"), "-m", holder)
            push = self._git.replace_ref(self._ref, expected=expected, commit=commit)
            if push.returncode == 0:
                self._commit = commit
            return push


def _machine_id() -> str:
    """Identify this machine, so that two processes get the same id only if they see the same process ids."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text(encoding="utf-8").strip()
        pid_namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:
        return f"{socket.gethostname()}/{uuid.uuid4().hex}"
    return f"{boot_id}/{pid_namespace}"
