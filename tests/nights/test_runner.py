"""A runner that differs from the machine that selects, or whose disk has let it down."""

import json
import os
import resource
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

from bot.core.result_cache import ResultCache
from tests.rigs import models, tools
from tests.sources.test_sources import GOOD, outcomes

pytestmark = pytest.mark.slow  # most of these run several whole sweeps

RNN = """(float[2,1,3] x) => (float[2,1,1,4] y) { y = RNN <hidden_size = 4> (x, w, r) }"""


def lines(folder="out"):
    return [json.loads(line) for line in Path(folder, "results.jsonl").read_text().splitlines()]


def test_the_runner_s_own_operator_tests_count(triage, operator_tests):
    triage("select", "onnx-ops:add*", "--out", "cases.json")
    cases = json.loads(Path("cases.json").read_text())
    own = {job["model"]["name"]: job["model"]["revision"] for job in cases["jobs"]}
    cases["jobs"][0]["model"] |= {"name": "onnx-ops/test_add_new", "source": "onnx-ops:test_add_new"}
    for job in cases["jobs"]:
        job["model"]["revision"] = "onnx-9.0"
    Path("cases.json").write_text(json.dumps(cases))
    for shard in (1, 2):
        triage("sweep", "--cases", "cases.json", "--backend", "ort-cpu", "--shard", f"{shard}/2", "--out", shard)
    assert sorted((item["model"], item["revision"]) for item in lines("1") + lines("2")) == sorted(own.items())


def test_select_and_sweep_under_different_pythons(triage, operator_tests):
    other = tools.python("3.11" if sys.version_info < (3, 11) else "3.10")
    triage("select", "onnx-ops", "--out", "cases.json")
    selected = {job["model"]["revision"] for job in json.loads(Path("cases.json").read_text())["jobs"]}
    words = ["sweep", "--cases", "cases.json", "--backend", "ort-cpu", "--until", "fetch", "--out", "out"]
    env = {**os.environ, "PYTHONPATH": str(tools.ROOT), "MIGRAPHX_TRIAGE_CACHE": str(Path("other").absolute())}
    subprocess.run([other, "-m", "bot", *words], env=env, check=True, capture_output=True)
    (index,) = Path("other/onnx-ops").glob("*/index.json")
    assert {item["model"]: item["status"] for item in lines()} == {
        f"onnx-ops/{name}": "pass" for name in json.loads(index.read_text())["onnx-ops"]
    }
    assert selected.isdisjoint(item["revision"] for item in lines())


def test_a_folder_that_only_the_runner_has_is_listed_there_and_its_absence_is_reported(triage, tmp_path):
    share = tmp_path / "share"
    assert "the runner will list it" in triage("select", share, models.save("here", models.GOOD), "--out", "cases.json")
    sweep = ("sweep", "--cases", "cases.json", "--backend", "ort-cpu")
    triage(*sweep, "--out", "away")
    triage("publish", "away", "--issues-dir", "issues")
    assert f"Could not list {share}" in Path("issues/1.md").read_text()
    for name in "abcd":
        models.save(f"share/{name}.onnx", models.GOOD)
    for shard in (1, 2):
        triage(*sweep, "--shard", f"{shard}/2", "--out", shard)
    swept = sorted(item["model"] for item in lines("1") + lines("2"))
    assert swept == ["models/here.onnx", *(f"share/{name}.onnx" for name in "abcd")]


def test_an_unmounted_share_is_infrastructure_and_costs_no_other_source(triage, migraphx, tmp_path):
    models.save("share/det.onnx", models.UNKNOWN_OPERATOR)
    run = ("run", tmp_path / "share", models.save("here", models.GOOD), "--backend", "migraphx-ref", "--no-diagnose")
    triage(*run, "--out", "out")
    Path("share/det.onnx").unlink()
    assert "Could not list" in triage(*run, "--out", "out")
    assert outcomes({item["model"]: item for item in lines()}) == {
        "share/det.onnx": "infrastructure",
        "models/here.onnx": "pass",
    }


@pytest.mark.parametrize(
    ("pattern", "content"),
    [
        ("models/*/files/model.onnx", GOOD[:20]),
        ("models/*/files/model.onnx", None),
        ("models/*/.complete", b""),
        ("known-good/*/model.onnx", b""),
    ],
)
def test_a_damaged_folder_of_the_cache_is_made_again(sweep, hub, pattern, content):
    hub.add("acme/net", {"model.onnx": GOOD})
    sweep("hf:acme/net", backend="ort-cpu")
    (file,) = Path("cache").glob(pattern)
    file.unlink() if content is None else file.write_bytes(content)
    assert outcomes(sweep("hf:acme/net", "--fresh", backend="ort-cpu")) == {"net": "pass"}


def test_damaged_operator_tests_are_built_again(sweep, operator_tests):
    sweep("onnx-ops:test_abs", backend="ort-cpu")
    (file,) = Path("cache/onnx-ops").glob("*/onnx-ops/test_abs/model.onnx")
    file.unlink()
    assert outcomes(sweep("onnx-ops:test_abs", "--fresh", backend="ort-cpu")) == {"test_abs": "pass"}


def test_whichever_page_of_the_result_cache_is_zeroed_it_gives_the_right_value_or_none(tmp_path):
    values = {f"key {number}": bytes([number + 1]) * 3000 * number for number in range(6)}
    cache = ResultCache(tmp_path / "cache")
    cache.put_all(values.items())
    cache.close()
    file = tmp_path / "cache/memo.sqlite"
    whole = file.read_bytes()
    (page,) = sqlite3.connect(":memory:").execute("PRAGMA page_size").fetchone()
    for start in range(0, len(whole), page):
        file.write_bytes(whole[:start] + bytes(page) + whole[start + page :])
        cache = ResultCache(tmp_path / "cache")
        assert all(cache.get(key) in (value, None) for key, value in values.items())
        cache.put_all(values.items())
        cache.put_all(values.items())  # the first may only have found the damage
        assert {key: cache.get(key) for key in values} == values
        cache.close()


def test_a_write_that_the_disk_cuts_short_leaves_no_half_line(tmp_path):
    script = """
import resource, sys
from pathlib import Path
from bot.core.records.results import Result
from bot.core.records.run import Run
from bot.results.writer import ResultsWriter
writer = ResultsWriter(Path("out"))
writer.begin(Run(), is_unfinished=lambda result: False)
def add(name):
    writer.add(Result(1, name, "ort-cpu", "fp32", "pass", "verify"), "", {})
add("before")
resource.setrlimit(resource.RLIMIT_FSIZE, (Path("out/results.jsonl").stat().st_size + 30, int(sys.argv[1])))
try:
    add("cut")
except OSError:
    resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv[1]), int(sys.argv[1])))
    add("after")
"""
    subprocess.run([sys.executable, "-c", script, str(resource.getrlimit(resource.RLIMIT_FSIZE)[1])], check=True)
    assert [item["model"] for item in lines()] == ["before", "after"]


def test_a_variable_that_steers_migraphx_is_in_the_key_the_result_and_the_commands(triage, migraphx, monkeypatch):
    path = models.save("rnn", models.parse(RNN, opset=14, w=(1, 4, 3), r=(1, 4, 4)))
    run = ("run", path, "--backend", "migraphx-ref", "--out", "out")
    triage(*run)
    monkeypatch.setenv("HIP_VISIBLE_DEVICES", "1")
    monkeypatch.setenv("OPENBLAS_VERBOSE", "0")
    monkeypatch.setenv("MIGRAPHX_API_TOKEN", "secret")
    triage(*run)
    (result,) = lines()
    assert result["status"] == "pass"
    assert result["reused"] is True
    assert "environment" not in result
    monkeypatch.setenv("MIGRAPHX_DISABLE_PASSES", "rewrite_rnn")
    triage(*run)
    (result,) = lines()
    assert result["status"] == "fail"
    assert result["environment"] == {"MIGRAPHX_DISABLE_PASSES": "rewrite_rnn"}
    texts = "".join(file.read_text() for file in Path("out/issues").glob("*.md"))
    assert "env MIGRAPHX_DISABLE_PASSES=rewrite_rnn migraphx-triage repro" in texts


def test_a_sweep_after_repro_still_makes_a_reproducer(triage, sweep, migraphx):
    path = models.save("det", models.UNKNOWN_OPERATOR)
    triage("repro", path, "--backend", "migraphx-ref", code=1)
    result = sweep(path)["det"]
    assert result["reused"] is False
    assert Path("out", result["reproducer"], "model.onnx").is_file()


@pytest.mark.parametrize("command", [("repro",), ("sweep", "--out", "out")])
def test_a_named_prefix_that_fails_is_an_error(triage, migraphx, monkeypatch, command):
    monkeypatch.setenv("MIGRAPHX_TRIAGE_PREFIX", "not-built")
    output = triage(*command, models.save("good", models.GOOD), code=3)
    assert "not-built does not work" in output
    assert "Correct MIGRAPHX_TRIAGE_PREFIX" in output
    assert "ort-cpu" not in output


def test_doctor_fails_when_a_named_prefix_does(triage, monkeypatch):
    monkeypatch.setenv("MIGRAPHX_TRIAGE_PREFIX", "not-built")
    assert "Correct MIGRAPHX_TRIAGE_PREFIX" in triage("doctor", code=3)


def test_a_model_behind_a_link_that_leads_nowhere_is_not_gone(triage, sweep):
    models.save("share/far.onnx", models.GOOD)
    Path("models").mkdir()
    Path("models/linked").symlink_to("../share")
    triage("select", "models", "--out", "cases.json")
    Path("share").rename("away")
    assert outcomes(sweep("--cases", "cases.json", backend="ort-cpu")) == {"far": "infrastructure"}


def test_repro_until_inputs_does_not_say_pass(triage):
    output = triage("repro", models.save("good", models.GOOD), "--backend", "ort-cpu", "--until", "inputs")
    assert "stopped after inputs" in output
    assert "pass" not in output


def test_a_snapshot_in_the_hub_s_own_cache_is_tested_through_its_links(sweep):
    made = models.with_external_weights("made/model.onnx").parent
    snapshot = Path("hub/models--acme--net/snapshots/abc")
    snapshot.mkdir(parents=True)
    shutil.copytree(made, "hub/models--acme--net/blobs")
    for name in ("model.onnx", "weights.bin"):
        (snapshot / name).symlink_to(f"../../blobs/{name}")
    assert outcomes(sweep(snapshot, backend="ort-cpu")) == {"abc": "pass"}


def test_linked_folders_are_followed_once_and_an_ort_file_is_named(sweep):
    models.save("elsewhere/far.onnx", models.GOOD)
    models.save("near", models.GOOD)
    Path("models/linked").symlink_to("../elsewhere")
    Path("elsewhere/loop").symlink_to("../models")
    Path("models/small.ort").write_bytes(b"\x14\0\0\0ORTM" + bytes(100))
    results = sweep("models", backend="ort-cpu")
    assert sorted(item["model"] for item in results.values()) == ["models/linked/far.onnx", "models/near.onnx"]
    assert "small.ort: it is in ONNX Runtime's .ort format" in sweep.output
    (result,) = sweep("models/small.ort", backend="ort-cpu").values()
    assert result["blame"] == "setup"
    assert ".ort format" in result["title"]
