"""What a release offered is still offered. The lists in tests/stored are never changed: each release adds one."""

from tests.product import interface
from tests.rigs.tools import ROOT


def test_nothing_that_was_released_is_gone(story, monkeypatch):
    released = {line for path in ROOT.glob("tests/stored/interface-*.txt") for line in path.read_text().splitlines()}
    assert {line.split()[0] for line in released} >= {"command", "flag", "setting", "input", "output", "variable"}
    assert sorted(released - interface.whole(story, monkeypatch)) == []
