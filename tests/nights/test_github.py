"""GitHub and its git server, as a first deployment and a bad night find them."""

import json
from itertools import count
from pathlib import Path

import pytest
import yaml

from bot.cli.main import main
from bot.issues.trackers.github.unlisted import newest_numbers
from tests.rigs import models
from tests.rigs.github import BAD_GATEWAY, RATE_LIMITS, REPO
from tests.rigs.story import PASS, lacks
from tests.rigs.tools import ROOT


@pytest.mark.parametrize("may_read", [True, False])
def test_thousands_of_pull_requests_cost_few_requests_and_hide_no_new_issue(story, may_read):
    github = story.github
    github.may_read_pull_requests = may_read
    story.sweep({"a": PASS})
    for _ in range(3000):
        github.file("A change", pull_request=True)
    github.fail_once("POST", "/issues$", landed=True)
    github.unlisted = set(range(3002, 3010))
    github.requests.clear()
    story.sweep({"a": lacks("Foo")})
    assert len(github.requests) < 100
    story.lose_ledger()
    story.sweep({"a": lacks("Foo")})
    assert len(story.issues) == 1


def test_the_search_for_new_numbers_finds_the_last_and_ends_though_every_number_is_taken():
    for last in range(8, 200):
        assert newest_numbers(7, lambda number, last=last: number <= last)[-1] == last
    asked = []
    newest_numbers(7, lambda number: asked.append(number) or True)
    assert len(asked) < 70


def test_with_issues_off_publish_stops_at_once_and_forgets_nothing(story, capsys):
    story.sweep({"a": lacks("Foo")})
    before = story.ledger
    story.github.has_issues = False
    story.github.requests.clear()
    assert story.command("publish", story.results({"a": lacks("Foo")})) == 3
    assert "has issues turned off" in capsys.readouterr().err
    assert len(story.github.requests) == 1
    assert story.ledger == before


def test_a_permission_that_cannot_be_checked_is_not_a_no(story, capsys):
    story.sweep({"a": lacks("Foo")})
    Path("event.json").write_text(json.dumps(story.github.event(story.issue("Foo"), "/retest")))
    story.github.fault = lambda request, serve: RATE_LIMITS[1] if "/permission" in request.path else serve()
    assert story.command("comment", "--event", "event.json", "--out", "cases.json") == 3
    error = capsys.readouterr().err
    assert "Could not check the permission" in error
    assert "rate limit" in error
    assert [content for _, content in story.github.reactions] == ["confused"]


@pytest.mark.parametrize("landed", [False, True])
def test_a_git_server_that_fails_now_and_then_costs_nothing(story, landed):
    calls = count()

    def fault(request, serve):
        if request.verb != "POST" or next(calls) % 3:
            return serve()
        if landed:
            serve()
        return BAD_GATEWAY

    story.github.git_fault = fault
    for outcome in ("Foo", "Bar"):
        assert main(["publish", str(story.results({outcome: lacks(outcome)})), "--repo", REPO]) == 0
    assert sorted(signature.issue for signature in story.clone().signatures.values()) == [1, 3]


def test_a_git_server_that_stays_down_is_named_as_the_cause(story, capsys):
    story.github.git_fault = lambda *_: BAD_GATEWAY
    assert main(["publish", str(story.results({"a": PASS})), "--repo", REPO]) == 3
    error = capsys.readouterr().err
    assert "502" in error
    assert "The git server failed" in error
    assert "contents: write" not in error


def test_sound_lines_are_published_and_the_rest_reported(story, capsys):
    folder = story.results({"a": lacks("Foo"), "cut": PASS, "b": lacks("Bar"), "zeroed": PASS, "c": lacks("Baz")})
    a, cut, b, zeroed, c = (folder / "results.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "results.jsonl").write_bytes(a + cut[:40] + b + bytes(len(zeroed)) + b"\n" + c)
    story.publish(folder)
    assert len(story.issues) == 3
    assert "Ignored 2 results: their lines are damaged" in capsys.readouterr().out
    assert story.dashboard.body.count("damaged") == 1
    assert "Left out 2 damaged lines" in story.dashboard.body


def test_a_file_with_no_sound_line_is_refused(story, capsys):
    folder = story.results({"a": PASS})
    (folder / "results.jsonl").write_text("model,status\n")
    assert story.command("publish", folder) == 2
    assert "line 1, is damaged" in capsys.readouterr().err


def test_the_dashboard_says_that_no_sweep_came_until_one_does(story, capsys):
    story.sweep({"a": lacks("Foo")})
    assert story.command("publish", "triage-results", "--report", "triage-results/report.html") == 3
    assert "No sweep came" in capsys.readouterr().err
    assert "No sweep came" in story.dashboard.body
    assert story.issue("Foo").state == "open"
    story.sweep({"a": lacks("Foo")})
    assert "No sweep came" not in story.dashboard.body


@pytest.mark.slow
def test_doctor_proves_a_repository_and_leaves_no_issue_and_a_usable_branch(story, triage):
    story.github.may_read_pull_requests = False
    output = triage("doctor", "--backend", "ort-cpu", "--repo", REPO)
    assert output.count("yes  ") == 4
    assert "pull-requests: read" in output
    assert story.github.issues == {}
    triage("publish", story.results({"a": lacks("Foo")}), "--repo", REPO)
    before = story.clone()
    triage("select", models.save("good", models.GOOD), "--check", "--repo", REPO, "--out", "cases.json")
    assert story.clone() == before


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda github: setattr(github, "has_issues", False), "has issues turned off"),
        (lambda github: setattr(github, "may_write", False), "`issues: write`"),
        (lambda github: github.add_ruleset(), "A ruleset"),
    ],
)
@pytest.mark.slow
def test_what_would_stop_publishing_stops_the_run_before_its_sweep(github, triage, spoil, words):
    spoil(github)
    assert words in triage("doctor", "--backend", "ort-cpu", "--repo", REPO, code=3)
    path = models.save("good", models.GOOD)
    assert words in triage("run", path, "--backend", "ort-cpu", "--repo", REPO, "--out", "out", code=3)
    assert not Path("out").exists()


@pytest.mark.slow
def test_a_refused_hub_token_fails_doctor_and_stops_no_sweep(github, triage, tls_hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_expired")
    assert "no   The Hub refuses HF_TOKEN" in triage("doctor", "--backend", "ort-cpu", "--repo", REPO, code=3)
    path = models.save("good", models.GOOD)
    assert "The Hub refuses HF_TOKEN" in triage("select", path, "--check", "--repo", REPO, "--out", "cases.json")


@pytest.mark.parametrize("name", ["docs/runners.md", ".github/workflows/sweep.yml", ".github/workflows/retest.yml"])
def test_each_workflow_has_what_a_first_deployment_needs(name):
    text = (ROOT / name).read_text()
    workflow = yaml.safe_load(text.split("```yaml")[-1].split("```")[0] if name.endswith(".md") else text)
    minutes = yaml.safe_load((ROOT / ".github/migraphx-triage.yml").read_text())["limits"]["sweep-minutes"]
    for job_name, job in workflow["jobs"].items():
        on_pull_requests = "write" if job_name == "answer-pull-request" else "read"
        assert job["steps"][0]["uses"].startswith("actions/checkout@")
        step = next(step for step in job["steps"] if not step["uses"].startswith("actions/"))
        command = step["with"].get("command", "run")
        assert ("HF_TOKEN" in step.get("env", {})) == (command not in ("publish", "build"))
        if command in ("run", "sweep"):
            assert job["timeout-minutes"] > minutes
        if command in ("run", "publish"):
            assert job.get("permissions", workflow["permissions"])["pull-requests"] == on_pull_requests


@pytest.mark.parametrize("damaged", ["results.jsonl", "run.json"])
def test_a_shard_that_cannot_be_read_costs_no_other(story, damaged):
    folders = [story.results({name: lacks(name)}, shard=f"{n}/2", sweep="s") for n, name in enumerate(("A", "B"), 1)]
    (folders[1] / damaged).write_bytes(bytes(300))
    story.publish(*folders)
    assert [issue.title for issue in story.issues] == ["Unknown operator: A"]
    assert "No results came from 1 shard" in story.dashboard.body


@pytest.mark.parametrize(("state", "end", "reported"), [("done", b"{", 1), ("running", b"\0", 1), ("running", b"{", 0)])
def test_only_a_kill_excuses_a_last_line_that_is_cut(story, state, end, reported):
    folder = story.results({"a": PASS}, state=state)
    with (folder / "results.jsonl").open("ab") as stream:
        stream.write(end)
    story.publish(folder)
    assert story.dashboard.body.count("damaged line") == reported


def test_select_goes_on_without_the_ledger_while_git_is_down(github, triage):
    github.git_fault = lambda *_: BAD_GATEWAY
    triage("select", models.save("good", models.GOOD), "--check", "--repo", REPO, "--out", "cases.json")
    cases = json.loads(Path("cases.json").read_text())
    assert len(cases["jobs"]) == 1
    assert "Could not list the ledger's cases" in cases["unlisted"][0]
