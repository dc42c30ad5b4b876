"""What format 1 stored opens whole. The files under tests/stored are never written again: add a folder instead."""

import json
import shutil
from pathlib import Path

from bot.core.records import CaseList, Result, Run
from bot.core.stored import decode, encode
from bot.ledger.records import Ledger
from tests.rigs.tools import ROOT

STORED = ROOT / "tests/stored/format-1"


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole.get(key), value) for key, value in part.items() if value)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def without_copies(stored):
    """Format 1 stored a case's last time twice, and the second is no longer kept."""
    for case in stored.get("cases", {}).values():
        assert case.pop("tested") == case["last"]["time"]
    return stored


def test_no_field_is_lost_in_reading():
    texts = [(Result, line) for line in (STORED / "results/results.jsonl").read_text().splitlines()]
    for kind, name in ((Run, "results/run.json"), (Ledger, "state/ledger.json"), (CaseList, "cases.json")):
        texts.append((kind, (STORED / name).read_text()))
    for kind, text in texts:
        assert holds(json.loads(encode(decode(text, kind))), without_copies(json.loads(text)))


def test_its_issues_are_still_known_by_the_ledger_and_by_their_markers_alone(triage):
    shutil.copytree(STORED, ".", dirs_exist_ok=True)
    before = sorted(Path("issues").glob("*.md"))
    for state in ("state", "lost"):
        triage("publish", "results", "--issues-dir", "issues", "--state", state)
        assert sorted(Path("issues").glob("*.md")) == before
        assert all("\nstate: open\n" in path.read_text() for path in before)
