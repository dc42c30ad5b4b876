"""What `run` and `publish` share: choosing the tracker, and saying what was published."""

from collections import Counter
from pathlib import Path

from bot.cli.shared.clients import github, issues_url
from bot.cli.shared.flag_groups import PublishFlags
from bot.core.errors import UsageError
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say, table
from bot.issues.plan.changes import Act
from bot.issues.trackers.folder import FolderTracker
from bot.issues.trackers.protocol import Tracker
from bot.ledger.queries import evidence
from bot.ledger.sweeps.nights import Night
from bot.publish.publisher import Published
from bot.reports.github import workflow
from bot.reports.last_lines import change_lines, rates_table
from bot.reports.night import NightResults
from bot.reports.page.page import write_page
from bot.reports.views import intake_notices


def tracker_of(flags: PublishFlags, settings: Settings, issues: Path) -> Tracker:
    if flags.repo and flags.issues_dir:
        raise UsageError("The issues go to one place. Give --repo or --issues-dir, and not both.")
    if flags.repo:
        return github(flags.repo, settings)
    return FolderTracker(issues)


def announce(
    published: Published, flags: PublishFlags, settings: Settings, *, tracker: Tracker, report: Path | None
) -> int:
    """Say what was published: on the console, in the report and to the workflow. Returns the exit code."""
    folders = published.folders
    notices = intake_notices(published.intake)
    say(f"\n{_changes_table(published, dry_run=flags.dry_run)}")
    for change, number in published.done:
        if change.why:
            say(f"Issue #{number} is adopted for {change.signature}: {change.why}.")
    if published.ledger.reading.behind and flags.dry_run:
        say("There are too many issues and comments to read in one run, so a dry run cannot tell what would be filed.")
    elif published.ledger.reading.behind:
        say("People's issues and comments are not all read yet. Later runs go on, and file nothing until they are.")
    for notice in notices:
        say(notice)
    if relabelled := published.plan.relabel:
        say(_relabelling(len(relabelled), published.plan.relabel_later, dry_run=flags.dry_run))
    if published.plan.waiting:
        say(f"Waiting on the dashboard: {plural(len(published.plan.waiting), 'signature')}.")
    if published.plan.checklisted:
        say(f"In the checklist of operator coverage: {plural(len(published.plan.checklisted), 'signature')}.")
    if expected := evidence.expected_failures(published.ledger):
        say(f"Listed in expected-failures, and not filed: {plural(expected, 'failing case')}.")
    night = Night(published.ledger)
    if rates := rates_table(night):
        say(f"\n{rates}\n")
    if not flags.dry_run:
        say(f"Dashboard: {_dashboard_place(published, flags, tracker)}")
    if report and folders:
        shown = NightResults(published.ledger, published.runs, just_published=True)
        write_page(report, shown, settings, published.state, issues_url=issues_url(flags))
        say(f"Report: {report}")
    acts = Counter(change.act for change, _ in published.done)
    workflow.set_outputs(
        opened=acts[Act.OPEN], closed=acts[Act.CLOSE], reopened=acts[Act.REOPEN], regressions=published.regressions
    )
    changes = change_lines(night, published.regressions)
    workflow.summarize(settings.issues.templates, folders, published.done, [*notices, *changes])
    for line in changes:
        say(line)
    return 1 if flags.fail_on_regression and published.regressions else 0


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


def _dashboard_place(published: Published, flags: PublishFlags, tracker: Tracker) -> str:
    number = published.ledger.dashboard
    if isinstance(tracker, FolderTracker):
        return f"{tracker.folder}/{number}.md"
    return f"{issues_url(flags)}/{number}"
