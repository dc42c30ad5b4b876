"""`publish`: turn results into issues."""

from argparse import Namespace
from collections import Counter
from pathlib import Path

from bot.cli.shared.clients import github, issues_url, open_state, read_cases, settings_of
from bot.core.errors import TriageError, UsageError
from bot.core.records.case_list import Request
from bot.core.records.tried import find_build_outcome
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say, table, warn
from bot.issues.plan.changes import Act
from bot.issues.trackers.folder import FolderTracker
from bot.issues.trackers.protocol import Tracker
from bot.publish.built import answer_pull_request
from bot.publish.publisher import Published, Publisher
from bot.reports.github import workflow
from bot.reports.night import Night
from bot.reports.page.page import write_page
from bot.reports.views import intake_notices
from bot.results.folder import find_sound_folders, has_any_results


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    request = read_cases(arguments.cases).request if arguments.cases else None
    if request and request.builds:
        return _publish_built(arguments, settings, request)
    has_tracker = bool(arguments.repo or arguments.issues_dir)
    none_came = has_tracker and request is None and not has_any_results(arguments.folders)
    folders = find_sound_folders(arguments.folders, missing_ok=none_came or request is not None)
    issues = arguments.issues_dir or arguments.folders[0] / "issues"
    tracker = tracker_of(arguments, settings, issues)
    with open_state(arguments, settings, issues / ".state") as state:
        published = Publisher(settings, state, tracker).publish(folders, request, dry_run=arguments.dry_run)
        code = tell(published, arguments, settings, tracker=tracker, report=arguments.report)
    if none_came:
        places = ", ".join(map(str, arguments.folders))
        raise TriageError(f"No sweep came: there is no results.jsonl in {places}. Check the runner and the sweep job.")
    return code


def _publish_built(arguments: Namespace, settings: Settings, request: Request) -> int:
    """No result is read, so a job that ran anyone's code cannot open or close an issue."""
    issues = arguments.issues_dir or arguments.folders[0] / "issues"
    tracker = tracker_of(arguments, settings, issues)
    try:
        tried = find_build_outcome(arguments.folders, request.comment)
    except UsageError as error:
        warn(str(error))
        tried = None
    if request.pull:
        say(answer_pull_request(request, tried, settings, None if arguments.dry_run else tracker))
        return 0
    with open_state(arguments, settings, issues / ".state") as state:
        published = Publisher(settings, state, tracker).publish([], request, tried=tried, dry_run=arguments.dry_run)
    return tell(published, arguments, settings, tracker=tracker, report=None)


def tracker_of(arguments: Namespace, settings: Settings, issues: Path) -> Tracker:
    if arguments.repo:
        return github(arguments.repo, settings)
    return FolderTracker(issues)


def tell(
    published: Published,
    arguments: Namespace,
    settings: Settings,
    *,
    tracker: Tracker,
    report: Path | None,
) -> int:
    """Say what was published: on the console, in the report and to the workflow. Returns the exit code."""
    folders = published.folders
    notices = intake_notices(published.intake)
    say(f"\n{_changes_table(published, dry_run=arguments.dry_run)}")
    for change, number in published.done:
        if change.why:
            say(f"Issue #{number} is adopted for {change.signature}: {change.why}.")
    if published.ledger.reading.behind and arguments.dry_run:
        say("There are too many issues and comments to read in one run, so a dry run cannot tell what would be filed.")
    elif published.ledger.reading.behind:
        say("People's issues and comments are not all read yet. Later runs go on, and file nothing until they are.")
    for notice in notices:
        say(notice)
    if relabelled := published.plan.relabel:
        say(_relabelling(len(relabelled), published.plan.relabel_later, dry_run=arguments.dry_run))
    if published.plan.waiting:
        say(f"Waiting on the dashboard: {plural(len(published.plan.waiting), 'signature')}.")
    if published.plan.checklisted:
        say(f"In the checklist of operator coverage: {plural(len(published.plan.checklisted), 'signature')}.")
    if not arguments.dry_run:
        say(f"Dashboard: {_dashboard_place(published, arguments, tracker)}")
    if report and folders:
        night = Night(published.ledger, published.runs)
        write_page(report, night, settings, published.state, issues_url=issues_url(arguments))
        say(f"Report: {report}")
    acts = Counter(change.act for change, _ in published.done)
    workflow.set_outputs(
        opened=acts[Act.OPEN],
        closed=acts[Act.CLOSE],
        reopened=acts[Act.REOPEN],
        regressions=published.regressions,
    )
    workflow.summarize(settings.issues.templates, folders, published.done, notices)
    if published.regressions:
        say(f"Regressions: {plural(published.regressions, 'case')}.")
    return 1 if arguments.fail_on_regression and published.regressions else 0


def _changes_table(published: Published, *, dry_run: bool) -> str:
    if not published.done:
        return "No issue changes."
    rows = []
    for change, number in published.done:
        issue = f"#{number}" if number else "new"
        rows.append((change.act.value, issue, change.signature, change.title))
    tense = "would" if dry_run else "did"
    return table((tense, "issue", "signature", "title"), rows)


def _relabelling(count: int, later: int, *, dry_run: bool) -> str:
    verb = "Would give" if dry_run else "Gave"
    text = f"{verb} the new label to {plural(count, 'issue')}."
    if later:
        text += f" Later runs give it to {later:,} more."
    return text


def _dashboard_place(published: Published, arguments: Namespace, tracker: Tracker) -> str:
    number = published.ledger.dashboard
    if isinstance(tracker, FolderTracker):
        return f"{tracker.folder}/{number}.md"
    return f"{issues_url(arguments)}/{number}"
