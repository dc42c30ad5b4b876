import json
import subprocess
import time
from pathlib import Path

import pytest

from tests.rigs import models
from tests.rigs.history import BREAKS_RNN, BREAKS_RNN_OTHERWISE, BREAKS_SOFTMAX, BUILD, DOES_NOT_WORK, RNN, SOFTMAX


def words(history, what, good, bad="HEAD"):
    where = ["--checkout", history.checkout, "--build", BUILD, "--backend", "migraphx-ref"]
    return ["migraphx-triage", "bisect", what, "--good", good, "--bad", bad, *where, "--json"]


def bisect(history, what, good, *more, code=0):
    """The object that it prints, and its progress."""
    done = subprocess.run([*words(history, what, good), *more], capture_output=True, text=True)
    assert done.returncode == code, done.stderr
    return json.loads(done.stdout or "null"), done.stderr


@pytest.mark.slow
def test_the_commit_is_found_past_commits_that_do_not_build_and_a_second_defect(history):
    good = history.commit()
    history.commit(builds=False)
    history.commit(BREAKS_RNN_OTHERWISE)
    history.commit(BREAKS_RNN_OTHERWISE)
    history.commit(DOES_NOT_WORK)
    history.commit()
    culprit = history.commit(BREAKS_RNN, subject="Simplify the pipeline (#41)")
    head = history.commit(BREAKS_RNN)
    (history.checkout / "install.sh").write_text("an edit that is not committed")
    status = history.git("status", "--porcelain")
    refs = history.git("for-each-ref")

    found, progress = bisect(history, models.save("rnn", RNN), good)
    assert found["commit"] == culprit
    assert found["pull_request"] == 41
    assert found["range"] == []
    assert "skip: it fails in another way" in progress
    assert "commits left, about" in progress
    assert len(history.built) == len(set(history.built))
    assert history.git("status", "--porcelain") == status
    assert history.git("for-each-ref") == refs
    assert history.git("rev-parse", "HEAD") == head


@pytest.mark.slow
def test_a_range_is_given_when_the_commits_before_the_first_bad_one_tell_nothing(history):
    good = history.commit()
    unknown = [history.commit(builds=False), history.commit(DOES_NOT_WORK)]
    first_bad = history.commit(BREAKS_SOFTMAX)
    history.commit(BREAKS_SOFTMAX)
    found, progress = bisect(history, models.save("softmax", SOFTMAX), good, code=1)
    assert found["commit"] is None
    assert found["range"] == [first_bad, *reversed(unknown)]
    assert "expected a semicolon" in progress


@pytest.mark.slow
@pytest.mark.parametrize(
    ("good", "bad", "why"),
    [
        ({"off": [BREAKS_RNN]}, {"off": [BREAKS_RNN]}, "shows this failure"),
        ({"off": [BREAKS_RNN_OTHERWISE]}, {"off": [BREAKS_RNN]}, "fails in another way"),
        ({"off": []}, {"off": []}, "the compiler does not fail this model"),
        ({"off": [], "builds": False}, {"off": [BREAKS_RNN]}, "expected a semicolon"),
    ],
)
def test_both_ends_are_checked_first(history, good, bad, why):
    first = history.commit(*good.pop("off"), **good)
    between = history.commit()
    history.commit(*bad.pop("off"), **bad)
    _, said = bisect(history, models.save("rnn", RNN), first, code=2)
    assert why in said
    assert between not in history.built


def test_wrong_commits_and_folders_are_named(history, triage):
    first, second = history.commit(), history.commit()
    model = models.save("rnn", RNN)
    assert "no commit v9" in triage(*words(history, model, "v9")[1:], code=2)
    assert "swapped" in triage(*words(history, model, second, first)[1:], code=2)
    assert "not a git repository" in triage(*words(history, model, first)[1:], "--checkout", "models", code=2)
    assert history.built == []


@pytest.mark.slow
def test_a_case_that_fails_only_at_times_is_repeated(history):
    good = history.commit()
    history.commit()
    culprit = history.commit(BREAKS_RNN, every=3)
    for _ in range(4):
        history.commit(BREAKS_RNN, every=3)
    found, _ = bisect(history, models.save("rnn", RNN), good)
    assert found["commit"] == culprit


@pytest.mark.slow
def test_it_goes_on_after_a_kill(history):
    commits = [history.commit() for _ in range(6)] + [history.commit(BREAKS_RNN) for _ in range(3)]
    hold = history.hold(commits[6])
    model = models.save("rnn", RNN)
    with Path("first.log").open("w") as log, subprocess.Popen(words(history, model, commits[0]), stderr=log) as first:
        while commits[6] not in history.built and first.poll() is None:
            time.sleep(0.1)
        first.kill()
    assert commits[4][:12] in Path("first.log").read_text()
    hold.unlink()
    found, progress = bisect(history, model, commits[0])
    assert found["commit"] == commits[6]
    assert commits[4][:12] not in progress


@pytest.mark.slow
def test_an_issue_is_bisected_by_its_number(history, triage):
    good = history.commit()
    history.commit()
    culprit = history.commit(BREAKS_SOFTMAX)
    history.commit(BREAKS_SOFTMAX)
    models.save("softmax", SOFTMAX)
    where = ("--out", "out", "--issues-dir", "issues")
    triage("run", "models", "--backend", "migraphx-ref", *where, settings=history.install())
    found, progress = bisect(history, "#1", good, "--issues-dir", "issues")
    assert found["commit"] == culprit
    assert "Bisecting with reproducer/" in progress
