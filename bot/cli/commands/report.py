"""`report`: write the page or the accuracy table of a night, or the status of some days."""

import os
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from bot.cli.shared.clients import github, issues_url, open_state, settings_of
from bot.cli.shared.flag_groups import LedgerFlags
from bot.core.errors import UsageError
from bot.core.names import public
from bot.core.settings.schema import Settings
from bot.core.system.console import say, warn
from bot.core.system.files import MB, write_atomically
from bot.issues.trackers.folder import FolderTracker
from bot.issues.trackers.protocol import Tracker
from bot.ledger.identity import link
from bot.ledger.incoming import read_runs
from bot.ledger.intake.update import update
from bot.ledger.records import Ledger
from bot.ledger.store.state import load_ledger
from bot.reports.accuracy import AccuracyTable
from bot.reports.night import NightResults
from bot.reports.page.page import write_page
from bot.reports.status import status_view
from bot.reports.templates import Templates
from bot.results.folder import find_folders
from bot.signatures.fingerprint import Signer

_TABLES = {".md": AccuracyTable.markdown, ".csv": AccuracyTable.csv}
_NO_LEDGER = (
    "No ledger was found{}, so this lacks issue numbers, and knows no nights but those that it was given. "
    "Name it with --repo, --issues-dir or --state."
)


@dataclass(frozen=True, kw_only=True)
class ReportArguments(LedgerFlags):
    folders: list[Path]
    out: Path | None
    since: timedelta | None


def main(arguments: ReportArguments) -> int:
    _check(arguments)
    settings = settings_of(arguments)
    folders = find_folders(arguments.folders)
    issues = arguments.issues_dir or (arguments.folders[0] / "issues" if folders else None)
    with open_state(arguments, settings, issues) as state:
        ledger = load_ledger(state, settings)
        place = public(str(arguments.state or arguments.repo or issues))
        is_missing = not ledger.sweeps and not ledger.signatures
        if is_missing and folders:
            warn(_NO_LEDGER.format(f" in {place}"))
        # The report shows the ledger as it would be with these results. Nothing is stored.
        signer = Signer(settings.rules)
        runs = read_runs(folders, settings, signer)
        update(ledger, runs, settings, signer)
        if arguments.since:
            _read_issue_states(ledger, arguments, settings, issues)
            return _status(arguments, arguments.since, ledger, settings)
        night = NightResults(ledger, runs)
        for notice in (*night.gaps, *night.notices):
            warn(notice)
        path: Path = arguments.out or arguments.folders[0] / "report.html"
        if as_text := _TABLES.get(path.suffix.lower()):
            write_atomically(path, as_text(AccuracyTable(night)).encode())
        else:
            lacks = [_NO_LEDGER.format("")] if is_missing else []
            write_page(path, night, settings, state, issues_url=issues_url(arguments), notices=lacks)
    say(f"Report: {path}")
    return 0


def _check(arguments: ReportArguments) -> None:
    if not arguments.folders and not arguments.since:
        raise UsageError("Name a results folder, or ask for a status with --since 7d.")
    if arguments.since and arguments.out and arguments.out.suffix.lower() in (".html", ".csv"):
        raise UsageError("--since gives Markdown. Give --out a .md file, or leave it out.")


def _read_issue_states(ledger: Ledger, arguments: ReportArguments, settings: Settings, issues: Path | None) -> None:
    """Ask the tracker which issues are open, since people may have closed or reopened some after the last sweep."""
    tracker: Tracker
    if arguments.repo and os.environ.get("GITHUB_TOKEN"):
        tracker = github(arguments.repo, settings)
    elif issues and not arguments.repo:
        tracker = FolderTracker(issues)
    else:
        return
    if tracker.name != ledger.tracker:
        return
    listed = tracker.listing({signature.issue for signature in ledger.live() if signature.issue}, thorough=False)
    for signature in ledger.live():
        if issue := listed.get(signature.issue or 0):
            link.note_state(signature, is_open=issue.open and not issue.transferred)


def _status(arguments: ReportArguments, since: timedelta, ledger: Ledger, settings: Settings) -> int:
    if not ledger.sweeps:
        raise UsageError("--since needs a ledger with a sweep in it. Give --repo, --issues-dir or --state.")
    variables = status_view(ledger, since, settings.issues)
    text = Templates(settings.issues.templates).render("status.md", variables, MB)
    if arguments.out:
        write_atomically(arguments.out, f"{text}\n".encode())
    say(f"Report: {arguments.out}" if arguments.out else text)
    return 0
