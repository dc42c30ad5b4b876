"""Generated models in sweeps, on real MIGraphX."""

import itertools
import json
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from bot.core.result_cache import ResultCache
from bot.graphs.fuzz.models import generate
from bot.sweep.guidance.corpus import Corpus
from bot.sweep.guidance.guide import CORPUS_KEY
from tests.rigs import models, tools

REF = ("--backend", "migraphx-ref")


def lines(out="out"):
    return [json.loads(line) for line in Path(out, "results.jsonl").read_text().splitlines()]


def selected(triage, *sources):
    triage("select", *sources, "--out", "cases.json")
    return json.loads(Path("cases.json").read_text())["jobs"]


def stored_corpus():
    with closing(ResultCache(Path("cache"))) as cache:
        return msgspec.msgpack.decode(cache.get(CORPUS_KEY), type=Corpus)


@pytest.fixture
def faulty_seeds():
    """Two seeds whose one defect is that MIGraphX's LRN does not start each channel's sum anew."""
    seeds = (100276, 100300)
    for seed in seeds:
        assert "LRN" in [node.op_type for node in generate(seed).model.graph.node], "find others for this generator"
    return seeds


@pytest.mark.parametrize("source", ["fuzz:", "fuzz:0", "fuzz:ten", "fuzz:100001", "fuzz:5@-1", "fuzz:2@4294967295"])
def test_a_bad_count_or_seed_is_refused_with_the_right_form(triage, source):
    assert "Write fuzz:N or fuzz:N@SEED" in triage("select", source, "--out", "cases.json", code=2)


def test_a_mutant_s_name_is_refused_with_the_way_to_its_reproducer(triage):
    assert "Run its reproducer" in triage("repro", "fuzz/17-mutant", code=2)


@pytest.mark.slow
def test_generated_models_come_last_and_are_new_and_guided_unless_a_seed_is_given(triage, own_process):
    models.save("fuzz/7.onnx", models.GOOD)
    seeded = selected(triage, "FUZZ:2@7", "fuzz")
    assert [job["model"]["name"] for job in seeded] == ["fuzz/7.onnx", "fuzz/7", "fuzz/8"]
    assert not any("guided" in job for job in seeded)
    first, second = ({job["model"]["name"] for job in selected(triage, "fuzz:5") if job["guided"]} for _ in range(2))
    assert len(first) == 5
    assert first & second == set()


@pytest.mark.slow
def test_the_seeds_that_the_sweep_s_minutes_leave_no_time_for_leave_no_line(sweep):
    results = sweep("fuzz:3000@0", backend="ort-cpu", settings={"limits": {"sweep-minutes": 0.15}})
    verdicts = set(models.verdicts(results).values())
    assert "pass" in verdicts
    assert "not-run" not in verdicts
    assert len(results) < 3000
    assert "of 3,000 generated models." in sweep.output


@pytest.mark.slow
def test_a_guided_sweep_that_was_stopped_goes_on_with_as_many_models_as_it_lacks(sweep):
    first = sweep("fuzz:3", backend="ort-cpu")
    run = json.loads(Path("out/run.json").read_text())
    Path("out/run.json").write_text(json.dumps(run | {"state": "cancelled", "health": run["health"] | {"results": 2}}))
    Path("out/results.jsonl").write_text("".join(Path("out/results.jsonl").read_text().splitlines(keepends=True)[:2]))
    second = sweep("fuzz:3", backend="ort-cpu")
    assert len(second) == 3
    assert len(first.keys() & second.keys()) == 2


@pytest.mark.slow
def test_diff_passes_over_the_generated_models_that_only_one_side_has(triage):
    for out, source in (("old", "fuzz:2@0"), ("new", "fuzz:2@1")):
        triage("sweep", source, "--backend", "ort-cpu", "--out", out)
    assert "0 not run, 0 new, of 1 cases" in triage("diff", "old", "new")


@pytest.mark.slow
def test_a_failure_is_filed_and_kept_by_its_reproducer_and_its_like_is_not_diagnosed(triage, migraphx, faulty_seeds):
    first, second = faulty_seeds
    run = (*REF, "--issues-dir", "issues")
    assert "generated models" in triage("run", f"fuzz:1@{first}", *run, "--out", "first")
    issue = Path("issues/1.md").read_text()
    assert "LRN: wrong values with alpha" in issue
    assert "A second reference, onnx's own evaluator, agrees" in issue
    assert "wrong values" in triage("repro", f"fuzz/{first}", *REF, code=1)

    said = triage("run", f"fuzz:1@{second}", *run, "--out", "second")
    assert "reproducer/" in said
    assert f"fuzz/{first} " not in said
    assert lines("second")[-1]["notes"] == ["It looks like the known defect of LRN."]
    assert Path("issues/1.md").read_text() == issue


@pytest.mark.slow
def test_a_seed_with_a_free_dimension_runs_dynamic_and_a_large_one_only_compiles_on_ref(sweep, triage, migraphx):
    large = next(seed for seed in itertools.count() if sum(data.size for data in generate(seed).inputs.values()) > 1e5)
    results = sweep("fuzz:1@19", f"fuzz:1@{large}", "--no-diagnose")
    assert results["19"]["dynamic"]
    assert "fp32 dynamic" in triage("repro", "fuzz/19", "--backend", "ort-cpu")
    assert results["19"]["inputs"][0]["ranges"][0] == [2, 3]
    assert (results[str(large)]["status"], results[str(large)]["stage"]) == ("pass", "compile")


@pytest.mark.slow
def test_only_the_first_model_past_its_short_limit_is_waited_for_and_called_a_hang(sweep, standin):
    Path("standin/generated.hangs").touch()
    settings = standin | {"limits": {"tiny-timeout": 6}, "jobs": 1}
    sweep("fuzz:3@0", "--no-diagnose", backend="migraphx-gpu", settings=settings)
    ran = [item for item in lines() if item["stage"] == "run"]
    assert len(ran) > 1
    assert ran[0]["title"].startswith("Time-out while running")
    assert {item["reason"] for item in ran[1:]} == {"too-slow"}


@pytest.mark.driver
def test_guided_sweeps_keep_a_corpus_of_what_fired_rules_with_pieces_and_fixed_reproducers(triage, tmp_path):
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx(gpu=True))
    graph = "(float[4,8] x) => (float[4,8] y) { a = Relu(x)  y = Softmax(a) }"
    models.save("real", graph)
    triage("select", "models", "fuzz:25", "--out", "cases.json")
    cases = json.loads(Path("cases.json").read_text())
    cases["fixed"] = {"0123456789ab": msgspec.to_builtins({"model.onnx": models.serialized(models.GOOD)})}
    Path("cases.json").write_text(json.dumps(cases))
    said = triage("sweep", "--cases", "cases.json", "--backend", "migraphx-opt", "--no-diagnose", "--out", "out")
    assert len(lines()) == 26
    fired = {rule for item in lines() for rule in item.get("rules", ())}
    assert f"Generated models fired {len(fired)} rewrite rules." in said
    assert not any("Matched by" in path.read_text() for path in Path("out").glob("logs/*"))
    first = stored_corpus()
    assert {f"rule {name}" for name in fired} | {"piece Relu Softmax", "fixed 0123456789ab"} <= first.hits.keys()
    assert any(feature.startswith("rule ") for feature in first.owners)

    triage("sweep", "fuzz:60", "--backend", "ort-cpu", "--out", "second")
    assert any(item["model"].endswith("-mutant") for item in lines("second"))
    assert first.owners.keys() <= stored_corpus().hits.keys()


@pytest.mark.driver
def test_a_model_that_fails_on_the_cpu_target_is_not_run_on_a_slower_backend(triage, tmp_path, faulty_seeds):
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx(gpu=True))
    triage("sweep", f"fuzz:1@{faulty_seeds[0]}", "--backend", "migraphx-opt", *REF, "--no-diagnose", "--out", "out")
    on_ref, optimized = lines()
    assert (on_ref["backend"], on_ref["status"]) == ("migraphx-ref", "fail")
    assert optimized["notes"] == ["It fails on migraphx-ref already."]


@pytest.mark.driver
def test_a_dynamic_case_that_fails_on_the_cpu_target_still_reaches_the_gpu_s_passes(triage, tmp_path):
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx(gpu=True))
    run = ("--backend", "migraphx-gpu-compile", *REF, "--no-diagnose", "--out", "out")
    triage("sweep", "fuzz:1@59", *run, settings={"skip-kernels": True})
    on_ref, compiled = lines()
    assert on_ref["status"] == "fail"
    assert "find_const_alloc_reshapes" in compiled["rules"]
