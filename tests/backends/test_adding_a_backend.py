"""The recipe of docs/architecture.md, followed in a copy of the package: one module and one row."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rigs import models
from tests.rigs.tools import ROOT

MODULE = '''
"""ONNX Runtime with a defect: it does not know Det."""

from pathlib import Path

from bot.backends.jobs import LibraryInfo
from bot.backends.ort import OnnxRuntime
from bot.backends.protocol import BackendError


class Toy(OnnxRuntime):
    def describe(self):
        return LibraryInfo(name="Toy", binding="test", version="0.1")

    def parse(self, path, shapes):
        if b"Det" in Path(path).read_bytes():
            raise BackendError("RuntimeError: Unknown operator: Det")
        return super().parse(path, shapes)


def load(target, prefix):
    return Toy(migraphx=False)
'''
ROW = '    Traits(name="toy", module="bot.backends.toy", install_hint="Buy a toy."),\n'


@pytest.mark.slow
def test_a_new_backend_is_one_module_and_one_row():
    for folder in ("bot", "templates"):
        shutil.copytree(ROOT / folder, folder)
    Path("bot/backends/toy.py").write_text(MODULE)
    table = Path("bot/core/backends.py")
    table.write_text(table.read_text().replace("_ROWS = (\n", f"_ROWS = (\n{ROW}"))
    Path("settings.yml").write_text("backends: [toy]\nprecisions: [fp32, fp16]")
    models.save("good", models.GOOD)
    models.save("det", models.UNKNOWN_OPERATOR)

    def triage(*words):
        return subprocess.check_output([sys.executable, "-m", "bot", *words, "--config", "settings.yml"], text=True)

    assert "yes  toy: Toy 0.1" in triage("doctor", "--backend", "toy")
    triage("run", "models", "--out", "out")
    results = [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]
    good = {result["precision"]: result for result in results if result["model"] == "models/good.onnx"}
    assert good["fp32"]["status"] == "pass"
    assert good["fp16"]["notes"] == ["toy has no fp16 mode"]
    issue = Path("out/issues/1.md").read_text()
    assert "Unknown operator: Det" in issue
    assert "migraphx-triage repro models/det.onnx --backend toy" in issue
    assert "migraphx-driver" not in issue
    assert "No issue changes" in triage("publish", "out")
