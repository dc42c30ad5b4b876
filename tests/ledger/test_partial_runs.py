"""Runs that stopped early, were killed, or were run again."""

import json
import re
import shutil
from pathlib import Path

import pytest

from tests.rigs.story import PASS, build, crash, fail, lacks, write_results

OUTAGE = {**fail("The Hub does not answer", "fetch"), "blame": "infrastructure"}


@pytest.mark.parametrize("until", ["inputs", "parse"])
def test_a_pass_that_stopped_early_is_no_fix_and_hides_neither_a_fix_nor_a_regression(story, until):
    early = {**PASS, "stage": until}
    story.sweep({"a": crash("Conv")}, build(14))
    story.sweep({"a": early}, build(15))
    assert story.issue("Conv").state == "open"
    assert "No case changed" in story.dashboard.body
    story.sweep({"a": PASS}, build(15))
    assert story.issue("Conv").state == "closed"
    assert "Fixed (1)" in story.dashboard.body
    story.sweep({"a": early}, build(16))
    assert story.command("publish", story.results({"a": crash("Conv")}, build(16)), "--fail-on-regression") == 1
    assert "Regressed (1)" in story.dashboard.body


def test_sweeps_that_stop_early_retire_nothing_and_make_nothing_flaky(story):
    story.configure({"retire-sweeps": 2})
    for _ in range(3):
        story.sweep({"a": crash("Conv")})
        for _ in range(2):
            story.sweep({"a": {**PASS, "stage": "parse"}})
    issue = story.issue("Conv")
    assert issue.state == "open"
    assert issue.flags == ["migraphx-triage"]
    assert issue.comments == []


FIRST, SECOND = {"a": PASS, "b": PASS}, {"c": PASS, "d": lacks("Foo")}


@pytest.mark.parametrize("ended", [{}, {"state": "running"}, {"state": "stopped", "trouble": "The disk is full"}])
@pytest.mark.parametrize("order", ["in turn", "the later first", "together"])
def test_a_later_run_of_a_shard_replaces_the_earlier(story, ended, order, monkeypatch):
    monkeypatch.setenv("GITHUB_OUTPUT", "outputs")
    first = story.results(FIRST, sweep="night", shard="1/2")
    earlier = story.results({"c": PASS, "d": OUTAGE}, sweep="night", shard="2/2", **ended)
    again = story.results(SECOND, sweep="night", shard="2/2")
    publishes = {
        "in turn": [(first, earlier), (first, again)],
        "the later first": [(first, again), (earlier,)],
        "together": [(first, earlier, again)],
    }
    for folders in publishes[order]:
        story.publish(*folders)
    assert "| 75.0% | 3 | 1 | 0 | 0 |" in story.dashboard.body
    assert "did not finish" not in story.dashboard.body
    assert order != "together" or "passed=3\nfailed=1\n" in Path("outputs").read_text()


@pytest.mark.parametrize("said", [{"url": "https://example.invalid/runs/1"}, {"state": "running"}])
def test_so_does_one_that_had_no_list_in_common(story, said):
    story.publish(
        story.results(FIRST, shard="1/2", url=said.get("url", "")), story.results(SECOND, shard="2/2", **said)
    )
    story.publish(story.results(SECOND, shard="2/2", url=said.get("url", "")))
    assert "| 75.0% | 3 | 1 | 0 | 0 |" in story.dashboard.body
    assert len(story.ledger.sweeps) == 1


def test_a_runner_that_could_not_start_is_replaced_by_the_next_attempt_and_not_by_its_neighbour(story):
    dead = story.results({}, sweep="night", attempt="1", state="sick", trouble="No device")
    story.publish(dead, story.results(FIRST, sweep="night", attempt="1"))
    assert "No device" in story.dashboard.body
    story.sweep(FIRST, build(arch="gfx1100"), sweep="night", attempt="2")
    assert "No device" not in story.dashboard.body


def test_a_run_that_was_killed_published_resumed_and_published_counts_once_and_whole(story):
    killed = story.results(FIRST, state="running")
    story.publish(killed)
    assert "was killed" in story.dashboard.body
    resumed = Path(shutil.copytree(killed, "resumed"))
    rest = write_results(Path("rest"), {"c": PASS}, story.github.now())
    with (resumed / "results.jsonl").open("a") as stream:
        stream.write((rest / "results.jsonl").read_text())
    (resumed / "run.json").write_text(json.dumps({**json.loads((killed / "run.json").read_text()), "state": "done"}))
    for folders in ([resumed], [killed], [resumed, killed]):
        story.publish(*folders)
        assert "was killed" not in story.dashboard.body
        assert "| 100.0% | 3 | 0 | 0 | 0 |" in story.dashboard.body


def test_every_surface_has_one_pass_rate(story, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    night = {"a": PASS, "b": lacks("Foo"), "c": OUTAGE, "d": {**OUTAGE, "blame": "model"}}
    story.publish(story.results(night), "--report", "report.html")
    for text in (story.dashboard.body, Path("summary.md").read_text()):
        assert "| 50.0% | 1 | 1 | 0 | 2 |" in text
    data = json.loads(re.findall(r'type="application/json">(.*?)</script>', Path("report.html").read_text())[0])
    (rate,) = data["rates"]
    assert [rate[key] for key in ("rate", "passed", "failed", "skipped", "other")] == [50.0, 1, 1, 0, 2]
    assert [point[1] for series in data["trend"] for point in series["points"]] == [50.0]


def test_a_sweep_that_stopped_early_has_a_row_of_its_own_until_the_next_whole_one(story):
    story.sweep({"a": crash("Conv")}, build(14))
    story.sweep({"a": {**PASS, "stage": "parse"}}, build(15))
    assert re.findall(r"\S+%[^|]*", story.dashboard.body) == ["0.0% ", "100.0%, only as far as parse "]
    story.sweep({"a": PASS}, build(15))
    assert re.findall(r"\S+%[^|]*", story.dashboard.body) == ["100.0% "]


def test_sweeps_of_one_precision_retire_nothing_of_another(story):
    story.configure({"retire-sweeps": 1})
    story.sweep({"a": lacks("Foo", precision="fp16")})
    story.sweep({"a": PASS})
    assert story.issue("Foo").state == "open"


@pytest.mark.parametrize(("outcome", "built"), [(PASS, build(13)), ({**PASS, "precision": "fp16"}, build())])
def test_a_killed_run_is_not_replaced_by_other_work(story, outcome, built):
    story.sweep({"a": PASS}, sweep="night", state="running")
    story.sweep({"a": outcome}, built, sweep="night")
    assert "was killed" in story.dashboard.body
    assert story.dashboard.body.count("100.0%") == 2


@pytest.mark.parametrize(
    ("state", "built", "rows"),
    [("done", build(14, "b" * 10), ["| 3 | 1 |"]), ("running", build(arch="gfx90a"), ["| 1 | 1 |", "| 3 | 1 |"])],
)
def test_a_shard_may_be_run_again_on_a_later_commit_or_another_gpu(story, state, built, rows):
    story.sweep(FIRST, sweep="night", shard="1/2", attempt="1")
    story.sweep(SECOND, sweep="night", shard="2/2", attempt="1", state=state)
    story.sweep(SECOND, built, sweep="night", shard="2/2", attempt="2")
    assert re.findall(r"% (\| \d+ \| \d+ \|)", story.dashboard.body) == rows
    assert not re.search("No results came|did not finish", story.dashboard.body)


def test_a_failure_that_names_no_blame_is_the_compiler_s_on_every_surface(story):
    story.sweep({"a": lacks("Foo", blame=None)})
    assert story.issue("Foo").state == "open"
    assert "| 0.0% | 0 | 1 |" in story.dashboard.body
