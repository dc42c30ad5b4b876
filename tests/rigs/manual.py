"""Running the commands that the docs show, as a reader would, and comparing what they print."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from tests.rigs import models
from tests.rigs.github import REPO, TOKEN

_PLACEHOLDERS = {"OWNER/NAME": REPO, "YOUR_TOKEN": TOKEN}
_FINDS_A_DEFECT = re.compile(r"migraphx-triage (?:explain|repro)(?!.*--as-test)")
_RESIZE_LOG = (
    "migraphx_parse_onnx: Error: src/onnx/parse_resize.cpp:285: set_mode: "
    "PARSE_RESIZE: only nearest and linear modes are supported!\n"
)


class Step(NamedTuple):
    command: str
    shown: list  # the lines that the page shows it to print


def blocks(text, language):
    return re.findall(rf"(?ms)^```(?:{language})\n(.*?)^```", text)


def steps(text):
    for placeholder, value in _PLACEHOLDERS.items():
        text = text.replace(placeholder, value)
    found = []
    for block in blocks(text, "sh|console"):
        has_prompts = block.startswith("$ ")
        for line in block.splitlines():
            if has_prompts and not line.startswith("$ "):
                found[-1].shown.append(line)
            else:
                found.append(Step(line.removeprefix("$ "), []))
    return found


def lay_out_the_readers_files(folder=Path()):
    failing = "(float[1,3,8,8] x) => (float[1,3,8,8] y) { a = Relu(x) b = Mish(a) y = Tanh(b) }"
    models.save(str(folder / "model.onnx"), models.parse(failing, 18))
    models.save(str(folder / "works.onnx"), models.GOOD)
    (folder / "error.log").write_text(_RESIZE_LOG)


def prints(output, shown):
    """Whether the output has these lines, in this order. `…` stands for any text, and by itself for any lines."""
    lines = iter(output.splitlines())
    patterns = [".*".join(map(re.escape, line.split("…"))) for line in shown if line != "…"]
    return all(any(re.fullmatch(pattern, line) for line in lines) for pattern in patterns)


def follow(page_steps, cwd=None, env=None, of_gpu=None):
    """Run the steps in turn. Those that need a GPU also get the variables `of_gpu`."""
    exported = ""
    for command, shown in page_steps:
        if command.startswith("export "):
            exported += f"{command}\n"
        needs_gpu = re.search(r"--backend migraphx-gpu(?!-)", command)
        variables = (env or os.environ) | (of_gpu if needs_gpu else {})
        done = subprocess.run(
            ["bash", "-ec", exported + command], cwd=cwd, env=variables, capture_output=True, text=True
        )
        said = f"{command}\n{done.stdout}{done.stderr}"
        assert done.returncode == bool(_FINDS_A_DEFECT.match(command)), said
        assert prints(done.stdout, shown), said
