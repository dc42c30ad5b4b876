"""A failure whose cause is not known yet opens, reopens and ends nothing by itself."""

import pytest

from tests.rigs.story import PASS, build, crash, cut_short, diagnosed, said, throw, with_pass, with_trigger, wrong

SLICE = throw("Broadcast axis of the slice is out of range for the weights", "compile")
BY_PASS = with_pass(SLICE, "simplify_algebra", "Slice Mul Conv")
GROUP = with_trigger("Conv", "group")


def unsaid(outcome):
    """As an earlier release wrote a diagnosis that ran out of time."""
    return {key: value for key, value in outcome.items() if key != "cut_short"}


both_writers = pytest.mark.parametrize("unfinished", [cut_short, unsaid])


@both_writers
@pytest.mark.parametrize(("model", "was_refined"), [("a", True), ("b", True), ("b", False)])
def test_it_reopens_no_fixed_issue(story, unfinished, model, was_refined):
    coarse = diagnosed(wrong("Conv"), "Conv")
    story.sweep({"a": unsaid(coarse), "b": PASS})
    story.sweep({"a": GROUP if was_refined else unsaid(coarse)}, build(15))
    story.sweep({"a": PASS}, build(16))
    story.sweep({model: unfinished(coarse)}, build(17))
    assert story.states == ["closed"]
    story.sweep({model: with_trigger("Conv", "auto_pad=SAME")}, build(18))
    assert story.states == ["closed", "open"]
    assert "regression" not in story.issues[0].labels


def test_the_cause_once_found_reopens_its_own_issue(story):
    story.sweep({"a": GROUP})
    story.sweep({"a": PASS}, build(15))
    story.sweep({"a": cut_short(wrong("Conv"))}, build(16))
    story.sweep({"a": GROUP}, build(17))
    assert story.states == ["open"]


@pytest.mark.parametrize("failure", [cut_short(wrong("Conv")), crash()], ids=["no trigger", "no operator"])
def test_a_failure_that_stays_unexplained_is_filed_and_reopened_after_its_wait(story, failure):
    states = []
    for minor, (model, outcome) in enumerate([("a", failure)] * 3 + [("a", PASS)] + [("b", failure)] * 3):
        story.sweep({model: outcome}, build(10 + minor))
        states.append(" ".join(story.states))
    assert states == ["", "", "open", "closed", "closed", "closed", "open"]


@both_writers
@pytest.mark.parametrize("rules", [[], [{"pattern": "weights", "replace": "operands"}]], ids=["", "a new rule"])
def test_it_files_no_duplicate(story, unfinished, rules):
    story.sweep({"a": BY_PASS, "b": BY_PASS})
    story.configure(rules=rules)
    story.sweep(dict.fromkeys(("a", "new"), unfinished(diagnosed(SLICE, "Conv"))), build(15))
    assert story.states == ["open"]
    story.sweep({"a": BY_PASS, "new": BY_PASS}, build(16))
    assert story.states == ["open"]
    assert "Blocks 3 models" in story.issues[0].body


def test_a_finished_diagnosis_that_finds_no_pass_is_filed_at_once(story):
    story.sweep({"a": BY_PASS})
    story.sweep({"b": diagnosed(SLICE, "Gemm")}, build(15))
    assert story.states == ["open", "open"]


@both_writers
def test_it_ends_no_adoption(story, unfinished):
    theirs = story.github.file("Fails", f"```\n{SLICE['text']}\n```", "stranger")
    story.sweep({"a": BY_PASS})
    story.sweep({"a": BY_PASS, "new": unfinished(diagnosed(SLICE, "Conv"))}, build(15))
    assert story.issues == []
    assert "| `a` |" in said(theirs)[0]


def test_it_does_not_overrule_a_person_who_closed_the_issue_as_fixed(story):
    story.sweep({"a": GROUP})
    story.github.wait(hours=1)
    story.github.close_issue(story.issues[0])
    story.github.wait(hours=1)
    story.sweep({"a": cut_short(wrong("Conv"))}, build(15))
    assert story.states == ["closed"]
    story.sweep({"a": GROUP}, build(16))
    assert story.states == ["open"]
