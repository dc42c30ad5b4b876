"""Questions that several commands ask, and that must get the same answer in all of them."""

import json
import re
from pathlib import Path

import pytest

from bot.core.names import kind_of_model
from bot.core.patterns import matches
from bot.core.records.results import Diagnosis
from bot.ledger.store.state import FolderState
from bot.results.folder import Folder
from tests.rigs import models
from tests.rigs.story import PASS, build, lacks, reduced, wrong

A = "org/a/model.onnx"
B = "org/b/model.onnx"


@pytest.mark.parametrize(
    ("source", "kind"),
    [
        ("hf:org/a/model.onnx", "real"),
        ("reproducer/model.onnx", "real"),
        ("onnx-ops/model.onnx", "real"),
        ("./fuzz:1", "real"),
        ("fuzz", "real"),
        ("onnx-ops:test_abs", "operator test"),
        ("onnx-ops-frozen:test_abs", "operator test"),
        ("fuzz:1@7", "generated"),
        ("reproducer:0123456789ab", "reproducer"),
    ],
)
def test_the_source_says_the_kind_of_a_model(source, kind):
    assert kind_of_model(source) == kind


@pytest.mark.parametrize("folder", ["reproducer", "onnx-ops", "fuzz"])
def test_a_failing_model_is_filed_as_a_model_whatever_its_folder_is_named(triage, migraphx, folder):
    models.save(f"{folder}/model.onnx", "(float[2,2] x) => (float y) { y = Det(x) }")
    triage("run", f"./{folder}", "--backend", "migraphx-ref", "--out", "out")
    assert "**Blocks 1 model**" in Path("out/issues/1.md").read_text()


@pytest.mark.parametrize(
    "other",
    [
        {"digest": "other"},
        {"inputs_digest": "other"},
        {"digest": "", "revision": "b" * 40},
        {"inputs_digest": "", "inputs": [{"name": "x", "shape": [2]}]},
    ],
)
def test_a_changed_case_is_neither_a_regression_nor_a_fix_anywhere(story, triage, other):
    usual = {key: "" for key, value in other.items() if not value} | {"inputs": [{"name": "x", "shape": [1]}]}
    old = story.results({A: PASS | usual, B: lacks("Bar") | usual}, build(14))
    new = story.results({A: lacks("Foo") | usual | other, B: PASS | usual | other}, build(15))
    story.publish(old)
    story.publish(new, "--fail-on-regression")
    assert "the model or its inputs changed" in story.issue("Bar").body
    assert "regression" not in story.issue("Foo").labels
    changes = re.findall(r"(?m)^- (.+) \((\d+)\):", story.dashboard.body)
    assert changes == [("Changed, and now fails", "1"), ("Changed, and now passes", "1")]
    rows = [json.loads(line) for line in triage("diff", old, new, "--json").splitlines()]
    assert [row["change"] for row in rows] == ["changed, and now fails", "changed, and now passes"]
    assert "0 unlocked, and 0 newly failing" in triage("report", "--since", "7d", "--state", story.state)


def test_a_new_diagnosis_reaches_the_issue(story):
    story.sweep({A: lacks("Foo")})
    story.sweep({A: reduced(lacks("Foo")) | {"files": {}}})
    assert "The node at fault" in story.issue("Foo").body


def test_a_later_finding_about_the_reproducer_reaches_the_issue(story):
    first = reduced(wrong("Foo"))
    story.sweep({A: first})
    story.sweep({A: first | {"diagnosis": first["diagnosis"] | {"cause": {"on_ref": "fails"}}}})
    assert "fails on MIGraphX's reference target too" in story.issue("Foo").body
    assert "--target ref" in story.issue("Foo").body


def test_a_reproducer_is_linked_whatever_the_folder_of_issues_is_named(story, triage):
    triage("publish", story.results({A: reduced(wrong("Foo"))}), "--issues-dir", "issues")
    assert "[A reproducer](" in Path("issues/1.md").read_text()


def test_another_model_that_needs_the_operator_reaches_the_issue(story):
    story.sweep({A: lacks("Foo", missing_operators=["Foo"])})
    story.sweep({A: lacks("Foo", missing_operators=["Foo"]), B: lacks("Bar", missing_operators=["Bar", "Foo"])})
    assert f"It is also needed by `{B}`" in story.issue("Foo").body


def test_three_nights_published_at_once_are_stored_as_if_each_came_in_its_turn(story, triage):
    outcomes = [{A: lacks("Foo"), B: PASS}, {A: lacks("Foo"), B: lacks("Bar")}, {A: PASS, B: lacks("Bar")}]
    nights = [story.results(night, build(14, commit=str(number) * 10)) for number, night in enumerate(outcomes)]
    for night in nights:
        story.publish(night)
    one_by_one = story.ledger
    triage("publish", *nights, "--issues-dir", "at-once")
    at_once = FolderState(Path("at-once/.state")).load()
    assert not any(count.behind for sweep in at_once.sweeps for count in sweep.runs[0].counts)
    assert [sweep.runs for sweep in at_once.sweeps] == [sweep.runs for sweep in one_by_one.sweeps]


@pytest.mark.parametrize("pattern", ["test_abs", "abs", "onnx-ops:ab*", "onnx-ops/test_abs", "TEST_ABS_cpu"])
def test_a_pattern_means_the_same_in_every_setting(story, pattern):
    story.configure(**{"expected-failures": [pattern]})
    story.sweep({"onnx-ops/test_abs": lacks("Abs")})
    assert not story.issues
    story.configure(exclude=[pattern])
    story.sweep({A: PASS})
    (signature,) = story.ledger.live()
    assert [sighting.detail for sighting in signature.sightings.values()] == ["excluded"]


def test_a_name_with_brackets_matches_itself():
    assert matches("models/a[1].onnx", ["models/a[1].onnx"])


def test_a_pattern_that_matches_nothing_is_named(triage):
    models.save("models/a.onnx", "(float[2] x) => (float[2] y) { y = Abs(x) }")
    settings = {"exclude": ["models/b*"], "expected-failures": ["models/a*"]}
    printed = triage("select", "models", "--out", "cases.json", settings=settings)
    assert "In the setting exclude, 'models/b*' matches no model" in printed
    assert "expected-failures" not in printed


def test_a_folder_gives_the_same_results_each_time_after_a_damaged_line(story):
    health = {"time": "2026-01-01T00:00:00Z", "results": 2}
    path = story.results({A: PASS, B: PASS, "org/c/model.onnx": PASS}, state="sick", health=health)
    with (path / "results.jsonl").open("a") as stream:
        stream.write("damaged\n")
    folder = Folder.open(path)
    for _ in range(2):
        assert [result.status for result in folder.results()] == ["pass", "pass", "skip"]


def test_a_reworded_symptom_is_still_a_wrong_answer(story):
    story.sweep({A: wrong("Conv", how="the values are off")})
    (signature,) = story.ledger.live()
    assert all(sighting.is_silent for sighting in signature.sightings.values())


def test_the_types_of_a_node_come_from_their_field_or_from_a_released_text():
    assert Diagnosis(node="x is of type bf16", types=("bfloat16",)).node_types == ("bfloat16",)
    released = Diagnosis(node="Add()\n  input 0: constant bfloat16[2]\n  output 0: a sequence of 2")
    assert released.node_types == ("bfloat16", "sequence")
