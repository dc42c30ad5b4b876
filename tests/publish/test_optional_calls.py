"""One call that keeps failing, or one odd machine, never costs the night."""

import os
import subprocess

import pytest

from tests.rigs.github import BAD_GATEWAY, REPO
from tests.rigs.server import Reply
from tests.rigs.story import PASS, build, lacks, said

TWO = {"a": lacks("Foo"), "b": lacks("Bar")}
ROUTES = {"routes": [{"assignees": ["maintainer", "owner"]}]}


def test_under_a_repository_s_old_name_every_write_lands(story, github):
    story.sweep({"a": lacks("Foo")})
    github.rename("acme/renamed")
    results = story.results({"a": PASS, "b": lacks("Bar")}, build(15))
    where = ("--repo", REPO, "--state", story.state, "--config", story.folder / "settings.yml")
    subprocess.run(["migraphx-triage", "publish", results, *where], check=True)
    assert story.states == ["closed", "open"]
    assert len(said(story.issue("Foo"))) == 1


def test_a_write_is_not_sent_on_to_another_server(story, github, capsys):
    elsewhere = Reply(307, {"message": "Moved Permanently"}, {"Location": "http://127.0.0.1:1/repositories/1/issues"})
    github.fail_always("POST", "/issues$", elsewhere)
    assert story.command("publish", story.results(TWO)) == 3
    assert "another server" in capsys.readouterr().err


def test_assignees_that_github_refuses_cost_no_issue(story, github, capsys):
    github.most_assignees = 1
    story.configure(ROUTES)
    story.sweep(TWO)
    assert story.states == ["open", "open"]
    assert story.dashboard.state == "open"
    assert "did not get the assignees" in capsys.readouterr().err


def test_assignees_that_an_outage_cost_come_with_a_later_edit(story, github):
    story.sweep({"a": lacks("Foo")})
    story.configure(ROUTES)
    github.fail_always("POST", "/assignees$")
    story.sweep(TWO | {"c": lacks("Foo")})
    assert "`c`" in story.issue("Foo").body
    github.fault = None
    story.sweep(TWO | {"d": lacks("Foo")})
    assert story.issue("Foo").assignees == ["maintainer", "owner"]


@pytest.mark.parametrize("reply", [BAD_GATEWAY, Reply(422, {"message": "Validation Failed"})])
def test_filing_goes_on_without_the_list_of_comments(story, github, reply):
    theirs = github.file("Some trouble", "See below.")
    github.say(theirs, f"```\n{lacks('Foo')['text']}\n```", author="owner")
    github.fail_always("GET", "/issues/comments$", reply)
    story.sweep(TWO)
    assert story.states == ["open", "open"]
    github.fault = None
    story.sweep(TWO)
    assert story.signature(story.issue("Foo")).related == [(theirs.number, "comment")]


def test_closing_goes_on_without_people_s_issues(story, github):
    story.sweep({"a": lacks("Foo")})
    github.fault = lambda request, serve: BAD_GATEWAY if request.query.get("sort") == "updated" else serve()
    story.sweep({"a": PASS, "b": lacks("Bar")}, build(15))
    assert story.states == ["closed"]


def test_a_close_that_cannot_be_looked_up_is_looked_up_later(story, github):
    story.sweep(TWO)
    first, second = story.issues
    github.close_issue(second, duplicate_of=first.number)
    github.fail_always("POST", "/graphql$")
    story.sweep(TWO | {"c": lacks("Baz")})
    assert story.issue("Baz").state == "open"
    github.fault = None
    story.sweep(TWO)
    assert story.signature(second).merged_into == story.signature(first).id


@pytest.mark.parametrize(
    "words",
    [
        "Unable to determine if workflow can be created or updated due to timeout; workflows scope may be required.",
        "fatal error in commit_refs",
    ],
)
def test_a_passing_refusal_of_the_git_server_is_tried_again(story, github, triage, words):
    github.refuse_first_push(words)
    triage("publish", story.results(TWO), "--repo", REPO)
    assert len(story.clone().signatures) == 2


def test_publishing_works_in_an_ascii_locale(story):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    results = story.results({"modèle": lacks("Föö")})
    command = ["migraphx-triage", "publish", results, "--repo", REPO, "--report", "report.html"]
    subprocess.run(command, env=os.environ | ascii_only, check=True)
    assert "modèle" in story.issues[0].body


@pytest.mark.parametrize(("verb", "path"), [("PATCH", "/issues/1$"), ("POST", "/issues/1/comments$")])
@pytest.mark.parametrize("reply", [BAD_GATEWAY, Reply(422, {"message": "Validation Failed"})])
def test_one_issue_that_cannot_be_written_holds_up_no_other(story, github, verb, path, reply):
    story.sweep(TWO)
    dashboard = story.dashboard.body
    github.fail_always(verb, path, reply)
    assert story.command("publish", story.results({"a": PASS, "b": PASS}, build(15))) == 3
    assert story.states == ["open", "closed"]
    assert story.dashboard.body != dashboard


def test_a_size_that_no_float_holds_is_published(story):
    story.sweep({"a": lacks("Foo", size=10**400)})
    assert story.states == ["open"]
