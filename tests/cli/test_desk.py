"""What someone meets at their own machine: the first run, the flags for the ledger, and another release's cache."""

import os
import re
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import msgspec
import pytest

from bot.backends import debian
from bot.cli.arguments import build_parser
from bot.cli.overview import ENTRIES
from bot.core.result_cache import ResultCache
from tests.rigs import models, tools
from tests.rigs.story import lacks

BRANCHES = """(bool c, float[2,3] x) => (float[?,?] y) { y = If(c) <
    then_branch = t () => (float[2,3] a) { a = Relu(x) },
    else_branch = e () => (float[3,2] b) { b = Transpose(x) }> }"""


def test_the_help_has_every_command_and_those_that_take_one_flag_for_the_ledger_take_all_alike():
    (commands,) = build_parser()._subparsers._group_actions
    assert commands.choices.keys() == ENTRIES.keys()
    meanings = {
        tuple(action.help for action in parser._actions if action.dest in ("repo", "issues_dir", "state"))
        for parser in commands.choices.values()
        if "--state" in parser._option_string_actions
    }
    assert list(map(len, meanings)) == [3]


def test_select_finds_the_ledger_in_a_folder_of_issues(story, triage):
    triage("publish", story.results({"a": lacks("Foo")}), "--issues-dir", "issues")
    said = triage("select", models.save("good", models.GOOD), "--issues-dir", "issues", "--out", "cases.json")
    assert "Selected 2 models" in said
    assert "not both" in triage("publish", "run-1", "--issues-dir", "issues", "--repo", "a/b", code=2)


def test_a_first_run_with_no_gpu_opens_with_what_it_uses(triage, migraphx, monkeypatch):
    monkeypatch.setattr("bot.sweep.machine.runtimes.find_gpus", list)
    assert triage("run", models.save("good", models.GOOD), "--out", "out").startswith("Using migraphx-ref")


@pytest.mark.driver
def test_an_issue_opens_with_the_fact_that_matters_and_its_commands_work_after_a_plain_install(
    triage, migraphx, tmp_path
):
    triage("run", models.save("branches", BRANCHES), "--out", "out")
    body = Path("out/issues/1.md").read_text().partition("-->\n")[2]
    assert body.startswith("**`migraphx-ref` cannot parse this `If` node:**")
    order = ["then_branch gives: float32[2, 3]", "else_branch gives: float32[3, 2]", "### Workaround", "### Reproduce"]
    places = [body.index(words) for words in (*order, "### Models", "<details>", "migraphx-driver")]
    assert places == sorted(places)
    commands = re.findall(r"(?s)```sh\n(.*?)\n```", body)
    assert len(commands) == 5
    for command in commands:
        done = subprocess.run(["bash", "-ec", command], capture_output=True, text=True)
        assert done.returncode != 0
        assert "must have same output shapes" in done.stdout + done.stderr, command
    assert debian.installed(tmp_path / "cache/migraphx").gpu
    assert not debian.installed(tools.migraphx()).gpu  # the cache only linked to that


def test_with_no_migraphx_at_all_shellenv_says_how_to_get_a_driver(triage, monkeypatch):
    monkeypatch.setenv("PATH", os.environ["PATH"].partition(":")[0])
    monkeypatch.setenv("ROCM_PATH", "nowhere")
    assert "install-ref --gpu" in triage("shellenv", code=3)


def with_other_values(cache):
    with closing(sqlite3.connect(cache / "memo.sqlite")) as database:
        keys = [key for (key,) in database.execute("SELECT key FROM memo")]
    with closing(ResultCache(cache)) as entries:
        entries.put_all((key, msgspec.msgpack.encode({"result": [7], "steps": 7, "seeds": "later"})) for key in keys)


def with_another_table(cache):
    with closing(sqlite3.connect(cache / "memo.sqlite")) as database:
        database.executescript("DROP TABLE memo; CREATE TABLE memo (name TEXT, release TEXT, contents BLOB, size INT)")


def with_other_files(cache):
    for seal in cache.glob("*/*/.complete"):
        seal.write_text('{"format": 2, "stamps": []}')
    for folder in ("scratch", "models", "kernels", "known-good"):
        (cache / folder / "later/inside").mkdir(parents=True)
        (cache / folder / "index.later").write_text("{}")
        (cache / folder / "current").symlink_to("nowhere")


@pytest.mark.slow
@pytest.mark.parametrize("change", [with_other_values, with_another_table, with_other_files])
def test_a_cache_that_a_later_release_wrote_costs_only_time(sweep, migraphx, hub, tmp_path, change):
    hub.add("acme/net", {"model.onnx": models.serialized(models.GOOD)})
    models.save("unknown", models.UNKNOWN_OPERATOR)
    sweep("models", "fuzz:2")
    before = sweep("models")["unknown"]
    change(tmp_path / "cache")
    after = sweep("models", "hf:acme/net", "fuzz:2")
    assert after["net"]["status"] == "pass"
    for key in ("title", "missing_operators", "rest"):
        assert after["unknown"][key] == before[key]
