"""Every defect of the failing models of `models`, each checked by its reproducer, and their workarounds."""

import json
import subprocess
import sys
from pathlib import Path
from typing import Any

from benchmarks.harness import REF, results, triage
from benchmarks.models import derived
from bot.core.system.console import table

FAILING = (
    "hf:Xenova/all-MiniLM-L6-v2/onnx/model_quantized.onnx",
    "hf:onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model.onnx",
    "hf:onnx-community/Kokoro-82M-v1.0-ONNX/onnx/model_quantized.onnx",
    "hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "hf-export:google-t5/t5-small/decoder_model_merged.onnx",
    "hf-export:openai/whisper-tiny/decoder_model_merged.onnx",
    "hf-export:facebook/dinov2-small",
)
# Two quick tokens are the least sound that Kokoro makes. With its usual inputs, `ref` takes over an hour for its rest.
SETTINGS = """
limits: {rest-minutes: 180}
models:
  - match: "onnx-community/Kokoro*"
    shapes: {input_ids: [1, 2]}
    values: {speed: 20}
"""


def check(defect: dict[str, Any]) -> str:
    """Run the defect's reproducer by itself, which must fail."""
    if not defect.get("reproducer"):
        return "none of its own"
    command = [sys.executable, "-m", "bot", "repro", f"out/{defect['reproducer']}", *REF, "--no-diagnose"]
    fails = subprocess.run(command, capture_output=True, check=False).returncode == 1
    agreed = ", both references agree" if defect["diagnosis"].get("evaluator_agrees") else ""
    return f"{defect['diagnosis']['nodes']} nodes, {'fails' if fails else 'DOES NOT FAIL'}{agreed}"


def own_workaround(result: dict[str, Any]) -> dict[str, Any]:
    """Ask `explain`, since a sweep stops at one workaround for each defect."""
    command = [sys.executable, "-m", "bot", "explain", result["source"], *REF, "--json"]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)["workaround"] or {}


def describe(result: dict[str, Any]) -> str:
    rest = result["rest"]
    rows = [(defect["stage"], check(defect), defect["title"]) for defect in (result, *rest.get("defects", ()))]
    workaround = result.get("workaround") or own_workaround(result)
    lines = [
        result["model"],
        table(("stage", "reproducer", "defect"), rows),
        *(rest.get("untested") or ["The rest passes."]),
        *(f"Works: {step}" for step in workaround.get("steps", ())),
        *(f"Tried: {attempt}" for attempt in workaround.get("tried", ())),
    ]
    return "\n".join(lines) + "\n"


def main() -> None:
    Path("settings.yml").write_text(SETTINGS)
    words = (*FAILING, derived(Path()), *REF, "--config", "settings.yml", "--out", "out")
    fresh = triage("sweep", *words, "--fresh")
    for result in sorted(results(Path("out")), key=lambda result: result["model"]):
        print(describe(result))
    print(f"fresh: {fresh}; unchanged: {triage('sweep', *words)}")
