"""Building the settings, the state and the tracker from flags and the environment."""

import os
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from bot.core.config import Settings
from bot.core.config_file import load_settings
from bot.core.errors import UsageError
from bot.core.files import MB, decode_stored, read_text, write_atomically
from bot.core.records import CaseList
from bot.ledger.git_state import GitState
from bot.ledger.state import FolderState, State, is_git

if TYPE_CHECKING:
    from bot.issues.github import GitHubTracker


def settings_of(arguments: Namespace) -> Settings:
    settings = load_settings(arguments.config)
    if timeout := getattr(arguments, "timeout", None):
        settings = replace(settings, limits=replace(settings.limits, timeout=timeout))
    return replace(settings, jobs=getattr(arguments, "jobs", None) or settings.jobs)


def sources_of(arguments: Namespace, settings: Settings) -> list[str]:
    if not (sources := arguments.sources or settings.sources):
        raise UsageError("Nothing to sweep. Name a source, such as onnx-ops, or list `sources` in the settings.")
    return list(sources)


def read_cases(path: Path) -> CaseList:
    return decode_stored(read_text(path, "the list of cases", 512 * MB), CaseList, path)


def write_cases(path: Path, cases: CaseList) -> None:
    write_atomically(path, msgspec.json.format(msgspec.json.encode(cases), indent=1) + b"\n")


def _server() -> str:
    return (os.environ.get("GITHUB_SERVER_URL") or "https://github.com").rstrip("/")


def issues_url(arguments: Namespace) -> str:
    return f"{_server()}/{arguments.repo}/issues" if arguments.repo else ""


@contextmanager
def open_state(arguments: Namespace, settings: Settings, default: Path | None = None) -> Iterator[State]:
    """With nothing named and no default, an empty one."""
    location = arguments.state or (f"{_server()}/{arguments.repo}.git" if arguments.repo else "")
    with tempfile.TemporaryDirectory(prefix="migraphx-triage-") as scratch:
        if location and is_git(location):
            yield GitState(
                location, settings.issues.state_branch, Path(scratch), _server(), os.environ.get("GITHUB_TOKEN", "")
            )
        else:
            yield FolderState(Path(location) if location else default or Path(scratch))


def github(repository: str, settings: Settings) -> "GitHubTracker":
    from bot.issues.github import GitHubTracker
    from bot.issues.github_api import Api

    if not (token := os.environ.get("GITHUB_TOKEN", "").strip()):
        raise UsageError("GITHUB_TOKEN is not set. Set it, or leave out --repo to keep the issues in a folder.")
    return GitHubTracker(
        Api(os.environ.get("GITHUB_API_URL") or "https://api.github.com", token), repository, settings.issues
    )
