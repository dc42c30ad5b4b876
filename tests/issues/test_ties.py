import pytest

from tests.rigs.story import build, lacks, said

NIGHT = {"a": lacks("Foo")}


@pytest.fixture
def command(story, ask):
    def run(issue, text, **more):
        if ask(issue, text, **more):
            story.publish("no-results", "--cases", "cases.json")
        return said(issue)[-1] if said(issue) else ""

    return run


@pytest.mark.parametrize("lose_ledger", [False, True])
@pytest.mark.parametrize("tie_in", ["ours", "theirs", "dashboard"])
@pytest.mark.parametrize("untie_in", ["ours", "theirs"])
def test_a_tie_by_comment_holds_until_it_is_untied(story, command, lose_ledger, tie_in, untie_in):
    theirs = story.github.file("We need this", "My words")
    story.sweep(NIGHT)
    ours = story.issue("Foo")
    places = {"ours": ours, "theirs": theirs, "dashboard": story.dashboard}
    words = {"ours": "#1", "theirs": f"#{ours.number}", "dashboard": f"{story.signature(ours).id} 1"}
    assert "is tracked in #1 now" in command(places[tie_in], f"/tie {words[tie_in]}")
    for step in range(2):
        if lose_ledger:
            story.lose_ledger()
        story.sweep(NIGHT, build(15 + step))
        assert ours.state == ("closed", "open")[step]
        assert ("### Models" in theirs.body) == (not step)
        assert len(story.issues) == 1
        if step == 0:
            assert f"It is tracked in #{ours.number}" in command(places[untie_in], "/untie")
    assert theirs.body == "My words"
    assert "### Models" in ours.body


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_untying_an_adoption_files_the_defect_for_good(story, command, lose_ledger):
    theirs = story.github.file("Mine", "```\nUnknown operator: Foo\n```")
    story.sweep(NIGHT)
    command(theirs, "/untie")
    assert f"tracked in #{story.issue('Foo').number}" in said(theirs)[0]
    story.issue("Foo").fate = "deleted"
    if lose_ledger:
        story.lose_ledger()
    story.sweep(NIGHT)
    assert len(story.issues) == 1
    assert "### Models" not in "".join(said(theirs))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("/tie", "Say which issue"),
        ("/tie @someone", "neither an issue's number"),
        ("/tie #99", "no issue with the number 99"),
        ("/tie #1", "no issue with the number 1"),
        ("/tie #3", "one of the bot's lists"),
        ("/untie", "nothing to untie"),
    ],
)
def test_a_wrong_command_is_answered_and_changes_nothing(story, command, text, words):
    story.github.file("A pull request", pull_request=True)
    story.sweep(NIGHT)
    assert words in command(story.issue("Foo"), text)
    assert story.issue("Foo").state == "open"
    assert story.ledger.ties == {}


def test_a_comment_cannot_undo_the_settings_and_a_stranger_cannot_tie(story, command):
    theirs = story.github.file("Mine")
    story.sweep(NIGHT)
    assert command(story.issue("Foo"), "/tie #1", author="stranger") == ""
    story.configure({"ties": {story.signature(story.issue("Foo")).id: 1}})
    story.sweep(NIGHT)
    assert "Change `issues.ties`" in command(theirs, "/untie")


def test_a_person_s_issue_takes_one_signature_and_the_bot_s_join_theirs(story, command):
    story.github.file("Mine", "```\nUnknown operator: Foo\n```")
    story.sweep(NIGHT | {"b": lacks("Bar"), "c": lacks("Cee")})
    bar, cee = story.issue("Bar"), story.issue("Cee")
    assert "tracks another signature already" in command(bar, "/tie #1")
    assert "The two signatures are one now" in command(bar, f"/tie #{cee.number}")
    assert bar.state == "closed"
    assert "| `b` |" in cee.body
