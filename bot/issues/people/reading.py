"""Reading people's issues and comments into the ledger: all of them once, and then what has changed."""

from collections.abc import Collection
from itertools import islice

from msgspec.structs import replace

from bot.core.errors import NewerFormatError, OutageError, TriageError
from bot.core.records.base import LONG_AGO
from bot.core.system.console import warn
from bot.core.system.secrets import redact
from bot.issues.markers import marker as markers
from bot.issues.markers.marker import Marker
from bot.issues.people.quotes import quotes_in
from bot.issues.trackers.protocol import Comment, Issue, Tracker, is_tagged
from bot.ledger.identity import link
from bot.ledger.records import Ledger
from bot.ledger.theirs import Reading, Report, TheirComment, TheirIssue
from bot.signatures import rules

_MOST_PAGES = 400  # in a run. GITHUB_TOKEN has 1,000 requests an hour.


def read_changes(ledger: Ledger, tracker: Tracker, accounts: Collection[str]) -> dict[int, Marker]:
    """Read what changed since the last run. Returns the markers of the bot's comments in adopted issues."""
    if ledger.reading.rules != rules.VERSION:
        ledger.reading = Reading(rules=rules.VERSION)
    ledger.reading.behind = True
    found: dict[int, Marker] = {}
    try:
        pages_left = _read_issues(ledger, tracker, accounts)
    except OutageError as error:
        warn(f"People's issues could not be read, so no new issue is filed. {error}")
        return found
    try:
        for comments in islice(tracker.changed_comments(ledger.reading.comments), pages_left):
            for comment in comments.items:
                if marker := _take_comment(ledger, comment, accounts):
                    found[comment.issue] = marker
            ledger.reading.comments = comments.next_since
            ledger.reading.behind = not comments.is_last
    except NewerFormatError:
        raise
    except TriageError as error:
        warn(f"People's comments could not be read, so errors in new ones are not matched yet. {error}")
        ledger.reading.behind = False
    return found


def _read_issues(ledger: Ledger, tracker: Tracker, accounts: Collection[str]) -> int:
    """Read the issues that changed, and return how many pages this run may still read."""
    pages_left = _MOST_PAGES
    for issues in islice(tracker.changed_issues(ledger.reading.issues), pages_left):
        for issue in issues.items:
            take_issue(ledger, issue, accounts)
        ledger.reading.issues = issues.next_since
        pages_left -= 1
    return pages_left


def take_issue(ledger: Ledger, issue: Issue, accounts: Collection[str]) -> None:
    if issue.author in accounts and (issue.author.endswith("[bot]") or markers.read(issue.body)):
        ledger.their_issues.pop(issue.number, None)
        return
    title = redact(issue.title)
    ledger.their_issues[issue.number] = replace(
        ledger.their_issues.get(issue.number) or TheirIssue(number=issue.number),
        title=title,
        author=issue.author,
        quotes=quotes_in(issue.body, title),
        is_copy=markers.read(issue.body) is not None,
        open=issue.open,
        locked=issue.locked,
        reason="" if issue.open else issue.reason or "completed",
        closed_at=LONG_AGO if issue.open else issue.closed_at,
    )


def _take_comment(ledger: Ledger, comment: Comment, accounts: Collection[str]) -> Marker | None:
    if comment.author in accounts and is_tagged(comment.body):
        return _take_own_comment(ledger.their_issues.get(comment.issue), comment.body)
    quotes = quotes_in(comment.body)
    if quotes.errors or quotes.mentions:
        kept = TheirComment(id=comment.id, issue=comment.issue, quotes=quotes, author=comment.author)
        ledger.their_comments[comment.id] = kept
    else:
        ledger.their_comments.pop(comment.id, None)
    return None


def _take_own_comment(issue: TheirIssue | None, body: str) -> Marker | None:
    if issue is None:
        return None
    issue.told |= body.startswith(markers.REPORT_TAG)
    marker = markers.read(body, trusted=True)
    if marker is None or marker.closed:
        return None
    issue.report = issue.report or Report(signature=marker.signature, facts=marker.facts)
    return marker


def stop(ledger: Ledger) -> None:
    """Forget all that was read, except where the bot has a comment to take back."""
    ledger.reading = Reading()
    ledger.their_comments = {}
    hosts = (issue for issue in ledger.their_issues.values() if issue.report)
    ledger.their_issues = {issue.number: TheirIssue(number=issue.number, report=issue.report) for issue in hosts}


def forget(ledger: Ledger) -> None:
    """Forget all that was read, and so every adoption."""
    ledger.their_issues = {}
    stop(ledger)
    for signature in ledger.signatures.values():
        signature.related = []
        link.end_adoption(signature)
