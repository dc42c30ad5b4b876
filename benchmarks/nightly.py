"""What a night costs beside the compiler: our share, an unchanged sweep, and a slow Hub."""

import os
from pathlib import Path
from unittest import mock

from benchmarks.harness import REF, results, triage
from benchmarks.models import HUB, SETTINGS
from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from tests.rigs import models
from tests.rigs.hub import Hub

WORDS = (*REF, "--jobs", 1, "--no-diagnose", "--out", "out")


def in_migraphx() -> float:
    stages = ("parse", "quantize", "compile", "run")
    return sum(result["seconds"].get(stage, 0) for result in results(Path("out")) for stage in stages)


def real_models() -> None:
    Path("settings.yml").write_text(SETTINGS)
    words = (*HUB, *WORDS, "--config", "settings.yml")
    triage("sweep", *words, "--until", "fetch")
    fresh = triage("sweep", *words, "--fresh")
    print(f"fresh: {fresh}, of which {1 - in_migraphx() / fresh.seconds:.1%} outside MIGraphX")
    again = triage("sweep", *words)
    print(f"unchanged: {again}, {fresh.seconds / again.seconds:.0f} times faster")


def slow_hub(count: int = 12, delay: float = 2) -> None:
    hub = Hub()
    hub.delay = delay
    graph = "(float[1536,256] x) => (float[1536,256] y) { y = MatMul(x, w) }"
    for index in range(count):
        hub.add(f"acme/net-{index}", {"model.onnx": models.parse(graph, w=(256, 256)).SerializeToString()})
    with open_workspace(Settings()) as workspace:
        Path("cache").mkdir()
        Path("cache/migraphx").symlink_to(workspace.cache / "migraphx")
    with mock.patch.dict(os.environ, HF_ENDPOINT=hub.url, MIGRAPHX_TRIAGE_CACHE=str(Path("cache").absolute())):
        whole = triage("sweep", f"hf-top:{count}", *WORDS)
    hub.close()
    print(
        f"slow Hub: {count * delay:.0f} s of downloads and {in_migraphx():.1f} s in MIGraphX took {whole.seconds:.1f} s"
    )


def main() -> None:
    real_models()
    slow_hub()
    print(f"--help: {triage('--help').seconds:.2f} s")
