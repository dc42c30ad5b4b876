"""Real MIGraphX, real git and PyGithub together."""

import os
import re
import subprocess

import numpy as np
import pytest

from bot.signatures.fingerprint import Signer
from tests.graphs.test_diagnosis import DEFECTS
from tests.rigs import models, tools
from tests.rigs.github import REPO
from tests.rigs.models import parse, save, serialized

pytestmark = pytest.mark.usefixtures("own_process")

REF = ("--backend", "migraphx-ref")
CUBIC = parse(
    '(float[N,1,H,W] x) => (float[] y) { y = Resize<mode = "cubic">(x, "", twice) }',
    twice=np.array([1, 1, 2, 2], np.float32),
)


@pytest.mark.slow
def test_a_sweep_opens_issues_the_same_again_writes_to_none_and_passing_closes_them(story, triage, migraphx):
    story.github.real_time = True
    broken = {"a": models.UNKNOWN_OPERATOR, "b": models.DYNAMIC_RANGE, "good": models.GOOD}
    night = ("run", "models", *REF, "--no-diagnose", "--repo", REPO, "--out", "out")
    for name, graph in broken.items():
        save(name, graph)
    triage(*night)
    assert sorted(issue.title for issue in story.issues) == [
        "Range: limit arg dynamic shape is not supported",
        "Unknown operator: Det",
    ]
    story.written()
    triage(*night, "--fresh")
    assert story.written() <= {story.dashboard.number}
    for name in broken:
        save(name, models.GOOD)
    triage(*night)
    assert [issue.state for issue in story.issues] == ["closed", "closed"]
    assert "| 100.0% | 3 | 0 | 0 |" in story.dashboard.body  # each run is a sweep of its own


def pasted(story, tool, path=""):
    """For each shell block of each issue that ends in `tool`: the issue's title, and what running the block prints."""
    for issue in story.issues:
        for block in re.findall(r"(?s)```sh\n(.*?)\n```", issue.body):
            if tool == next(name for name in ("migraphx-driver", "test_runner.py", "migraphx-triage") if name in block):
                env = {**os.environ, "PATH": f"{path}:{os.environ['PATH']}".lstrip(":")}
                done = subprocess.run(["bash", "-ec", block], env=env, capture_output=True, text=True)
                assert done.returncode != 0, block
                yield issue.title, done.stdout + done.stderr


@pytest.fixture
def filed(story, triage, hub, migraphx, operator_tests):
    hub.add("acme/net", {"onnx/it's $(a) model.onnx": CUBIC.SerializeToString()})
    hub.files["range.onnx"] = serialized(models.DYNAMIC_RANGE)
    save("my models/`det`; x.onnx", models.UNKNOWN_OPERATOR)
    save("my models/wrong.onnx", DEFECTS["integers"])
    sources = ("hf:acme/net", f"{hub.url}/files/range.onnx", "my models", "onnx-ops:col2im")
    triage("run", *sources, *REF, "--repo", REPO, "--out", "out")
    assert len(story.issues) == 5


@pytest.mark.slow
def test_pasted_repro_commands_give_the_same_fingerprint(story, filed):
    runs = list(pasted(story, "migraphx-triage"))
    (explained,) = (run for run in runs if "Workaround, proven on the whole model" in run[1])
    assert f"1. {explained[0]}\n" in explained[1]
    runs.remove(explained)
    by_signature = [title for title, output in runs if "This build has the defect." in output]
    assert sorted(by_signature) == sorted(issue.title for issue in story.issues)
    assert len(runs) == 11  # those five, each model, and the wrong answer's reproducer from its files
    for title, output in runs:
        assert Signer()(output).title == title, output


@pytest.mark.driver
def test_pasted_driver_commands_give_the_same_fingerprint(story, filed):
    runs = list(pasted(story, "migraphx-driver", tools.migraphx(driver=True) / "bin"))
    assert len(runs) == 8  # the model and the reproducer of each failure to parse
    for title, output in runs:
        assert Signer()(output).title == title, output
