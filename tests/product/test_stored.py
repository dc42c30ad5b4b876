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
from bot.core.records.tried import BuildOutcome
from bot.issues.markers import marker
from bot.ledger.store.storage import read_ledger, write_ledger
from tests.rigs import models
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


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("format-1/results/results.jsonl", Result),
        ("format-1/results/run.json", Run),
        ("format-1/cases.json", CaseList),
        ("release-2/results/results.jsonl", Result),
        ("release-2/results/run.json", Run),
        ("release-2/cases.json", CaseList),
        ("release-2/retest.json", CaseList),
        ("release-2/bisect.json", CaseList),
        ("release-2/tie.json", CaseList),
        ("release-2/built/tried.json", BuildOutcome),
    ],
)
def test_no_field_of_a_file_is_lost_in_reading(name, kind):
    whole = (STORED / name).read_text()
    for text in whole.splitlines() if name.endswith(".jsonl") else [whole]:
        assert holds(stored_form(decode(text, kind)), json.loads(text))


def test_no_field_of_a_marker_is_lost_in_reading():
    for path in (STORED / "release-2/issues").glob("*.md"):
        body = path.read_text()
        (stored,) = re.findall(r"(?m)^<!-- migraphx-triage:begin (.*) -->", body)
        assert holds(stored_form(marker.read(body)), json.loads(stored))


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


@pytest.mark.parametrize("sample", ["format-2", "release-2"])
def test_a_ledger_of_format_2_is_written_back_as_it_was_read(sample, tmp_path):
    stored = STORED / sample / "state"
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


@pytest.mark.parametrize("sample", ["format-1", "format-1-fleet", "format-2", "release-2"])
@pytest.mark.parametrize("state", ["state", "lost"])
def test_its_issues_carry_on_by_the_ledger_and_by_their_markers_alone(triage, sample, state):
    shutil.copytree(STORED / sample, ".", dirs_exist_ok=True)
    before = states()
    for _ in range(2):
        triage("publish", "results", "--issues-dir", "issues", "--state", state)
        assert states() == before


@pytest.mark.parametrize("state", ["state", "lost"])
def test_each_signature_keeps_its_issue_whether_filed_adopted_or_tied(triage, state):
    def homes(folder):
        return {signature.id: (signature.issue, signature.adopted) for signature in read_ledger(folder).live()}

    shutil.copytree(STORED / "release-2", ".", dirs_exist_ok=True)
    triage("publish", "results", "--issues-dir", "issues", "--state", state)
    assert homes(Path(state)) == homes(STORED / "release-2/state")


def test_a_stored_outcome_still_answers_its_stored_request(triage):
    shutil.copytree(STORED / "release-2", ".", dirs_exist_ok=True)
    ledger = read_ledger(Path("state"))
    ledger.tracked_in(10).culprit = None
    write_ledger(Path("state"), ledger)
    triage("publish", "built", "--cases", "bisect.json", "--issues-dir", "issues", "--state", "state")
    assert read_ledger(Path("state")).tracked_in(10).culprit.subject == "Tidy up the shapes"


def test_a_stored_retest_runs_its_reproducer_and_is_answered(triage, migraphx):
    shutil.copytree(STORED / "release-2", ".", dirs_exist_ok=True)
    models.save("det", models.UNKNOWN_OPERATOR)
    triage("sweep", "--cases", "retest.json", "--backend", "migraphx-ref", "--no-diagnose", "--out", "out")
    results = map(json.loads, Path("out/results.jsonl").read_text().splitlines())
    assert [result["title"] for result in results] == ["Unknown operator: Det"] * 2
    triage("publish", "out", "--cases", "retest.json", "--issues-dir", "issues", "--state", "state")
    assert "<!-- comment -->" in Path("issues/3.md").read_text()
