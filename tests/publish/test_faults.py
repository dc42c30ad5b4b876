"""GitHub's faults, lost and foreign ledgers, killed and racing publishers, and results that cannot be trusted."""

import json
import subprocess
import threading

import pytest

from tests.rigs.github import BAD_GATEWAY, RATE_LIMITS, REPO
from tests.rigs.models import GOOD, save
from tests.rigs.story import PASS, build, lacks, reduced, skip

WRITES = [("POST", "/issues$"), ("POST", "/comments$"), ("PATCH", r"/issues/1$"), ("POST", "/labels$")]
FAULTS = [(BAD_GATEWAY, True), (BAD_GATEWAY, False), (None, True), *((limit, False) for limit in RATE_LIMITS)]


@pytest.mark.parametrize(("verb", "path"), WRITES)
@pytest.mark.parametrize(("reply", "landed"), FAULTS)
def test_a_fault_at_any_write_doubles_nothing(story, verb, path, reply, landed):
    story.github.fail_once(verb, path, reply, landed=landed)
    for minor, outcome in enumerate((lacks("Foo"), PASS, lacks("Foo")), 14):
        story.sweep({"a": outcome}, build(minor))
    (issue,) = story.issues
    assert story.github.fault is None
    assert issue.state == "open"
    assert len(issue.comments) == 2
    assert issue.flags == ["migraphx-triage", "regression"]


def test_an_outage_loses_no_result(story, capsys):
    story.github.fault = lambda request, serve: serve() if request.verb == "GET" else BAD_GATEWAY
    assert story.command("publish", story.results({"a": lacks("Foo")})) == 3
    assert "try again later" in capsys.readouterr().err
    story.github.fault = None
    story.sweep({"b": PASS})
    assert story.issue("Foo").state == "open"


def test_a_bad_token_is_named(story, monkeypatch, capsys):
    monkeypatch.setenv("GITHUB_TOKEN", "wrong")
    assert story.command("publish", story.results({"a": PASS})) == 3
    assert "Check GITHUB_TOKEN" in capsys.readouterr().err


@pytest.mark.parametrize("listing", ["works", "lags", "has no labels"])
def test_a_lost_ledger_makes_no_duplicate_and_no_false_close(story, listing):
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")})
    story.sweep({"a": lacks("Foo"), "b": lacks("Foo")}, build(16))
    story.lose_ledger()
    story.github.unlisted = {1, 2} if listing == "lags" else set()
    story.github.label_filter_works = listing != "has no labels"
    story.sweep({"a": PASS, "b": skip("gated")}, build(16))
    story.sweep({"b": PASS}, build(15))
    (issue,) = story.issues
    assert issue.state == "open"
    story.sweep({"b": PASS}, build(16))
    assert issue.state == "closed"
    assert len(story.github.issues) == 2


def test_a_ledger_from_a_newer_release_is_refused_untouched(story, capsys):
    story.state.mkdir()
    (story.state / "ledger.json").write_text(newer := '{"format": 3, "cases": "another shape"}')
    assert story.command("publish", story.results({"a": lacks("Foo")})) == 2
    assert "Upgrade migraphx-triage" in capsys.readouterr().err
    assert (story.state / "ledger.json").read_text() == newer
    assert story.github.writes == []


def _publisher(folder):
    return subprocess.Popen(["migraphx-triage", "publish", folder, "--repo", REPO], stdout=subprocess.DEVNULL)


def _on_branch(story, path):
    command = ["git", "-C", story.folder / f"git/{REPO}.git", "show", f"triage-state:{path}"]
    return subprocess.check_output(command, text=True)


def test_the_ledger_and_reproducers_live_on_a_branch(story, triage):
    triage("publish", story.results({"a": reduced(lacks("Foo"))}), "--repo", REPO)
    (name,) = story.clone().signatures
    assert _on_branch(story, f"reproducers/{name}/model.onnx") == "onnx"
    assert f"/{REPO}/tree/triage-state/reproducers/{name})" in story.issue("Foo").body


@pytest.mark.slow
def test_publishers_at_once_take_turns(story):
    folders = [story.results({f"m{index}": lacks("Foo"), f"n{index}": lacks(f"Op{index}")}) for index in range(3)]
    assert [process.wait(120) for process in list(map(_publisher, folders))] == [0, 0, 0]
    assert len(story.github.issues) == 5
    assert len(story.clone().cases) == 6


def test_a_publisher_killed_after_its_write_landed_is_taken_over(story):
    folder, landed, dead = story.results({"a": lacks("Foo")}), threading.Event(), threading.Event()

    def stall(request, serve):
        reply = serve()
        if request.verb == "POST":
            landed.set()
            dead.wait(60)
        return reply

    story.github.fault = stall
    process = _publisher(folder)
    assert landed.wait(60)
    process.kill()
    process.wait()
    story.github.fault = None
    dead.set()
    assert _publisher(folder).wait(60) == 0
    assert len(story.issues) == 1


@pytest.mark.parametrize("path", ["../secret", "/etc/passwd", "link"])
def test_a_result_cannot_publish_a_file_outside_its_folder(story, path):
    (story.folder / "secret").write_text("RuntimeError: hunter2")
    folder = story.results({"a": {**lacks("Foo"), "text": None, "log": path, "reproducer": path}})
    (folder / "link").symlink_to(story.folder / "secret")
    story.publish(folder)
    assert [issue.title for issue in story.issues] == ["Unknown operator: Foo"]
    assert "hunter2" not in story.issues[0].body


def test_a_last_line_that_a_kill_cut_short_is_passed_over_and_any_other_damage_is_reported(story, capsys):
    folder = story.results({"a": lacks("Foo")})
    with (folder / "results.jsonl").open("a") as stream:
        stream.write('{"format": 1, "mod')
    story.publish(folder)
    assert len(story.issues) == 1
    with (folder / "results.jsonl").open("a") as stream:
        stream.write("\n")
    story.publish(folder)
    assert "results.jsonl, line 2, is damaged" in capsys.readouterr().err


def test_a_result_needs_only_the_fixed_fields(story, tmp_path):
    (tmp_path / "bare").mkdir()
    (tmp_path / "bare/a.log").write_text(lacks("Foo")["text"])
    result = {"format": 1, "model": "a", "backend": "migraphx-ref", "precision": "fp32", "status": "fail"}
    result |= {"stage": "parse", "blame": "compiler", "title": "Anything", "log": "a.log"}
    (tmp_path / "bare/results.jsonl").write_text(json.dumps(result))
    story.publish("bare")
    assert [issue.title for issue in story.issues] == ["Unknown operator: Foo"]


def test_a_close_that_was_cut_short_and_is_no_longer_due_is_taken_back(story):
    story.sweep({"a": lacks("Foo")})
    story.github.fault = lambda request, serve: BAD_GATEWAY if request.verb == "PATCH" else serve()
    assert story.command("publish", story.results({"a": PASS}, build(15))) == 3
    story.github.fault = None
    story.sweep({"a": lacks("Foo")}, build(16))
    (comment,) = story.issue("Foo").comments
    assert story.issue("Foo").state == "open"
    assert "was interrupted" in comment.body


def test_folders_of_another_writer_with_no_ids_no_sources_and_nulls(story):
    bare = {"source": None, "reason": None, "reproducer": None}
    folders = [story.results({f"acme/{name}/model.onnx": lacks(name, **bare)}) for name in ("Foo", "Bar")]
    for folder in folders:
        (folder / "run.json").write_text('{"format": 1, "started": "2026-01-01T00:00:00Z"}')
    story.publish(*folders)
    assert ["repro hf:acme/" in issue.body for issue in story.issues] == [True, True]


def test_dead_runners_show_on_the_dashboard(story, triage):
    triage("sweep", save("a", GOOD), "--backend", "migraphx-gpu", "--shard", "1/3", "--out", "out", code=3)
    story.github.real_time = True
    story.publish("out", story.results({"b": PASS}, shard="2/3", state="running"))
    for words in ("migraphx-gpu is not available", "Shard 2/3 was killed", "No results came from 1 shard:** `3/3`"):
        assert words in story.dashboard.body
