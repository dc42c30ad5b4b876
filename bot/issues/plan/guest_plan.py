"""The part of the plan that is carried out in people's issues. Pure."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from bot.core.records.base import digest
from bot.core.settings.schema import Issues
from bot.issues.markers import marker as markers
from bot.issues.markers.backlog import Backlog
from bot.issues.plan.changes import Act, Change
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature
from bot.ledger.theirs import EXACT, TheirIssue


def for_adopted(ledger: Ledger, signature: Signature, update: Change, settings: Issues) -> list[Change]:
    """Plan the bot's comment in an adopted issue. A closed issue gets no new one, but an old one is kept up."""
    issue = ledger.their_issues[signature.issue or 0]
    facts = digest(update.facts, update.older, evidence.gone(ledger, signature, settings))
    report = issue.report if issue.report and issue.report.signature == signature.id else None
    if not issue.open and not (report and report.facts):
        facts = ""
    change = replace(update, facts=facts, labels=(), assignees=())
    if report is None:
        return [replace(change, act=Act.ADOPT, why=_why(signature, issue))]
    return [] if report.facts == facts else [replace(change, act=Act.REPORT)]


def _why(signature: Signature, issue: TheirIssue) -> str:
    why = "it is about this signature's error and no other"
    if dict(signature.related).get(issue.number) not in EXACT:
        why = "an issue with this very error was closed as a duplicate of it"
    if not issue.open:
        why += ", and a writer closed it as not planned, so nothing is filed"
    return why


def departures(ledger: Ledger, backlog: Backlog) -> Iterator[Change]:
    """Plan to take back what the bot wrote in a person's issue, once its signature is tracked elsewhere."""
    for issue in ledger.their_issues.values():
        signature = ledger.signatures.get(issue.report.signature) if issue.report else None
        if signature and not (signature.adopted and signature.issue == issue.number):
            home = ledger.resolve(signature.id) or signature
            yield Change(act=Act.LEAVE, signature=signature.id, title=home.title, issue=issue.number)
    for name in ledger.untied.keys() & ledger.signatures.keys():
        signature = ledger.signatures[name]
        for number in set(ledger.untied[name]) - {signature.issue}:
            theirs = backlog.issues.get(number)
            if theirs and markers.read(theirs.body, name) and not backlog.own_marker(theirs):
                yield Change(act=Act.UNTIE, signature=name, title=signature.title, issue=number)


def pointers(ledger: Ledger) -> Iterator[Change]:
    """Plan one comment for each issue that a person opened when its error was tracked already."""
    if ledger.dashboard is None:
        return
    homes = {signature.issue for signature in ledger.live()}
    tracked: dict[int, list[Signature]] = defaultdict(list)
    for signature in ledger.live():
        for number, likeness in signature.related:
            came_later = signature.issue is not None and number > max(signature.issue, ledger.dashboard)
            is_news = number not in homes and number not in ledger.untied.get(signature.id, ())
            if likeness in ("same", "list") and came_later and is_news:
                tracked[number].append(signature)
    for number, (first, *others) in sorted(tracked.items()):
        issue = ledger.their_issues.get(number)
        if issue and issue.open and not (issue.told or issue.locked or issue.report):
            names = tuple(other.id for other in others)
            yield Change(act=Act.TELL, signature=first.id, title=first.title, issue=number, others=names)
