import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.rigs import models, tools
from tests.rigs.github import REPO
from tests.rigs.tools import ROOT, succeeds

WORKFLOWS = sorted((ROOT / ".github/workflows").glob("*.yml"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nights", "fixes", "forgery"])
def test_the_workflows_tell_a_story_under_act(name):
    story = (sys.executable, "-m", f"tests.action.{name}", tools.conda("act"), tools.wheels(), tools.migraphx())
    succeeds(*tools.namespace(), *story, env={**os.environ, "PYTHONPATH": str(ROOT)})


def test_actionlint_passes():
    succeeds(tools.conda("actionlint"), *WORKFLOWS, cwd=ROOT)


def test_zizmor_passes():
    succeeds("zizmor", "--offline", "action.yml", *WORKFLOWS, cwd=ROOT)


@pytest.mark.parametrize("name", ["sweep", "retest"])
def test_the_gpu_runner_can_write_nothing_and_no_request_can_be_dropped(name):
    workflow = yaml.safe_load((ROOT / f".github/workflows/{name}.yml").read_text())
    on_the_runner = [job for job in workflow["jobs"].values() if "self-hosted" in job["runs-on"]]
    assert [job["permissions"] for job in on_the_runner] == [{"contents": "read"}] * 2
    assert all("concurrency" not in part for part in (workflow, *workflow["jobs"].values()))
    assert all("timeout-minutes" in job for job in workflow["jobs"].values())


def test_the_job_that_runs_a_contributor_s_code_has_no_secret_and_checks_out_the_default_branch():
    job = yaml.safe_load((ROOT / ".github/workflows/retest.yml").read_text())["jobs"]["build"]
    assert "secrets." not in str(job)
    assert job["steps"][0]["with"] == {"persist-credentials": False}


def jobs_of(name):
    return yaml.safe_load((ROOT / f".github/workflows/{name}.yml").read_text())["jobs"]


def test_the_job_that_answers_a_pull_request_can_only_comment_on_it():
    jobs = jobs_of("retest")
    assert jobs["answer-pull-request"]["permissions"] == {"contents": "read", "pull-requests": "write"}
    assert "needs.check.outputs.contributed != 'true'" in jobs["answer"]["if"]


@pytest.mark.parametrize("name", ["sweep", "retest"])
def test_each_list_of_cases_is_fetched_by_its_id(name):
    steps = [step for job in jobs_of(name).values() for step in job["steps"] if "download-artifact" in step["uses"]]
    lists = [step["with"] for step in steps if step["with"]["path"] == "triage-cases"]
    assert lists
    assert all(given.keys() == {"artifact-ids", "path"} for given in lists)


@pytest.mark.parametrize("name", ["sweep", "retest"])
def test_a_cancel_stops_every_job_on_the_gpu_runner(name):
    on_the_runner = [job for job in jobs_of(name).values() if "self-hosted" in job["runs-on"]]
    assert [job["name"] for job in on_the_runner if "always()" in job.get("if", "")] == []


def step(**given):
    """The action's second step, with its inputs as action.yml passes them."""
    declared = yaml.safe_load((ROOT / "action.yml").read_text())["inputs"]
    inputs = {name: item["default"] for name, item in declared.items()} | given | {"python": sys.executable}
    env = {f"TRIAGE_{name.upper().replace('-', '_')}": value for name, value in inputs.items()}
    env |= {"GITHUB_REPOSITORY": REPO, "GITHUB_OUTPUT": "outputs", "GITHUB_STEP_SUMMARY": "summary"}
    return subprocess.run(["bash", ROOT / "action/run.sh"], env={**os.environ, **env}, capture_output=True, text=True)


def test_the_action_needs_a_named_backend():
    done = step(command="sweep")
    assert done.returncode == 2
    assert "set the input 'backend'" in done.stderr


@pytest.mark.slow
def test_the_action_runs_the_whole_job_in_one_step(story, migraphx):
    models.save("my models/det.onnx", models.UNKNOWN_OPERATOR)
    done = step(backend="migraphx-ref", sources=f"my models\n\n{models.save('good', models.GOOD)}\n")
    assert done.returncode == 0, done.stderr
    assert {"passed=1", "failed=1", "opened=1", "regressions=0"} <= set(Path("outputs").read_text().splitlines())
    assert story.issue("Det").title in Path("summary").read_text()


def test_init_writes_three_files_and_overwrites_none(triage):
    triage("init", "--action", "acme/bot@0123abc")
    assert len(list(Path(".github").rglob("*.yml"))) == 3
    assert Path(".github/workflows/retest.yml").read_text().count("uses: acme/bot@0123abc\n") == 5
    Path(".github/migraphx-triage.yml").write_text("sources: [mine]")
    assert "Nothing was written" in triage("init", "--action", "acme/bot@0123abc", code=2)
    assert Path(".github/migraphx-triage.yml").read_text() == "sources: [mine]"
