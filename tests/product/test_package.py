"""The package, installed outside the checkout, runs the main job."""

import re
import sys
from pathlib import Path

import pytest

from tests.rigs import models, tools
from tests.rigs.tools import succeeds


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.slow
def test_an_installed_copy_files_an_issue_and_sets_up_a_repository(origin, tmp_path, migraphx):
    clone, pip = tools.checkout(tmp_path / "clone"), ("env/bin/python", "-m", "pip", "--quiet")
    succeeds(sys.executable, "-m", "venv", "env")
    package = f"git+{clone.as_uri()}"
    if origin == "wheel":
        succeeds(*pip, "wheel", "--no-deps", "--wheel-dir", "dist", clone)
        (package,) = Path("dist").glob("*.whl")
    succeeds(*pip, "install", "--no-compile", "--find-links", tools.wheels(), package)
    clone.rename("moved")
    models.save("det", models.UNKNOWN_OPERATOR)
    succeeds("env/bin/migraphx-triage", "run", "models", "--backend", "migraphx-ref", "--out", "out")
    assert re.search(r"\[A reproducer\]\(/.+\) of 1 node", Path("out/issues/1.md").read_text())
    assert "Unknown operator: Det" in Path("out/report.html").read_text()
    succeeds("env/bin/migraphx-triage", "init", "repository", "--action", "acme/bot@v1")
    assert "uses: acme/bot@v1" in Path("repository/.github/workflows/sweep.yml").read_text()
