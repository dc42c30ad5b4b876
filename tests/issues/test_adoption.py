"""Joining a tracker that people have been filing in."""

import random
from pathlib import Path

import pytest

from tests.rigs.story import PASS, build, crash, lacks, reduced, said, throw

RANGE = "PARSE_RANGE: limit arg dynamic shape is not supported"
BRANCHES = "PARSE_IF: If_1 then and else sub_graphs must have same output shapes!"
RESHAPE = "Reshape: Wrong number of elements for reshape: reshape has 4 elements whereas the input has 6"


def driver(message):
    place = "/long/AMDMIGraphX/src/onnx/onnx_parser.cpp:419: parse_graph"
    return f"terminate called after throwing an instance of 'x'\n  what():  {place}: {message}\nAborted (core dumped)"


def fenced(*messages):
    return "It does not load:\n\n```\n" + "\n".join(map(driver, messages)) + "\n```\n\nThanks!"


FOO = "Unknown operator: FooBar"
PYTHON = f"RuntimeError: /src/onnx/onnx_parser.cpp:260: parse_graph: {FOO}"


@pytest.mark.parametrize(
    "body",
    [
        fenced(FOO),
        fenced(FOO).replace("\n", "\r\n"),
        f"### Problem: it does not work\n\nExpected: no error\n\n{driver(FOO)}\n\nOS: Ubuntu, not in Docker",
        f"Traceback (most recent call last):\n  File x\n{PYTHON}",
        f"> {PYTHON}",
        f"I get `{PYTHON}` when I parse it.",
        f"<details><summary>Log</summary><pre>\n{PYTHON}\n</pre></details>",
        f"| model | error |\n|---|---|\n| a | {PYTHON} |\n| b | `{PYTHON}` |",
        f"Fails with\n\n    {FOO}\n",
        f"**{FOO}**",
        f"Error: {PYTHON}<br>thanks",
        f"<!-- For example:\n{driver(RANGE)}\n-->\n{fenced(FOO)}",
    ],
)
def test_an_issue_about_exactly_this_error_is_adopted(story, body):
    theirs = story.github.file("My model fails", body, "stranger")
    story.sweep({"a": reduced(lacks("FooBar"))})
    (comment,) = said(theirs)
    assert story.issues == []
    assert theirs.body == body
    assert theirs.labels == []
    for part in ("| `a` |", "migraphx-triage repro", "A reproducer", "/untie"):
        assert part in comment
    assert f"| #{theirs.number} |" in story.dashboard.body


@pytest.mark.parametrize(
    ("title", "body", "ours"),
    [
        (FOO, "", FOO),
        (f"[Issue]: {PYTHON}", "See the title.", FOO),
        (f"`{RANGE}`", "", RANGE),
        ("Range: limit arg dynamic shape is not supported", "", RANGE),
        ("Support FooBar", "It would be good to have.", FOO),
        ("add foobar op", "", FOO),
        ("[Feature]: Add support for the ONNX operator FooBar (opset 19)", "", FOO),
        ("FooBar operator is not supported", "", FOO),
        ("Implement FooBar for Kokoro", "", FOO),
        ("meta-llama/Llama-3.2-1B does not load", fenced(FOO), FOO),
        ("Object tracking model fails to parse", fenced(FOO), FOO),
        ("Meta Llama 3 fails", fenced(FOO), FOO),
    ],
)
def test_a_title_that_is_the_error_or_a_plain_request_is_adopted(story, title, body, ours):
    theirs = story.github.file(title, body, "stranger")
    story.sweep({"a": throw(ours)})
    assert story.issues == []
    assert "| `a` |" in said(theirs)[0]


@pytest.mark.parametrize(
    ("title", "body", "words"),
    [
        ("Failures", fenced(FOO, RANGE), "among other things"),
        ("Failures", f"- a: {FOO}\n- b: Unknown operator: Other", "among other things"),
        ("Failures", f"{fenced(FOO)}\n\nAnother model:\n```\nSegmentation fault\n```", "among other things"),
        ("Tracking: enable the zoo", fenced(FOO), "among other things"),
        ("Support FooBar and Det", "It would be good to have.", "names this operator"),
        ("Add a fusion of FooBar with Relu", "", "names this operator"),
        ("Drop support for FooBar", "", "names this operator"),
        ("[Meta] Support FooBar", "", "names this operator"),
        ("Operator support tracker", fenced(FOO), "among other things"),
        (FOO, fenced(RANGE), "among other things"),
        ("Missing ops", fenced(FOO), "among other things"),
        ("Fails", f"```\n{FOO}, Det, STFT\n```", "mentions this error"),
        ("Slow", f"Unrelated, but another model gives\n{fenced(FOO)}", "mentions this error"),
        ("Fails", fenced(FOO).replace("onnx/onnx_", "tf/tf_"), "mentions this error"),
        (f"Slow after the fix for {FOO}", "", "mentions this error"),
        ("Slow matmul", f"Unlike `{FOO}`, this one is about speed.", "mentions this error"),
    ],
)
def test_a_weaker_match_is_only_linked(story, title, body, words):
    theirs = story.github.file(title, body)
    story.sweep({"a": lacks("FooBar")})
    related = story.issue("FooBar").body.partition("### Possibly related")[2]
    assert said(theirs) == []
    assert f"#{theirs.number} " in related
    assert words in related


@pytest.mark.parametrize(
    ("ours", "theirs", "words"),
    [
        (RESHAPE, RESHAPE, "many defects share"),
        (BRANCHES, BRANCHES, "many defects share"),
        (RANGE, RANGE.replace("supported", "suported"), "a similar error"),
        (RANGE, "PARSE_RANGE: the limit with a dynamic shape is not yet possible", "a similar error"),
        (RANGE, "limit arg dynamic shape is not supported", "a similar error"),
    ],
)
def test_a_generic_or_fuzzy_match_is_only_linked(story, ours, theirs, words):
    issue = story.github.file("Broken", fenced(theirs))
    story.sweep({"a": throw(ours)})
    assert said(issue) == []
    assert words in story.issues[0].body


@pytest.mark.parametrize(
    ("title", "body"),
    [
        ("FooBar is slow", "The FooBar operator is unknown to me, and I cannot say why it fails."),
        ("Support FooBarBaz", fenced("Unknown operator: FooBarBaz")),
        ("Add an Optional flag to compress logs", "Segmentation fault"),
    ],
)
def test_prose_and_look_alikes_never_match(story, title, body):
    story.github.file(title, body)
    story.github.say(story.github.file("A fix", fenced(FOO), pull_request=True), fenced(FOO))
    story.sweep({"a": lacks("FooBar"), "b": lacks("Optional"), "c": lacks("Compress"), "d": crash("Conv")})
    assert ["Possibly related" in issue.body for issue in story.issues] == [False] * 4


@pytest.mark.parametrize(("by", "adopted"), [("stranger", True), ("passer-by", False)])
def test_a_comment_counts_as_the_report_only_if_its_author_wrote_it(story, by, adopted):
    theirs = story.github.file("My model fails", "I will find the log.", "stranger")
    story.github.say(theirs, fenced(FOO), by)
    story.sweep({"a": lacks("FooBar")})
    assert bool(said(theirs)) == adopted
    assert ["in a comment" in issue.body for issue in story.issues] == [True][adopted:]


@pytest.fixture
def theirs(story):
    return story.github.file("My model fails", fenced(FOO), "stranger")


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_the_one_comment_is_kept_up_and_says_when_the_defect_is_gone(story, theirs, lose_ledger):
    nights = [
        ({"a": lacks("FooBar")}, "show this defect too"),
        ({"a": lacks("FooBar"), "b": lacks("FooBar")}, "Blocks 2 models"),
        ({"a": PASS}, "Blocks 1 model"),
        ({"a": PASS, "b": PASS}, "this signature is gone on `MIGraphX 2.16.0"),
        ({"a": lacks("FooBar")}, "show this defect too"),
    ]
    for minor, (outcomes, words) in enumerate(nights, start=14):
        story.sweep(outcomes, build(minor))
        (comment,) = said(theirs)
        assert words in comment
        if lose_ledger:
            story.lose_ledger()
    assert story.issues == []
    assert theirs.state == "open"
    assert theirs.body == fenced(FOO)


@pytest.mark.parametrize(
    ("reason", "by", "words"),
    [
        ("not_planned", "maintainer", None),
        ("not_planned", "stranger", "and was closed."),
        ("not_planned", "stale[bot]", "and was closed."),
        ("completed", "maintainer", "closed as fixed"),
    ],
)
@pytest.mark.parametrize("adopted_first", [False, True])
def test_only_a_writer_s_not_planned_keeps_it_from_being_filed(story, theirs, reason, by, words, adopted_first):
    if adopted_first:
        story.sweep({"a": lacks("FooBar")})
    story.github.close_issue(theirs, reason, by)
    story.sweep({"a": lacks("FooBar")}, build(15))
    assert theirs.state == "closed"
    assert len(said(theirs)) == adopted_first
    if words is None:
        assert story.issues == []
        assert "| not planned |" in story.dashboard.body
    else:
        assert words in story.issue("FooBar").body
        assert all(f"tracked in #{story.issues[0].number}" in text for text in said(theirs))


def test_an_adopted_issue_closed_as_fixed_waits_for_a_newer_build(story, theirs):
    story.sweep({"a": lacks("FooBar")})
    story.github.close_issue(theirs)
    story.sweep({"a": lacks("FooBar")})
    assert story.issues == []


def test_an_adoption_ends_when_the_report_no_longer_has_the_error(story, theirs):
    night = {"a": lacks("FooBar"), "b": throw(RANGE)}
    story.sweep({"a": night["a"]})
    theirs.body = fenced(RANGE)
    story.sweep(night)
    (comment,) = said(theirs)
    assert [issue.title for issue in story.issues] == [FOO]
    assert "| `b` |" in comment


def test_an_author_s_comment_alone_silences_nothing(story):
    theirs = story.github.file("It is slow", "Very.", "stranger")
    story.github.say(theirs, fenced(FOO), "stranger")
    story.github.close_issue(theirs, "not_planned")
    story.sweep({"a": lacks("FooBar")})
    assert "in a comment" in story.issue("FooBar").body


def test_an_issue_that_was_told_and_is_then_adopted_has_one_comment(story, theirs):
    story.sweep({"a": lacks("FooBar")})
    later = story.github.file("Me too", fenced(FOO))
    story.sweep({"a": lacks("FooBar")})
    story.github.close_issue(theirs, "not_planned", "stranger")
    story.sweep({"a": lacks("FooBar")})
    assert ["| `a` |" in text for text in said(later)] == [True]


@pytest.mark.parametrize("first_night", [{}, {"b": lacks("FooBar")}])
def test_not_planned_does_not_silence_a_regression(story, theirs, first_night):
    story.github.close_issue(theirs, "not_planned")
    story.sweep({"a": PASS, **first_night})
    story.sweep({"a": lacks("FooBar")}, build(15))
    assert "regression" in story.issue("FooBar").labels


def test_a_writer_s_duplicate_passes_the_adoption_on(story, theirs):
    original = story.github.file("We need that operator")
    story.sweep({"a": lacks("FooBar")})
    story.github.close_issue(theirs, "duplicate", duplicate_of=original.number)
    story.sweep({"a": lacks("FooBar")})
    assert story.issues == []
    assert "| `a` |" in said(original)[0]
    assert f"#{original.number}" in said(theirs)[0]


@pytest.mark.parametrize("fate", ["deleted", "transferred", "hidden"])
def test_a_defect_whose_adopted_issue_vanishes_is_filed(story, theirs, fate):
    story.sweep({"a": lacks("FooBar")})
    theirs.fate = fate
    story.sweep({"a": lacks("FooBar")})
    assert len(story.issues) == 1


def test_a_locked_issue_is_linked_since_it_takes_no_comment(story, theirs):
    theirs.locked = True
    story.sweep({"a": lacks("FooBar")})
    assert f"#{theirs.number} reports this error" in story.issue("FooBar").body


@pytest.mark.parametrize("mode", ["suggest", "off"])
@pytest.mark.parametrize("adopted_first", [False, True])
def test_adoption_can_be_turned_down(story, theirs, mode, adopted_first):
    if adopted_first:
        story.sweep({"a": lacks("FooBar")})
    story.configure({"adoption": mode})
    story.written()
    story.sweep({"a": lacks("FooBar")})
    assert ("Possibly related" in story.issue("FooBar").body) == (mode == "suggest")
    assert any(request.query.get("sort") == "updated" for request in story.github.requests) == (mode == "suggest")
    assert ["no longer tracks" in text for text in said(theirs)] == [True] * adopted_first


def test_a_dry_run_gives_each_adoption_s_reason(story, theirs, capsys):
    story.github.close_issue(story.github.file("Range", fenced(RANGE)), "not_planned")
    story.publish(story.results({"a": lacks("FooBar"), "b": throw(RANGE)}), "--dry-run")
    reasons = [line for line in capsys.readouterr().out.splitlines() if "is adopted" in line]
    assert sorted(("not planned" in line, line.split()[1]) for line in reasons) == [(False, "#1"), (True, "#2")]
    assert story.github.writes == []


def test_a_new_issue_with_a_tracked_error_is_told_so_once(story):
    old = story.github.file("Old list", fenced(FOO, RANGE))
    night = {"a": lacks("FooBar"), "b": throw(RANGE)}
    story.sweep(night)
    new = story.github.file("Both fail", fenced(FOO, RANGE), "stranger")
    for _ in range(2):
        story.sweep(night)
        story.sweep(night)
        story.lose_ledger()
    (comment,) = said(new)
    assert [f"#{issue.number}" in comment for issue in story.issues] == [True, True]
    assert said(old) == []


def test_nothing_is_filed_until_the_whole_tracker_is_read(story, monkeypatch):
    monkeypatch.setattr("bot.issues.people.reading._MOST_PAGES", 2)
    for number in range(350):
        story.github.file(f"Issue {number}")
    last = story.github.file("Mine", fenced(FOO))
    story.sweep({"a": lacks("FooBar"), "b": lacks("Other")})
    assert story.issues == []
    assert "not all read yet" in story.dashboard.body
    for _ in range(2):
        story.sweep({"a": lacks("FooBar"), "b": lacks("Other")})
    assert [issue.title for issue in story.issues] == ["Unknown operator: Other"]
    assert len(said(last)) == 1


@pytest.mark.parametrize("seconds_a_change", [0, 1])
def test_an_issue_that_changes_during_the_read_hides_no_other(story, seconds_a_change):
    story.github.seconds_a_change = seconds_a_change
    issues = [story.github.file(f"Issue {number}", fenced(FOO) if number == 100 else "") for number in range(250)]

    def edit_after_the_first_page(request, serve):
        reply = serve()
        if request.query.get("sort") == "updated":
            issues[0].title, story.github.fault = "Edited", None
        return reply

    story.github.fault = edit_after_the_first_page
    story.sweep({"a": lacks("FooBar")})
    assert story.issues == []
    assert len(said(issues[100])) == 1


def test_a_folder_of_issues_works_the_same(story, triage):
    Path("issues").mkdir()
    text = f"---\ntitle: 'My model'  # theirs\nauthor: Someone\n---\n\n{fenced(FOO)}"
    Path("issues/1.md").write_text(text + "\n")
    Path("issues/2.md").write_text(f"---\nauthor: x\nstate: closed\nreason: not planned\n---\n{fenced(RANGE)}")
    night = {"a": lacks("FooBar"), "b": throw(RANGE)}
    for state in ("first", "second"):
        triage("publish", story.results(night), "--issues-dir", "issues", "--state", state)
    adopted = Path("issues/1.md").read_text()
    assert adopted.startswith(text)
    assert adopted.count("### Models") == 1
    assert len(list(Path("issues").glob("*.md"))) == 3
    triage("publish", story.results({"a": PASS}, build(15)), "--issues-dir", "issues", "--state", "third")
    assert "this signature is gone" in Path("issues/1.md").read_text()


@pytest.mark.slow
def test_a_tracker_of_two_thousand_issues_gets_no_duplicate_and_no_wrong_adoption(story):
    chance = random.Random(0)
    github = story.github
    operators = [f"Op{index}X" for index in range(60)]
    look_alikes = [
        lambda name: (f"Support a fused {name} kernel", "Please."),
        lambda name: ("Fails", fenced(f"Unknown operator: {name}y")),
        lambda name: ("Fails", fenced(f"PARSE_{name.upper()}: axis must be constant")),
        lambda name: ("Zoo", fenced(f"Unknown operator: {name}", "Unknown operator: Another")),
        lambda name: (f"{name} is slow", f"We think that {name} is unknown to the tuner. It fails to scale."),
    ]
    texts = [(name, ("Fails", fenced(f"Unknown operator: {name}"))) for name in operators[:40]]
    texts += [(None, chance.choice(look_alikes)(chance.choice(operators))) for _ in range(1960)]
    chance.shuffle(texts)
    about = {name: github.file(title, body, "stranger") for name, (title, body) in texts}
    for name in operators[25:32]:
        github.close_issue(about[name], "not_planned")
    for name in operators[32:40]:
        github.close_issue(about[name], "completed")
    for issue in chance.sample(list(github.issues.values()), 300):
        github.say(issue, fenced(f"Unknown operator: {chance.choice(operators)}"), "passer-by")
    before = {number: (issue.title, issue.body, issue.state) for number, issue in github.issues.items()}
    night = {name: lacks(name) for name in operators}
    for lose_ledger in (False, False, True, False):
        if lose_ledger:
            story.lose_ledger()
        story.written()
        story.sweep(night)
    assert len(github.requests) <= 20
    assert sorted(issue.title.split()[-1] for issue in story.issues) == sorted(operators[32:])
    commented = {number: len(said(issue)) for number, issue in github.issues.items() if said(issue)}
    assert commented == {about[name].number: 1 for name in operators[:25]}
    assert all(f"`{name}`" in said(about[name])[0] for name in operators[:25])
    assert all(
        before[issue.number] == (issue.title, issue.body, issue.state) for issue in map(github.issues.get, before)
    )


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_an_adopted_issue_that_is_closed_as_a_duplicate_of_ours_gets_no_third(story, theirs, lose_ledger):
    night = {"a": lacks("FooBar"), "b": throw(RANGE)}
    story.sweep(night)
    (ours,) = story.issues
    story.github.close_issue(theirs, "duplicate", duplicate_of=ours.number)
    story.sweep(night, build(15))
    if lose_ledger:
        story.lose_ledger()
    story.sweep(night, build(16))
    assert story.issues == [ours]
    assert "| `a` |" in ours.body


def test_every_adopted_issue_is_checked_in_turn_however_many_sweeps_a_night_has(story):
    night = {f"m{index}": lacks(f"Op{index}X") for index in range(6)}
    theirs = [story.github.file("Fails", fenced(f"Unknown operator: Op{index}X")) for index in range(6)]
    story.sweep(night)
    for issue in theirs:
        issue.fate = "deleted"
    for _ in range(2):
        story.publish(story.results(night), story.results(night, build(arch="gfx1100")))
    assert len(story.issues) == 6


def test_the_status_counts_the_issues_that_are_open_whatever_their_cases_do(story, theirs, triage):
    story.sweep({"a": lacks("FooBar"), "b": lacks("Bar")})
    story.sweep({"a": PASS, "b": PASS}, build(15))
    story.github.reopen(story.issue("Bar"))
    story.sweep({"a": PASS, "b": PASS}, build(16))
    assert "Open now: 2" in triage("report", "--since", "7d", "--state", story.state)
