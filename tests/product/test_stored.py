"""What each release stored opens whole. The files under tests/stored are never written again: add a folder instead."""

import json
import re
import shutil
from pathlib import Path

import pytest

from bot.core.records.case_list import CaseList
from bot.core.records.encoding import decode, encode
from bot.core.records.results import Result
from bot.core.records.run import Run
from bot.ledger.store.storage import read_ledger, write_ledger
from tests.rigs.tools import ROOT

STORED = ROOT / "tests/stored"


def holds(whole, part):
    if isinstance(part, dict):
        return all(holds(whole.get(key), value) for key, value in part.items() if value)
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


def stored_form(value):
    return json.loads(encode(value))


def test_no_field_of_results_or_lists_is_lost_in_reading():
    texts = [(Result, line) for line in (STORED / "format-1/results/results.jsonl").read_text().splitlines()]
    for kind, name in ((Run, "results/run.json"), (CaseList, "cases.json")):
        texts.append((kind, (STORED / "format-1" / name).read_text()))
    for kind, text in texts:
        assert holds(stored_form(decode(text, kind)), json.loads(text))


@pytest.mark.parametrize("sample", ["format-1", "format-1-fleet"])
def test_a_ledger_of_format_1_moves_to_format_2_whole(sample, tmp_path):
    old = json.loads((STORED / sample / "state/ledger.json").read_text())
    write_ledger(tmp_path, read_ledger(STORED / sample / "state"))
    ledger = read_ledger(tmp_path)
    for case in old["cases"].values():
        assert case.pop("tested") == case["last"]["time"]  # format 1 stored this twice
    for was, known in zip(old.pop("builds").values(), ledger.builds.values(), strict=True):
        assert holds(stored_form(known.build), was["build"])
        assert stored_form(known.first_seen) <= was["first_seen"]  # a rebuild takes its commit's place
    for was, sweep in zip(old.pop("sweeps"), ledger.sweeps, strict=True):
        counts = {
            f"{count.backend} {count.precision}": {"pass": t.passed, "fail": t.failed, "skip": t.skipped}
            for count in sweep.runs[0].counts
            for t in [count.tally]
        }
        now = {
            **stored_form(sweep),
            "runs": sweep.pooled,
            "shards": [run.shard for run in sweep.runs],
            "builds": sweep.runs[0].builds,
            "trouble": sweep.runs[0].trouble.splitlines(),
            "counts": counts,
            "counted": bool(sweep.counted),
        }
        assert holds(now, was)
    assert holds(stored_form(ledger), {**old, "format": 2})


def test_a_ledger_of_format_2_is_written_back_as_it_was_read(tmp_path):
    stored = STORED / "format-2/state"
    write_ledger(tmp_path, read_ledger(stored))
    old, new = (json.loads((folder / "ledger.json").read_text()) for folder in (stored, tmp_path))
    for section, names in old.pop("parts").items():
        assert names, f"the sample has no {section}"
        assert holds(lines(tmp_path, new["parts"][section]), lines(stored, names))
    assert holds(new, old)


def lines(state, names):
    return [json.loads(line) for name in names for line in (state / "ledger" / name).read_text().splitlines()]


def states():
    return {path.name: re.search("state: .*", path.read_text())[0] for path in Path("issues").glob("*.md")}


@pytest.mark.parametrize("sample", ["format-1", "format-1-fleet", "format-2"])
@pytest.mark.parametrize("state", ["state", "lost"])
def test_its_issues_carry_on_by_the_ledger_and_by_their_markers_alone(triage, sample, state):
    shutil.copytree(STORED / sample, ".", dirs_exist_ok=True)
    before = states()
    for _ in range(2):
        triage("publish", "results", "--issues-dir", "issues", "--state", state)
        assert states() == before
