"""A pass under other steering variables is no fix, and no flakiness."""

import json

import pytest

from tests.rigs.story import PASS, build, with_pass, wrong

PADDED = with_pass(wrong("Conv"), "eliminate_pad", "Pad Conv")
WORKAROUND = {"environment": {"MIGRAPHX_DISABLE_PASSES": "eliminate_pad"}}
OTHER = {"environment": {"MIGRAPHX_DISABLE_MLIR": "1"}}


@pytest.mark.parametrize("minor", [14, 15])
@pytest.mark.parametrize(("failed_with", "passed_with"), [({}, WORKAROUND), ({}, OTHER), (OTHER, {})])
def test_the_issue_stays_open_and_gets_no_label(story, failed_with, passed_with, minor):
    story.sweep({"a": PADDED | failed_with})
    (issue,) = story.issues
    labels = list(issue.labels)
    story.sweep(story.stored(issue, PASS | passed_with) | {"a": PASS | passed_with}, build(minor))
    assert issue.state == "open"
    assert "passes with other variables, which is no fix" in issue.body
    assert "No case changed" in story.dashboard.body
    story.sweep(story.stored(issue, PADDED | failed_with) | {"a": PADDED | failed_with}, build(minor))
    assert issue.labels == labels
    assert "other variables" not in issue.body


@pytest.mark.parametrize(("variables", "state"), [(WORKAROUND, "open"), (OTHER, "closed")])
def test_its_own_workaround_never_retires_it(story, variables, state):
    story.configure({"retire-sweeps": 2})
    story.sweep({"a": PADDED})
    for minor in range(15, 19):
        story.sweep({"a": PASS | variables, "b": PASS | variables}, build(minor))
    assert story.states == [state]
    assert story.issues[0].reason != "completed"


def test_a_pass_counts_under_any_variables_with_which_it_failed(story):
    story.sweep({"a": PADDED})
    story.sweep({"a": PADDED | OTHER}, build(15))
    story.sweep({"a": PASS}, build(16))
    assert story.states == ["closed"]


def test_places_and_logging_steer_nothing(story):
    story.sweep({"a": PADDED | {"environment": {"ROCM_PATH": "/opt/rocm-7"}}})
    story.sweep({"a": PASS | {"environment": {"ROCM_PATH": "/opt/rocm-8", "MIGRAPHX_TRACE_EVAL": "1"}}}, build(15))
    assert story.states == ["closed"]


def test_numpy_s_variables_in_a_stored_failure_steer_nothing(story):
    story.sweep({"a": PADDED | {"environment": {"OPENBLAS_CORETYPE": "Haswell"}}})
    story.sweep({"a": PASS}, build(15))
    assert story.states == ["closed"]


def test_taking_a_workaround_away_is_no_regression(story):
    story.sweep({"a": PASS | WORKAROUND})
    story.sweep({"a": PADDED}, build(15))
    assert "regression" not in story.issues[0].labels


def test_diff_calls_it_no_fix(story, triage):
    printed = triage("diff", story.results({"a": PADDED}), story.results({"a": PASS | WORKAROUND}), "--json")
    assert json.loads(printed)["change"] == "changed, and now passes"
