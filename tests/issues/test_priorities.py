"""The worst comes first, and goes to the right person."""

import json
import re
from pathlib import Path

import pytest

from tests.rigs.github import REPO
from tests.rigs.story import PASS, build, crash, diagnosed, fail, lacks, throw, wrong


def operator_tests(prefix, count, outcome):
    return {f"onnx-ops/test_{prefix}_{index}": outcome for index in range(count)}


def checklist(story):
    (found,) = [issue for issue in story.github.issues.values() if "operator coverage" in issue.title]
    return found.body


def test_issues_and_the_dashboard_go_by_harm(story):
    story.configure({"priority-models": ["acme/*"]})
    story.sweep({"onnx-ops/test_was_fine": PASS})
    night = {
        **operator_tests("many", 9, lacks("G")),
        **operator_tests("few", 2, lacks("H")),
        "onnx-ops/test_wrong": wrong("F"),
        "rare": lacks("E", downloads=1),
        "popular": lacks("D", downloads=9000),
        "silent": wrong("C", downloads=5),
        "acme/ours": lacks("B"),
        "onnx-ops/test_was_fine": lacks("A"),
    }
    story.sweep(night, build(15))
    assert "".join(issue.title[-1] for issue in story.issues) == "ABCDEFGH"
    assert re.findall(r"(?m)^\| #\d+ \| `[^`]* (\w)`", story.dashboard.body) == list("ABCDEFGH")


@pytest.mark.parametrize("count", [100, 900])
def test_nothing_severe_is_cut_off_the_dashboard(story, count):
    story.configure({"max-new": 0})
    night = {f"model-{index}": wrong(f"Op{index}") for index in range(count)}
    story.sweep(night | {f"onnx-ops/test_{index}": lacks(f"Other{index}") for index in range(200)})
    severe = [signature.id for signature in story.ledger.live() if signature.silent]
    body = story.dashboard.body
    assert len(severe) == count
    assert all(name in body for name in severe)
    assert "Left out for room" in body


def test_models_and_operator_tests_are_counted_apart(story, monkeypatch):
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", "summary.md")
    story.sweep({"a": lacks("Foo"), "b": PASS, **operator_tests("foo", 3, lacks("Foo")), "onnx-ops/test_ok": PASS})
    assert "**Blocks 1 model and 3 operator tests**" in story.issue("Foo").body
    for text in (story.dashboard.body, Path("summary.md").read_text()):
        assert "| 50.0% | 1 | 1 | 0 | 0 | models |" in text
        assert "| 25.0% | 1 | 3 | 0 | 0 | operator tests |" in text


@pytest.mark.parametrize("lose_ledger", [False, True])
def test_what_is_merely_unsupported_shares_a_checklist_until_a_model_needs_it(story, lose_ledger):
    story.sweep({"onnx-ops/test_old": lacks("Old", opset=7)})
    story.configure({"coverage-checklist": True})
    night = {
        "onnx-ops/test_old": lacks("Old", opset=7),
        "onnx-ops/test_foo": lacks("Foo", opset=22),
        "onnx-ops/test_bar": lacks("Bar", opset=9),
        "onnx-ops/test_baz": throw("PARSE_BAZ: only nearest and linear modes are supported!", opset=9),
        "onnx-ops/test_qux": lacks("Qux", opset=9),
        "onnx-ops/test_bug": throw("Gemm: A and B should be rank 2"),
    }
    story.sweep(night)
    assert [issue.title[:4] for issue in story.issues] == ["Unkn", "Gemm"]
    assert re.findall(r"### Opset (\d+)", checklist(story)) == ["7", "9", "22"]
    assert checklist(story).count("- [ ] ") == 5
    assert "Waiting" not in story.dashboard.body
    if lose_ledger:
        story.lose_ledger()
        story.sweep(night)
    story.sweep(night | {"real": lacks("Foo", missing_operators=["Foo", "Bar"]), "onnx-ops/test_qux": PASS}, build(15))
    assert [issue.title[-3:] for issue in story.issues[2:]] == ["Foo", "Bar"]
    assert "also needed by `real`" in story.issue("Bar").body
    assert "- [x] `Unknown operator: Qux`" in checklist(story)
    assert checklist(story).count("Tracked in #") == 3


def test_operator_tests_above_the_opset_cap_are_filed_only_if_they_regress(story):
    story.configure(**{"max-opset": 21})
    story.sweep({"onnx-ops/test_conv": PASS})
    night = {"onnx-ops/test_new": lacks("New", opset=22), "onnx-ops/test_conv": wrong("Conv", opset=22)}
    story.sweep(night | {"onnx-ops/test_old": lacks("Old", opset=21), "real": lacks("Real", opset=23)}, build(15))
    assert [issue.title.split()[-1] for issue in story.issues] == ["Conv", "Real", "Old"]


@pytest.mark.parametrize("form", ["onnx-ops/test_{}", "test_{}_cpu", "TEST_{}.*", "{}*", "onnx-ops:{}"])
def test_expected_failures_are_counted_and_not_filed_and_those_that_pass_are_named(story, form, capsys):
    story.configure(**{"expected-failures": [form.format("det"), form.format("abs"), "acme/gpt"]})
    night = {"onnx-ops/test_det": lacks("Det"), "onnx-ops/test_abs": PASS, "acme/gpt/model.onnx": crash("Conv")}
    story.sweep(night | {"onnx-ops/test_add": PASS})
    body = story.dashboard.body
    assert story.issues == []
    assert "failure of 2 cases" in body
    assert "| 66.7% | 2 | 1 |" in body
    assert "**These now pass** on `migraphx-gpu gfx942`. " in body
    assert "`expected-failures`, or of the file that it names: `onnx-ops/test_abs`." in body
    assert "Listed in expected-failures, and not filed: 2 failing cases." in capsys.readouterr().out
    story.sweep(night | {"other": lacks("Det")})
    assert "| fails, as expected |" in story.issue("Det").body


BACKEND_TEST = """raise SystemExit("this file is never run")
def disabled_tests(backend_test):
    backend_test.include(r'.*test_abs.*')
    backend_test.exclude(r'test_det_2d_cpu')  # fails
    # backend_test.exclude(r'test_mended_cpu')
    backend_test.exclude(
        r'test_wrapped_cpu')
    backend_test.exclude("[a-z,_]*PReLU_[0-9]d[a-z,_]*")
"""


def test_expected_failures_may_come_from_files(story):
    Path("onnx_backend_test.py").write_bytes(BACKEND_TEST.replace("\n", "\r\n").encode("utf-8-sig"))
    Path("known.TXT").write_text("# ours\n\nacme/gpt  # since May\n")
    story.configure(**{"expected-failures": ["onnx_backend_test.py", "known.TXT"]})
    tests = {"det_2d": "A", "wrapped": "B", "PReLU_3d": "C", "mended": "Mended", "abs": "Abs", "det_2d_big": "Big"}
    night = {f"onnx-ops/test_{name}": lacks(operator) for name, operator in tests.items()}
    story.sweep(night | {"acme/gpt/model.onnx": lacks("D"), "acme/test_wrapped": lacks("Real")})
    assert sorted(issue.title.split()[-1] for issue in story.issues) == ["Abs", "Big", "Mended", "Real"]


@pytest.mark.parametrize(
    ("text", "said"), [(None, "Cannot read"), ("pass", "has no line"), ("t.exclude('(')", "no regular")]
)
def test_a_file_of_expected_failures_that_cannot_be_used_is_refused_before_the_sweep(story, capsys, text, said):
    if text:
        Path("tests.py").write_text(text)
    story.configure(**{"expected-failures": ["tests.py"]})
    assert story.command("select", "fuzz:1@1", "--out", "cases.json") == 2
    assert said in capsys.readouterr().err


@pytest.mark.parametrize(("backend", "is_named"), [("migraphx-ref", True), ("ort-cpu", False)])
def test_an_issue_names_migraphx_s_source_only_if_migraphx_ran(story, backend, is_named):
    story.sweep({"m": diagnosed(wrong("Clip", backend=backend), "Clip", nodes=1)})
    assert ("src/onnx/parse_clip.cpp" in story.issue("Clip").body) == is_named


def thrown(file, stage, **more):
    return fail(f"what():  /w/AMDMIGraphX/src/{file}:7: apply: Conv: it went wrong", stage, **more)


@pytest.mark.parametrize(
    ("outcome", "part", "kind"),
    [
        (lacks("Foo"), "parser", "unsupported"),
        (lacks("Foo", backend="ort-migraphx", stage="run"), "parser", "unsupported"),
        (thrown("simplify_algebra.cpp", "compile"), "optimizer", "error"),
        (thrown("targets/gpu/lowering.cpp", "compile"), "GPU", "error"),
        (wrong("Conv"), "GPU", "wrong answer"),
        (crash("Conv", backend="ort-migraphx"), "ONNX Runtime provider", "crash"),
    ],
)
def test_an_issue_is_labelled_by_part_and_kind(story, outcome, part, kind):
    story.sweep({"a": outcome})
    assert story.issues[0].labels == ["migraphx-triage", f"part: {part}", f"kind: {kind}"]


def test_a_wrong_answer_of_the_reference_target_is_not_put_down_to_the_parser(story):
    story.sweep({"a": wrong("Conv", backend="migraphx-ref")})
    assert story.issues[0].labels == ["migraphx-triage", "kind: wrong answer"]


def test_routes_add_labels_and_assignees_by_each_condition(story, capsys):
    routes = [
        {"operator": "conv*", "labels": "by-operator", "assignees": ["@Owner", "stranger"]},
        {"file": "src/targets/gpu", "labels": "by-folder"},
        {"file": "lower*.cpp", "labels": "by-file"},
        {"backend": "migraphx-ref", "labels": "by-backend"},
        {"model": "acme/bert", "labels": "by-model"},
        {"model": "acme/bert", "backend": "migraphx-ref", "labels": "by-both"},
    ]
    story.configure({"routes": routes, "classify": False})
    story.sweep(
        {"acme/bert/x": thrown("targets/gpu/lowering.cpp", "compile"), "b": lacks("Foo", backend="migraphx-ref")}
    )
    conv, foo = story.issue("Conv"), story.issue("Foo")
    assert conv.labels[1:] == ["by-operator", "by-folder", "by-file", "by-model"]
    assert conv.assignees == ["owner"]
    assert foo.labels[1:] == ["by-backend"]
    assert foo.assignees == []
    assert "would not assign stranger" in capsys.readouterr().err


def test_new_routes_reach_old_issues_and_people_s_changes_win(story):
    night = {"a": lacks("Foo"), "b": lacks("Bar")}
    story.configure({"classify": False})
    story.sweep(night)
    foo, bar = story.issue("Foo"), story.issue("Bar")
    bar.assignees, bar.labels = ["maintainer"], [*bar.labels, "part: GPU"]
    story.configure({"routes": [{"labels": ["team"], "assignees": ["owner"]}]})
    story.sweep(night)
    assert foo.assignees == ["owner"]
    assert foo.labels[1:] == ["part: parser", "kind: unsupported", "team"]
    assert bar.assignees == ["maintainer"]
    assert bar.labels[1:] == ["part: GPU", "kind: unsupported", "team"]
    foo.assignees, foo.labels = [], ["migraphx-triage"]
    story.lose_ledger()
    story.sweep(night | {"c": lacks("Foo")})
    assert foo.assignees == []
    assert foo.labels == ["migraphx-triage"]


def test_an_issue_keeps_the_build_on_which_it_was_first_seen(story):
    story.sweep({"a": lacks("Foo")})
    story.lose_ledger()
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")}, build(15))
    body = story.issue("Foo").body
    assert "Build: `MIGraphX 2.15.0" in body
    assert "First seen on `MIGraphX 2.14.0" in body


@pytest.mark.hub
def test_a_first_night_with_init_s_settings_opens_matmulinteger_first(
    triage, github, migraphx, operator_tests, real_hub
):
    triage("init")
    model = "hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx"
    triage("run", "onnx-ops", model, "--backend", "migraphx-ref", "--repo", REPO, "--out", "out")
    titles = [issue.title for issue in github.issues.values()]
    assert "MatMulInteger" in titles[0]
    assert len(titles) == 22
    assert [title for title in titles if "Unknown operator" in title] == []
    results = map(json.loads, Path("out/results.jsonl").read_text().splitlines())
    assert {result["model"]: result.get("opset") for result in results}["onnx-ops/test_abs"] == 13
