"""Generated models: their speed, their false alarms, and what ten minutes of them find beside NNSmith's."""

import json
import math
import os
import re
import statistics
import subprocess
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import msgspec

from benchmarks.harness import REF, results, triage
from benchmarks.rewrite_rules import CANNOT_FIRE, tried_rules
from bot.core.result_cache import ResultCache
from bot.core.settings.schema import Settings
from bot.core.system.files import cache_folder
from bot.graphs.fuzz.models import generate
from bot.process.workspace import open_workspace
from bot.sources.export import exporter_python
from bot.sweep.guidance.guide import CORPUS_KEY

BACKENDS = ("--backend", "migraphx-opt", "--backend", "migraphx-gpu-compile", "--arch", "gfx942", "--jobs", 2)
SEEDS = 5000
FIRST_SEEDS = (100_000, 200_000, 300_000)
MINUTES = 10
COMPARED_MINUTES = 3
NNSMITH_MODELS = 900
# They go beside the exporter's PyTorch.
NNSMITH = "nnsmith==0.1.0 z3-solver multipledispatch appdirs omegaconf antlr4-python3-runtime==4.9.3"
UNOPTIMIZED = """
import onnxruntime

class Unoptimized(onnxruntime.SessionOptions):
    def __init__(self):
        super().__init__()
        self.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL

onnxruntime.SessionOptions = Unoptimized
"""


def settings(**values: object) -> tuple[str, str]:
    Path("settings.yml").write_text(json.dumps({"skip-kernels": True, **values}))
    return "--config", "settings.yml"


def _issue_files(out: str) -> dict[str, Path]:
    texts = {path: path.read_text() for path in Path(out, "issues").glob("*.md")}
    return {re.findall(r'"signature":"(\w+)', text)[0]: path for path, text in texts.items() if "### Reproduce" in text}


def _title(text: str) -> str:
    return f"{re.findall('title: (.*)', text)[0]} {re.findall(r'of (.* nodes?) and', text)}"


def issues(out: str) -> dict[str, str]:
    """The title and the reproducer's size, by signature."""
    return {signature: _title(path.read_text()) for signature, path in _issue_files(out).items()}


def with_a_verdict(out: str) -> str:
    statuses = Counter(item["status"] for item in results(Path(out)) if item.get("reason") != "not-run")
    return f"{statuses.total()} cases, {1 - statuses['skip'] / statuses.total():.1%} with a verdict"


def speed() -> None:
    started = time.process_time()
    for seed in range(SEEDS):
        generate(seed).model.SerializeToString()
    print(f"{SEEDS / (time.process_time() - started):.0f} models a second")


def unoptimized() -> dict[str, object]:
    """The `runtimes` setting under which ONNX Runtime rewrites nothing."""
    Path("site").mkdir(exist_ok=True)
    Path("site/sitecustomize.py").write_text(UNOPTIMIZED)
    return {"ort-cpu": {"env": {"PYTHONPATH": str(Path("site").absolute())}}}


def false_alarms() -> None:
    runtimes = unoptimized()
    triage("run", f"fuzz:{SEEDS}@0", "--backend", "ort-cpu", *settings(runtimes=runtimes), "--out", "ort")
    print(f"ONNX Runtime, unoptimized: {with_a_verdict('ort')}, {len(issues('ort'))} issues")


def shown_by_operator_tests() -> set[str]:
    """A test that fails on `ref` fails in the same way, or earlier, on the two backends."""
    triage("run", "onnx-ops", *REF, *settings(), "--out", "ref")
    passing = [item["source"] for item in results(Path("ref")) if item["status"] == "pass"]
    Path("passing.txt").write_text("\n".join(passing))
    triage("run", "passing.txt", *BACKENDS, *settings(), "--out", "ops")
    return {*issues("ref"), *issues("ops")}


class Search(NamedTuple):
    """What one generator found in one run."""

    new_issues: dict[str, float]  # by title, the minute at which its first failure was recorded
    rules: dict[str, float]  # likewise

    def counts_after(self, minutes: float) -> tuple[int, int]:
        issues, rules = (sum(minute <= minutes for minute in times.values()) for times in self)
        return issues, rules


def search(source: str, out: str, minutes: float, known: set[str]) -> Search:
    with closing(ResultCache(cache_folder())) as cache:
        cache.forget(CORPUS_KEY)
    limits = {"sweep-minutes": minutes, "rest-minutes": 0}
    triage("run", source, *REF, *BACKENDS, "--fresh", *settings(limits=limits), "--out", out)
    return read_search(out, known)


def read_search(out: str, known: set[str]) -> Search:
    started = _time(json.loads(Path(out, "run.json").read_text())["started"])
    of_models: dict[str, float] = {}
    rules: dict[str, float] = {}
    for item in results(Path(out)):
        minute = (_time(item["time"]) - started).total_seconds() / 60
        rules = dict.fromkeys(item.get("rules", ()), minute) | rules
        if "diagnosis" in item:
            of_models.setdefault(item["model"], minute)
    new = {}
    for signature, path in _issue_files(out).items():
        text = path.read_text()
        if signature not in known:
            new[_title(text)] = min(minute for model, minute in of_models.items() if f"`{model}`" in text)
    print(f"{out}: {with_a_verdict(out)}, {len(new)} issues that onnx-ops does not give, {len(rules)} rules")
    print("\n".join(f"  {minute:4.1f} {title}" for title, minute in sorted(new.items())))
    return Search(new, rules)


def _time(text: str) -> datetime:
    return msgspec.convert(text, datetime)


def spread(numbers: Sequence[int]) -> str:
    return f"{statistics.median(numbers):g} ({min(numbers)} to {max(numbers)})"


def compare(name: str, searches: Sequence[Search], minutes: float) -> None:
    found, rules = zip(*(item.counts_after(minutes) for item in searches), strict=True)
    print(f"{name} after {minutes:g} minutes: {spread(found)} new issues, {spread(rules)} rules")


def rules_not_reached(searches: Sequence[Search]) -> None:
    can_fire = tried_rules() - CANNOT_FIRE.keys()
    print(f"{len(can_fire)} rules can fire, and {len(CANNOT_FIRE)} cannot")
    for item in searches:
        print(f"  not reached: {', '.join(sorted(can_fire - item.rules.keys())) or 'none'}")
    if refuted := CANNOT_FIRE.keys() & {rule for item in searches for rule in item.rules}:
        raise SystemExit(f"These rules fired, so take them out of CANNOT_FIRE: {', '.join(sorted(refuted))}")


def write_nnsmith_models(folder: str, first_seed: int) -> None:
    """Outside the time that is measured."""
    with open_workspace(Settings()) as workspace:
        python = exporter_python(workspace)
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "--target", "lib", *NNSMITH.split()], check=True)
    environment = os.environ | {"PYTHONPATH": "lib", "XDG_CACHE_HOME": str(Path.cwd()), "OMP_NUM_THREADS": "1"}
    command = [python, Path(__file__).with_name("nnsmith_models.py"), folder, str(first_seed), str(NNSMITH_MODELS)]
    subprocess.run(command, env=environment, stderr=subprocess.DEVNULL, check=True)


def main() -> None:
    speed()
    false_alarms()
    known = shown_by_operator_tests()
    guided = [search("fuzz:20000", f"guided-{first}", MINUTES, known) for first in FIRST_SEEDS]
    unguided = [search(f"fuzz:20000@{first}", f"unguided-{first}", COMPARED_MINUTES, known) for first in FIRST_SEEDS]
    nnsmith = []
    for first in FIRST_SEEDS:
        write_nnsmith_models(f"nnsmith-models-{first}", first)
        nnsmith.append(search(f"nnsmith-models-{first}", f"nnsmith-{first}", COMPARED_MINUTES, known))
    compare("guided", guided, math.inf)
    for name, searches in (("guided", guided), ("unguided", unguided), ("NNSmith", nnsmith)):
        compare(name, searches, COMPARED_MINUTES)
    rules_not_reached(guided)
