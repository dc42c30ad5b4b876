"""Publishers on two machines take turns, through real git."""

import subprocess
import threading
import time
from pathlib import Path

import pytest

from bot.core.errors import TriageError
from bot.core.system.git import Git
from bot.core.system.pace import Pace
from bot.ledger.records import Ledger
from bot.ledger.store.git_state import GitState
from tests.rigs import tools

BRANCH = "triage-state"
REF = f"refs/locks/{BRANCH}"
NO_SUCH_PROCESS = 2**22 + 1  # above Linux's highest, so on this machine its lease would count as abandoned


class WouldWaitError(Exception):
    pass


def refuse_to_wait(seconds):
    raise WouldWaitError


class Remote:
    def __init__(self, folder):
        tools.system("git")
        self.folder = folder
        self.path = folder / "remote.git"
        subprocess.run(["git", "init", "--quiet", "--bare", self.path], check=True)

    def git(self, *words):
        return Git("", self.path).output(*words)

    def publisher(self, name, **pace):
        work = self.folder / name
        work.mkdir()
        return GitState(str(self.path), BRANCH, work, server="", token="", pace=Pace(**pace))

    @property
    def lease(self):
        return self.git("for-each-ref", "--format=%(objectname)", REF)

    @property
    def leased_at(self):
        return int(self.git("show", "--no-patch", "--format=%ct", REF))

    def lease_to_another_machine(self, seconds_ago=0):
        who = f"other <other@example.invalid> {int(time.time()) - seconds_ago} +0000"
        holder = f"another-machine/1 {NO_SUCH_PROCESS} 0123abcd"
        Path("commit").write_text(f"tree {self.git('mktree')}\nauthor {who}\ncommitter {who}\n\n{holder}\n")
        commit = self.git("hash-object", "-w", "-t", "commit", str(Path("commit").absolute()))
        self.git("-c", "core.filesRefLockTimeout=10000", "update-ref", REF, commit)  # a renewal may be under way
        return commit

    def release(self):
        self.git("update-ref", "-d", REF)


@pytest.fixture
def remote(tmp_path):
    return Remote(tmp_path)


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def test_a_free_lease_is_taken_at_once_and_given_back_even_after_an_error(remote):
    with pytest.raises(KeyError), remote.publisher("ours", sleep=refuse_to_wait).lock():
        assert remote.lease
        raise KeyError
    assert remote.lease == ""


@pytest.mark.parametrize("seconds_ago", [0, 150])
def test_another_machine_s_live_lease_is_waited_for(remote, capsys, seconds_ago):
    theirs = remote.lease_to_another_machine(seconds_ago)
    seen = []

    def sleep(seconds):
        assert 0 < seconds <= 15
        seen.append(remote.lease)
        if len(seen) == 3:
            remote.release()

    with remote.publisher("ours", sleep=sleep).lock():
        assert seen == [theirs] * 3
        assert remote.lease not in ("", theirs)
    assert capsys.readouterr().err.count("Another publisher has the ledger") == 1


def test_another_machine_s_expired_lease_is_taken_over(remote):
    theirs = remote.lease_to_another_machine(seconds_ago=181)
    state = remote.publisher("ours", sleep=refuse_to_wait)
    with state.lock():
        assert remote.lease not in ("", theirs)
        state.save(Ledger(sweep_count=1), {})
    assert remote.lease == ""
    assert remote.publisher("reader").load().sweep_count == 1


def test_renewal_keeps_a_lease_past_its_first_expiry(remote):
    seconds = 3
    state = remote.publisher("ours", lease=seconds)
    rival = remote.publisher("rival", lease=seconds, sleep=refuse_to_wait)
    with state.lock():
        first_expiry = remote.leased_at + seconds
        wait_until(lambda: remote.leased_at > first_expiry)
        with pytest.raises(WouldWaitError), rival.lock():
            pass
        state.save(Ledger(sweep_count=1), {})
    assert remote.lease == ""
    assert rival.load().sweep_count == 1


def test_a_publisher_that_lost_its_lease_saves_nothing_and_leaves_the_other_s_lease(remote):
    state = remote.publisher("ours", lease=0.3)
    other = remote.publisher("other")
    threads = set(threading.enumerate())
    with state.lock():
        (renewer,) = set(threading.enumerate()) - threads
        state.load()
        theirs = remote.lease_to_another_machine()
        other.save(Ledger(sweep_count=7), {"0123456789ab": {"model.onnx": b"theirs"}})
        head = remote.git("rev-parse", BRANCH)
        wait_until(lambda: not renewer.is_alive())
        with pytest.raises(TriageError, match="Another publisher took over"):
            state.save(Ledger(sweep_count=1), {})
    assert remote.lease == theirs
    assert remote.git("rev-parse", BRANCH) == head
    reader = remote.publisher("reader")
    assert reader.load().sweep_count == 7
    assert reader.reproducer("0123456789ab") == {"model.onnx": b"theirs"}


def test_a_loss_that_is_not_yet_noticed_cannot_overwrite_the_other_s_ledger(remote):
    state = remote.publisher("ours")
    with state.lock():
        state.load()
        theirs = remote.lease_to_another_machine()
        remote.publisher("other").save(Ledger(sweep_count=7), {})
        with pytest.raises(TriageError):
            state.save(Ledger(sweep_count=1), {})
    assert remote.lease == theirs
    assert remote.publisher("reader").load().sweep_count == 7
