"""Runners whose clocks are wrong."""

import re
import shutil
from datetime import timedelta
from pathlib import Path

import pytest

from bot.core.records.base import now
from bot.ledger.store.state import FolderState
from tests.rigs.story import PASS, build, lacks
from tests.rigs.tools import ROOT

TEN_YEARS = timedelta(days=3650)


@pytest.mark.parametrize(("real_time", "lose_ledger"), [(True, False), (True, True), (False, False)])
def test_a_night_from_the_future_blinds_nothing(story, capsys, real_time, lose_ledger):
    story.github.real_time = real_time
    story.sweep({"a": lacks("Foo"), "b": PASS}, build(14, "a" * 10))
    future = story.results({"a": lacks("Foo"), "b": PASS}, build(14, "b" * 10), when=now() + TEN_YEARS)
    story.publish(future)
    assert "Gave the time of publishing to 2 results" in capsys.readouterr().out
    assert f"{now() + TEN_YEARS:%Y}-" not in story.dashboard.body
    if lose_ledger:
        story.lose_ledger()
    story.sweep({"a": PASS, "b": lacks("Bar")}, build(14, "c" * 10))
    assert [issue.state for issue in story.issues] == ["closed", "open"]
    story.publish(future)
    assert [issue.state for issue in story.issues] == ["closed", "open"]


def test_publishing_a_night_from_the_future_again_changes_nothing(story):
    future = story.results({"a": lacks("Foo")}, when=now() + TEN_YEARS)
    story.publish(future)
    story.github.real_time = True
    story.sweep({"a": PASS})
    story.publish(future)
    assert story.issue("Foo").state == "closed"
    assert len(story.ledger.sweeps) == 2


def test_nights_from_the_future_keep_their_order(story):
    nights = [({"a": lacks("Foo")}, "a"), ({"a": PASS}, "b"), ({"a": lacks("Foo")}, "a")]
    later = (now() + TEN_YEARS + timedelta(days=day) for day in range(3))
    folders = [story.results(night, build(14, commit * 10), when=next(later)) for night, commit in nights]
    story.publish(*reversed(folders))
    assert story.issues == []
    assert "fails on 2.14.0 (`aaaaaaaaaa`)" in story.dashboard.body


@pytest.mark.parametrize("state", ["state", "lost"])
def test_a_ledger_and_markers_that_hold_the_future_are_healed(story, triage, state):
    shutil.copytree(ROOT / "tests/stored/format-1-fleet", "stored")
    folder = story.results({"e": PASS, "f": lacks("New")}, build(15, "abcdef0123"), when=now() - timedelta(hours=3))
    said = triage("publish", folder, "--issues-dir", "stored/issues", "--state", f"stored/{state}")
    assert re.findall(r"(?m)^(open|close) .*: (\w+)$", said) == [("open", "New"), ("close", "Qux")]
    assert not [file for file in Path("stored", state).rglob("*.json*") if '"2126-' in file.read_text()]


@pytest.mark.parametrize("behind", [timedelta(hours=3), TEN_YEARS])
def test_a_clock_that_is_behind_is_named_and_misplaces_no_commit(story, capsys, behind):
    story.sweep({"a": lacks("Foo"), "b": PASS}, build(14, "a" * 10))
    story.sweep({"a": PASS, "b": PASS}, build(14, "b" * 10), when=story.github.now() - behind)
    for text in (capsys.readouterr().out, story.dashboard.body):
        assert re.search("Ignored 2 results: dated before .* clock", text)
    assert story.issue("Foo").state == "open"
    story.sweep({"a": PASS, "b": PASS}, build(14, "b" * 10))
    assert story.issue("Foo").state == "closed"
    assert "Ignored" not in story.dashboard.body


def test_a_gpu_whose_clock_is_years_behind_blinds_no_other(story):
    story.sweep({"a": lacks("Foo")}, build(14, "a" * 10))
    story.sweep({"a": PASS}, build(14, "b" * 10, arch="gfx1100"), when=story.github.now() - TEN_YEARS)
    story.sweep({"a": PASS}, build(14, "b" * 10))
    assert story.issue("Foo").state == "closed"


def test_every_ignored_result_is_counted_with_its_reason(story, capsys):
    first = story.results({"a": PASS, "b": PASS}, build(15))
    story.publish(first)
    not_run = {"status": "skip", "stage": "fetch", "reason": "not-run"}
    story.publish(first, story.results({"a": lacks("Foo"), "c": not_run, "d": {**PASS, "trial": True}}, build(14)))
    assert re.findall(r"Ignored (\d) results?: (\w+ \w+)", capsys.readouterr().out) == [
        ("1", "from an"),
        ("2", "already published"),
        ("1", "the cases"),
        ("1", "they had"),
    ]


def test_a_pass_on_an_earlier_commit_does_not_clear_a_failure_whose_commit_has_no_sure_place(story):
    story.sweep({"a": PASS}, build(14, "a" * 10))
    story.sweep({"a": lacks("Foo")}, build(14, "b" * 10, arch="gfx1100"), when=story.github.now() - TEN_YEARS)
    story.sweep({"a": PASS}, build(14, "a" * 10, arch="gfx1100"))
    assert story.issue("Foo").state == "open"
    story.sweep({"a": PASS}, build(14, "c" * 10, arch="gfx1100"))
    assert story.issue("Foo").state == "closed"


def test_a_commit_that_a_ledger_first_saw_in_the_future_outranks_no_real_one(story):
    story.sweep({"b": PASS}, build(14, "c" * 10))
    story.sweep({"a": lacks("Foo")}, build(14, "b" * 10))
    ledger = story.ledger
    ledger.builds[story.signature(story.issue("Foo")).founder.build].first_seen += TEN_YEARS
    FolderState(story.state).save(ledger, {})
    story.sweep({"a": PASS}, build(14, "c" * 10))
    assert story.issue("Foo").state == "closed"
