"""The ledger on a branch. Publishers take turns through a lease, a ref that only one of them can create."""

import os
import re
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from bot.core.console import warn
from bot.core.errors import OutageError, TriageError
from bot.core.files import Files
from bot.core.names import public
from bot.ledger.git import Git, GitResult
from bot.ledger.records import Ledger
from bot.ledger.state import FolderState, Reproducers
from bot.ledger.storage import HEAD_FILE, PARTS_FOLDER

_LEASE_SECONDS = 180  # a lease that is not renewed for this long belongs to a publisher that was killed
_RENEWAL_SECONDS = _LEASE_SECONDS / 3
_LONGEST_WAIT_SECONDS = 3600
_SHORTEST_POLL_SECONDS = 0.2
_LONGEST_POLL_SECONDS = 15
_MOST_REFUSALS = 5  # losing a race for the lease looks like being refused, but it does not happen again and again

_MOST_COMMITS = 10
_OUR_FILES = {HEAD_FILE, PARTS_FOLDER, "reproducers", "README.md"}  # a branch with any other is someone's work too


class GitState:
    """`work` is an empty folder for the checkout. The token goes only to `server`, and never on a command line."""

    def __init__(self, url: str, branch: str, work: Path, server: str, token: str) -> None:
        self._url = url
        if Path(url).exists():  # git runs in `work`, where a relative path would mean something else
            self._url = str(Path(url).absolute())
        self._web_page = ""
        if url.startswith(server + "/"):
            self._web_page = public(url).rstrip("/").removesuffix(".git")

        self._branch = branch
        self._branch_ref = f"refs/heads/{branch}"
        self._may_force_push = True
        self._head = ""  # the branch's commit as last loaded or saved
        self._files = FolderState(work)
        self._git = Git(self._url, work, server=server, token=token, branch=branch)

        self._lease_ref = f"refs/locks/{branch}"
        self._lease_commit = ""
        self._lease_lost = False
        self._lease_lock = threading.Lock()  # one thread renews the lease, and another releases it

        self._git.output("init", "--quiet")

    def load(self) -> Ledger:
        self._head = self._fetch(self._branch_ref)
        if self._head:
            self._git.output("checkout", "--quiet", "--force", "--detach", self._head)
        return self._files.load()

    def save(self, ledger: Ledger, reproducers: Reproducers) -> None:
        if self._lease_lost:
            raise TriageError("Another publisher took over the ledger while this one stalled. Publish again.")
        self._files.save(ledger, reproducers)
        self._commit_and_push()

    def _commit_and_push(self) -> None:
        self._git.output("add", "--all", "--force")
        tree = self._git.output("write-tree")
        if not self._head or tree != self._git.output("rev-parse", f"{self._head}^{{tree}}"):
            self._push_tree(tree)

    def prove_writable(self) -> None:
        """Push a commit that changes nothing, since a ruleset is applied only to a real push."""
        with self.lock():
            self._head = self._fetch(self._branch_ref)
            tree = self._git.output("rev-parse", f"{self._head}^{{tree}}") if self._head else self._git.output("mktree")
            self._push_tree(tree)

    def _push_tree(self, tree: str) -> None:
        if not self._head:
            self._push(self._commit(tree, depth=1))
            return
        depth = self._depth()
        if depth >= _MOST_COMMITS and self._start_history_again(tree):
            return
        self._push(self._commit(tree, depth=depth + 1, parent=self._head))

    def _commit(self, tree: str, *, depth: int, parent: str = "") -> str:
        """The checkout is shallow, so each commit says how long its history is."""
        parent_flags = ["-p", parent] if parent else []
        return self._git.output("commit-tree", tree, "-m", "Update the ledger", "-m", f"Depth: {depth}", *parent_flags)

    def _depth(self) -> int:
        message = self._git.output("show", "--no-patch", "--format=%B", self._head)
        stated = re.search(r"(?m)^Depth: (\d{1,9})$", message)
        return int(stated[1]) if stated else 1

    def _push(self, commit: str) -> None:
        self._git.output("push", "--quiet", "--", self._url, f"{commit}:{self._branch_ref}")
        self._head = commit

    def _start_history_again(self, tree: str) -> bool:
        """Replace the branch by one commit of this tree, as every clone would otherwise grow for ever."""
        holds_only_ours = set(self._git.output("ls-tree", "--name-only", tree).splitlines()) <= _OUR_FILES
        if not holds_only_ours or not self._may_force_push:
            return False
        commit = self._commit(tree, depth=1)
        only_if_unchanged = f"--force-with-lease={self._branch_ref}:{self._head}"
        push = self._git.attempt("push", "--quiet", only_if_unchanged, "--", self._url, f"{commit}:{self._branch_ref}")
        if push.returncode != 0:
            self._may_force_push = False
            warn(f"The history of the branch {self._branch} keeps growing. Allow force pushes to it, to bound it.")
            return False
        self._head = commit
        return True

    def reproducer(self, signature: str) -> Files:
        return self._files.reproducer(signature)

    def link(self, signature: str) -> str:
        if not self._web_page:
            return ""
        return f"{self._web_page}/tree/{self._branch}/reproducers/{signature}"

    def fetch_command(self, signature: str) -> list[list[str]]:
        return [["git", "clone", "--depth", "1", "--branch", self._branch, public(self._url), f"state-{signature}"]]

    def reproducer_path(self, signature: str) -> str:
        return f"state-{signature}/reproducers/{signature}"

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Hold the lease, and keep renewing it, for as long as the block runs."""
        self._acquire_lease()
        finished = threading.Event()
        threading.Thread(target=self._renew_lease_until, args=(finished,), daemon=True).start()
        try:
            yield
        finally:
            finished.set()
            self._release_lease()

    def _acquire_lease(self) -> None:
        started = time.monotonic()
        refusals = 0
        has_warned = False
        while time.monotonic() - started < _LONGEST_WAIT_SECONDS:
            lease = self._fetch(self._lease_ref)
            is_free = not lease or self._is_abandoned(lease)
            if is_free:
                push = self._replace_lease(expected=lease)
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
                _pause(seconds_waited=time.monotonic() - started)
        raise TriageError("Another publisher has held the ledger for an hour. Stop it, and publish again.")

    def _is_abandoned(self, lease: str) -> bool:
        """A lease is abandoned if it has expired, or if its process was on this machine and has ended."""
        words = self._git.output("show", "--no-patch", "--format=%ct %s", lease).split()
        committed_at, machine, process_id, *_ = [*words, "", ""]  # a commit that is not ours may have fewer words
        if time.time() - int(committed_at) > _LEASE_SECONDS:
            return True
        return machine == _machine_id() and not Path("/proc", process_id).exists()

    def _renew_lease_until(self, finished: threading.Event) -> None:
        while not finished.wait(_RENEWAL_SECONDS):
            with suppress(TriageError):
                push = self._replace_lease(expected=self._lease_commit)
                if "stale info" in push.stderr:  # the ref no longer holds our lease
                    self._lease_lost = True
                    return

    def _replace_lease(self, expected: str) -> GitResult:
        """Put a new lease of ours in place of `expected`, if that is still what is there."""
        with self._lease_lock:
            empty_tree = self._git.output("mktree")
            holder = f"{_machine_id()} {os.getpid()} {uuid.uuid4().hex}"
            commit = self._git.output("commit-tree", empty_tree, "-m", holder)
            only_if_expected = f"--force-with-lease={self._lease_ref}:{expected}"
            push = self._git.attempt("push", only_if_expected, "--", self._url, f"{commit}:{self._lease_ref}")
            if push.returncode == 0:
                self._lease_commit = commit
            return push

    def _release_lease(self) -> None:
        with self._lease_lock, suppress(OutageError):  # a lease that is left behind soon expires
            only_if_ours = f"--force-with-lease={self._lease_ref}:{self._lease_commit}"
            self._git.attempt("push", "--quiet", only_if_ours, "--", self._url, f":{self._lease_ref}")

    def _fetch(self, ref: str) -> str:
        """Fetch a ref and return its commit, or the empty string if there is no such ref."""
        result = self._git.attempt("fetch", "--quiet", "--depth=1", "--no-tags", "--", self._url, ref)
        if result.returncode == 0:
            return self._git.output("rev-parse", "FETCH_HEAD")
        if "couldn't find remote ref" in result.stderr:
            return ""
        raise self._git.error_for(result)


def _pause(seconds_waited: float) -> None:
    """The longer another publisher has kept the lease, the less often it is checked."""
    seconds = _SHORTEST_POLL_SECONDS + seconds_waited / 4
    time.sleep(min(seconds, _LONGEST_POLL_SECONDS))


def _machine_id() -> str:
    """Two processes get the same id only if they see the same process ids."""
    try:
        boot_id = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        pid_namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:
        return f"{socket.gethostname()}/{uuid.uuid4().hex}"
    return f"{boot_id}/{pid_namespace}"
