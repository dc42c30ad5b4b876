"""The shipped action and workflows under `act`. test_action.py starts each story in a namespace with only loopback.

A story's arguments: act, a folder of wheels, and MIGraphX's folder. The artifact actions are stood in for by copying.
"""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

from bot.cli.main import main as triage
from tests.rigs import tools
from tests.rigs.github import REPO, TOKEN, GitHub
from tests.rigs.hub import Hub

HERE = Path.cwd()
STORE = HERE / "artifacts"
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
    tools.commit(HERE / "consumer")
    return actions


class Site:
    def __init__(self, act, wheels, migraphx, settings):
        self.github, self.hub, actions = GitHub(HERE / "git"), Hub(), consumer()
        self.github.real_time = True
        self.configure(settings)
        (HERE / "cache/migraphx").symlink_to(migraphx)
        env = {
            "MIGRAPHX_TRIAGE_PACE": "0",
            "GITHUB_API_URL": self.github.url,
            "GITHUB_SERVER_URL": self.github.url,
            "GITHUB_REPOSITORY": REPO,
            "HF_ENDPOINT": self.hub.url,
            "MIGRAPHX_TRIAGE_CACHE": HERE / "cache",
            "PIP_NO_INDEX": 1,
            "PIP_FIND_LINKS": wheels,
            "STORE": STORE,
        }
        self._command = [
            *(act, "-P", "self-hosted=-self-hosted", "-P", "ubuntu-latest=-self-hosted", "-s", f"GITHUB_TOKEN={TOKEN}"),
            *("--action-offline-mode", "--container-daemon-socket", "-", "--no-cache-server"),
            *("--cache-server-addr", "127.0.0.1", "--artifact-server-addr", "127.0.0.1"),
            *(f"--local-repository={name}={folder}" for name, folder in actions.items()),
            *(f"--env={name}={value}" for name, value in env.items()),
        ]

    def configure(self, settings):
        Path("consumer/.github/migraphx-triage.yml").write_text(json.dumps({"backends": ["migraphx-ref"], **settings}))

    def happen(self, event, payload=None):
        """The log of the workflows that this starts."""
        shutil.rmtree(STORE, ignore_errors=True)
        STORE.mkdir()
        Path("event.json").write_text(json.dumps(payload or {}))
        bare = {"PATH": os.environ["PATH"], "HOME": str(HERE / "home"), "ACT_DISABLE_VERSION_CHECK": "1"}
        words = [*self._command, event, "-e", HERE / "event.json"]
        done = subprocess.run(words, cwd="consumer", env=bare, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-3000:]
        return done.stdout

    @property
    def artifacts(self):
        return {path.name for path in STORE.iterdir()}
