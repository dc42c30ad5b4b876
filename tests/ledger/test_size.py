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


@pytest.mark.parametrize(("damage", "words"), [(None, "lacks its part cases-"), (b'["a"', "cases-.* is damaged")])
def test_a_missing_or_damaged_part_is_named(story, damage, words):
    story.sweep({"a": lacks("Foo")})
    (part,) = story.state.glob("ledger/cases-*")
    part.write_bytes(damage) if damage else part.unlink()
    with pytest.raises(UsageError, match=words):
        storage.read_ledger(story.state)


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
