import json
from pathlib import Path

import pytest

from bot.signatures.every_error import distinct_errors
from bot.signatures.fingerprint import Signer
from bot.signatures.grammars import GRAMMARS
from bot.signatures.logs import read_log
from tests.rigs.story import throw
from tests.rigs.tools import ROOT

CAUSE = "  what():  /src/onnx/onnx_parser.cpp:410: parse_graph: Unknown operator: Det"
LOG = f"Reading: modèle.onnx\n{CAUSE}\nAborted (core dumped)\n"


def rows(output):
    return {Path(row["id"]).name: row for row in map(json.loads, output.splitlines())}


def test_logs_as_people_save_them_are_one_signature(triage):
    stamped = "".join(f"2026-01-05T10:00:00.1234567Z {line}\r\n" for line in LOG.splitlines())
    saved = {
        "plain": LOG.encode(),
        "windows": LOG.replace("\n", "\r\n").encode("utf-16"),
        "no-mark": LOG.encode("utf-16-le"),
        "latin": LOG.encode("latin-1") + b"\xff\xfe\x00",
        "coloured": LOG.replace("Det", "\x1b[1;31mDet\x1b[0m").encode(),
        "pasted": LOG.replace(" ", "\xa0").replace("Det", "Det**\0").encode(),
        "actions": stamped.encode("utf-8-sig"),
    }
    Path("logs").mkdir()
    for name, data in saved.items():
        Path("logs", name).write_bytes(data)
    found = rows(triage("cluster", "--json", "logs"))
    assert {name: row["title"] for name, row in found.items()} == dict.fromkeys(saved, "Unknown operator: Det")
    assert "7 logs, 1 signature." in triage("cluster", "logs")


def test_logs_that_name_no_cause_never_join(triage):
    Path("rows.jsonl").write_text("".join(f'{{"id": {n}, "log": "Segmentation fault"}}\n\n' for n in (1, 2)))
    assert len({row["signature"] for row in rows(triage("cluster", "--json", "rows.jsonl")).values()}) == 2


@pytest.mark.slow
def test_logs_signed_on_several_cores_keep_their_names(triage):
    lines = (json.dumps({"id": n, "log": f"{'.' * 9000}\n{CAUSE}{n % 7}"}) for n in range(3000))
    Path("rows.jsonl").write_text("\n".join(lines))
    found = rows(triage("cluster", "--json", "rows.jsonl"))
    assert [row["title"] for row in found.values()] == [f"Unknown operator: Det{n % 7}" for n in range(3000)]


def test_explain_shows_the_line_the_rules_and_the_score(triage):
    for word in ("sub_graphs", "sub_grahps"):
        Path(word).write_text(f"noise\nRuntimeError: a.cpp:1: parse: the 2 {word} must have same output shapes\n")
    said = triage("cluster", "--explain", "sub_graphs", "sub_grahps")
    for words in ("line:       RuntimeError: a.cpp:1", "rule:       number. Axes", "by a fuzzy match with score 9"):
        assert words in said


def test_the_ledger_s_signatures_anchor_the_clusters(triage, story):
    story.sweep({"a": throw("the frobnicator ran dry while folding the widget table")})
    Path("new.log").write_text("the frobnicator ran dry while folding widget tables")
    found = rows(triage("cluster", "--json", "new.log", "--state", story.state))
    assert found["new.log"]["signature"] == story.signature(story.issues[0]).id


@pytest.mark.parametrize(("name", "words"), [("absent.log", "Cannot read absent.log"), ("bad.jsonl", "line 2")])
def test_bad_input_is_named(triage, name, words):
    Path("bad.jsonl").write_text('{"id": 1, "log": ""}\n{"text": ""}\n')
    assert words in triage("cluster", name, code=2)


@pytest.mark.parametrize("shift", [-3000, -40, 0, 40])
def test_the_cause_is_found_inside_one_huge_line_wherever_the_chunks_end(shift):
    Path("huge.log").write_text("x" * (4 * 2**20 + shift) + f"{CAUSE}\n" + "y " * 3 * 2**20)
    log = read_log(Path("huge.log"))
    assert Signer()(log).title == "Unknown operator: Det"
    assert len(log) < 5 * 2**20


@pytest.mark.parametrize("filler", ["a", "(", "{1,", "' \"", "a/", "a.", "a::", " ", "1 ", "<"])
def test_a_line_of_one_repeated_thing_gives_a_short_title(filler):
    for needle in {grammar.needle for grammar in GRAMMARS}:
        assert 0 < len(Signer()(f"{filler * 3000}{needle}{filler * 3000}").title) <= 140


PROSE = """Notes from the weekly meeting

The nightly build did not finish on Tuesday, and nobody could say why. It may have been the segmentation fault that
came up last month, or an error in the new scheduler. Someone should look at it before the release is cut.

Problem: the dashboard is not updated when a run fails. That cannot stay as it is.
"""
FORMS = (
    "model_{n}.onnx: RuntimeError: /src/onnx/onnx_parser.cpp:{n}: parse_graph: Unknown operator: Op{n}x",
    "- model-{n}: Unknown operator: Op{n}x",
    "{n}. PARSE_OP{n}X: limit arg dynamic shape is not supported",
    "- model-{n}: `Unknown operator: Op{n}x`",
    "model-{n},Unknown operator: Op{n}x",
    "| model-{n} | a.cpp:1: parse: PARSE_OP{n}X: it is not supported |",
    "Op{n}x: the axis must be constant",
    "[ONNXRuntimeError] : 9 : NOT_IMPLEMENTED : Could not find an implementation for Op{n}x(13) node",
    "main.cpp:{n}:3: error: use of undeclared identifier 'op{n}x'",
)


@pytest.mark.parametrize("forms", [*([form] for form in FORMS), FORMS])
def test_a_pasted_list_gives_each_of_its_errors(triage, forms):
    lines = [forms[n % len(forms)].format(n=n) for n in range(40)]
    Path("list.txt").write_text("Failures of last night\r\n\r\n" + "\r\n".join(lines + lines[:3]))
    found = rows(triage("cluster", "--json", "list.txt"))
    assert len({row["signature"] for row in found.values()}) == len(found) == 40
    assert [row["title"] for row in found.values() if set(row["title"]) & set("|`")] == []
    assert {row["log"] for row in found.values()} == {"list.txt"}
    assert "list.txt" in found


@pytest.mark.parametrize("text", ["Please add support for Windows.", "## Changes\n- Improved the speed of gemm\n"])
def test_a_short_note_is_no_error(triage, text):
    Path("note.md").write_text(text)
    assert "1 log, 0 signatures." in triage("cluster", "note.md")


def test_prose_is_no_error_and_hides_none(triage):
    Path("notes.md").write_text(PROSE)
    Path("report.md").write_text(f"{PROSE}\n{CAUSE}\n\n{PROSE}")
    found = rows(triage("cluster", "--json", "--explain", "notes.md", "report.md"))
    assert [(row["kind"], row["blame"], row["title"]) for row in found.values()] == [
        ("none", "", "No error"),
        ("error", "compiler", "Unknown operator: Det"),
    ]
    assert "2 logs, 1 signature." in triage("cluster", "notes.md", "report.md")


def test_the_log_of_one_failure_has_one_error(triage):
    logs = sorted((ROOT / "tests/logs").glob("*.log"))
    bodies = [path.read_text().partition("\n\n")[2] for path in logs]
    Path("rows.jsonl").write_text("\n".join(json.dumps({"id": n, "log": log}) for n, log in enumerate(bodies)))
    found = rows(triage("cluster", "--json", "rows.jsonl"))
    assert [row["fingerprint"] for row in found.values()] == [Signer()(log).id for log in bodies]


GPU_ERRORS = (
    "/src/targets/gpu/compile_hip.cpp:190: compile: hiprtc: HIPRTC_ERROR_COMPILATION: Compilation failed.",
    "/src/targets/gpu/compile_ops.cpp:161: benchmark: No configs to tune",
    "rocBLAS error: No solution found",
)


@pytest.mark.parametrize("prefix", ["", "RuntimeError: "])
@pytest.mark.parametrize("lines", [GPU_ERRORS, GPU_ERRORS[::-1], (*GPU_ERRORS[::2], "No configs to tune")])
def test_an_error_that_names_no_cause_is_not_dropped_beside_one_that_cannot_explain_it(lines, prefix):
    text = "\n".join(prefix + line if line.startswith("/") else line for line in lines)
    titles = sorted(error.fingerprint.title[:6] for error in distinct_errors(text, Signer()))
    assert titles == ["No con", "hiprtc", "rocBLA"]


def test_the_failure_of_hiprtc_is_one_error_with_the_compile_error_behind_it():
    text = (ROOT / "tests/logs/clang-under-hiprtc.log").read_text().split("\n\n", 1)[1]
    assert len(distinct_errors(text, Signer())) == 1


@pytest.mark.parametrize(
    "sentence",
    [
        "When I load my model I get `{}` and I don't know why.",
        'Error is "{}" here',
        "It says {}, any idea?",
        "I see: {}. Why does my model do that?",
    ],
)
def test_an_error_inside_a_sentence_is_found(sentence):
    (error,) = distinct_errors(
        sentence.format("normalize_compute_shape: CONVOLUTION: mismatched channel numbers"), Signer()
    )
    assert error.fingerprint.title == "Convolution: mismatched channel numbers"
