"""Several kinds of GPU. Evidence and missed sweeps are counted in each lane by itself."""

import re
from datetime import timedelta

import pytest

from bot.core.records.base import now
from bot.ledger.builds import lanes
from tests.rigs.story import PASS, build, crash, lacks

NIGHTLY = ("gfx942", "gfx90a")


def rows(story):
    return re.findall(r"(?m)^\| (\S+) \| (gfx\w+) \|.* \| (\S+%) \| (\d+) \| (\d+) ", story.dashboard.body)


def test_a_weekly_gpu_s_case_is_not_retired_by_the_nightly_ones(story):
    for night in range(22):
        story.github.wait(days=1)
        if night % 7 == 0:
            story.sweep({"a": crash("Conv")}, build(arch="gfx1100"))
        for arch in NIGHTLY:
            story.sweep({"a": PASS}, build(arch=arch))
    issue = story.issue("Conv")
    assert issue.state == "open"
    assert issue.comments == []
    assert "fails; passes on `migraphx-gpu gfx90a`, `migraphx-gpu gfx942`" in issue.body
    assert [row[1:3] for row in rows(story)] == [("gfx1100", "0.0%"), ("gfx90a", "100.0%"), ("gfx942", "100.0%")]


def test_a_fix_on_one_gpu_says_nothing_of_another(story):
    story.sweep({"a": crash("Conv")}, build(14))
    story.sweep({"a": PASS}, build(15))
    story.sweep({"b": crash("Conv")}, build(14, arch="gfx1100"))
    issue = story.issue("Conv")
    assert issue.state == "open"
    assert issue.flags == ["migraphx-triage"]
    assert re.search(r"\| `b` \|.*gfx1100", issue.body)
    story.sweep({"b": PASS}, build(15, arch="gfx1100"))
    assert issue.state == "closed"


def test_each_lane_of_one_sweep_retires_its_own_cases(story):
    story.configure({"retire-sweeps": 2})
    story.sweep({"a": lacks("Foo")}, build(arch="gfx1100"))
    for night in range(2):
        for arch in (*NIGHTLY, "gfx1100"):
            assert story.issue("Foo").state == "open"
            story.sweep({"b": PASS}, build(arch=arch), sweep=f"night-{night}")
    assert story.issue("Foo").reason == "not_planned"
    assert len(rows(story)) == 3


def test_what_changed_in_one_lane_is_not_hidden_by_the_next_to_publish(story):
    for outcome, minor in ((PASS, 14), (lacks("Foo"), 15)):
        story.sweep({"a": outcome}, build(minor))
        story.sweep({"a": PASS}, build(minor, arch="gfx90a"))
    assert "Regressed (1): `a migraphx-gpu fp32 gfx942`" in story.dashboard.body


def test_a_shard_that_one_gpu_lacks_is_named_and_retires_nothing_there(story):
    story.configure({"retire-sweeps": 1})
    story.sweep({"a": lacks("Foo")}, build(arch="gfx1100"))
    parts = (("gfx942", "1/2"), ("gfx942", "2/2"), ("gfx1100", "1/2"))
    story.publish(*(story.results({shard: PASS}, build(arch=arch), sweep="s", shard=shard) for arch, shard in parts))
    assert "`2/2 on migraphx-gpu gfx1100`" in story.dashboard.body
    assert story.issue("Foo").state == "open"


def test_runners_of_two_kinds_may_share_one_set_of_shards(story):
    parts = (("gfx942", "1/2"), ("gfx1100", "2/2"))
    story.publish(*(story.results({shard: PASS}, build(arch=arch), sweep="s", shard=shard) for arch, shard in parts))
    assert "No results came" not in story.dashboard.body


@pytest.fixture
def days_pass(monkeypatch):
    return lambda days: monkeypatch.setattr(lanes, "now", lambda: now() + timedelta(days=days))


def test_a_gpu_that_is_gone_for_good_stops_keeping_issues_open(story, days_pass):
    story.configure({"retire-sweeps": 3})
    story.sweep({"a": lacks("Foo")}, build(arch="gfx1100"))
    days_pass(91)
    story.sweep({"a": PASS})
    assert story.issue("Foo").state == "open"  # the whole bot may have been paused
    for _ in range(2):
        story.sweep({"a": PASS})
    assert story.issue("Foo").reason == "not_planned"
    assert [row[1] for row in rows(story)] == ["gfx942"]


def test_a_lane_that_has_gone_back_to_an_older_build_for_good_is_judged_on_that(story, days_pass):
    story.configure({"retire-sweeps": 1})
    story.sweep({"a": PASS}, build(99))
    story.sweep({"a": lacks("Foo")}, build(14))
    assert story.issues == []
    days_pass(91)
    for _ in range(2):
        story.sweep({"a": lacks("Foo")}, build(14))
    assert story.issue("Foo").flags == ["migraphx-triage"]


def test_a_weekly_gpu_keeps_its_history_through_many_sweeps_of_another(story):
    story.sweep({"a": PASS}, build(14, arch="gfx1100"))
    story.publish(*(story.results({"a": PASS}) for _ in range(125)))
    assert len(story.ledger.sweeps) == 121
    story.sweep({"a": lacks("Foo")}, build(15, arch="gfx1100"))
    assert "regression" in story.issue("Foo").flags
