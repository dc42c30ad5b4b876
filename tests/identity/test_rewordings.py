"""A defect keeps its issue when its error is reworded, and only then."""

import json

import pytest

from tests.rigs.story import PASS, build, cut_short, diagnosed, lacks, said, throw, with_trigger

POLICY = throw("PARSE_RESIZE: keep_aspect_ratio_policy is not supported")
LARGER = throw("PARSE_RESIZE: only `stretch` can keep the ratio, and this asks for `not_larger`")
SMALLER = throw("PARSE_RESIZE: only `stretch` can keep the ratio, and this asks for `not_smaller`")
EMPTY = throw("A literal holds no elements")


@pytest.fixture
def issue(story):
    story.sweep({"a": diagnosed(POLICY, "Resize"), "b": POLICY, "good": PASS})
    return story.issues[0]


@pytest.mark.parametrize("run", [LARGER, diagnosed(LARGER, "Resize")], ids=["stage alone", "same node"])
def test_the_issue_takes_today_s_words_and_the_cases_other_wordings(story, issue, run):
    story.sweep(story.stored(issue, run) | {"a": LARGER, "b": SMALLER, "good": PASS}, build(15))
    assert story.issues == [issue]
    assert "not_larger" in issue.title
    assert "used to fail in the same place with `Resize: keep_aspect_ratio_policy" in issue.body
    assert "Blocks 2 models" in issue.body
    assert "No case changed" in story.dashboard.body


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_an_issue_closed_as_not_planned_stays_so(story, issue, lose_ledger):
    story.github.close_issue(issue, "not_planned")
    story.sweep(story.stored(issue, LARGER) | {"a": LARGER, "b": SMALLER}, build(15))
    if lose_ledger:
        story.lose_ledger()
    story.sweep({"a": LARGER, "b": SMALLER}, build(16))
    assert story.states == ["closed"]
    assert issue.reason == "not_planned"
    assert "not_larger" in issue.body


def test_a_rewording_that_is_taken_back_is_followed_back(story, issue):
    story.sweep(story.stored(issue, LARGER) | {"a": LARGER, "b": LARGER}, build(15))
    story.sweep(story.stored(issue, POLICY) | {"a": POLICY, "b": POLICY}, build(16))
    assert story.issues == [issue]
    assert "keep_aspect_ratio_policy" in issue.title


def test_a_case_that_runs_a_night_later_still_follows(story, issue):
    story.sweep(story.stored(issue, LARGER) | {"a": LARGER}, build(15))
    story.sweep(story.stored(issue, LARGER) | {"b": SMALLER}, build(16))
    assert story.issues == [issue]


@pytest.mark.parametrize(
    "run",
    [
        diagnosed(EMPTY, "Identity"),
        EMPTY | {"stage": "compile"},
        EMPTY | {"cut_short": False},
        cut_short(diagnosed(EMPTY, "Resize")),
        lacks("Resize"),
    ],
    ids=["another node", "another stage", "no node found", "cut short", "a missing operator"],
)
def test_another_place_is_another_defect(story, issue, run):
    story.sweep(story.stored(issue, run), build(15))
    assert len(story.signature(issue).samples) == 1
    assert "keep_aspect_ratio_policy" in issue.title


def test_a_run_on_an_older_build_rewords_nothing(story, issue):
    story.sweep(story.stored(issue, LARGER) | {"a": LARGER}, build(13))
    assert story.issues == [issue]
    assert "keep_aspect_ratio_policy" in issue.title


def test_an_error_that_also_breaks_what_passed_only_hides_the_defect(story, issue):
    night = {"a": EMPTY, "b": EMPTY, "good": diagnosed(EMPTY, "Resize")}
    story.sweep(story.stored(issue, EMPTY) | night, build(15))
    _, regression = story.issues
    story.sweep(story.stored(issue, EMPTY) | story.stored(regression, EMPTY) | night, build(16))
    assert story.states == ["open", "open"]
    assert "keep_aspect_ratio_policy" in issue.title
    fixed = story.stored(issue, POLICY) | story.stored(regression, PASS) | {"a": POLICY, "b": POLICY, "good": PASS}
    story.sweep(fixed, build(17))
    assert story.states == ["open", "closed"]


@pytest.mark.parametrize(("missing", "states"), [(["Foo"], ["open"]), ([], ["closed", "open"])])
def test_a_missing_operator_is_reworded_only_while_it_is_missing(story, missing, states):
    story.sweep({"a": diagnosed(lacks("Foo", missing_operators=["Foo"]), "Foo")})
    now = throw("The parser cannot take this Foo", missing_operators=missing)
    story.sweep(story.stored(story.issues[0], now) | {"a": now}, build(15))
    assert story.states == states


def test_an_issue_closes_when_its_reproducer_passes_and_another_defect_stops_the_rest(story):
    infinity = with_trigger("Cast", "infinity")
    story.sweep({"a": infinity, "b": infinity})
    (issue,) = story.issues
    story.sweep({"a": PASS, "b": EMPTY}, build(15))
    assert issue.state == "open"
    story.sweep(story.stored(issue, PASS) | {"a": PASS, "b": EMPTY}, build(16))
    assert story.states == ["closed", "open"]
    assert "Another defect now stops 1 case earlier" in said(issue)[-1]
    assert f"stopped earlier by another defect: #{story.issues[1].number}" in issue.body


def test_a_size_that_is_now_found_moves_no_case(story):
    story.sweep({"a": with_trigger("Abs"), "b": with_trigger("Abs")})
    night = {"a": with_trigger("Abs"), "b": with_trigger("Abs", "an empty tensor")}
    story.sweep(story.stored(story.issues[0], night["a"]) | night, build(15))
    assert story.states == ["open"]
    assert "Blocks 2 models" in story.issues[0].body


def test_diff_takes_the_reproducer_s_word(story, triage):
    old = story.results({"a": diagnosed(POLICY, "Resize"), "b": POLICY, "c": lacks("Foo")})
    story.publish(old)
    new = story.results(story.stored(story.issue("Resize"), LARGER) | {"a": LARGER, "b": LARGER, "c": EMPTY})
    rows = [json.loads(line) for line in triage("diff", old, new, "--json").splitlines()]
    assert [(row["model"], row["change"]) for row in rows] == [("c", "fails differently")]
    assert "2 cases changed only in words" in triage("diff", old, new)


def test_a_later_shard_that_shows_another_defect_takes_the_rewording_back(story, issue):
    story.github.close_issue(issue, "not_planned")
    story.sweep(story.stored(issue, EMPTY) | {"a": EMPTY}, build(15))
    story.sweep({"good": EMPTY}, build(15))
    assert story.states == ["closed", "open"]
    assert "keep_aspect_ratio_policy" in issue.title
    assert "regression" in story.issues[1].labels


def test_a_gpu_that_stays_on_the_old_build_does_not_bring_the_old_words_back(story, issue):
    for minor in (15, 16):
        story.sweep(story.stored(issue, LARGER) | {"a": LARGER}, build(minor))
        story.sweep(story.stored(issue, POLICY) | {"a": POLICY}, build(14, arch="gfx1100"))
        assert "not_larger" in issue.title


def test_a_decision_holds_if_a_model_gave_the_new_words_before_the_reproducer(story, issue):
    story.github.close_issue(issue, "not_planned")
    story.sweep({"a": diagnosed(LARGER, "Resize")}, build(15))
    story.sweep(story.stored(issue, LARGER) | story.stored(story.issues[1], LARGER) | {"a": LARGER}, build(15))
    assert story.states == ["closed", "closed"]


@pytest.mark.parametrize(("is_same_reproducer", "states"), [(True, ["open"]), (False, ["open", "open"])])
def test_after_a_lost_ledger_the_same_reproducer_cut_anew_decides(story, issue, is_same_reproducer, states):
    story.lose_ledger()
    files = diagnosed(POLICY if is_same_reproducer else LARGER, "Resize")["files"]
    story.sweep({"a": diagnosed(LARGER, "Resize") | {"files": files}}, build(15))
    assert story.states == states
