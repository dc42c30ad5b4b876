"""One regression is one issue, and the baseline says whether it is a regression at all."""

import pytest

from bot.core.records.tried import Culprit
from tests.rigs.story import PASS, build, diagnosed, said, throw, with_trigger

EMPTY = "an empty tensor"
OPERATORS = ("Abs", "Exp", "MatMul", "Transpose", "Where")
BROKEN = {name: with_trigger(name, EMPTY, how="crash" if name == "MatMul" else "wrong shape") for name in OPERATORS}
CUBIC = with_trigger("Resize", "mode=cubic")


def on_baseline(outcome, observation, minor=13):
    return outcome | {"baseline": {"build": build(minor), "observation": observation}}


@pytest.fixture
def group(story):
    story.sweep(dict.fromkeys((*OPERATORS, "late"), PASS))
    story.sweep(BROKEN, build(15))
    (issue,) = story.issues
    return issue


def test_new_failures_with_one_unusual_trigger_are_one_issue(story, group):
    assert group.title == "Empty tensors: wrong shape or crash in Abs, Exp, MatMul and 2 more"
    assert "regression" in group.labels
    assert "fails: `crash` in `MatMul`" in group.body


def test_an_error_with_that_trigger_belongs_to_it_too(story):
    story.sweep({"a": PASS, "b": PASS})
    error = diagnosed(throw("gather: the axis is out of range"), "Gather", trigger=[EMPTY])
    story.sweep({"a": BROKEN["Abs"], "b": error}, build(15))
    assert [issue.title for issue in story.issues] == ["Empty tensors: wrong shape or error in Abs and Gather"]


@pytest.mark.parametrize(
    ("triggers", "passed_before"),
    [(("negative axes", "negative axes"), True), ((EMPTY, "NaN"), True), ((EMPTY, EMPTY), False)],
    ids=["a common trigger", "two triggers", "no earlier build"],
)
def test_anything_less_is_two_issues(story, triggers, passed_before):
    if passed_before:
        story.sweep({"a": PASS, "b": PASS})
    story.sweep({"a": with_trigger("Abs", triggers[0]), "b": with_trigger("Exp", triggers[1])}, build(15))
    assert story.states == ["open", "open"]


def test_a_failure_that_comes_with_a_later_build_is_another_issue(story, group):
    story.sweep({"late": PASS}, build(15))
    story.sweep({"late": with_trigger("Neg", EMPTY)}, build(16))
    assert story.states == ["open", "open"]


def test_another_shard_or_gpu_of_the_same_commit_joins_it(story, group):
    story.sweep({"late": with_trigger("Neg", EMPTY)}, build(15, arch="gfx1100"))
    assert story.issues == [group]
    assert group.title.endswith("and 3 more")


def test_a_partial_fix_shows_by_row_and_the_last_one_closes_it(story, group):
    fixed = dict.fromkeys(OPERATORS[:-1], PASS)
    story.sweep(story.stored(group, PASS) | fixed | {"Where": throw("Something else")}, build(16))
    assert group.state == "open"
    assert group.body.count("| passes |") == 4
    story.sweep({"Where": PASS}, build(17))
    assert group.state == "closed"


@pytest.mark.parametrize("model", ["Abs", "Where"])
def test_split_parts_any_member_for_good(story, group, ask, model):
    ask(group, f"/split {model}")
    story.publish("no-results", "--cases", "cases.json")
    story.lose_ledger()
    story.sweep(BROKEN, build(16))
    _, own = story.issues
    assert own.title == f"{model}: wrong shape with an empty tensor"
    assert f"#{own.number}" in said(group)[0]
    assert "Blocks 4 models" in group.body
    assert group.title.endswith("and 1 more")


def test_regressions_that_bisect_to_one_commit_are_one_issue(story, ask, tmp_path):
    story.configure(build={"command": "true"})
    story.sweep({"a": PASS, "b": PASS})
    story.sweep({"a": CUBIC, "b": with_trigger("Conv", "group")}, build(15))
    ledger = story.ledger
    first, second = sorted(ledger.live(), key=lambda signature: signature.issue)
    first.culprit = Culprit(good="a", bad="b", commit="c" * 40)
    story.store(ledger)
    comment = ask(story.issues[1], "/bisect", may_build=True)["request"]["comment"]
    culprit = f'{{"good": "a", "bad": "b", "commit": "{"c" * 40}"}}'
    (tmp_path / "built").mkdir()
    (tmp_path / "built/tried.json").write_text(
        f'{{"format": 1, "comment": {comment}, "culprits": {{"{second.id}": {culprit}}}}}'
    )
    story.publish("built", "--cases", "cases.json")
    assert story.states == ["open", "closed"]
    assert story.issues[0].title == "Commit cccccccccccc: wrong values in Conv and Resize"


def test_a_generated_model_that_passes_on_the_baseline_is_a_regression_that_can_be_bisected(story, ask):
    story.configure(build={"command": "true"})
    story.sweep({"fuzz/1": on_baseline(CUBIC, "passes")})
    (issue,) = story.issues
    story.sweep(story.stored(issue, CUBIC), build(15))
    assert "regression" in issue.labels
    assert "The reproducer passes on the baseline, `MIGraphX 2.13.0" in issue.body
    (search,) = ask(issue, "/bisect", may_build=True)["request"]["searches"]
    assert (search["good"], search["bad"]) == (build(13)["commit"], build(14)["commit"])


def test_a_reproducer_that_fails_on_the_baseline_is_an_old_defect_in_all_its_cases(story):
    story.sweep({"a": PASS, "b": PASS})
    story.sweep({"a": on_baseline(CUBIC, "fails"), "b": CUBIC}, build(15))
    story.sweep({"a": CUBIC, "b": CUBIC}, build(16))
    (issue,) = story.issues
    assert "regression" not in issue.labels
    assert "An old defect that a change uncovered" in issue.body
    assert "Regression" not in issue.body


def test_a_baseline_that_has_the_regression_too_takes_nothing_back(story):
    story.sweep({"a": PASS})
    story.sweep({"a": CUBIC}, build(15))
    (issue,) = story.issues
    story.sweep(story.stored(issue, on_baseline(CUBIC, "fails", 16)) | {"a": CUBIC, "b": CUBIC}, build(17))
    assert "**Regression.**" in issue.body
    assert "old defect" not in issue.body


def test_another_failure_on_the_baseline_shows_nothing(story):
    story.sweep({"a": on_baseline(CUBIC, "fails otherwise")})
    (issue,) = story.issues
    assert "regression" not in issue.labels
    assert "does not show whether this defect is new" in issue.body


def test_no_issue_says_that_it_passed_on_the_build_on_which_it_was_first_seen(story):
    story.sweep({"a": CUBIC, "b": PASS})
    story.sweep({"a": CUBIC, "b": CUBIC}, build(15))
    (issue,) = story.issues
    assert "First seen on `MIGraphX 2.14.0" in issue.body
    assert "passed on" not in issue.body
    assert "`b` newly fails on `MIGraphX 2.15.0" in issue.body


def test_an_issue_from_before_the_baseline_was_named_is_not_called_uncovered(story):
    story.sweep({"a": CUBIC})
    (issue,) = story.issues
    story.sweep(story.stored(issue, on_baseline(CUBIC, "fails", 14)) | {"a": CUBIC}, build(15))
    assert "The reproducer fails on the baseline" in issue.body
    assert "uncovered" not in issue.body


def test_a_regression_says_if_the_variables_changed_with_the_build(story):
    story.sweep({"a": PASS})
    story.sweep({"a": CUBIC | {"environment": {"MIGRAPHX_ENABLE_NHWC": "1"}}}, build(15))
    assert "the build may not be the reason" in story.issues[0].body
