"""The verdict on each popular model, with no shapes or values given. Downloads and exports some 8 GB."""

import shutil
from pathlib import Path
from typing import Any

from benchmarks.harness import REF, results, triage
from bot.core.system.console import table

HUB = (
    "hf:Xenova/all-MiniLM-L6-v2",
    "hf:onnx-community/Kokoro-82M-v1.0-ONNX",
    "hf:rhasspy/piper-voices/en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "hf-export:distilbert/distilbert-base-uncased",
    "hf-export:distilbert/distilgpt2",
    "hf-export:google-t5/t5-small",
    "hf-export:openai/whisper-tiny",
    "hf-export:facebook/wav2vec2-base-960h",
    "hf-export:microsoft/resnet-50",
    "hf-export:facebook/dinov2-small",
    "hf-export:facebook/detr-resnet-50",
)
# Whisper's encoder takes 30 seconds of audio and no less, which `ref` cannot finish.
SETTINGS = "{exclude: [export/openai/whisper-tiny/encoder_model.onnx], limits: {rest-minutes: 0}}"


def derived(work: Path) -> Path:
    """Two files that ONNX Runtime's own tools make of others."""
    import onnxruntime
    from onnxruntime.quantization import QuantType, quantize_dynamic

    folder = work / "derived"
    folder.mkdir()
    sources = {"minilm": "hf:Xenova/all-MiniLM-L6-v2/onnx/model.onnx", "resnet": "hf-export:microsoft/resnet-50"}
    for name, source in sources.items():
        triage("repro", source, *REF, "--until", "inputs", "--save", work / name)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
    options.optimized_model_filepath = str(folder / "minilm-optimized.onnx")
    onnxruntime.InferenceSession(work / "minilm/model.onnx", options, providers=["CPUExecutionProvider"])
    quantize_dynamic(work / "resnet/model.onnx", folder / "resnet-50-quantized.onnx", weight_type=QuantType.QUInt8)
    for name in sources:
        shutil.rmtree(work / name)
    return folder


def verdicts(found: list[dict[str, Any]]) -> str:
    rows = []
    for result in sorted(found, key=lambda result: result["model"]):
        cut = result.get("diagnosis", {})
        reproducer = f"{cut['nodes']} nodes, {cut['size']} B, {cut['seconds']:.0f} s" if cut.get("size") else ""
        verdict = result.get("title") or result.get("reason") or f"passes {result['stage']}"
        shape = result["inputs"][0].get("shape", []) if result.get("inputs") else ""
        rows.append((result["model"], result["precision"], shape, result.get("blame", ""), reproducer, verdict))
    return table(("model", "precision", "first input", "blame", "reproducer", "verdict"), rows)


def main() -> None:
    Path("settings.yml").write_text(SETTINGS)
    sweeps = {
        "all": (*HUB, derived(Path())),
        "vit": ("hf-export:google/vit-base-patch16-224", "--until", "compile"),
        "fp16": ("hf-export:google-t5/t5-small/encoder_model.onnx", "--precision", "fp16"),
    }
    for name, words in sweeps.items():
        triage("sweep", *words, *REF, "--fresh", "--config", "settings.yml", "--out", name)
    print(verdicts([result for name in sweeps for result in results(Path(name))]))
