"""`publish`: turn results into issues."""

from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from bot.cli.clients import github, issues_url, open_state, read_cases, settings_of
from bot.core.config import Settings
from bot.core.console import plural, say, table
from bot.core.records import Request
from bot.issues.folder import FolderTracker
from bot.issues.plan import Act
from bot.issues.protocol import Tracker
from bot.ledger.state import State
from bot.publish.publisher import Publisher
from bot.reports import workflow
from bot.reports.page import write_report
from bot.results.folder import Folder, find_folders


def tracker_of(arguments: Namespace, settings: Settings, issues: Path) -> Tracker:
    return github(arguments.repo, settings) if arguments.repo else FolderTracker(issues)


def run_publish(
    arguments: Namespace,
    settings: Settings,
    state: State,
    tracker: Tracker,
    folders: Sequence[Folder],
    report: Path | None,
    request: Request | None = None,
) -> int:
    published = Publisher(settings, state, tracker).publish(folders, request, dry_run=arguments.dry_run)
    plan = published.plan
    done = (
        [(change, change.issue) for change in plan.changes]
        if arguments.dry_run
        else [pair for pair in published.done if pair[1]]
    )
    rows = [
        (change.act.value, f"#{number}" if number else "new", change.signature, change.title) for change, number in done
    ]
    say(
        "\n"
        + (
            table(("would" if arguments.dry_run else "did", "issue", "signature", "title"), rows)
            if rows
            else "No issue changes."
        )
    )
    if plan.waiting:
        say(f"Waiting on the dashboard: {plural(len(plan.waiting), 'signature')}.")
    if not arguments.dry_run:
        board = published.ledger.dashboard
        say(
            f"Dashboard: {tracker.folder}/{board}.md"
            if isinstance(tracker, FolderTracker)
            else f"Dashboard: {issues_url(arguments)}/{board}"
        )
    if report and folders:
        write_report(report, folders, published.ledger, settings, issues_url(arguments))
        say(f"Report: {report}")
    acts = Counter(change.act for change, _ in done)
    workflow.set_outputs(
        opened=acts[Act.OPEN], closed=acts[Act.CLOSE], reopened=acts[Act.REOPEN], regressions=published.regressions
    )
    workflow.summarize(settings.issues.templates, (result for folder in folders for result in folder.results()), done)
    if published.regressions:
        say(f"Regressions: {plural(published.regressions, 'case')}.")
    return 1 if arguments.fail_on_regression and published.regressions else 0


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    request = read_cases(arguments.cases).request if arguments.cases else None
    folders = find_folders(arguments.folders, missing_ok=request is not None)
    issues = arguments.issues_dir or arguments.folders[0] / "issues"
    tracker = tracker_of(arguments, settings, issues)
    with open_state(arguments, settings, issues / ".state") as state:
        return run_publish(arguments, settings, state, tracker, folders, arguments.report, request)
