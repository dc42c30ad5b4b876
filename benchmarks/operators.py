"""ONNX's operator tests, beside migraphx-driver on the same files."""

import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.harness import REF, results, triage
from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from bot.sources.catalog import Catalog


def driver_seconds() -> float:
    with open_workspace(Settings()) as workspace:
        tests = Catalog(workspace).operator_tests
        files = [str(tests.folder / "onnx-ops" / name / "model.onnx") for name in tests.index()]
        driver = workspace.cache / "migraphx/bin/migraphx-driver"
    if not os.access(driver, os.X_OK):
        raise SystemExit("This needs the driver. Run: migraphx-triage install-ref --driver")
    # The shell hides the driver's aborts, at which xargs would stop.
    each = 'ulimit -c 0; timeout 60 "$0" verify "$1" --ref >/dev/null 2>&1; true'
    started = time.perf_counter()
    command = ["xargs", "-0", "-n1", "-P2", "sh", "-c", each, driver]
    subprocess.run(command, input="\0".join(files), text=True, stderr=subprocess.DEVNULL, check=True)
    return time.perf_counter() - started


def issues(folder: Path) -> frozenset[tuple[str, str]]:
    texts = [path.read_text() for path in folder.glob("*.md")]
    return frozenset((re.search("title: (.*)", text)[1], re.search('"signature":"(\\w+)', text)[1]) for text in texts)


def main() -> None:
    baseline = driver_seconds()
    words = ("onnx-ops", *REF, "--jobs", 2, "--fresh")
    ours = sorted(triage("sweep", *words, "--no-diagnose", "--out", "out") for _ in range(3))[1]
    print(f"driver under xargs -P2: {baseline:.1f} s")
    print(f"sweep, median of 3: {ours}, {baseline / ours.seconds:.1f} times faster")
    print(dict(Counter((result["status"], result["stage"]) for result in results(Path("out")))))
    runs = sorted(triage("run", *words, "--out", f"run-{index}") for index in range(5))
    filed = [issues(Path(f"run-{index}/issues")) for index in range(5)]
    print(f"run with diagnosis, median of 5: {runs[2]}")
    print(f"issues, less the dashboard: {[len(item) - 1 for item in filed]}")
    print(f"not in all five: {sorted(frozenset.union(*filed) - frozenset.intersection(*filed))}")
