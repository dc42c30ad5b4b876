"""Rewordings, sizes, baselines and workarounds on real MIGraphX, changed through a launcher or the stand-in module."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests.rigs import models, tools
from tests.rigs.history import BREAKS_SOFTMAX, BUILD, PADDED_CONV, SOFTMAX, History

LEDGER = ("--issues-dir", "issues")
RUN = ("run", "models", "--backend", "migraphx-ref", "--out", "out", "--fresh", *LEDGER)
CUBIC = models.parse(
    '(float[1,1,2,2] x) => (float[] y) { y = Resize<mode = "cubic">(x, "", scales) }',
    scales=np.array([1, 1, 2, 2], np.float32),
)


def issues():
    return [text for path in sorted(Path("issues").glob("*.md")) if "### Reproduce" in (text := path.read_text())]


def issue(words):
    (found,) = [text for text in issues() if words in text.partition("\nstate:")[0]]
    return found


@pytest.fixture
def history(tmp_path, warm_cache):
    return History(tmp_path / "history", tools.migraphx())


@pytest.mark.parametrize(
    ("model", "old", "new"),
    [
        (CUBIC, "only nearest and linear modes are supported", "the interpolation that this asks for is beyond us"),
        (models.UNKNOWN_OPERATOR, r"Unknown operator: (\w+)", r"No parser is registered under the name \1"),
    ],
    ids=["an attribute", "a missing operator"],
)
@pytest.mark.slow
def test_a_reworded_error_is_the_same_defect_to_every_command(triage, standin, model, old, new):
    models.save("model", model)
    triage(*RUN, settings=standin)
    Path("standin/reworded").write_text(f"{old}\n{new}")
    Path("cache/memo.sqlite").unlink()  # the libraries are the same, so the parser's earlier answers would be reused
    assert "still fails  1" in triage("check", *LEDGER)
    assert "This build has the defect" in triage("repro", "#1", *LEDGER, code=1)
    triage(*RUN)
    (only,) = issues()
    assert "state: open" in only
    assert "used to fail in the same place" in only


@pytest.mark.parametrize(
    ("size", "shape"),
    [
        ("an empty tensor", "[2,0,3]"),
        pytest.param("an axis of 1", "[2,1,3]", marks=pytest.mark.slow),
        pytest.param("a scalar", "", marks=pytest.mark.slow),
        pytest.param("a very large tensor", "[300,300]", marks=pytest.mark.slow),
    ],
)
def test_a_size_that_breaks_several_operators_is_one_issue(triage, standin, size, shape):
    for operator in ("Abs", "Neg"):
        path = models.save(
            f"models/{operator}/model.onnx", f"(float{shape} x) => (float{shape} y) {{ y = {operator}(x) }}"
        )
        data = np.full(json.loads(shape or "[]"), 2, np.float32)
        models.ship(path, [data], [np.asarray(data if operator == "Abs" else -data)])
    triage(*RUN, settings=standin)
    Path("standin/size").write_text(size)
    standin["runtimes"]["migraphx-ref"]["commit"] = "0123456789"
    triage(*RUN, settings=standin)
    (only,) = issues()
    assert ": wrong shape in Abs and Neg" in only
    assert f"trigger: `{size}`" in only


@pytest.mark.slow
def test_the_baseline_tells_a_regression_from_an_old_defect(triage, history):
    models.save("softmax", SOFTMAX)
    models.save("conv", PADDED_CONV)
    history.commit()
    baseline = history.install()["runtimes"]["migraphx-ref"]["prefix"]
    history.commit(BREAKS_SOFTMAX)
    triage(*RUN, "--baseline", baseline, settings=history.install())
    assert "- regression" in issue("Softmax")
    assert "The reproducer passes on the baseline" in issue("Softmax")
    assert "- regression" not in issue("Conv")
    assert "An old defect that a change uncovered" in issue("Conv")
    printed = triage("repro", "models/softmax.onnx", "--backend", "migraphx-ref", "--baseline", baseline, code=1)
    assert "so this is a regression" in printed


@pytest.mark.slow
def test_a_commit_that_the_bot_has_built_serves_as_the_baseline(triage, history):
    models.save("softmax", SOFTMAX)
    good = history.commit()
    bad = history.commit(BREAKS_SOFTMAX)
    settings = history.install() | {"build": {"command": BUILD}, "baseline": good}
    assert "has not been built here" in triage(*RUN, settings=settings, code=2)
    triage(*RUN, "--baseline", "")
    triage("bisect", "#1", "--good", good, "--bad", bad, "--checkout", history.checkout, *LEDGER)
    triage(*RUN)
    assert f"passes on the baseline, `MIGraphX 2.14.0 ({good[:12]})`" in issue("Softmax")


@pytest.mark.parametrize(("baseline", "words"), [("nowhere", "is no folder"), ("models", "does not work")])
def test_a_baseline_that_is_no_build_stops_the_sweep_at_once(triage, migraphx, baseline, words):
    models.save("good", models.GOOD)
    assert words in triage(*RUN, "--baseline", baseline, code=2)


@pytest.mark.slow
def test_the_workaround_is_no_fix_to_check_or_repro(triage, migraphx, monkeypatch):
    models.save("conv", PADDED_CONV)
    triage(*RUN)
    monkeypatch.setenv("MIGRAPHX_DISABLE_PASSES", "eliminate_pad")
    assert " ".join(triage("check", *LEDGER).split()).endswith("fixes 0 passes, with other variables 1")
    assert "no fix: MIGRAPHX_DISABLE_PASSES=eliminate_pad" in triage("repro", "#1", *LEDGER, code=125)


@pytest.mark.slow
def test_a_result_says_whether_its_diagnosis_was_cut_short(sweep, migraphx):
    models.save("conv", PADDED_CONV)
    assert sweep("models")["conv"]["cut_short"] is False
    assert sweep("models", settings={"limits": {"diagnose-seconds": 0.001}})["conv"]["cut_short"] is True
    assert "cut_short" not in sweep("models", "--no-diagnose", "--fresh")["conv"]
