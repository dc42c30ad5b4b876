"""What a real ROCm runner needs, with stand-ins for the Python module and for ONNX Runtime's provider."""

import json
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import ml_dtypes
import numpy as np
import pytest

from bot.backends.machine import Gpu
from bot.core.backends import BACKENDS
from bot.core.cases import Lane
from bot.core.settings.schema import Settings
from bot.process.fork_server import Launch
from bot.process.usage import usage_of
from bot.sweep.machine.slots import Slots
from tests.rigs import models
from tests.rigs.models import parse, save
from tests.rigs.story import build, crash, fail, throw
from tests.rigs.tools import ROOT

GPU = "migraphx-gpu"


def test_what_the_module_cannot_pass_goes_through_the_c_library(sweep, standin):
    x = np.arange(4).astype(ml_dtypes.bfloat16)
    path = save("models/bf16/model.onnx", "(bfloat16[4] x) => (bfloat16[4] y) { y = Neg(x) }")
    models.ship(path, [x], [-x])
    save("good", models.GOOD)
    results = sweep("models", "--precision", "bf16", settings=standin)
    assert "Python module" in sweep.output
    assert {result["status"] for result in results.values()} == {"pass"}


@pytest.mark.slow
def test_a_full_card_is_too_large_only_for_a_large_model(sweep, standin):
    save("full-small", models.GOOD)
    big = np.zeros(27_000_000, np.float32)
    save("full-large", parse("(float[1] x) => (float[1] y) { m = ReduceMax(w)\n y = Add(x, m) }", w=big))
    results = sweep("models", "--no-diagnose", backend=GPU, settings=standin)
    assert results["full-large"]["reason"] == "too-large"
    assert results["full-small"]["blame"] == "compiler"


def test_each_job_s_temporary_files_go_when_it_ends(sweep, standin):
    for number in range(3):
        save(f"litter-{number}", models.GOOD)
    sweep("models", "--jobs", 1, backend=GPU, settings=standin)
    assert Path("standin/litter").read_text() == "0\n" * 3


def test_what_workers_tune_is_added_to_the_problem_cache(sweep, standin, tmp_path):
    standin["runtimes"][GPU]["env"]["MIGRAPHX_PROBLEM_CACHE"] = str(tmp_path / "problems.json")
    for name in "abc":
        save(name, models.GOOD)
    sweep("models", backend=GPU, settings=standin)
    assert {problem for problem, _ in json.loads(Path("problems.json").read_text())} == {"model", "a", "b", "c"}


def test_a_failure_beside_another_case_is_run_again_alone(sweep, standin):
    for name in ("jostled-1", "jostled-2"):
        save(name, models.GOOD)
    results = sweep("models", backend=GPU, settings=standin | {"cases-per-gpu": 2})
    assert [(result["status"], result["flaky"]) for result in results.values()] == [("pass", False)] * 2
    assert all("only while it shared the GPU" in result["notes"][0] for result in results.values())


def slots_on(gpus, **settings):
    cards = tuple(Gpu(str(number), "gfx942") for number in range(gpus))
    launch = Launch(module="none", env=cards[0].environment)
    runtime = SimpleNamespace(traits=BACKENDS[GPU], gpus=cards, lane=Lane(GPU, "gfx942"), server=launch, launch=launch)
    return Slots(SimpleNamespace(new_server=lambda launch: launch), [runtime], Settings(**settings))


def card_of(slot):
    return next(iter(slot.servers.values())).env["ROCR_VISIBLE_DEVICES"]


def test_small_cases_spread_over_the_gpus_and_a_large_one_waits_for_a_whole_one():
    slots, taken = slots_on(2, cases_per_gpu=3), []

    def large():
        with slots.borrow(0, whole_gpu=True) as slot:
            taken.append((card_of(slot), slot.had_company))

    waiting = threading.Thread(target=large)
    with slots.borrow(1) as first:
        with slots.borrow(2) as second, slots.borrow(3) as third:
            waiting.start()
            waiting.join(0.2)
            assert [(card_of(slot), slot.had_company) for slot in (first, second, third)] == [
                ("0", True),
                ("1", False),
                ("0", True),
            ]
            assert taken == []
        waiting.join()
    assert taken == [("1", False)]
    assert slots.count == 6
    assert slots_on(2, cases_per_gpu=3, jobs=1).count == 1


def test_a_child_that_has_not_started_its_program_is_not_counted_twice():
    hoard = b"x" * 200_000_000
    alone = usage_of(os.getpid()).resident_bytes
    if not (child := os.fork()):
        time.sleep(60)
        os._exit(0)
    with_child = usage_of(os.getpid()).resident_bytes
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    assert abs(with_child - alone) < len(hoard) / 2 < alone


PLUGIN = """
def get_ep_names(): return ["MIGraphXExecutionProvider"]
def get_library_paths(): return [__file__.replace("onnxruntime_ep_migraphx.py", "libmigraphx-ep.so")]
"""


def test_a_plugin_that_the_real_onnx_runtime_cannot_load_is_named(triage, tmp_path):
    Path("onnxruntime_ep_migraphx.py").write_text(PLUGIN)
    settings = {"runtimes": {"ort-migraphx": {"env": {"PYTHONPATH": str(tmp_path)}}}}
    printed = triage("doctor", "--backend", "ort-migraphx", code=3, settings=settings)
    assert "libmigraphx-ep.so" in printed
    assert "onnxruntime-ep-migraphx" in printed


@pytest.mark.slow
@pytest.mark.parametrize("form", ["built in", "plugin"])
def test_the_provider_s_successful_path(sweep, tmp_path, form):
    Path("site").mkdir()
    if form == "plugin":
        Path("site/onnxruntime_ep_migraphx.py").write_text(PLUGIN)
    shutil.copy(ROOT / "tests/rigs/provider.py", "site/sitecustomize.py")
    settings = {"runtimes": {"ort-migraphx": {"python": sys.executable, "env": {"PYTHONPATH": str(tmp_path / "site")}}}}
    path = save("models/two-sets/model.onnx", models.GOOD)
    x = np.ones((2, 3), np.float32)
    models.ship(path, [x], [x])
    shutil.copytree(path.parent / "test_data_set_0", path.parent / "test_data_set_1")
    save("partly", "(float[2,3,3] x) => (float[2] y) { d = Det(x)\n y = Abs(d) }")
    for precision in ("fp32", "fp16"):
        results = sweep("models", "--precision", precision, backend="ort-migraphx", settings=settings)
        assert [result["status"] for result in results.values()] == ["pass"] * 2
        assert results["partly"]["notes"] == ["The provider left these operators to the CPU: Det"]
    skipped = sweep("models", "--precision", "bf16", backend="ort-migraphx")["partly"]
    assert skipped["status"] == "skip"
    assert "refuses migraphx_bf16_enable" in skipped["notes"][0]


COMPILES = {"status": "pass", "stage": "compile", "backend": "migraphx-gpu-compile"}


def test_that_a_model_compiles_says_nothing_of_running_it(story):
    story.sweep([("a", crash("Conv")), ("b", throw("It broke", "compile"))])
    story.sweep([("a", COMPILES), ("b", COMPILES)], build(15))
    first, second = story.issues
    assert first.state == "open"
    assert "passes on" in first.body
    assert second.state == "open"
    assert "passes on" not in second.body


@pytest.mark.parametrize(("skipped", "state"), [(True, "open"), (False, "closed")])
def test_a_sweep_that_skips_the_kernels_cannot_close_what_one_that_compiled_them_found(story, skipped, state):
    story.sweep({"a": fail("main.cpp:1:1: error: no member named 'x'", "compile", backend=COMPILES["backend"])})
    story.sweep({"a": COMPILES}, build(15, kernels_skipped=skipped))
    assert story.issues[0].state == state
    assert ("| compiles |" in story.issues[0].body) == (not skipped)


def test_an_architecture_is_refused_for_a_backend_that_has_none_to_choose(triage):
    save("good", models.GOOD)
    words = ("sweep", "models", "--out", "out", "--backend", "ort-cpu", "--arch")
    assert "--arch is for migraphx-gpu-compile" in triage(*words, "gfx942", code=2)
    assert "not a GPU architecture" in triage(*words, "mi300", code=2)
