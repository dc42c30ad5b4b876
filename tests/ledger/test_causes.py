"""Issues that were filed by operator or by message carry on when causes are found."""

import json

import pytest

from tests.rigs.story import PASS, build, crash, fail, reduced, said, throw, wrong

PERMUTATION = "Permutation has wrong number of axes"


def with_lines(outcome, *lines):
    return {**outcome, "text": "\n".join([outcome["text"].rstrip(), *(f"migraphx-triage: {line}" for line in lines)])}


def triggered(operator, trigger, outer=None):
    start = with_lines(wrong(outer), f"operator at fault: {operator}") if outer else wrong(operator)
    return {**with_lines(start, f"trigger: wrong values, with {trigger}"), "how": "wrong values"}


def titles(story, state="open"):
    return {issue.number: issue.title for issue in story.issues if issue.state == state}


def reproducer_run(story, words, outcome):
    (signature,) = [signature for signature in story.ledger.live() if words in signature.title]
    return {f"reproducer/{signature.id}": {**outcome, "revision": signature.reproducer.digest}}


@pytest.mark.parametrize("runs_reproducer", [True, False])
def test_an_issue_keeps_the_trigger_of_its_reproducer_and_other_cases_move(story, runs_reproducer):
    story.sweep({"a": wrong("Cast"), "b": reduced(wrong("Cast")), "c": wrong("Cast")})
    night = {"a": triggered("Cast", "NaN"), "b": triggered("Cast", "infinity"), "c": triggered("Cast", "NaN")}
    if runs_reproducer:
        night = reproducer_run(story, "Cast", night.pop("b")) | night
    results = story.results(night, build(15))
    story.publish(results)
    assert titles(story) == {1: "Cast: wrong values with infinity", 3: "Cast: wrong values with NaN"}
    (comment,) = said(story.issue("infinity"))
    assert "a move is not a fix" in comment
    assert comment.count("| #3 |") == 2
    assert "Also worded" not in story.issue("infinity").body
    assert "fails differently" not in story.dashboard.body
    assert story.issue("NaN").body.count("| fails: `wrong values`") == 2
    story.publish(results)
    story.sweep(night, build(16))
    assert len(said(story.issue("infinity"))) == 1


def test_issues_that_prove_to_be_one_are_joined_in_the_older(story):
    story.sweep({"like": reduced(wrong("CastLike"))})
    story.sweep({"like": reduced(wrong("CastLike")), "cast": reduced(wrong("Cast"))})
    story.sweep({"like": triggered("Cast", "infinity", "CastLike"), "cast": triggered("Cast", "infinity")}, build(15))
    assert titles(story) == {1: "Cast: wrong values with infinity"}
    (joined,) = [issue for issue in story.issues if issue.state == "closed"]
    assert joined.reason == "not_planned"
    assert "Duplicate of #1" in said(joined)[0]
    assert "Blocks 2 models" in story.issue("infinity").body


def test_a_case_whose_trigger_is_not_found_in_time_stays_where_it_was(story):
    story.sweep({"a": triggered("Cast", "NaN"), "b": triggered("Cast", "infinity")})
    before = titles(story)
    story.sweep({"a": wrong("Cast"), "b": crash(), "new": wrong("Cast")}, build(15))
    assert titles(story) == before
    assert [said(issue) for issue in story.issues] == [[], []]
    story.sweep({"a": triggered("Cast", "NaN"), "b": PASS, "new": triggered("Cast", "NaN")}, build(16))
    assert list(titles(story).values()) == ["Cast: wrong values with NaN"]
    assert len(story.issues) == 2
    assert "Blocks 2 models" in story.issue("NaN").body


def test_a_fix_of_one_trigger_closes_its_issue_alone(story):
    story.sweep({"a": triggered("MaxPool", "ceil_mode=1"), "b": triggered("MaxPool", "the Indices output")})
    story.sweep({"a": PASS, "b": triggered("MaxPool", "the Indices output")}, build(15))
    assert story.issue("ceil_mode").state == "closed"
    assert story.issue("Indices").state == "open"


def test_a_fixed_issue_reopens_when_its_case_returns_with_a_trigger(story):
    story.sweep({"a": wrong("Cast")})
    story.sweep({"a": PASS}, build(15))
    story.sweep({"a": triggered("Cast", "NaN")}, build(16))
    assert titles(story) == {1: "Cast: wrong values with NaN"}


def test_a_title_takes_in_each_symptom_and_operator_for_good(story):
    crashed = with_lines(crash("ReduceL1"), "trigger: crash, with negative axes")
    story.sweep({"a": triggered("ReduceSum", "negative axes"), "b": crashed})
    story.sweep({"a": triggered("ReduceSum", "negative axes"), "b": triggered("ReduceL1", "negative axes")}, build(15))
    assert titles(story) == {1: "ReduceL1 and ReduceSum: wrong output or crash with negative axes"}


def test_a_helper_s_message_from_an_unrelated_operator_is_another_defect(story):
    def called_by(operator):
        return with_lines(throw(PERMUTATION), f"operator at fault: {operator}")

    story.sweep({"a": reduced(throw(PERMUTATION)), "b": throw(PERMUTATION), "c": throw(PERMUTATION)})
    losses = {"a": called_by("SoftmaxCrossEntropyLoss"), "b": called_by("NegativeLogLikelihoodLoss")}
    story.sweep({**losses, "c": called_by("Einsum")}, build(15))
    assert titles(story) == {
        1: f"NegativeLogLikelihoodLoss and SoftmaxCrossEntropyLoss: {PERMUTATION}",
        3: f"Einsum: {PERMUTATION}",
    }


def test_one_pass_alone_joins_nothing_and_its_own_message_does(story):
    def by_pass(outcome, pattern):
        return with_lines(outcome, f"pass at fault: simplify_algebra, in {pattern}")

    own = fail("src/simplify_algebra.cpp:9: apply: Slices of a concat must not overlap", "compile")
    story.sweep({
        "a": by_pass(wrong("Sub"), "Concat Sub"),
        "b": by_pass(throw("Shapes do not match", "compile"), "Concat Sub"),
        "c": by_pass(wrong("Mul"), "Slice Mul"),
        "d": by_pass(own, "Concat Slice"),
        "e": by_pass(own, "Concat Split"),
    })  # fmt: skip
    assert sorted(sorted(case.model for case in signature.sightings) for signature in story.ledger.live()) == [
        ["a", "b"],
        ["c"],
        ["d", "e"],
    ]


def test_messages_that_hide_one_missing_operator_become_one_issue_which_a_person_s_is_adopted_for(story):
    messages = {"a": "RotaryEmbedding: Wrong number of inputs", "b": "RotaryEmbedding: num_heads must be set"}
    cause = "cause: `RotaryEmbedding` of the ONNX standard is not implemented, and is parsed as `com.microsoft.Other`"
    story.sweep({name: throw(message) for name, message in messages.items()})
    story.sweep({name: with_lines(throw(message), cause) for name, message in messages.items()}, build(15))
    assert [title[:60] for title in titles(story).values()] == [cause.replace("`", "")[7:67]]

    error = throw("Attention: num_heads attribute required")
    theirs = story.github.file("Attention fails", f"```\n{error['text']}\n```", "stranger")
    story.sweep({"c": with_lines(error, cause.replace("RotaryEmbedding", "Attention"))}, build(16))
    assert len(story.issues) == 2
    assert len(said(theirs)) == 1


def test_diff_takes_a_failure_with_its_cause_for_the_same_one_without(story, triage):
    old = story.results({"a": wrong("Cast"), "b": triggered("Cast", "NaN")})
    new = story.results({"a": triggered("Cast", "NaN"), "b": triggered("Cast", "infinity")})
    rows = [json.loads(line) for line in triage("diff", old, new, "--json").splitlines()]
    assert [(row["model"], row["change"]) for row in rows] == [("b", "fails differently")]


def test_an_issue_carries_on_when_its_pass_gets_another_name(story):
    def by_pass(name):
        return with_lines(triggered("MaxPool", "dilations"), f"pass at fault: {name}, in MaxPool")

    story.sweep({"a": by_pass("rewrite_pooling"), "b": by_pass("rewrite_pooling")})
    story.sweep({"a": by_pass("our_name"), "b": by_pass("our_name")}, build(15))
    assert titles(story) == {1: "our_name breaks MaxPool: wrong values"}
    assert story.issue("our_name").body.count("fails: `wrong values`, with `dilations`") == 2
