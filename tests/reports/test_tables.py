"""The accuracy table and the weekly status."""

import csv
import json
import re
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import pytest

from bot.cli.main import main
from tests.rigs import models
from tests.rigs.story import PASS, build, lacks

START = datetime(2026, 3, 1, tzinfo=timezone.utc)
QDQ = """(float[2,3] x) => (float[2,3] y) <float step = {0.05}, int8 zero = {0}>
    { q = QuantizeLinear(x, step, zero)  y = DequantizeLinear(q, step, zero) }"""


def rows(name):
    with Path(name).open(newline="") as stream:
        return {row["model"]: row for row in csv.DictReader(stream)}


@pytest.mark.slow
def test_a_real_sweep_gives_each_model_s_type_verdict_error_seconds_and_issue(triage, migraphx):
    models.save("plain", models.parse("(float[2,8] x) => (float[2,8] y) { y = MatMul(x, w) }", w=(8, 8)))
    models.save("half", "(float16[2,3] x) => (float16[2,3] y) { y = Tanh(x) }")
    models.save("pairs", QDQ)
    models.save(
        "whole", models.parse("(int8[2,2] x) => (int32[2,2] y) { y = MatMulInteger(x, w) }", w=np.eye(2, dtype="i1"))
    )
    models.save("unknown", models.UNKNOWN_OPERATOR)
    triage("run", "models", "--backend", "migraphx-ref", "--precision", "fp16", "--precision", "fp32", "--out", "out")
    triage("report", "out", "--out", "table.CSV")
    table = {Path(name).stem: row for name, row in rows("table.CSV").items()}
    types = {name: row["type"] for name, row in table.items()}
    assert types == {"half": "fp16", "pairs": "QDQ", "plain": "", "unknown": "", "whole": "int8"}
    assert (
        float(table["plain"]["migraphx-ref fp32 error"])
        < 1e-6
        < 1e-5
        < float(table["plain"]["migraphx-ref fp16 error"])
    )
    assert float(table["plain"]["migraphx-ref fp32 seconds"]) > 0
    assert table["unknown"]["migraphx-ref fp32 issue"] == "#1"
    assert table["unknown"]["migraphx-ref fp32"] == "fail at parse (compiler): Unknown operator: Det"


def test_a_gpu_stands_beside_ref_though_they_were_swept_on_different_days(story):
    on_ref = {"backend": "migraphx-ref", "build": build(arch="")}
    precisions = ("fp16", "fp32")
    folders = [
        story.results([("a|b", {**PASS, **on_ref, "precision": name}) for name in precisions], when=START),
        story.results([("a|b", {**lacks("Foo"), "precision": name}) for name in precisions], when=START + timedelta(2)),
        story.results(
            [("a|b", {**PASS, "precision": name, "error": 0.0012}) for name in precisions], when=START + timedelta(3)
        ),
    ]
    assert story.command("report", *folders, "--out", "table.md") == 0
    header, _, row = Path("table.md").read_text().splitlines()[-3:]
    assert header.split(" | ")[2:4] == ["migraphx-gpu fp32 gfx942", "migraphx-ref fp32"]
    assert row == "| `a\\|b` |  | pass, error 0.0012 | pass | pass, error 0.0012 | pass |"


def test_in_a_spreadsheet_names_stay_text(story):
    names = ["=1+1", "+x", "-x", "@x", " =x", "1e5", "3-4", "TRUE", "Mar-1", "SEPT2", "1-Dec", "$5", "(1)", "3pm"]
    plain = ["3d/net", "marian-1", "mar", "decoder2"]
    results = story.results(dict.fromkeys([*names, *plain, "a;=x", "a\t=x"], PASS))
    assert story.command("report", results, "--out", "table.csv") == 0
    assert set(rows("table.csv")) == {*(f"'{name}" for name in names), *plain, "a;'=x", "a\t'=x"}


@pytest.fixture
def fortnight(story):
    first = {
        "stuck": lacks("Old"),
        "freed": lacks("Gone"),
        "broke": PASS,
        "hushed": lacks("Hushed"),
        "back": lacks("Back"),
    }
    quiet = first | {"back": PASS}
    last = first | {"freed": {**PASS, "downloads": 1200}, "broke": lacks("New")}
    for day, night in ((0, first), (5, quiet), (10, last)):
        story.sweep(night, build(14 + day), when=START + timedelta(day))
    story.github.close_issue(story.issue("Hushed"), "not_planned")
    story.sweep(last, build(30), when=START + timedelta(14))


def sections(text):
    return {part.partition("\n")[0]: part for part in text.split("\n## ")}


def test_the_status_tells_of_the_week_up_to_the_last_sweep(story, fortnight, capsys):
    capsys.readouterr()
    assert story.command("report", "--since", "7d") == 0
    text = capsys.readouterr().out
    assert "1 opened, 1 reopened and 2 closed. Open now: 3, of which 1 from before 2026-03-08" in text
    expected = {
        "Pass rates": "| 40.0% (2026-03-06) | 20.0% (2026-03-15) | -20.0 |",
        "Models unlocked": "| `freed` | 1,200 | migraphx-gpu fp32 gfx942 |",
        "Models newly failing": "`broke`",
        "Opened": "operator: New",
        "Reopened": "operator: Back",
        "Closed": "operator: Hushed",
        "Ageing": "operator: Old` | 1 model | 14 |",
    }
    assert [title for title, words in expected.items() if words not in sections(text)[title]] == []


def issue_counts(story, capsys):
    capsys.readouterr()
    assert story.command("report", "--since", "7d") == 0
    return re.search(r"Issues: (.*), of which", capsys.readouterr().out)[1]


def test_the_status_goes_by_the_real_state_of_each_issue(story, capsys):
    log = "```\nRuntimeError: /src/onnx/onnx_parser.cpp:260: parse_graph: Unknown operator: Theirs\n```"
    theirs = story.github.file("It does not load", log)
    story.sweep({"a": lacks("Theirs"), "b": lacks("Back"), "c": lacks("Gone")}, build(14))
    story.sweep(dict.fromkeys("abc", PASS), build(15))
    assert theirs.state == "open"
    assert issue_counts(story, capsys) == "3 opened, 0 reopened and 2 closed. Open now: 1"
    story.github.reopen(story.issue("Back"))
    assert issue_counts(story, capsys) == "3 opened, 1 reopened and 1 closed. Open now: 2"
    story.configure({"clean-sweeps": 5})
    story.sweep(dict.fromkeys("abc", PASS), build(16))
    assert story.states == ["open", "closed"]
    assert issue_counts(story, capsys) == "3 opened, 1 reopened and 1 closed. Open now: 2"
    story.github.wait(days=9)
    story.github.close_issue(theirs)
    story.sweep(dict.fromkeys("abc", PASS), build(17))
    assert issue_counts(story, capsys) == "0 opened, 0 reopened and 1 closed. Open now: 1"


def test_the_status_says_what_it_cannot_know(story, capsys):
    killed = story.results({"a": lacks("Foo")}, state="running")
    assert main(["report", str(killed), "--since", "7d"]) == 0
    text = capsys.readouterr().out
    assert "Issues: not known" in text
    assert "The last sweep is not whole" in text


def test_a_ledger_from_before_events_were_kept_gives_a_status_too(story, fortnight):
    ledger = story.ledger
    for signature in ledger.signatures.values():
        signature.events = []
    story.store(ledger)
    assert story.command("report", "--since", "2W", "--out", "week.md") == 0
    parts = sections(Path("week.md").read_text())
    assert "operator: New" in parts["Opened"]
    assert "operator: Gone" in parts["Closed"]


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ((), "Name a results folder"),
        (("--since", "7d"), "needs a ledger"),
        (("--since", "1w", "--out", "a.html"), "Markdown"),
    ],
)
def test_what_cannot_be_reported_is_refused_with_the_next_step(capsys, words, said):
    assert main(["report", *words]) == 2
    assert said in capsys.readouterr().err


def test_diff_lists_what_grew_several_times_over_and_passes_over_noise(story, capsys):
    def night(**figures):
        return {name: {**PASS, "error": error, "seconds": {"compile": took}} for name, (error, took) in figures.items()}

    old = story.results(night(worse=(1e-5, 1), slower=(0, 2), noise=(1e-9, 0.1), double=(1e-4, 10)))
    new = story.results(night(worse=(2e-4, 1), slower=(0, 9), noise=(2e-6, 1.5), double=(2e-4, 20)))
    assert main(["diff", str(old), str(new), "--json"]) == 0
    changes = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert [(row["model"], row["change"], row["new"]) for row in changes] == [
        ("worse", "less accurate", "error 0.0002"),
        ("slower", "slower", "compiles in 9.0 s"),
    ]
