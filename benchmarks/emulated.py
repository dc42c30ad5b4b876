"""The GPU's programs over the emulator: how many cases get a verdict, and what a case with cached kernels costs."""

from collections import Counter
from pathlib import Path

from benchmarks.harness import REF, results, triage
from benchmarks.models import verdicts

EMULATED = ("--backend", "migraphx-gpu-emulated", "--arch", "gfx942", "--jobs", 2, "--fresh")
COMPILE = ("--backend", "migraphx-gpu-compile", "--arch", "gfx942", "--jobs", 2, "--fresh")
MODELS = ("hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx", "hf-export:microsoft/resnet-50")


def listed(names: list[str]) -> str:
    Path("list.txt").write_text("".join(f"onnx-ops:{name}\n" for name in names))
    return "list.txt"


def passing_names(folder: str) -> list[str]:
    return sorted(item["model"].partition("/")[2] for item in results(Path(folder)) if item["status"] == "pass")


def verdicts_of(folder: str) -> None:
    compiled = [item for item in results(Path(folder)) if item["stage"] in ("run", "verify")]
    statuses = Counter(item["status"] for item in compiled)
    print(f"{len(compiled)} compile, and {1 - statuses['skip'] / len(compiled):.1%} get a verdict: {dict(statuses)}")
    reasons = Counter(item["notes"][0][:100] for item in compiled if item["status"] == "skip")
    print("".join(f"{count:5}  {reason}\n" for reason, count in reasons.most_common()))


def cached_cost(names: list[str]) -> None:
    seconds = []
    for backend in (COMPILE, EMULATED):
        words = ("sweep", listed(names), *backend, "--no-diagnose", "--out", "cached")
        triage(*words)
        whole = triage(*words).seconds
        in_cases = sum(sum(item["seconds"].values()) for item in results(Path("cached")))
        seconds.append(in_cases)
        print(f"{backend[1]}, {len(names)} tests with cached kernels: {in_cases:.1f} s in cases, {whole:.1f} s in all")
    print(f"an emulated case costs {seconds[1] / seconds[0]:.2f} times as much")


def main() -> None:
    triage("sweep", "onnx-ops", *REF, "--no-diagnose", "--out", "ref")
    print("operator tests:", triage("run", listed(passing_names("ref")), *EMULATED, "--out", "operators"))
    verdicts_of("operators")
    cached_cost(passing_names("operators")[::20])
    print("generated models:", triage("run", "fuzz:300@1", *EMULATED, "--out", "generated"))
    verdicts_of("generated")
    print("real models:", triage("sweep", *MODELS, *EMULATED, "--out", "models"))
    print(verdicts(results(Path("models"))))
