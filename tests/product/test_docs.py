import json
import os
import re
import runpy
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from bot.core.settings.reader import load_settings
from tests.rigs import manual, models, tools
from tests.rigs.github import REPO
from tests.rigs.history import BREAKS_RNN, BUILD, RNN, History
from tests.rigs.manual import blocks
from tests.rigs.tools import ROOT

README = (ROOT / "README.md").read_text()
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_generated_pages_are_up_to_date():
    for name, text in runpy.run_path(ROOT / "docs/generate.py")["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run `make docs`"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_settings_load(page):
    for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / (target or page.name)
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text()) if anchor else []
        assert path.exists(), target
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
    for block in blocks(page.read_text(), "yaml"):
        if not {"steps", "jobs"} & yaml.safe_load(block).keys():
            Path("settings.yml").write_text(block)
            load_settings(Path("settings.yml"))


@pytest.fixture
def desk(github, operator_tests, warm_cache, tmp_path, monkeypatch):
    """A clone of the reader's repository, on a machine where `install-ref --gpu` has run."""
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx(gpu=True))
    for name in ("AUTHOR", "COMMITTER"):
        monkeypatch.setenv(f"GIT_{name}_NAME", "test")
        monkeypatch.setenv(f"GIT_{name}_EMAIL", "test@example.invalid")
    tools.succeeds("git", "clone", "--quiet", tmp_path / f"git/{REPO}.git", "desk")
    monkeypatch.chdir("desk")
    manual.lay_out_the_readers_files()


@pytest.fixture
def regression(tmp_path):
    """A checkout of MIGraphX in which a commit has broken rnn.onnx, and the settings that build it."""
    history = History(tmp_path / "history", tools.migraphx())
    history.git("tag", "v2.13.0", history.commit())
    history.commit(BREAKS_RNN)
    Path("AMDMIGraphX").symlink_to(history.checkout)
    models.save("rnn.onnx", RNN)
    Path(".github").mkdir()
    Path(".github/migraphx-triage.yml").write_text(json.dumps({"build": {"command": BUILD}}))


@pytest.mark.driver
@pytest.mark.parametrize(
    "page", [page for page in PAGES[1:] if manual.steps(page.read_text())], ids=lambda page: page.name
)
def test_each_command_of_a_page_runs_and_prints_what_is_shown(page, desk, standin, request):
    if "bisect " in "".join(step.command for step in manual.steps(page.read_text())):
        request.getfixturevalue("regression")
    runtime = standin["runtimes"]["migraphx-gpu"]
    manual.follow(
        manual.steps(page.read_text()), of_gpu={"MIGRAPHX_TRIAGE_PREFIX": runtime["prefix"], **runtime["env"]}
    )


@pytest.mark.driver
def test_the_examples_of_the_help_run(desk):
    shown = tools.succeeds("migraphx-triage", "--help")
    examples = re.findall(r"(?m)^ +(migraphx-triage .*)", shown)
    assert len(examples) == 5
    assert shown.index("  explain ") < shown.index("The workflows' own steps") < shown.index("  publish ")
    manual.follow([manual.Step(example, []) for example in examples])


def test_each_page_of_the_guide_opens_with_a_command_and_its_output():
    guide = re.findall(r"\]\((docs/.*?)\)", README[README.index("| Guide |") : README.index("| Reference |")])
    assert len(guide) == 11
    assert [name for name in guide if "```console" not in (ROOT / name).read_text()[:800]] == []


@pytest.mark.parametrize("name", ["settings.md", "settings.schema.json", "commands.md", "templates.md", "security.md"])
def test_the_pages_that_releases_point_to_are_there(name):
    assert (ROOT / "docs" / name).is_file()


def test_the_one_job_workflow_is_valid():
    workflow = blocks((ROOT / "docs/runners.md").read_text(), "yaml")[-1]
    lint = (tools.conda("actionlint"), "-config-file", ROOT / ".github/actionlint.yaml", "-")
    assert subprocess.run(lint, input=workflow, text=True).returncode == 0
    inputs = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    assert yaml.safe_load(workflow)["jobs"]["sweep"]["steps"][-1]["with"].keys() <= inputs.keys()


@pytest.mark.hub
def test_the_readme_can_be_followed_in_a_fresh_clone_and_without_debian_s_migraphx_says_why(tmp_path, real_hub, github):
    env = {name: value for name, value in os.environ.items() if not name.startswith("MAKE")}
    (command, _), *later = manual.steps(README)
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
        shutil.rmtree(clone / "out", ignore_errors=True)  # each demo numbers its issues from 1
        said = tools.succeeds("sh", "-c", command, cwd=clone, env=env | more)
        assert [words for words in expected if words not in said] == []
    quoted = "\n".join(line[2:] for line in README.splitlines() if line.startswith(">"))
    assert quoted in (clone / "out/demo/issues/1.md").read_text()
    manual.lay_out_the_readers_files(clone)
    manual.follow(
        [step for step in later if not step.command.startswith("make test")], cwd=clone, env=env
    )  # this is it
