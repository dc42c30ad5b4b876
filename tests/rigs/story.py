"""Telling stories over several sweeps: results folders written by hand, and published through the command line."""

import json
import re
import shutil
import subprocess
from pathlib import Path

from bot.cli.main import main
from bot.core.names import source_of
from bot.ledger.store.state import FolderState
from tests.rigs.github import BOT, REPO

PASS = {"status": "pass", "stage": "verify"}


def skip(reason, stage="fetch"):
    return {"status": "skip", "stage": stage, "reason": reason}


def fail(log, stage="parse", **more):
    return {"status": "fail", "stage": stage, "blame": "compiler", "title": log[-80:], "text": log, **more}


def throw(message, stage="parse", **more):
    return fail(f"migraphx_parse_onnx: Error: ./src/onnx/onnx_parser.cpp:582: parse_graph: {message}", stage, **more)


def lacks(operator, **more):
    return throw(f"Unknown operator: {operator}", **{"evidence": "input-independent", **more})


def crash(operator="", **more):
    named = f"migraphx-triage: operator at fault: {operator}\n" if operator else ""
    return fail(f"migraphx-triage: symptom: Segmentation fault (signal 11) while running\n{named}", "run", **more)


def wrong(operator, **more):
    named = f"migraphx-triage: operator at fault: {operator}\n"
    return fail(f"migraphx-triage: symptom: Wrong output\n{named}", "verify", **more)


def reduced(outcome):
    diagnosis = {"operator": "Foo", "node": "Foo()", "nodes": 1, "size": 400, "text": "g (float[2] x) => (float[2] y)"}
    return {**outcome, "diagnosis": diagnosis, "files": {"model.onnx": "onnx", "test_data_set_0/input_0.pb": "pb"}}


def diagnosed(outcome, operator, *lines, nodes=2, **cause):
    """The failure as a sweep writes it once its diagnosis has ended, with a reproducer of its own."""
    text = outcome["text"].rstrip() + "".join(f"\nmigraphx-triage: {line}" for line in lines) + "\n"
    diagnosis = {"operator": operator, "nodes": nodes, "size": 300, "evaluator_agrees": True, "cause": cause}
    return {**outcome, "text": text, "diagnosis": diagnosis, "cut_short": False, "files": {"model.onnx": text}}


def with_trigger(operator, *trigger, how="wrong values"):
    failure = crash(operator) if how == "crash" else wrong(operator)
    line = f"trigger: {how}, with {'; '.join(trigger)}" if trigger else f"trigger: {how}"
    return diagnosed(failure, operator, line, nodes=1, trigger=trigger, how=how) | {"how": how}


def with_pass(outcome, name, pattern):
    operators = pattern.split()
    cause = {"pass_at_fault": name, "pattern": operators, "workaround": {"MIGRAPHX_DISABLE_PASSES": name}}
    return diagnosed(outcome, operators[-1], f"pass at fault: {name}, in {pattern}", **cause)


def cut_short(outcome):
    return {**outcome, "cut_short": True}


def build(minor=14, commit=None, **more):
    commit = commit or f"{minor:02}" * 5
    return {"version": f"2.{minor}.0", "commit": commit, "arch": "gfx942", "libraries": commit, **more}


def said(issue):
    return [comment.body for comment in issue.comments if comment.author == BOT]


def then(first, *hidden, complete=True, **more):
    """A failure whose model was tested past it, with the defects that were found behind it."""
    return {**first, "rest": {"defects": hidden, "complete": complete}, **more}


def _with_files(folder, stem, outcome):
    failure = dict(outcome)
    if (text := failure.pop("text", None)) is not None:
        failure["log"] = f"logs/{stem}.log"
        (folder / failure["log"]).write_text(text)
    for name, data in failure.pop("files", {}).items():
        failure["reproducer"] = f"reproducers/{stem}"
        (folder / failure["reproducer"] / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / failure["reproducer"] / name).write_text(data)
    return failure


def write_results(folder, outcomes, when, built=None, run=None):
    """`outcomes` has one outcome for each model name, or is a list of such pairs."""
    (folder / "logs").mkdir(parents=True)
    lines = []
    for index, (model, outcome) in enumerate(outcomes.items() if isinstance(outcomes, dict) else outcomes):
        result = {
            "format": 1,
            "model": model,
            "backend": "migraphx-gpu",
            "precision": "fp32",
            "time": when.isoformat(),
            "source": source_of(model) or f"models/{model}",
            "revision": "a" * 40,
            "digest": "first",
            "inputs_digest": "first",
            "size": 1000 * (index + 1),
            "build": built or build(),
            **outcome,
        }
        result = _with_files(folder, index, result)
        if rest := result.get("rest"):
            hidden = [_with_files(folder, f"{index}.{number}", item) for number, item in enumerate(rest["defects"])]
            result["rest"] = rest | {"defects": hidden}
        lines.append(json.dumps(result) + "\n")
    (folder / "results.jsonl").write_text("".join(lines))
    described = {"format": 1, "id": folder.name, "started": when.isoformat(), **(run or {})}
    (folder / "run.json").write_text(json.dumps(described))
    return folder


class Story:
    def __init__(self, folder: Path, github):
        self.folder, self.github, self.state, self._count = folder, github, folder / "state", 0
        self.configure()

    def configure(self, issues=None, **settings):
        (self.folder / "settings.yml").write_text(json.dumps({"issues": issues or {}, **settings}))

    def results(self, outcomes, built=None, when=None, **run):
        self._count += 1
        return write_results(self.folder / f"run-{self._count}", outcomes, when or self.github.now(), built, run)

    def command(self, *words):
        where = ("--repo", self.github.repo, "--state", self.state, "--config", self.folder / "settings.yml")
        return main([str(word) for word in (*words, *where)])

    def publish(self, *words):
        assert self.command("publish", *words) == 0

    def sweep(self, outcomes, built=None, **run):
        self.publish(self.results(outcomes, built, **run))

    @property
    def ledger(self):
        return FolderState(self.state).load()

    def store(self, ledger):
        FolderState(self.state).save(ledger, {})

    def clone(self):
        """The ledger on the branch, in a fresh clone."""
        shutil.rmtree(self.folder / "clone", ignore_errors=True)
        subprocess.run(["git", "clone", "-q", "-b", "triage-state", self.remote, self.folder / "clone"], check=True)
        return FolderState(self.folder / "clone").load()

    @property
    def remote(self):
        return self.folder / f"git/{REPO}.git"

    def lose_ledger(self):
        (self.state / "ledger.json").unlink(missing_ok=True)

    @property
    def issues(self):
        ours = [issue for issue in self.github.issues.values() if issue.author == BOT and issue.fate != "deleted"]
        return [issue for issue in ours if not re.search('"signature":"(dashboard|coverage)"', issue.body)]

    @property
    def dashboard(self):
        (found,) = [i for i in self.github.issues.values() if '"signature":"dashboard"' in i.body and not i.fate]
        return found

    def issue(self, words):
        (found,) = [issue for issue in self.issues if words in issue.title]
        return found

    def signature(self, issue):
        return next(item for item in self.ledger.signatures.values() if item.issue == issue.number)

    def stored(self, issue, outcome):
        """Tonight's run of the stored reproducer of an issue."""
        signature = self.signature(issue)
        return {f"reproducer/{signature.id}": {**outcome, "revision": signature.reproducer.digest}}

    @property
    def states(self):
        return [issue.state for issue in self.issues]

    def written(self):
        """The numbers of the issues that were written to, since this was last asked."""
        numbers = {int(part) for item in self.github.writes for part in item.path.split("/")[5:6] if part.isdigit()}
        self.github.requests.clear()
        return numbers
