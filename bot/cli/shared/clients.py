"""Building the settings, the state and the tracker from flags and the environment."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from bot.cli.shared.flag_groups import LedgerFlags, SettingsFlags
from bot.core.errors import UsageError
from bot.core.records.case_list import CaseList
from bot.core.records.encoding import decode_stored, encode
from bot.core.settings.reader import load_settings
from bot.core.settings.schema import Settings
from bot.core.system.files import MB, write_atomically
from bot.core.system.pace import Pace
from bot.core.system.text import read_text
from bot.ledger.store.git_state import GitState
from bot.ledger.store.state import AMONG_ISSUES, FolderState, State, is_git

if TYPE_CHECKING:
    from bot.issues.trackers.github.tracker import GitHubTracker

_LARGEST_CASE_LIST = 512 * MB


def settings_of(flags: SettingsFlags) -> Settings:
    """Load the settings file, and apply the command's flags to it."""
    return flags.override(load_settings(flags.config))


def sources_of(named: Sequence[str], settings: Settings) -> list[str]:
    sources = named or settings.sources
    if not sources:
        raise UsageError("Nothing to sweep. Name a source, such as onnx-ops, or list `sources` in the settings.")
    return list(sources)


def read_cases(path: Path) -> CaseList:
    text = read_text(path, "the list of cases", _LARGEST_CASE_LIST)
    return decode_stored(text, CaseList, path)


def write_cases(path: Path, cases: CaseList) -> None:
    text = msgspec.json.format(encode(cases), indent=1)
    write_atomically(path, text + b"\n")


def server_url() -> str:
    url = os.environ.get("GITHUB_SERVER_URL") or "https://github.com"
    return url.rstrip("/")


def issues_url(flags: LedgerFlags) -> str:
    return f"{server_url()}/{flags.repo}/issues" if flags.repo else ""


@contextmanager
def open_state(flags: LedgerFlags, settings: Settings, issues: Path | None = None) -> Iterator[State]:
    """Open the ledger that the flags name, else the one in the folder of `issues`, else an empty one."""
    issues = flags.issues_dir or issues
    location = flags.state
    if flags.repo and not flags.issues_dir and not location:
        location = f"{server_url()}/{flags.repo}.git"
    default = issues / AMONG_ISSUES if issues else None
    with tempfile.TemporaryDirectory(prefix="migraphx-triage-") as scratch:
        if location and is_git(location):
            token = os.environ.get("GITHUB_TOKEN", "")
            yield GitState(
                location, settings.issues.state_branch, Path(scratch), server_url(), token, Pace.from_environment()
            )
        else:
            yield FolderState(Path(location or default or scratch))


def github(repository: str, settings: Settings) -> "GitHubTracker":
    from bot.issues.trackers.github.api import Api
    from bot.issues.trackers.github.tracker import GitHubTracker

    token = os.environ.get("GITHUB_TOKEN", "").strip()
    if not token:
        raise UsageError("GITHUB_TOKEN is not set. Set it, or leave out --repo to keep the issues in a folder.")
    url = os.environ.get("GITHUB_API_URL") or "https://api.github.com"
    return GitHubTracker(Api(url, token, Pace.from_environment()), repository, settings.issues)
