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
IDS = HERE / "artifact-ids"
# An artifact is a folder, and its id is a link to it. One that is uploaded again has a new id, and the old one is gone.
COPIES = {
    "upload-artifact": """
        find "$IDS" -lname "$STORE/$NAME" -delete; rm -rf "$STORE/$NAME"; mkdir "$STORE/$NAME"
        [ ! -d "$AT" ] || AT=$AT/.; cp -r "$AT" "$STORE/$NAME"
        id=$(date +%N); ln -s "$STORE/$NAME" "$IDS/$id"; echo "id=$id" >> "$GITHUB_OUTPUT"
    """,
    "download-artifact": """
        mkdir -p "$AT"
        if [ -n "$ID" ]; then cp -r "$IDS/$ID/." "$AT"; else cp -r "$STORE"/${ALL:-$NAME/.} "$AT"; fi
    """,
}
_INPUTS = {"NAME": "name", "AT": "path", "ALL": "pattern", "ID": "artifact-ids", "OVERWRITE": "overwrite"}


def stand_in(name):
    step = {"id": "copy", "shell": "bash", "run": COPIES[name]}
    step["env"] = {variable: f"${{{{ inputs.{key} }}}}" for variable, key in _INPUTS.items()}
    action = {
        "inputs": {key: {"default": ""} for key in _INPUTS.values()},
        "outputs": {"artifact-id": {"value": "${{ steps.copy.outputs.id }}"}},
        "runs": {"using": "composite", "steps": [step]},
    }
    (HERE / name).mkdir()
    (HERE / name / "action.yml").write_text(json.dumps(action))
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
            "IDS": IDS,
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

    def happen(self, event, payload=None, *, fails=False):
        """The log of the workflows that this starts."""
        for folder in (STORE, IDS):
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
        Path("event.json").write_text(json.dumps(payload or {}))
        bare = {"PATH": os.environ["PATH"], "HOME": str(HERE / "home"), "ACT_DISABLE_VERSION_CHECK": "1"}
        words = [*self._command, event, "-e", HERE / "event.json"]
        done = subprocess.run(words, cwd="consumer", env=bare, capture_output=True, text=True)
        assert bool(done.returncode) == fails, done.stdout[-8000:] + done.stderr[-3000:]
        return done.stdout

    @property
    def artifacts(self):
        return {path.name for path in STORE.iterdir()}
