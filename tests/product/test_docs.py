import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from bot.backends import debian
from bot.core.settings.reader import load_settings
from tests.rigs import tools
from tests.rigs.tools import ROOT

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def test_the_generated_pages_are_up_to_date():
    for name, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_load(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert path.exists()
        assert not anchor or anchor in [heading.lower().strip("`").replace(" ", "-") for heading in headings]
    for block in blocks(page.read_text(), "yaml"):
        if not {"steps", "jobs"} & yaml.safe_load(block).keys():
            Path("settings.yml").write_text(block)
            load_settings(Path("settings.yml"))


@pytest.mark.driver
def test_the_readme_s_commands_run(migraphx, operator_tests):
    """Its first command replaces the small build, which is only linked into this cache."""
    shutil.copytree(ROOT / ".github", ".github")  # as in a clone, whose settings apply
    for command in blocks(README, "sh")[1].splitlines():
        done = subprocess.run(["bash", "-c", command], capture_output=True, text=True)
        shows_defect = command.startswith(("migraphx-triage repro", "migraphx-triage explain"))
        assert done.returncode == shows_defect, command + done.stdout + done.stderr
    for path in ("before/issues/1.md", "before/report.html", "small/model.onnx"):
        assert Path("out", path).is_file()
    assert not debian.installed(tools.migraphx()).gpu


def test_the_readme_s_workflow_is_valid():
    (workflow,) = blocks(README, "yaml")
    lint = (tools.conda("actionlint"), "-config-file", ROOT / ".github/actionlint.yaml", "-")
    assert subprocess.run(lint, input=workflow, text=True).returncode == 0
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    assert yaml.safe_load(workflow)["jobs"]["sweep"]["steps"][-1]["with"].keys() <= inputs.keys()


@pytest.mark.hub
def test_the_demo_runs_in_a_fresh_clone_and_without_debian_s_migraphx_says_why(tmp_path, real_hub):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    command = blocks(README, "sh")[0].splitlines()[0]
    clone = tools.checkout(tmp_path / "clone")
    for more, expected in (
        ({"DEBIAN_MIRROR": "http://127.0.0.1:1/debian"}, ("failed while fetching Debian's MIGraphX", "Using ort-cpu")),
        (
            {},
            (
                "Using migraphx-ref",
                "MatMulInteger: wrong values with an input far from its zero point",
                "Unknown operator: Col2Im",
                "Unsupported dilations",
                "Resize: wrong shape with run-time sizes",
            ),
        ),
    ):
        said = tools.succeeds("sh", "-c", command, cwd=clone, env=env | more)
        assert [words for words in expected if words not in said] == []
