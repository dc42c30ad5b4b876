"""`init`: write the two workflows and the settings into a repository."""

import json
import re
import subprocess
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote, urlsplit

from bot.core.errors import UsageError
from bot.core.system.console import say
from bot.core.system.files import shipped, write_atomically

_FILES = (".github/workflows/sweep.yml", ".github/workflows/retest.yml", ".github/migraphx-triage.yml")
_ACTION = re.compile(r"[\w.-]+/[\w.-]+@[\w./-]+")
_UNKNOWN_ACTION = "OWNER/migraphx-triage@COMMIT"
_GITHUB_URL = re.compile(r"github\.com[:/](?P<repository>[\w.-]+/[\w.-]+?)(?:\.git)?/?$")


class _Origin(NamedTuple):
    """Where this copy of the package was installed from."""

    url: str
    commit: str | None


@dataclass(frozen=True, kw_only=True)
class InitArguments:
    folder: Path
    action: str | None
    force: bool


def main(arguments: InitArguments) -> int:
    if arguments.action and not _ACTION.fullmatch(arguments.action):
        raise UsageError(f"Cannot read --action {arguments.action!r}. Write OWNER/NAME@COMMIT.")
    action = arguments.action or _installed_action()

    contents = {arguments.folder / name: _content(name, action) for name in _FILES}
    if not arguments.force:
        _refuse_to_overwrite(contents)
    for path, content in contents.items():
        write_atomically(path, content)
        say(f"Wrote {path}")

    if action == _UNKNOWN_ACTION:
        say(f"\nThis copy does not know where it is on GitHub. Replace {action} in the workflows, or pass --action.")
    say("\nNext: choose sources in the settings, label a runner `rocm`, and try `run --repo OWNER/NAME --dry-run`.")
    say("The bot goes live when you push these files to the default branch.")
    return 0


def _content(name: str, action: str) -> bytes:
    """Return a shipped file, with its references to this repository pointed at `action`."""
    docs_url = f"https://raw.githubusercontent.com/{action.replace('@', '/')}/docs/"
    text = shipped(name).read_text(encoding="utf-8")
    text = text.replace("uses: ./\n", f"uses: {action}\n")
    text = text.replace("$schema=../docs/", f"$schema={docs_url}")
    return text.encode()


def _refuse_to_overwrite(contents: dict[Path, bytes]) -> None:
    conflicts = []
    for path, content in contents.items():
        if path.exists() and path.read_bytes() != content:
            conflicts.append(str(path))
    if conflicts:
        raise UsageError(f"Already there: {', '.join(conflicts)}. Nothing was written. Move them, or pass --force.")


def _installed_action() -> str:
    """Return OWNER/NAME@COMMIT, if this copy was installed from GitHub or from a clone of it."""
    try:
        origin = _read_origin()
    except (metadata.PackageNotFoundError, OSError, KeyError, ValueError, subprocess.CalledProcessError):
        return _UNKNOWN_ACTION
    on_github = _GITHUB_URL.search(origin.url)
    if not on_github or not origin.commit:
        return _UNKNOWN_ACTION
    return f"{on_github['repository']}@{origin.commit}"


def _read_origin() -> _Origin:
    """Read where this package came from in direct_url.json, which installers write unless it was an index."""
    distribution = metadata.distribution("migraphx-triage")
    record = json.loads(distribution.read_text("direct_url.json") or "")
    url = record["url"]
    commit = record.get("vcs_info", {}).get("commit_id")
    if not url.startswith("file:"):
        return _Origin(url=url, commit=commit)

    clone = unquote(urlsplit(url).path)
    remote_url = _git(clone, "remote", "get-url", "origin")
    head = _git(clone, "rev-parse", "HEAD")
    return _Origin(url=remote_url, commit=commit or head)


def _git(clone: str, *arguments: str) -> str:
    output = subprocess.check_output(["git", "-C", clone, *arguments], encoding="utf-8", stderr=subprocess.DEVNULL)
    return output.strip()
