"""ONNX's operator tests, beside migraphx-driver and the earlier releases."""

import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.harness import FIRST_RELEASE, REF, SECOND_RELEASE, Measure, results, triage
from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from bot.sources.catalog import Catalog

WORDS = ("onnx-ops", *REF, "--jobs", 2, "--fresh")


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


def in_turns(command: str, *words: object, releases: tuple[str, ...]) -> dict[str, Measure]:
    """Run each release three times, in turns, since the machine's speed drifts. Returns each one's median."""
    measures: dict[str, list[Measure]] = {release: [] for release in releases}
    for index in range(3):
        for release in releases:
            out = f"{command}{release}-{index}"
            measures[release].append(triage(command, *WORDS, *words, "--out", out, release=release))
    return {release or "this checkout": sorted(its)[1] for release, its in measures.items()}


def main() -> None:
    for release in (FIRST_RELEASE, SECOND_RELEASE):  # each writes the tests into its cache
        triage("select", "onnx-ops:abs", "--out", "cases.json", release=release)
    baseline = driver_seconds()
    print(f"driver under xargs -P2: {baseline:.1f} s")
    for release, measure in in_turns("sweep", "--no-diagnose", releases=("", FIRST_RELEASE)).items():
        print(f"sweep, {release}: {measure}, {baseline / measure.seconds:.1f} times faster")
    print(dict(Counter((result["status"], result["stage"]) for result in results(Path("sweep-0")))))
    for release, measure in in_turns("run", releases=("", FIRST_RELEASE, SECOND_RELEASE)).items():
        print(f"run with diagnosis, {release}: {measure}")
    filed = [issues(Path(f"run-{index}/issues")) for index in range(3)]
    print(f"issues, less the dashboard: {[len(item) - 1 for item in filed]}")
    print(f"not in all three: {sorted(frozenset.union(*filed) - frozenset.intersection(*filed))}")
