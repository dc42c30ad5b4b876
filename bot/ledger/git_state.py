"""The ledger on a branch. Publishers take turns through a lease, a ref that only one of them can create."""

import base64
import os
import socket
import subprocess
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.core.console import warn
from bot.core.errors import TriageError
from bot.core.names import public
from bot.ledger.records import Ledger
from bot.ledger.state import FolderState, Reproducers

LEASE_SECONDS = 180  # a lease that is not renewed for this long was a killed publisher's
_LONGEST_WAIT = 3600
_IDENTITY = {
    f"GIT_{role}_{field}": value
    for role in ("AUTHOR", "COMMITTER")
    for field, value in (("NAME", "migraphx-triage"), ("EMAIL", "migraphx-triage@users.noreply.github.com"))
}


class GitState:
    """`work` is an empty folder for the checkout. The token goes only to `server`, and never on a command line."""

    def __init__(self, url: str, branch: str, work: Path, server: str, token: str) -> None:
        self._url = str(Path(url).absolute()) if Path(url).exists() else url
        self._branch, self._work, self._files = branch, work, FolderState(work)
        self._lease_ref, self._lease = f"refs/locks/{branch}", ""
        self._lost, self._guard = False, threading.Lock()
        self._page = public(url).rstrip("/").removesuffix(".git") if url.startswith(server + "/") else ""
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name not in ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
        }
        self._env = {**inherited, **_IDENTITY, "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        if token:
            secret, count = (
                base64.b64encode(f"x-access-token:{token}".encode()).decode(),
                int(os.environ.get("GIT_CONFIG_COUNT", 0)),
            )
            self._env |= {
                "GIT_CONFIG_COUNT": str(count + 1),
                f"GIT_CONFIG_KEY_{count}": f"http.{server}/.extraheader",
                f"GIT_CONFIG_VALUE_{count}": f"Authorization: basic {secret}",
            }
        self._git("init", "--quiet")

    def _try(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        settings = (
            "core.symlinks=false",
            "core.autocrlf=false",
            "core.hooksPath=/dev/null",
            "commit.gpgSign=false",
            "gc.auto=0",
        )
        command = ["git", *(part for setting in settings for part in ("-c", setting)), *arguments]
        try:
            return subprocess.run(
                command,
                cwd=self._work,
                env=self._env,
                input="",
                capture_output=True,
                text=True,
                timeout=600,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise TriageError(
                f"git does not run: {type(error).__name__}. Install git, or give --state a folder."
            ) from error

    def _git(self, *arguments: str) -> str:
        done = self._try(*arguments)
        if done.returncode:
            raise self._trouble(done)
        return done.stdout.strip()

    def _trouble(self, done: subprocess.CompletedProcess[str]) -> TriageError:
        cause = done.stderr.strip()[-600:].replace(self._url, public(self._url))
        return TriageError(
            f"Cannot use the ledger's branch {self._branch} at {public(self._url)}:\n{cause}\n"
            "Check the address, and that the token has `contents: write`. --state also takes a folder."
        )

    def _fetch(self, ref: str) -> str:
        """The ref's commit, now in our checkout, or nothing if there is no such ref."""
        done = self._try("fetch", "--quiet", "--depth=1", "--no-tags", "--", self._url, ref)
        if done.returncode and "couldn't find remote ref" not in done.stderr:
            raise self._trouble(done)
        return "" if done.returncode else self._git("rev-parse", "FETCH_HEAD")

    def load(self) -> Ledger:
        self._head = self._fetch(f"refs/heads/{self._branch}")
        if self._head:
            self._git("checkout", "--quiet", "--force", "--detach", self._head)
        return self._files.load()

    def save(self, ledger: Ledger, reproducers: Reproducers) -> None:
        if self._lost:
            raise TriageError("Another publisher took over the ledger while this one stalled. Publish again.")
        self._files.save(ledger, reproducers)
        self._git("add", "--all", "--force")
        tree = self._git("write-tree")
        if self._head and tree == self._git("rev-parse", f"{self._head}^{{tree}}"):
            return
        commit = self._git("commit-tree", tree, "-m", "Update the ledger", *(("-p", self._head) if self._head else ()))
        self._git("push", "--quiet", "--", self._url, f"{commit}:refs/heads/{self._branch}")
        self._head = commit

    def reproducer(self, signature: str) -> dict[str, bytes]:
        return self._files.reproducer(signature)

    def link(self, signature: str) -> str:
        return self._page and f"{self._page}/tree/{self._branch}/reproducers/{signature}"

    def fetch_command(self, signature: str) -> list[list[str]]:
        return [["git", "clone", "--depth", "1", "--branch", self._branch, public(self._url), f"state-{signature}"]]

    def reproducer_path(self, signature: str) -> str:
        return f"state-{signature}/reproducers/{signature}"

    @contextmanager
    def turn(self) -> Iterator[None]:
        self._acquire()
        over = threading.Event()

        def renew() -> None:
            while not over.wait(LEASE_SECONDS / 3):
                with suppress(TriageError):
                    self._lost = self._lost or "stale info" in self._swap(self._lease).stderr

        threading.Thread(target=renew, daemon=True).start()
        try:
            yield
        finally:
            over.set()
            with self._guard:
                self._try(
                    "push",
                    "--quiet",
                    f"--force-with-lease={self._lease_ref}:{self._lease}",
                    "--",
                    self._url,
                    f":{self._lease_ref}",
                )

    def _swap(self, expected: str) -> subprocess.CompletedProcess[str]:
        """Put a new lease of ours in place of `expected`, if that is still what is there."""
        with self._guard:
            commit = self._git(
                "commit-tree", self._git("mktree"), "-m", f"{_machine()} {os.getpid()} {uuid.uuid4().hex}"
            )
            done = self._try(
                "push",
                f"--force-with-lease={self._lease_ref}:{expected}",
                "--",
                self._url,
                f"{commit}:{self._lease_ref}",
            )
            self._lease = self._lease if done.returncode else commit
            return done

    def _acquire(self) -> None:
        started, refusals, told = time.monotonic(), 0, False
        while time.monotonic() - started < _LONGEST_WAIT:
            held = self._fetch(self._lease_ref)
            if not held or self._abandoned(held):
                if not (done := self._swap(held)).returncode:
                    return
                # Losing a race looks like being refused, but it does not happen again and again.
                if (refusals := refusals + 1) >= 5:
                    raise self._trouble(done)
                continue
            if not told:
                warn("Another publisher has the ledger. Waiting for it.")
            refusals, told = 0, True
            time.sleep(min(0.2 + (time.monotonic() - started) / 4, 15))
        raise TriageError("Another publisher has held the ledger for an hour. Stop it, and publish again.")

    def _abandoned(self, lease: str) -> bool:
        made, machine, process, *_ = [*self._git("show", "--no-patch", "--format=%ct %s", lease).split(), "", ""]
        return time.time() - int(made) > LEASE_SECONDS or (
            machine == _machine() and not Path("/proc", process).exists()
        )


def _machine() -> str:
    """Equal only where process ids mean the same."""
    with suppress(OSError):
        return (
            f"{Path('/proc/sys/kernel/random/boot_id').read_text().strip()}/{Path('/proc/self/ns/pid').stat().st_ino}"
        )
    return f"{socket.gethostname()}/{uuid.uuid4().hex}"
