"""Two issues are joined only on proof, and a join can be undone."""

import ast

import pytest

from tests.rigs import tools
from tests.rigs.story import PASS, build, diagnosed, said, throw, with_pass, with_trigger, wrong

RESHAPE = throw("Reshape: Wrong number of elements for reshape", "compile")
BY_RESHAPES = with_pass(RESHAPE, "simplify_reshapes", "Transpose Reshape")
BY_ALGEBRA = with_pass(RESHAPE, "simplify_algebra", "Slice Mul Reshape")
CUBIC = diagnosed(throw("PARSE_RESIZE: cubic mode is not supported"), "Resize")
OUTSIDE = diagnosed(throw("PARSE_RESIZE: exclude_outside 1 is not supported"), "Resize")


@pytest.fixture
def two(story):
    story.sweep({"a": BY_RESHAPES, "also": BY_RESHAPES}, build(15))
    story.sweep({"b": BY_ALGEBRA}, build(15))
    return story.issues


def titles(story):
    return [(issue.state, issue.title) for issue in story.issues]


def test_a_new_revision_that_meets_the_other_defect_joins_nothing(story, two):
    before = titles(story)
    runs = story.stored(two[0], BY_RESHAPES) | story.stored(two[1], BY_ALGEBRA)
    story.sweep(runs | {"a": BY_ALGEBRA | {"digest": "new"}, "also": BY_RESHAPES, "b": BY_ALGEBRA}, build(16))
    assert titles(story) == before


def test_an_older_release_joins_nothing(story, two):
    before = titles(story)
    runs = story.stored(two[0], BY_ALGEBRA) | story.stored(two[1], BY_ALGEBRA)
    story.sweep(runs | dict.fromkeys(("a", "also", "b"), BY_ALGEBRA), build(14))
    assert titles(story) == before


def test_a_model_whose_first_defect_is_fixed_joins_nothing(story, two):
    runs = story.stored(two[0], PASS) | story.stored(two[1], BY_ALGEBRA)
    story.sweep(runs | {"a": BY_ALGEBRA, "also": PASS, "b": BY_ALGEBRA}, build(16))
    assert [issue.reason for issue in two] == ["completed", None]


def test_one_reproducer_alone_joins_nothing(story, two):
    story.sweep(story.stored(two[0], BY_ALGEBRA) | {"a": BY_ALGEBRA}, build(16))
    assert story.states == ["open", "open"]


def agree(story, two, minor=16):
    runs = story.stored(two[0], BY_ALGEBRA) | story.stored(two[1], BY_ALGEBRA)
    story.sweep(runs | dict.fromkeys(("a", "also", "b"), BY_ALGEBRA), build(minor))


def test_two_reproducers_that_agree_join_their_issues(story, two):
    agree(story, two)
    assert story.states == ["open", "closed"]
    assert "simplify_algebra" in two[0].title
    assert "Blocks 3 models" in two[0].body
    assert f"Joined with #{two[1].number}" in two[0].body


def test_a_join_keeps_the_open_issue(story, two):
    story.github.close_issue(two[0], "not_planned")
    agree(story, two)
    story.lose_ledger()
    story.sweep(dict.fromkeys(("a", "also", "b"), BY_ALGEBRA), build(17))
    assert story.states == ["closed", "open"]
    assert "Blocks 3 models" in two[1].body


def test_a_join_keeps_an_adopted_issue(story):
    story.sweep({"a": CUBIC})
    theirs = story.github.file("Resize fails", f"```\n{OUTSIDE['text']}```", "stranger")
    story.sweep({"b": OUTSIDE})
    (ours,) = story.issues
    story.sweep(story.stored(ours, CUBIC) | story.stored(theirs, CUBIC) | {"a": CUBIC, "b": CUBIC}, build(15))
    story.sweep({"a": CUBIC, "b": CUBIC}, build(16))
    assert story.states == ["closed"]
    assert f"Duplicate of #{theirs.number}" in said(ours)[0]
    assert "Blocks 2 models" in said(theirs)[0]


def test_a_live_issue_never_goes_into_one_that_is_long_fixed(story):
    story.sweep({"a": CUBIC})
    story.sweep(story.stored(story.issues[0], PASS) | {"a": PASS, "b": OUTSIDE}, build(15))
    fixed, live = story.issues
    story.sweep(story.stored(live, CUBIC) | {"a": PASS, "b": CUBIC}, build(16))
    story.lose_ledger()
    story.sweep({"a": PASS, "b": CUBIC}, build(17))
    assert story.states == ["closed", "open"]
    assert fixed.reason == "completed"
    assert "cubic" in live.title


@pytest.mark.parametrize("lose_ledger", [False, True])
@pytest.mark.parametrize("how", ["/split b", "/split a", "reopen"])
def test_a_person_undoes_a_join_for_good(story, two, ask, how, lose_ledger):
    agree(story, two)
    if how == "reopen":
        story.github.reopen(two[1])
        story.sweep({"good": PASS}, build(16))
    else:
        ask(two[0], how)
        story.publish("no-results", "--cases", "cases.json")
    if lose_ledger:
        story.lose_ledger()
        story.sweep(dict.fromkeys(("a", "also", "b"), BY_ALGEBRA), build(17))
    agree(story, two, 18)
    assert story.states == ["open", "open"]
    assert "Blocks 2 models" in two[0].body
    assert "Blocks 1 model" in two[1].body


def test_a_joined_issue_s_marker_reopens_nothing_after_a_lost_ledger(story):
    story.sweep({"a": diagnosed(wrong("MaxPool"), "MaxPool"), "b": diagnosed(wrong("AveragePool"), "AveragePool")})
    story.sweep({"a": with_trigger("MaxPool", "pads"), "b": with_trigger("AveragePool", "pads")}, build(15))
    assert sorted(story.states) == ["closed", "open"]
    story.sweep({"a": PASS, "b": PASS}, build(16))
    story.lose_ledger()
    story.sweep({"a": PASS, "b": PASS}, build(16, arch="gfx1100"))
    assert story.states == ["closed", "closed"]


def test_a_duplicate_s_marker_reopens_nothing_after_a_lost_ledger(story, two):
    story.github.close_issue(two[1], "duplicate", duplicate_of=two[0].number)
    story.sweep(dict.fromkeys(("a", "also", "b"), PASS), build(16))
    story.lose_ledger()
    story.sweep({"good": PASS}, build(16))
    assert story.states == ["closed", "closed"]


def test_a_split_outlasts_a_lost_ledger_though_the_first_issue_is_silenced(story):
    story.sweep({"a": diagnosed(wrong("Conv"), "Conv"), "b": wrong("Conv"), "c": wrong("Conv")})
    story.github.close_issue(story.issues[0], "not_planned")
    night = {"a": with_trigger("Conv", "group")} | dict.fromkeys("bc", with_trigger("Conv", "auto_pad=SAME"))
    story.sweep(night, build(15))
    before = titles(story)
    story.lose_ledger()
    story.sweep(night, build(16))
    assert story.states == ["closed", "open"]
    assert titles(story) == before


def test_one_module_owns_the_link_to_an_issue():
    writers = set()
    for path in (tools.ROOT / "bot").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            is_write = isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)
            if is_write and node.attr in ("issue", "issue_open", "adopted", "former_issue"):
                writers.add(path.name)
    assert writers == {"link.py"}


def test_a_workaround_that_leads_to_the_other_defect_joins_nothing(story, two):
    before = titles(story)
    steered = BY_ALGEBRA | {"environment": {"MIGRAPHX_DISABLE_PASSES": "simplify_reshapes"}}
    runs = story.stored(two[0], steered) | story.stored(two[1], steered)
    story.sweep(runs | dict.fromkeys(("a", "also", "b"), steered), build(16))
    assert titles(story) == before


def test_a_gpu_that_tells_the_two_apart_refutes_a_join(story, two):
    agreeing = story.results(story.stored(two[0], BY_ALGEBRA) | story.stored(two[1], BY_ALGEBRA), build(16), sweep="s")
    runs = story.stored(two[0], BY_RESHAPES) | story.stored(two[1], BY_ALGEBRA)
    story.publish(agreeing, story.results(runs, build(16, arch="gfx1100"), sweep="s"))
    assert story.states == ["open", "open"]


def test_one_new_message_with_no_pass_found_joins_nothing(story, two):
    bare = throw("Reshape: the sizes disagree", "compile")
    story.sweep(story.stored(two[0], bare) | story.stored(two[1], bare), build(16))
    assert story.states == ["open", "open"]
