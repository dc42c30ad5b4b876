"""`init`: write the two workflows and the settings into a repository."""

import json
import re
import subprocess
from argparse import Namespace
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from bot.core.console import say
from bot.core.errors import UsageError
from bot.core.files import shipped, write_atomically

FILES = (".github/workflows/sweep.yml", ".github/workflows/retest.yml", ".github/migraphx-triage.yml")
UNKNOWN = "OWNER/migraphx-triage@COMMIT"


def _origin() -> str:
    """OWNER/NAME@COMMIT, if this copy was installed from GitHub or from a clone of it."""
    with suppress(metadata.PackageNotFoundError, OSError, KeyError, ValueError, subprocess.CalledProcessError):
        source = json.loads(metadata.distribution("migraphx-triage").read_text("direct_url.json") or "")
        url, commit = source["url"], source.get("vcs_info", {}).get("commit_id")
        if url.startswith("file:"):
            git = ["git", "-C", unquote(urlsplit(url).path)]
            url, head = (
                subprocess.check_output([*git, *words], text=True, stderr=subprocess.DEVNULL).strip()
                for words in (("remote", "get-url", "origin"), ("rev-parse", "HEAD"))
            )
            commit = commit or head
        if (found := re.search(r"github\.com[:/]([\w.-]+/[\w.-]+?)(?:\.git)?/?$", url)) and commit:
            return f"{found[1]}@{commit}"
    return UNKNOWN


def main(arguments: Namespace) -> int:
    folder: Path = arguments.folder
    if arguments.action and not re.fullmatch(r"[\w.-]+/[\w.-]+@[\w./-]+", arguments.action):
        raise UsageError(f"Cannot read --action {arguments.action!r}. Write OWNER/NAME@COMMIT.")
    action = arguments.action or _origin()
    place = f"https://raw.githubusercontent.com/{action.replace('@', '/')}/docs/"
    texts = {
        folder / name: shipped(name)
        .read_text()
        .replace("uses: ./\n", f"uses: {action}\n")
        .replace("$schema=../docs/", f"$schema={place}")
        for name in FILES
    }
    taken = [str(path) for path, text in texts.items() if path.exists() and path.read_bytes() != text.encode()]
    if taken and not arguments.force:
        raise UsageError(f"Already there: {', '.join(taken)}. Nothing was written. Move them, or pass --force.")
    for path, text in texts.items():
        write_atomically(path, text.encode())
        say(f"Wrote {path}")
    if action == UNKNOWN:
        say(f"\nThis copy does not know where it is on GitHub. Replace {UNKNOWN} in the workflows, or pass --action.")
    say("\nNext: choose sources in the settings, label a runner `rocm`, and push to the default branch.")
    return 0
