"""`comment`, `build` and `publish`, one after the other, as the workflows run them."""

import json
import shutil
from pathlib import Path

import pytest

from tests.rigs import models
from tests.rigs.github import REPO
from tests.rigs.history import BREAKS_RNN, BREAKS_SOFTMAX, BUILD, DOES_NOT_WORK, MENDS_PAD, PADDED_CONV, RNN, SOFTMAX
from tests.rigs.story import lacks, said

ALLOWED = {"command": BUILD, "pull-requests": True}


@pytest.fixture
def night(story, history, triage):
    """Sweeps models/ with a new commit that has these passes off, and returns the commit."""

    def run(*off):
        commit = history.commit(*off)
        shutil.rmtree("out", ignore_errors=True)
        triage("sweep", "models", "--backend", "migraphx-ref", "--out", "out", settings=history.install())
        story.publish("out")
        story.github.push(history.checkout, commit)
        return commit

    return run


def accepted(story, event):
    Path("cases.json").unlink(missing_ok=True)
    Path("event.json").write_text(json.dumps(event))
    assert story.command("comment", "--event", "event.json", "--out", "cases.json", "--may-build") == 0
    return Path("cases.json").exists()


@pytest.fixture
def carry_out(story, triage):
    def run():
        shutil.rmtree("built", ignore_errors=True)
        where = ("--repo", REPO, "--config", "settings.yml", "--cases", "cases.json", "--out", "built")
        triage("build", "--backend", "migraphx-ref", *where)
        story.publish("built", "--cases", "cases.json")

    return run


@pytest.fixture
def pull(story, history):
    story.configure(build=ALLOWED)
    story.sweep({"net": lacks("Foo")})
    return story.github.open_pull(history.checkout, base=history.commit(), head=history.commit(MENDS_PAD))


@pytest.mark.slow
def test_one_comment_says_what_a_pull_request_fixes_leaves_and_breaks(story, github, history, night, carry_out):
    models.save("conv", PADDED_CONV)
    models.save("det", models.UNKNOWN_OPERATOR)
    models.save("short/softmax.onnx", SOFTMAX)
    story.configure(build=ALLOWED | {"pull-request-sources": ["short"]})
    base = night()
    padding, det = story.issue("Pad"), story.issue("Det")
    pull = github.open_pull(history.checkout, base=base, head=history.commit(MENDS_PAD, BREAKS_SOFTMAX))
    stored = {path: path.read_bytes() for path in story.state.rglob("*") if path.is_file()}
    cached = set(Path("cache").iterdir())
    story.written()

    assert accepted(story, github.event(pull, "/retest"))
    carry_out()
    (answer,) = said(pull)
    for words in (f"**Fixes** #{padding.number}.", f"Leaves #{det.number}.", "**Breaks** 1 case of 1", "Softmax("):
        assert words in answer
    assert Path("built/reproducers/1/model.onnx").exists()
    assert story.written() == {pull.number}
    assert stored == {path: path.read_bytes() for path in story.state.rglob("*") if path.is_file()}
    assert cached == set(Path("cache").iterdir())
    assert Path("cache-pull-requests/builds").is_dir()

    github.push_to_pull(pull, history.checkout, history.commit(MENDS_PAD))
    assert accepted(story, github.event(det, f"/retest --pr #{pull.number} conv"))
    carry_out()
    (answer,) = said(pull)
    assert "**Breaks**" not in answer
    assert "These now pass: `models/conv.onnx" in answer
    assert history.built.count(base) == 2  # by the engineer, and once for both requests
    assert padding.state == "open"


def test_a_head_that_moved_before_the_check_is_refused(story, github, history, pull):
    event = github.event(pull, "/retest")
    github.push_to_pull(pull, history.checkout, history.commit())
    assert not accepted(story, event)
    assert "may have moved" in said(pull)[0]


def test_a_push_to_another_branch_of_the_fork_is_no_move(story, github, pull):
    event = github.event(pull, "/retest")
    github.branches[pull.number].fork_pushed_at = github.stamp()
    assert accepted(story, event)


def test_a_head_that_moved_while_the_job_waited_is_not_built(story, github, history, pull, carry_out):
    assert accepted(story, github.event(pull, "/retest"))
    github.push_to_pull(pull, history.checkout, history.commit())
    carry_out()
    assert "The head has moved" in said(pull)[0]
    assert history.built == []


@pytest.mark.parametrize(("builds", "why"), [(False, "expected a semicolon"), (True, "known-good")])
def test_a_pull_request_that_does_not_work_is_told_why(story, github, history, pull, carry_out, builds, why):
    github.push_to_pull(pull, history.checkout, history.commit(DOES_NOT_WORK, builds=builds))
    assert accepted(story, github.event(pull, "/retest"))
    carry_out()
    assert why in said(pull)[0]
    assert "MIGRAPHX_TRIAGE_PREFIX" not in said(pull)[0]


@pytest.mark.parametrize("left", [None, "not JSON", '{"format": 1, "comment": 1}'])
def test_a_job_that_died_or_left_nonsense_gets_an_answer(story, github, pull, left):
    assert accepted(story, github.event(pull, "/retest"))
    if left:
        Path("built").mkdir()
        Path("built/tried.json").write_text(left)
    story.publish("built", "--cases", "cases.json")
    assert "did not finish" in said(pull)[0]


def test_results_that_a_contributor_s_code_left_are_not_published(story, github, pull):
    assert accepted(story, github.event(pull, "/retest"))
    story.publish(story.results({"other": lacks("Forged")}), "--cases", "cases.json")
    assert [issue.title for issue in story.issues] == ["Unknown operator: Foo"]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("/retest --pr 99", "`#99` is not an open pull request"),
        ("/retest --pr one", "`one` is not an open pull request"),
        ("/retest --pr", "`--pr` needs the number"),
        ("/retest --good abc", "no option `--good`"),
        ("/bisect", "Name them with `--good` and `--bad`"),
        ("/bisect --good $(reboot)", "Name them with `--good` and `--bad`"),
    ],
)
def test_a_request_that_cannot_be_built_is_answered(story, github, pull, body, words):
    issue = story.issue("Foo")
    assert not accepted(story, github.event(issue, body))
    assert words in said(issue)[-1]


def test_a_workflow_that_was_copied_earlier_says_what_it_lacks(story, pull, ask):
    assert ask(pull, "/retest") is None
    assert "no job that builds" in said(pull)[0]


@pytest.fixture
def regression(story, github, history, night):
    """Its commit, and the pull request that brought that."""
    models.save("rnn", RNN)
    good = night()
    history.commit()
    culprit = history.commit(BREAKS_RNN, subject="Tidy up, as @maintainer asked")
    merged = github.open_pull(history.checkout, base=good, head=culprit)
    github.close_issue(merged)
    github.branches[merged.number].merged_as = culprit
    night(BREAKS_RNN)
    return culprit, merged


@pytest.mark.slow
def test_bisect_on_an_issue_names_the_commit_and_its_pull_request(story, github, regression, carry_out):
    culprit, merged = regression
    story.configure(build={"command": BUILD})
    (issue,) = story.issues
    assert accepted(story, github.event(issue, "/bisect"))
    carry_out()
    words = f"**The first bad commit** is {culprit}, `Tidy up, as @maintainer asked`, from #{merged.number}."
    assert words in issue.body
    assert words in said(issue)[-1]


@pytest.mark.slow
def test_a_regression_is_bisected_unasked_within_the_time_budget(story, regression, carry_out):
    def selected(**build):
        story.configure(build={"command": BUILD, **build})
        assert story.command("select", "--bisections", "--out", "cases.json") == 0
        return len(json.loads(Path("cases.json").read_text())["request"].get("searches", []))

    (issue,) = story.issues
    assert selected() == 0
    assert selected(**{"bisect-regressions": True, "bisect-minutes": 0.0001}) == 1
    carry_out()
    assert "ran out of time" in issue.body
    assert selected(**{"bisect-regressions": True}) == 1
    carry_out()
    assert f"**The first bad commit** is {regression[0]}" in issue.body
    assert said(issue) == []
    assert selected(**{"bisect-regressions": True}) == 0


@pytest.mark.parametrize("forgery", ["no request", "no list", "another pull request", "an issue's retest"])
@pytest.mark.parametrize("on_pull", [True, False])
def test_a_list_that_the_built_code_replaced_is_refused(story, github, pull, monkeypatch, capsys, forgery, on_pull):
    issue = story.issue("Foo")
    event = github.event(pull, "/retest") if on_pull else github.event(issue, f"/retest --pr {pull.number}")
    assert accepted(story, event)
    monkeypatch.setenv("GITHUB_EVENT_NAME", "issue_comment")
    monkeypatch.setenv("GITHUB_EVENT_PATH", "event.json")
    story.publish("built", "--cases", "cases.json")
    assert "did not finish" in said(pull)[0]

    cases = json.loads(Path("cases.json").read_text())
    if forgery == "another pull request":
        cases["request"]["pull"]["number"] = issue.number
    elif forgery == "an issue's retest":
        del cases["request"]["pull"]
    else:
        del cases["request"]
    Path("cases.json").write_text(json.dumps(cases))
    github.requests.clear()
    flags = [] if forgery == "no list" else ["--cases", "cases.json"]
    assert story.command("publish", story.results({"other": lacks("Forged")}), *flags) == 2
    assert "nothing was published" in capsys.readouterr().err
    assert github.requests == []
