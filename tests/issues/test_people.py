"""People win."""

import pytest

from tests.rigs.github import BOT
from tests.rigs.story import PASS, build, lacks


@pytest.fixture
def issue(story):
    story.sweep({"a": lacks("Foo"), "z": lacks("Zed")})
    return story.issue("Foo")


def test_their_title_labels_assignees_and_text_survive(story, issue):
    issue.title, issue.assignees = "Implement Foo", ["maintainer"]
    issue.labels = ["P1"]
    issue.body = f"Above\n\n{issue.body}\n\nBelow".replace("\n", "\r\n")
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")})
    story.sweep({"a": PASS, "b": PASS}, build(15))
    assert issue.title == "Implement Foo"
    assert issue.assignees == ["maintainer"]
    assert issue.labels == ["P1"]
    assert issue.body.startswith("Above\r\n\r\n<!--")
    assert issue.body.endswith("-->\r\n\r\nBelow")
    assert issue.state == "closed"
    assert issue.body.count("### Models") == 1
    assert len(story.issues) == 2


def test_text_written_while_the_bot_plans_survives(story, issue):
    def edit_after_the_listing(request, serve):
        reply = serve()
        if request.path.endswith("/issues"):
            issue.body, story.github.fault = f"{issue.body}\nJust now", None
        return reply

    story.github.fault = edit_after_the_listing
    story.sweep({"b": lacks("Foo")})
    assert issue.body.endswith("Just now")
    assert "`b`" in issue.body


def test_a_label_that_they_remove_stays_off(story):
    story.sweep({"a": PASS})
    story.sweep({"a": lacks("Foo")}, build(15))
    story.issue("Foo").labels.remove("regression")
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")}, build(15))
    assert story.issue("Foo").flags == ["migraphx-triage"]


def test_a_body_that_they_replaced_keeps_their_text_and_gets_the_block_back(story, issue):
    issue.body = "All mine"
    story.sweep({"a": lacks("Foo")})
    assert issue.body.startswith("All mine\n\n<!-- migraphx-triage:begin")


def test_not_planned_stays_closed_and_new_cases_show_on_the_dashboard(story, issue):
    story.github.close_issue(issue, "not_planned")
    story.sweep({"a": lacks("Foo"), "newcomer": lacks("Foo")}, build(15))
    assert issue.state == "closed"
    assert issue.comments == []
    assert len(story.issues) == 2
    assert "| not planned | 2 models | `newcomer` " in story.dashboard.body


def test_completed_reopens_only_on_a_build_first_seen_after_the_close(story, issue):
    story.github.close_issue(issue)
    story.sweep({"a": lacks("Foo")})
    assert issue.state == "closed"
    story.sweep({"a": lacks("Foo")}, build(14, "abcdef0123"))
    assert issue.state == "open"


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_a_duplicate_folds_into_the_other_issue_for_good(story, issue, lose_ledger):
    other = story.issue("Zed")
    story.github.close_issue(issue, "duplicate", duplicate_of=other.number)
    story.sweep({"a": lacks("Foo"), "z": PASS}, build(15))
    if lose_ledger:
        story.lose_ledger()
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")}, build(16))
    assert issue.state == "closed"
    assert other.state == "open"
    assert len(story.issues) == 2
    assert "`b`" in other.body


def test_a_duplicate_of_a_person_s_issue_moves_the_block_there(story, issue):
    theirs = story.github.file("Foo is missing", "My own words")
    story.github.close_issue(issue, "duplicate", duplicate_of=theirs.number)
    story.sweep({"a": lacks("Foo")})
    assert theirs.title == "Foo is missing"
    assert theirs.body.split("\n")[0] == "My own words"
    story.sweep({"a": PASS}, build(15))
    assert theirs.state == "closed"


def test_a_tie_uses_their_issue_and_closes_the_bot_s(story, issue):
    theirs = story.github.file("Foo is missing", "My own words")
    story.configure({"ties": {story.signature(issue).id: theirs.number}})
    story.sweep({"a": lacks("Foo")})
    assert "### Models" in theirs.body
    assert issue.state == "closed"
    assert theirs.title == "Foo is missing"
    assert f"#{theirs.number}" in issue.comments[0].body


def test_an_issue_that_they_reopen_is_not_closed_again_on_the_same_evidence(story, issue):
    story.sweep({"a": PASS}, build(15))
    story.github.reopen(issue)
    story.sweep({"a": PASS}, build(16))
    assert issue.state == "open"
    assert len(issue.comments) == 1


def test_a_locked_issue_is_closed_without_a_comment(story, issue):
    issue.locked = True
    story.sweep({"a": PASS}, build(15))
    assert issue.state == "closed"
    assert issue.comments == []


def test_a_transferred_issue_is_neither_written_to_nor_filed_again(story, issue):
    issue.fate = "transferred"
    story.written()
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")})
    assert "transferred" in story.dashboard.body
    story.sweep({"a": PASS, "b": PASS}, build(15))
    assert story.written() == {story.dashboard.number}
    assert len(story.issues) == 2


def test_a_deleted_issue_or_dashboard_is_filed_again(story, issue):
    issue.fate = story.dashboard.fate = "deleted"
    story.sweep({"a": lacks("Foo")})
    assert {story.issue("Foo").number, story.dashboard.number} == {4, 5}


def test_a_stranger_s_copy_of_a_marker_counts_for_nothing(story, issue):
    forged = story.github.file(issue.title, issue.body, "stranger", labels=["migraphx-triage"])
    issue.fate = "deleted"
    story.lose_ledger()
    story.written()
    story.sweep({"a": lacks("Foo")})
    assert forged.number not in story.written()
    assert story.issue("Foo").number > forged.number


def test_closing_an_issue_in_a_folder_works_the_same(story, tmp_path, triage):
    triage("publish", story.results({"a": lacks("Foo")}), "--issues-dir", "issues")
    file = tmp_path / "issues/1.md"
    edited = file.read_text().replace("state: open", "State: Closed\nreason: not planned")
    file.write_bytes(b"\xef\xbb\xbf" + edited.replace("\n", "\r\n").encode())
    triage("publish", story.results({"a": lacks("Foo")}, build(15)), "--issues-dir", "issues")
    assert "not planned" in (tmp_path / "issues/2.md").read_text()
    assert sorted(path.name for path in file.parent.glob("*.md")) == ["1.md", "2.md"]


@pytest.mark.parametrize("fate", ["transferred", "hidden"])
def test_a_transfer_is_remembered_even_out_of_sight_and_with_the_ledger_lost(story, fate):
    story.sweep({"a": lacks("Foo")})
    story.issue("Foo").fate = fate
    for _ in range(3):
        story.sweep({"a": lacks("Foo")})
        story.lose_ledger()
    assert len(story.issues) == 1


def test_a_newer_marker_in_a_person_s_issue_stops_nothing(story):
    story.sweep({"a": lacks("Foo")})
    theirs = story.github.file("Mine", '<!-- migraphx-triage:begin {"format":2} -->', author="stranger")
    story.github.close_issue(story.issue("Foo"), "duplicate", duplicate_of=theirs.number)
    story.sweep({"a": lacks("Foo"), "b": lacks("Bar")})
    assert story.issue("Bar").state == "open"


@pytest.mark.parametrize("length", [60_000, 65_000, "all of it"])
@pytest.mark.parametrize("lose_ledger", [False, True])
def test_an_issue_that_they_filled_up_still_closes_and_reopens(story, issue, length, lose_ledger):
    theirs = "x" * (65_536 if length == "all of it" else min(length, 65_535 - len(issue.body)))
    issue.body = theirs if length == "all of it" else f"{issue.body}\n{theirs}"
    states = []
    for outcome in (PASS, lacks("Foo"), PASS, lacks("Foo")):
        story.sweep({"a": outcome}, build(15 + len(states) // 2))
        states.append(issue.state)
        if lose_ledger and length != "all of it":
            story.lose_ledger()
    assert states[:2] + states[3:] == ["closed", "open", "open"]
    assert len({comment.body.partition("\n")[0] for comment in issue.comments}) == len(issue.comments) >= 2
    assert theirs in issue.body
    assert len(story.issues) == 2


def test_a_full_issue_that_the_first_release_closed_reopens(story, issue):
    issue.body += "x" * 60_000
    story.github.close_issue(issue, by=BOT)
    story.sweep({"a": lacks("Foo")})
    assert issue.state == "open"


@pytest.mark.parametrize("fate", ["transferred", "hidden"])
@pytest.mark.parametrize("event", ["renamed", "renamed, and the old name taken", "published to a folder"])
def test_a_transfer_is_remembered_across_a_change_of_tracker(story, issue, triage, fate, event):
    issue.fate = fate
    night = {"a": lacks("Foo"), "z": lacks("Zed")}
    if event == "published to a folder":
        triage("publish", story.results(night), "--state", story.state)
    else:
        story.github.rename("acme/renamed", redirects=event == "renamed")
    story.sweep(night)
    assert len(story.github.issues) == 3
    assert "transferred" in story.dashboard.body


def test_another_repository_s_numbers_are_not_taken_for_this_one_s(story, issue):
    story.github.rename("acme/other", redirects=False)
    story.github.issues.clear()
    theirs = [story.github.file(f"Theirs {number}", "Their words") for number in range(3)]
    story.sweep({"a": lacks("Foo")})
    assert [item.body for item in theirs] == ["Their words"] * 3
    assert len(story.issues) == 2


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_a_changed_label_reaches_every_issue_once(story, issue, lose_ledger):
    story.sweep({"z": PASS}, build(15))
    if lose_ledger:
        story.lose_ledger()
    story.configure({"label": "nightly"})
    story.sweep({"a": lacks("Foo")}, build(15))
    assert [item.flags for item in story.github.issues.values()] == [["migraphx-triage", "nightly"]] * 3
    issue.labels.remove("nightly")
    story.sweep({"a": lacks("Foo")}, build(15))
    assert issue.flags == ["migraphx-triage"]


def test_many_issues_get_a_changed_label_over_several_runs(story, issue, monkeypatch, capsys):
    monkeypatch.setattr("bot.issues.plan.plan._MOST_RELABELLED", 2)
    story.configure({"label": "nightly"})
    story.sweep({})
    assert "to 2 issues. Later runs give it to 1 more" in capsys.readouterr().out
    story.sweep({})
    assert all("nightly" in item.flags for item in story.github.issues.values())
