"""The GPU compiler with no card, beside migraphx-driver over the same stand-in."""

import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

from benchmarks.harness import REF, results, triage
from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from bot.sources.catalog import Catalog

COMPILE = ("--backend", "migraphx-gpu-compile", "--arch", "gfx942", "--jobs", 2, "--fresh", "--no-diagnose")
# The shell hides the driver's aborts, at which xargs would stop.
EACH = 'ulimit -c 0; "$0" compile "$1" --gpu --enable-offload-copy >/dev/null 2>&1; true'


def driver_seconds(names: list[str], *flags: str) -> float:
    with open_workspace(Settings()) as workspace:
        files = [str(Catalog(workspace).operator_tests.folder / "onnx-ops" / name / "model.onnx") for name in names]
        driver = workspace.cache / "migraphx/bin/migraphx-driver"
    command = [sys.executable, "-m", "bot", "no-card", *flags, "xargs", "-0", "-n1", "-P2", "sh", "-c", EACH, driver]
    started = time.perf_counter()
    environment = os.environ | {"MIGRAPHX_GPU_COMPILE_PARALLEL": "1"}
    subprocess.run(command, input="\0".join(files), text=True, env=environment, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def sweep_seconds(names: list[str], *flags: object) -> float:
    Path("list.txt").write_text("".join(f"onnx-ops:{name}\n" for name in names))
    return triage("sweep", "list.txt", *COMPILE, *flags, "--out", "out").seconds


def forget_kernels() -> None:
    with open_workspace(Settings()) as workspace:
        shutil.rmtree(workspace.cache / "kernels", ignore_errors=True)


def main() -> None:
    triage("sweep", "onnx-ops", *REF, "--no-diagnose", "--out", "ref")
    passing = sorted(item["model"].partition("/")[2] for item in results(Path("ref")) if item["status"] == "pass")
    Path("skip.yml").write_text("skip-kernels: true")

    names = passing[::5]
    baseline = driver_seconds(names, "--skip-kernels")
    ours = sweep_seconds(names, "--config", "skip.yml")
    print(
        f"kernels skipped, {len(names)} tests: driver {baseline:.1f} s, sweep {ours:.1f} s, {baseline / ours:.1f} times"
    )
    print(dict(Counter(item["status"] for item in results(Path("out")))))

    names = passing[::40]
    baseline = driver_seconds(names)
    forget_kernels()
    first = sweep_seconds(names)
    again = sweep_seconds(names)
    print(f"kernels compiled, {len(names)} tests: driver {baseline:.1f} s, sweep {first:.1f} s, again {again:.1f} s")
