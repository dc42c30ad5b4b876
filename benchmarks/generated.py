"""Generated models: their speed, their false alarms, and what ten minutes of them find beside NNSmith's."""

import json
import os
import re
import subprocess
import time
from collections import Counter
from pathlib import Path

from benchmarks.harness import REF, results, triage
from bot.core.settings.schema import Settings
from bot.graphs.fuzz.models import generate
from bot.process.workspace import open_workspace
from bot.sources.export import exporter_python

BACKENDS = ("--backend", "migraphx-opt", "--backend", "migraphx-gpu-compile", "--arch", "gfx942", "--jobs", 2)
SEEDS = 5000
NNSMITH_MODELS = 2000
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


def issues(out: str) -> dict[str, str]:
    """The title and the reproducer's size, by signature."""
    found = {}
    for path in Path(out, "issues").glob("*.md"):
        text = path.read_text()
        if "### Reproduce" in text:
            nodes = re.findall(r"of (\d+ nodes?) and", text)
            found[re.findall(r'"signature":"(\w+)', text)[0]] = f"{re.findall('title: (.*)', text)[0]} {nodes}"
    return found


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


def ten_minutes(source: str, out: str, known: set[str]) -> None:
    triage("run", source, *BACKENDS, "--fresh", *settings(limits={"sweep-minutes": 10}), "--out", out)
    found = issues(out)
    new = sorted(title for signature, title in found.items() if signature not in known)
    print(f"{out}: {with_a_verdict(out)}, {len(found)} issues, {len(new)} that onnx-ops does not give")
    print("\n".join(f"  {title}" for title in new))


def write_nnsmith_models(folder: str) -> None:
    """Outside the ten minutes."""
    with open_workspace(Settings()) as workspace:
        python = exporter_python(workspace)
    subprocess.run([python, "-m", "pip", "install", "-q", "--no-deps", "--target", "lib", *NNSMITH.split()], check=True)
    environment = os.environ | {"PYTHONPATH": "lib", "XDG_CACHE_HOME": str(Path.cwd()), "OMP_NUM_THREADS": "1"}
    command = [python, Path(__file__).with_name("nnsmith_models.py"), folder, str(NNSMITH_MODELS)]
    subprocess.run(command, env=environment, stderr=subprocess.DEVNULL, check=True)


def main() -> None:
    speed()
    false_alarms()
    known = shown_by_operator_tests()
    ten_minutes("fuzz:5000@10000", "generated", known)
    write_nnsmith_models("nnsmith-models")
    ten_minutes("nnsmith-models", "nnsmith", known)
