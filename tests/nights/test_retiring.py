"""Nothing closes because we could not look."""

import pytest

from tests.rigs.story import PASS, fail, lacks, skip

MODEL, NEIGHBOUR = "acme/net/model.onnx", "acme/other/model.onnx"
OPERATOR_TEST = {"onnx-ops/test_abs": {**PASS, "source": "onnx-ops:test_abs"}}
REFUSED = fail("The Hub refuses HF_TOKEN", "fetch", blame="infrastructure")


@pytest.mark.parametrize(
    "night",
    [
        {MODEL: skip("gone"), NEIGHBOUR: skip("gone")},
        {MODEL: skip("gone"), NEIGHBOUR: {**PASS, "reused": True}},
        {MODEL: skip("gated"), NEIGHBOUR: skip("gated")},
        {MODEL: REFUSED, NEIGHBOUR: PASS},
    ],
)
def test_a_source_that_cannot_be_seen_retires_nothing(story, night):
    story.configure({"retire-sweeps": 2})
    story.sweep({MODEL: lacks("Foo")})
    for _ in range(4):
        story.sweep(night | OPERATOR_TEST)
    assert story.issue("Foo").state == "open"
    assert "retired" not in story.issue("Foo").body.partition("<!--")[0]


def test_a_model_is_retired_by_the_third_sweep_in_a_row_that_misses_it_and_tests_its_neighbours(story):
    gone = {MODEL: skip("gone"), NEIGHBOUR: PASS}
    for night in ({MODEL: lacks("Foo")}, gone, gone, {MODEL: lacks("Foo")}, gone):
        story.sweep(night)
    folder = story.results(gone)
    story.publish(folder)
    story.publish(folder)
    assert story.issue("Foo").state == "open"
    story.sweep(gone)
    assert story.issue("Foo").state == "closed"
    assert story.issue("Foo").reason == "not_planned"


def test_another_folder_does_not_vouch_for_a_share(story):
    on_share = {"source": "/mnt/models/a.onnx"}
    story.sweep({"models/a.onnx": lacks("Foo", **on_share)})
    for _ in range(3):
        story.sweep({"models/a.onnx": skip("gone") | on_share, "models/b.onnx": PASS | {"source": "models/b.onnx"}})
    assert story.issue("Foo").state == "open"
