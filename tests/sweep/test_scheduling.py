"""No work twice, within budgets, in shards, and with what the ledger knows."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.core.records.case_list import Job
from bot.core.records.results import Model
from bot.core.system.files import tree_size
from bot.sweep.plan.shards import shard_of
from tests.rigs import models
from tests.rigs.models import parse, save
from tests.rigs.story import PASS, build, lacks, reduced


def reused(results):
    return sorted(name for name, result in results.items() if result["reused"])


@pytest.mark.slow
def test_an_unchanged_case_is_reused_with_its_diagnosis_and_nothing_is_downloaded(sweep, migraphx, hub):
    hub.add("acme/range", {"model.onnx": models.serialized(models.DYNAMIC_RANGE)})
    save("local", models.GOOD)
    sources = ("models", "hf:acme/range")
    first = sweep(*sources)
    hub.requests.clear()
    again = sweep(*sources)
    assert reused(again) == ["local", "range"]
    assert hub.downloads == []
    assert again["range"]["diagnosis"] == first["range"]["diagnosis"]
    assert Path("out", again["range"]["reproducer"], "model.onnx").exists()
    save("local", models.GOOD.replace("Relu", "Tanh"))
    assert reused(sweep(*sources)) == ["range"]
    assert reused(sweep(*sources, "--fresh")) == []
    assert reused(sweep(*sources, settings={"tolerances": {"fp32": 0.5}})) == []


def test_a_wrong_file_or_folder_is_refused(triage):
    Path("run.json").write_text('{"format": 1, "id": "a"}')
    assert "`jobs`" in triage("sweep", "--cases", "run.json", "--out", "out", code=2)
    assert "is a folder" in triage("select", models.save("a", models.GOOD), "--out", "models", code=2)


def test_a_flaky_case_always_runs(sweep, standin):
    save("once", models.GOOD)
    assert sweep("models", settings=standin)["once"]["flaky"]
    assert reused(sweep("models")) == []


@pytest.mark.slow
def test_downloads_stay_under_the_disk_budget_and_only_ours_are_evicted(sweep, hub):
    model = parse("(float[2,400] x) => (float[2,400] y) { y = MatMul(x, w) }", w=(400, 400)).SerializeToString()
    for index in range(6):
        hub.add(f"acme/m{index}", {"model.onnx": model})
    local = save("local", models.GOOD)
    results = sweep("models", "hf-top:6", backend="ort-cpu", settings={"limits": {"disk-gb": 1.5 / 1024}})
    assert [result["status"] for result in results.values()] == ["pass"] * 7
    assert 0 < tree_size(Path("cache/models")) <= 1.5 * 2**20
    assert local.exists()


def test_what_does_not_fit_the_time_budget_is_reported(sweep):
    save("late", models.GOOD)
    assert (
        sweep("models", backend="ort-cpu", settings={"limits": {"sweep-minutes": 1e-8}})["late"]["reason"] == "not-run"
    )


@given(st.lists(st.floats(0, 100), max_size=60), st.integers(1, 7))
def test_shards_are_disjoint_complete_and_balanced(costs, count):
    jobs = [Job(Model(f"m{index}"), cost=cost) for index, cost in enumerate(costs)]
    shards = [shard_of(jobs, index, count) for index in range(1, count + 1)]
    loads = [sum(job.cost for job in shard) for shard in shards]
    assert sorted(job.model.name for shard in shards for job in shard) == sorted(job.model.name for job in jobs)
    assert max(loads) - min(loads) <= max(costs, default=0) + 0.1


@pytest.mark.slow
def test_shards_work_from_one_list_though_the_ranking_moves(sweep, triage, hub):
    for index in range(4):
        hub.add(f"acme/m{index}", {"model.onnx": models.serialized(models.GOOD)}, downloads=index)
    triage("select", "hf-top:3", "--out", "cases.json")
    first = sweep("--cases", "cases.json", "--shard", "1/2", backend="ort-cpu")
    hub.repositories["acme/m0"].downloads = 99
    second = sweep("--cases", "cases.json", "--shard", "2/2", backend="ort-cpu")
    assert sorted([*first, *second]) == ["m1", "m2", "m3"]


def test_select_puts_open_issues_first_then_new_models_then_the_longest_untested(story, hub):
    for downloads, name in enumerate(("dropped", "old", "recent", "new")):
        hub.add(f"acme/{name}", {"m.onnx": b"x"}, downloads=downloads)
    story.configure({"clean-sweeps": 2})
    story.sweep({"acme/dropped/m.onnx": reduced(lacks("Foo")), "acme/old/m.onnx": PASS})
    story.sweep({"acme/recent/m.onnx": PASS, "acme/dropped/m.onnx": PASS}, build(15))
    assert story.command("select", "hf-top:3", "--out", "cases.json") == 0
    jobs = json.loads(Path("cases.json").read_text())["jobs"]
    names = [job["model"]["name"].split("/")[:2] for job in jobs]
    assert names[0][0] == "reproducer"
    assert [name for _, name in names[1:]] == ["dropped", "new", "old", "recent"]
    assert [job.get("fresh", False) for job in jobs] == [True, True, False, False, False]
