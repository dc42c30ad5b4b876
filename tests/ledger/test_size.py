"""The ledger's files and its branch's history are bounded."""

import subprocess

import pytest

from bot.cli.main import main
from bot.core.errors import UsageError
from bot.ledger.store import storage
from tests.rigs.github import REPO
from tests.rigs.story import PASS, build, lacks, reduced


@pytest.fixture(autouse=True)
def _short_history(monkeypatch):
    monkeypatch.setattr("bot.ledger.store.git_state._MOST_COMMITS", 3)


def git(story, *words):
    return subprocess.check_output(["git", "-C", story.remote, *words], text=True)


def nights(story, count):
    for minor in range(count):
        folder = story.results({"a": reduced(lacks("Foo")), "b": PASS}, build(20 + minor))
        assert main(["publish", str(folder), "--repo", REPO]) == 0


def test_no_part_grows_with_the_cases_even_of_one_signature(story, monkeypatch):
    monkeypatch.setattr(storage, "_PART_BYTES", 20_000)
    story.sweep({f"m{index}": lacks("Foo") for index in range(500)})
    story.sweep({f"m{index}": lacks("Foo") for index in range(500)}, build(15))
    sizes = [file.stat().st_size for file in story.state.rglob("*.json*")]
    assert len(sizes) > 20
    assert max(sizes) < 21_000
    assert sum(sizes) < 500 * 2000  # the first night's parts are gone
    assert len(story.signature(story.issue("Foo")).sightings) == 500


def test_a_kill_before_the_head_is_written_leaves_the_old_ledger_whole(story, monkeypatch):
    story.sweep({"a": lacks("Foo")})
    before = story.ledger
    write = storage.write_atomically

    def dies_at_the_head(path, data):
        if path.name == "ledger.json":
            raise KeyboardInterrupt
        write(path, data)

    monkeypatch.setattr(storage, "write_atomically", dies_at_the_head)
    assert story.command("publish", story.results({"a": PASS}, build(15))) == 130
    assert story.ledger == before


def test_a_missing_part_is_named(story):
    story.sweep({"a": lacks("Foo")})
    (part,) = story.state.glob("ledger/cases-*")
    part.unlink()
    with pytest.raises(UsageError, match="lacks its part cases-"):
        storage.read_ledger(story.state)


@pytest.mark.parametrize("damage", [b"", b'["a"'])
def test_a_part_that_does_not_match_its_hash_is_a_lost_ledger_and_is_kept(story, capsys, damage):
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")})
    (part,) = story.state.glob("ledger/sightings-*")
    part.write_bytes(damage)
    story.sweep({"a": PASS}, build(15))
    assert f"has a damaged part, {part.name}" in capsys.readouterr().err
    assert story.issue("Foo").state == "open"
    assert (story.state / "damaged/ledger" / part.name).read_bytes() == damage
    story.sweep({"b": PASS}, build(15))
    assert story.issue("Foo").state == "closed"


def test_a_part_with_other_line_endings_is_sound(story):
    story.sweep({"a": lacks("Foo")})
    before = story.ledger
    for part in story.state.glob("ledger/*"):
        part.write_bytes(part.read_bytes().replace(b"\n", b"\r\n"))
    assert story.ledger == before


def test_seconds_too_large_to_add_leave_a_ledger_that_opens(story):
    story.sweep({"a": PASS | {"seconds": {"compile": 1e308, "run": 1e308}}})
    assert [record.seconds for record in story.ledger.cases.values()] == [1e9]


def test_the_branch_s_history_is_bounded_and_the_links_to_reproducers_hold(story):
    nights(story, 5)
    assert int(git(story, "rev-list", "--count", "--all")) <= 3
    link = story.issue("Foo").body.partition("/tree/triage-state/")[2].partition(")")[0]
    assert git(story, "show", f"triage-state:{link}/model.onnx") == "onnx"
    assert len(story.clone().sweeps) == 5


def test_a_branch_that_refuses_force_pushes_keeps_its_ledger_and_the_bot_says_so(story, capsys):
    git(story, "config", "receive.denyNonFastForwards", "true")
    nights(story, 4)
    assert "Allow force pushes" in capsys.readouterr().err
    assert len(story.clone().sweeps) == 4


def test_a_branch_that_holds_other_work_is_never_rewritten(story, tmp_path):
    nights(story, 1)
    story.clone()
    (tmp_path / "clone/notes.txt").write_text("Mine")
    person = ["git", "-C", tmp_path / "clone", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for words in (("add", "-A"), ("commit", "-qm", "My notes"), ("push", "-q")):
        subprocess.run([*person, *words], check=True)
    nights(story, 4)
    assert "My notes" in git(story, "log", "triage-state")
