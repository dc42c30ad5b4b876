"""Several builds in one lane. A result on an older build is shown, and changes nothing else."""

import re

import pytest

from bot.ledger.queries import evidence
from tests.rigs.story import PASS, build, crash, lacks, reduced, skip, throw

RELEASE, DEVELOP = build(14), build(15)
A, B = build(15, "a" * 10), build(15, "b" * 10)


def untouched(issue, state, comments):
    return (issue.state, len(issue.comments), issue.flags) == (state, comments, ["migraphx-triage"])


@pytest.mark.parametrize(("old", "new", "version"), [(A, B, "2.15.0"), (RELEASE, DEVELOP, "2.14.0")])
def test_runners_that_alternate_do_not_reopen_what_the_newer_build_fixed(story, old, new, version):
    for _ in range(4):
        story.sweep({"a": lacks("Foo")}, old)
        story.sweep({"a": PASS}, new)
    issue = story.issue("Foo")
    assert untouched(issue, "closed", 1)
    assert f"still fails on {version}" in issue.body
    assert f"still fails on {version}" in story.dashboard.body
    story.written()
    story.sweep({"a": lacks("Foo")}, old)
    assert story.written() == {story.dashboard.number}
    story.sweep({"a": lacks("Foo")}, build(16))
    assert issue.state == "open"


def test_the_note_goes_when_the_older_line_is_fixed_too(story):
    for outcome, built in ((lacks("Foo"), RELEASE), (PASS, DEVELOP), (lacks("Foo"), RELEASE)):
        story.sweep({"a": outcome}, built)
    story.sweep({"a": PASS}, build(14, version="2.14.1"))
    assert "still fails" not in story.issue("Foo").body + story.dashboard.body
    assert untouched(story.issue("Foo"), "closed", 1)


@pytest.mark.parametrize("rebuilt", [{"libraries": "other"}, {"rocm": "7.2"}, {"commit": "a" * 40, "libraries": "x"}])
@pytest.mark.parametrize("lose_ledger", [False, True])
def test_a_rebuild_keeps_its_commit_s_place(story, rebuilt, lose_ledger):
    story.sweep({"a": PASS}, A)
    story.sweep({"a": lacks("Foo")}, B)
    if lose_ledger:
        story.lose_ledger()
    story.sweep({"a": PASS}, A | rebuilt)
    assert story.issue("Foo").state == "open"


def test_a_commit_has_one_place_on_every_gpu(story):
    story.sweep({"x": PASS}, A)
    story.sweep({"a": lacks("Foo")}, B | {"arch": "gfx1100"})
    story.sweep({"a": PASS}, A | {"arch": "gfx1100"})
    assert story.issue("Foo").state == "open"


def test_a_rebuild_is_no_build_from_after_a_person_s_close(story):
    story.sweep({"a": lacks("Foo")}, A)
    story.github.close_issue(story.issue("Foo"))
    story.sweep({"a": lacks("Foo")}, A | {"libraries": "other"})
    assert story.issue("Foo").state == "closed"


def test_two_rebuilds_of_one_commit_that_disagree_are_flaky_and_stop_flapping(story):
    states = []
    for _ in range(4):
        story.sweep({"a": lacks("Foo")}, A)
        story.sweep({"a": PASS}, A | {"libraries": "other"})
        states.append(story.issue("Foo").state)
    assert states == ["closed", "open", "open", "open"]
    assert "flaky" in story.issue("Foo").flags


def reproducer(story, outcome):
    signature = story.signature(story.issue("Foo"))
    return {f"reproducer/{signature.id}": {**outcome, "revision": signature.reproducer.digest}}


@pytest.mark.parametrize("ran_on_develop", [True, False])
def test_a_reproducer_that_fails_on_the_release_does_not_reopen_what_develop_closed(story, ran_on_develop):
    story.sweep({"a": reduced(lacks("Foo"))}, RELEASE)
    story.sweep({"a": PASS, **(reproducer(story, PASS) if ran_on_develop else {})}, DEVELOP)
    story.sweep(reproducer(story, lacks("Foo")), RELEASE)
    assert untouched(story.issue("Foo"), "closed", 1)


def test_a_reproducer_that_passes_on_the_release_does_not_close_what_fails_on_develop(story):
    story.sweep({"a": reduced(lacks("Foo"))}, DEVELOP)
    story.sweep({"a": {**PASS, "digest": "second"}, **reproducer(story, lacks("Foo"))}, DEVELOP)
    story.sweep({"a": {**PASS, "digest": "second"}, **reproducer(story, PASS)}, RELEASE)
    assert untouched(story.issue("Foo"), "open", 0)


def test_a_crash_on_develop_only_is_a_regression_and_not_flaky(story):
    dashboards = []
    for _ in range(16):
        story.sweep({"a": PASS}, RELEASE)
        dashboards.append(story.dashboard.body)
        story.sweep({"a": crash("Conv")}, DEVELOP)
        dashboards.append(story.dashboard.body)
    issue = story.issue("Conv")
    assert issue.state == "open"
    assert issue.comments == []
    assert issue.flags == ["migraphx-triage", "regression"]
    assert "fails; passes on `2.14.0`" in issue.body
    assert not [text for text in dashboards if "Fixed" in text]
    assert not [text for text in dashboards[3:] if "Regressed" in text]
    rows = re.findall(r"\| gfx942 \| `(\S+) .*?`(.*?) \|.* \| (\S+%)", dashboards[-2])
    assert rows == [("2.15.0", "", "0.0%"), ("2.14.0", " (older)", "100.0%")]


def test_sweeps_of_an_older_build_retire_nothing(story):
    story.configure({"retire-sweeps": 2})
    story.sweep({"a": crash("Conv")}, DEVELOP)
    for _ in range(3):
        story.sweep({"a": PASS, "b": PASS}, RELEASE)
    assert untouched(story.issue("Conv"), "open", 0)


def test_a_defect_of_the_release_that_develop_masks_is_not_retired_while_it_shows(story):
    story.configure({"retire-sweeps": 2})
    for _ in range(4):
        story.sweep({"a": crash("Conv")}, RELEASE)
        story.sweep({"a": lacks("Foo")}, DEVELOP)
    assert [issue.state for issue in story.issues] == ["open", "open"]


def test_a_failure_that_only_an_older_build_has_is_shown_and_not_filed(story):
    story.sweep({"a": PASS}, DEVELOP)
    story.sweep({"a": lacks("Foo")}, RELEASE)
    assert story.issues == []
    assert "| `Unknown operator: Foo` | fails on 2.14.0 (`1414141414`) | 1 | `a` |" in story.dashboard.body
    story.sweep({"a": lacks("Foo")}, build(16))
    assert story.issue("Foo").flags == ["migraphx-triage", "regression"]


@pytest.mark.parametrize("newer", [skip("gated"), {**PASS, "stage": "parse"}, throw("x", blame="infrastructure")])
def test_a_newer_build_that_said_nothing_of_the_failure_does_not_hide_it(story, newer):
    story.sweep({"a": newer}, DEVELOP)
    story.sweep({"a": crash("Conv")}, RELEASE)
    assert story.issue("Conv").state == "open"


def test_a_release_that_finishes_last_does_not_make_develop_s_results_stale(story):
    story.sweep({"a": lacks("Foo")}, DEVELOP)
    develop = story.results({"a": PASS}, build(16))
    story.sweep({"a": lacks("Foo")}, RELEASE)
    story.publish(develop)
    assert story.issue("Foo").state == "closed"


def test_a_release_and_develop_that_share_a_list_are_both_counted(story):
    story.publish(
        *(story.results({"a": outcome}, b, sweep="s") for outcome, b in ((lacks("F"), RELEASE), (PASS, DEVELOP)))
    )
    assert story.issues == []
    assert re.findall(r"(\S+%)", story.dashboard.body) == ["100.0%", "0.0%"]


def test_many_cases_of_a_fixed_signature_read_its_sightings_once(story, monkeypatch):
    names = [f"m{index}" for index in range(200)]
    story.sweep(dict.fromkeys(names[:100], lacks("Foo")), RELEASE)
    story.sweep(dict.fromkeys(names[:100], PASS), DEVELOP)
    calls = []
    in_lane = evidence.in_lane
    monkeypatch.setattr(evidence, "in_lane", lambda *given: calls.append(given) or in_lane(*given))
    story.sweep(dict.fromkeys(names, lacks("Foo")), RELEASE)
    assert len(calls) <= 2
    assert "still fails on 2.14.0 (`1414141414`), an older build, in 200 cases" in story.issue("Foo").body
    assert untouched(story.issue("Foo"), "closed", 1)


def test_develop_s_first_sweep_counts_though_the_release_finished_later(story):
    story.sweep({"a": PASS}, RELEASE)
    develop = story.results({"a": lacks("Foo")}, DEVELOP)
    story.sweep({"a": PASS}, RELEASE)
    story.publish(develop)
    assert story.issue("Foo").flags == ["migraphx-triage", "regression"]
    assert "| `2.15.0 (1515151515)` |" in story.dashboard.body


def test_two_releases_of_rocm_that_disagree_on_each_night_s_commit_do_not_flap(story):
    for night in range(5):
        for outcome, rocm in ((PASS, "7.0"), (lacks("Foo"), "6.4")):
            story.sweep({"a": outcome}, build(15, f"{night}c" * 5, rocm=rocm))
    assert story.issue("Foo").state == "open"
    assert len(story.issue("Foo").comments) == 2


def test_an_older_build_does_not_reopen_what_a_person_closed(story):
    story.sweep({"a": lacks("Foo")}, DEVELOP)
    story.github.close_issue(story.issue("Foo"))
    story.sweep({"a": lacks("Foo"), "z": lacks("Foo")}, RELEASE)
    assert story.issue("Foo").state == "closed"


def test_in_one_publish_the_release_does_not_take_develop_s_row(story):
    story.publish(story.results({"a": PASS}, DEVELOP), story.results({"a": lacks("Foo")}, RELEASE))
    assert re.findall(r"\S+%", story.dashboard.body) == ["100.0%", "0.0%"]
    assert "`2.14.0 (1414141414)` (older)" in story.dashboard.body
