"""The shipped action and workflows under `act`. test_action.py starts this in a namespace that has only loopback.

Arguments: act, a folder of wheels, and MIGraphX's folder. The artifact actions are stood in for by copying.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from bot.cli.main import main as triage
from tests.rigs import models, tools
from tests.rigs.github import BOT, REPO, TOKEN, GitHub
from tests.rigs.hub import Hub

HERE = Path.cwd()
COPIES = {
    "upload-artifact": 'mkdir "$STORE/$NAME"; [ ! -d "$AT" ] || AT=$AT/.; cp -r "$AT" "$STORE/$NAME"',
    "download-artifact": 'mkdir -p "$AT"; cp -r "$STORE"/${ALL:-$NAME/.} "$AT"',
}


def stand_in(name):
    step = {"shell": "bash", "run": COPIES[name]}
    step["env"] = {"NAME": "${{ inputs.name }}", "AT": "${{ inputs.path }}", "ALL": "${{ inputs.pattern }}"}
    inputs = {key: {"default": ""} for key in ("name", "path", "pattern", "overwrite")}
    (HERE / name).mkdir()
    (HERE / name / "action.yml").write_text(
        json.dumps({"inputs": inputs, "runs": {"using": "composite", "steps": [step]}})
    )
    return HERE / name


def consumer():
    """A repository set up by `init`, for a runner that has no GPU. Returns the actions that it uses."""
    assert triage(["init", "consumer", "--action", "acme/bot@v1"]) == 0
    actions = {"acme/bot@v1": tools.checkout(HERE / "action")}
    folders = {name: stand_in(name) for name in COPIES}
    for path in Path("consumer/.github/workflows").iterdir():
        path.write_text(text := path.read_text().replace("backend: migraphx-gpu", "backend: migraphx-ref"))
        actions |= {used: folders[name] for used, name in re.findall(r"(actions/(\w+-artifact)@\w+)", text)}
    # With no time for diagnosis there is no stored reproducer, which would keep the issue open.
    Path("consumer/.github/migraphx-triage.yml").write_text(
        "sources: [hf:acme/net, hf:acme/fine]\nbackends: [migraphx-ref]\nlimits: {diagnose-minutes: 0.000001}\n"
    )
    tools.commit(HERE / "consumer")
    return actions


def main(act, wheels, migraphx):
    github, hub, actions = GitHub(HERE / "git"), Hub(), consumer()
    github.real_time = True
    (HERE / "cache/migraphx").symlink_to(migraphx)
    env = {
        "GITHUB_API_URL": github.url,
        "GITHUB_SERVER_URL": github.url,
        "GITHUB_REPOSITORY": REPO,
        "HF_ENDPOINT": hub.url,
        "MIGRAPHX_TRIAGE_CACHE": HERE / "cache",
        "PIP_NO_INDEX": 1,
        "PIP_FIND_LINKS": wheels,
        "STORE": HERE / "artifacts",
    }
    command = [
        *(act, "-P", "self-hosted=-self-hosted", "-P", "ubuntu-latest=-self-hosted", "-s", f"GITHUB_TOKEN={TOKEN}"),
        *("--action-offline-mode", "--container-daemon-socket", "-", "--no-cache-server"),
        *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
        *(f"--local-repository={name}={folder}" for name, folder in actions.items()),
        *(f"--env={name}={value}" for name, value in env.items()),
    ]

    def happen(event, payload=None):
        shutil.rmtree(env["STORE"], ignore_errors=True)
        env["STORE"].mkdir()
        Path("event.json").write_text(json.dumps(payload or {}))
        bare = {"PATH": os.environ["PATH"], "HOME": str(HERE / "home"), "ACT_DISABLE_VERSION_CHECK": "1"}
        words = [*command, event, "-e", HERE / "event.json"]
        done = subprocess.run(words, cwd="consumer", env=bare, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-3000:]
        return done.stdout

    def last_said():
        return [comment.body for comment in issue.comments if comment.author == BOT][-1]

    hub.add("acme/fine", {"model.onnx": models.serialized(models.GOOD)})
    hub.add("acme/net", {"model.onnx": models.serialized(models.UNKNOWN_OPERATOR)})
    log = happen("schedule")
    issue, dashboard = github.issues.values()
    assert (issue.title, issue.state) == ("Unknown operator: Det", "open")
    assert "| 50.0% | 1 | 1 | 0 |" in dashboard.body
    assert {path.name for path in env["STORE"].iterdir()} == {"cases", "results-1", "results-2", "report"}
    assert ("opened=1" in log, "### migraphx-triage" in log) == (True, True)

    happen("issue_comment", github.event(issue, "/retest `NET`"))
    assert (last_said().count("| same |"), len(github.reactions), issue.state) == (1, 1, "open")

    github.requests.clear()
    happen("issue_comment", github.event(issue, "/retest $(touch pwned)", "stranger"))
    assert (github.writes, list(env["STORE"].iterdir()), list(HERE.rglob("pwned"))) == ([], [], [])

    hub.add("acme/net", {"model.onnx": models.serialized(models.GOOD)})
    happen("issue_comment", github.event(issue, "/retest"))
    assert (issue.state, "fixed, by a change to the model" in last_said()) == ("closed", True)

    hub.add("acme/net", {"model.onnx": models.serialized(models.UNKNOWN_OPERATOR)})
    happen("schedule")
    assert (issue.state, "Reopening" in last_said(), len(github.issues)) == ("open", True, 2)


if __name__ == "__main__":
    main(*sys.argv[1:])
