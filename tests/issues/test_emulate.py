"""The main story against Vercel's GitHub emulator, so that our fake is not its own judge."""

import json
import socket
import subprocess
import time
from datetime import datetime, timezone
from pathlib import Path

import pytest
import requests

from tests.rigs import tools
from tests.rigs.github import BOT
from tests.rigs.story import PASS, build, lacks, write_results

SEED = {
    "tokens": {"owner-token": {"login": "owner", "scopes": ["repo"]}, "bot-token": {"login": BOT, "scopes": ["repo"]}},
    "github": {"users": [{"login": "owner"}, {"login": BOT}], "repos": [{"owner": "owner", "name": "compiler"}]},
}


@pytest.fixture
def api(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    Path("seed.json").write_text(json.dumps(SEED))
    flags = (
        "--service",
        "github",
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--base-url",
        url,
        "--seed",
        "seed.json",
    )
    with subprocess.Popen([*tools.emulate(), "start", *flags], stdout=subprocess.PIPE) as server:
        while server.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) == 0:
                    break
            time.sleep(0.1)
        monkeypatch.setenv("GITHUB_API_URL", url)
        monkeypatch.setenv("GITHUB_TOKEN", "bot-token")
        headers = {"Authorization": "token owner-token"}
        yield lambda path: requests.get(f"{url}/repos/owner/compiler/{path}", headers=headers).json()
        server.kill()


@pytest.mark.slow
def test_open_keep_close_and_reopen(api, triage, own_process, tmp_path):
    def night(name, outcome, minor):
        folder = write_results(tmp_path / name, {"a": outcome}, datetime.now(timezone.utc), build(minor))
        triage("publish", folder, "--repo", "owner/compiler", "--state", "state")
        assert len(api("issues?state=all")) == 2  # with the dashboard
        return api("issues/1")

    opened = night("first", lacks("Foo"), 14)
    assert opened["title"] == "Unknown operator: Foo"
    assert opened["state"] == "open"
    assert night("same", lacks("Foo"), 14) == opened
    Path("state/ledger.json").unlink()
    assert night("lost", lacks("Foo"), 14)["state"] == "open"
    assert night("fixed", PASS, 15)["state_reason"] == "completed"
    reopened = night("broken", lacks("Foo"), 16)
    assert reopened["state"] == "open"
    assert "regression" in [label["name"] for label in reopened["labels"]]
    assert len(api("issues/1/comments")) == 2
