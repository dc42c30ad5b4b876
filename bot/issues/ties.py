"""What `/tie` and `/untie` do to the ledger. Each is harmless to repeat."""

from typing import Literal

from bot.core.records import Tie
from bot.issues.people import People
from bot.ledger.records import Ledger, Signature

# Each picks its words in templates/tie.md.j2.
Outcome = Literal["tied", "joined", "untied", "no-issue", "unfit", "taken"]


def tie(people: People, asked: Tie) -> Outcome:
    ledger = people.ledger
    signature = ledger.resolve(asked.signature)
    issue = people.issue(asked.issue)
    if signature is None or issue is None or issue.transferred or issue.is_pull_request:
        return "no-issue"
    if issue.reason == "duplicate" or issue.number in (ledger.dashboard, ledger.checklist):
        return "unfit"
    other = ledger.resolve_issue(issue.number)
    joins = other is not None and other is not signature
    if joins and not people.backlog.own_marker(issue):  # `/untie` could not part the two again
        return "taken"
    if earlier := ledger.ties.get(signature.id):
        _bar(ledger, signature, earlier)
    barred = [number for number in ledger.untied.pop(signature.id, ()) if number != issue.number]
    if barred:
        ledger.untied[signature.id] = barred
    ledger.ties[signature.id] = issue.number
    people.follow()
    return "joined" if joins else "tied"


def untie(people: People, asked: Tie) -> Outcome:
    """The signature goes back to the issue that it had, or gets one."""
    ledger = people.ledger
    signature = ledger.resolve(asked.signature)
    if signature is None:
        return "no-issue"
    ledger.ties.pop(signature.id, None)
    _bar(ledger, signature, asked.issue)
    if signature.issue == asked.issue:
        signature.release()
        signature.issue = people.backlog.own_issue_of(signature)
        signature.unwritten = ""
    return "untied"


def _bar(ledger: Ledger, signature: Signature, number: int) -> None:
    ledger.untied[signature.id] = sorted({*ledger.untied.get(signature.id, ()), number})
