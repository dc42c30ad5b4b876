"""Whatever a backend does becomes a result, and the sweep goes on or stops cleanly."""

import json
import signal
import subprocess
import time
from pathlib import Path

import pytest

from tests.rigs.models import GOOD, UNKNOWN_OPERATOR, save


def make(*names):
    for name in names:
        save(name, GOOD)


def runs(name):
    return len(Path(f"standin/{name}.runs").read_text())


def eventually(condition):
    for _ in range(1200):
        if condition():
            return True
        time.sleep(0.05)
    return False


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().split()[2] != "Z"


@pytest.mark.slow
def test_crashes_hangs_and_hunger_become_results(sweep, standin):
    make("segfault", "once", "hang", "greedy", "killed", "fine")
    # A case that fails only while it shares the GPU is not flaky, so none shares it here.
    limits = {"limits": {"memory-gb": 0.7, "timeout": 4}, "cases-per-gpu": 1}
    results = sweep("models", "--no-diagnose", backend="migraphx-gpu", settings=standin | limits)
    assert {
        name: (r["status"], r["stage"], r.get("blame", r.get("reason")), r["flaky"]) for name, r in results.items()
    } == {
        "segfault": ("fail", "run", "compiler", False),
        "once": ("pass", "verify", None, True),
        "hang": ("fail", "run", "compiler", False),
        "greedy": ("skip", "run", "too-large", False),
        "killed": ("fail", "run", "infrastructure", False),
        "fine": ("pass", "verify", None, False),
    }
    assert runs("segfault") == 2
    assert runs("hang") == 2
    assert runs("fine") == 1
    assert not any(map(alive, Path("standin/pids").read_text().split()))
    assert not list(Path().glob("core*"))


def test_a_time_out_while_running_on_ref_is_a_skip(sweep, standin):
    make("hang")
    assert sweep("models", "--timeout", "2", settings=standin)["hang"]["reason"] == "too-slow"


@pytest.mark.slow
def test_an_operator_test_has_a_short_time_limit_of_its_own(sweep, standin, operator_tests):
    Path("standin/test_relu.hangs").touch()
    settings = {**standin, "limits": {"tiny-timeout": 1, "timeout": 10**6}}
    assert sweep("onnx-ops:relu", settings=settings)["test_relu"]["reason"] == "too-slow"


def test_a_log_is_bounded_holds_no_token_and_commands_no_workflow(sweep, standin, monkeypatch):
    for name in ("GITHUB_TOKEN", "HF_TOKEN", "MIGRAPHX_API_KEY", "ACTIONS_RUNTIME_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    make("chatty")
    save("x\n::error::y", UNKNOWN_OPERATOR)
    log = Path("out", sweep("models", "--no-diagnose", settings=standin)["chatty"]["log"]).read_text()
    assert len(log) < 263_000
    assert "'ORT_DISABLE_TELEMETRY': '1'" in log
    assert "hunter2" not in log
    assert "It said too much" in sweep.output
    assert "##[" not in sweep.output
    assert not any(line.lstrip().startswith("::") for line in sweep.output.splitlines())


def test_a_lost_gpu_stops_the_sweep_and_voids_what_followed_the_last_check(sweep, standin, triage):
    make("a", "poison", "z")
    results = sweep("models", backend="migraphx-gpu", settings=standin, code=4)
    assert "No device" in sweep.output
    assert {result["reason"] for result in results.values()} <= {"sick-runner"}
    assert json.loads(Path("out/run.json").read_text())["state"] == "sick"
    assert "No device" in triage("doctor", "--backend", "migraphx-gpu", code=3)


@pytest.mark.parametrize(("how", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
@pytest.mark.slow
def test_a_killed_or_cancelled_sweep_leaves_no_child_and_goes_on_where_it_stopped(sweep, standin, triage, how, code):
    make("a", "hang")
    triage("doctor", settings=standin)
    words = ("models", "--jobs", "2", "--fresh")
    process = subprocess.Popen(["migraphx-triage", "sweep", *words, "--backend", "migraphx-ref", "--out", "out"])
    written, pids = Path("out/results.jsonl"), Path("standin/pids")
    assert eventually(lambda: pids.exists() and pids.read_text() and written.read_text())
    process.send_signal(how)
    assert process.wait(30) == code
    assert eventually(lambda: not any(map(alive, pids.read_text().split())))
    Path("standin/mended").touch()
    assert {name: result["status"] for name, result in sweep(*words).items()} == {"a": "pass", "hang": "pass"}
    assert runs("a") == 1


def test_someone_else_s_folder_is_not_emptied(triage):
    make("a")
    Path("out/logs").mkdir(parents=True)
    Path("out/logs/mine.txt").touch()
    assert "Give another --out" in triage("sweep", "models", "--backend", "ort-cpu", "--out", "out", code=2)
    assert Path("out/logs/mine.txt").exists()
