"""A signature's link to its issue. No other module changes it."""

from bot.ledger.records import Ledger, Signature


def attach(signature: Signature, issue: int | None, *, adopted: bool = False) -> None:
    """Track the signature in this issue, or in none. What was known of its last issue is forgotten."""
    if issue != signature.issue:
        signature.issue_open = None
        signature.pending_marker = ""
    signature.issue = issue
    signature.adopted = adopted


def attach_unless_tracked(signature: Signature, issue: int) -> None:
    if signature.issue is None:
        attach(signature, issue)


def move(signature: Signature, issue: int) -> None:
    """Track the signature in the issue that a person chose, and remember the first one that it left."""
    signature.former_issue = signature.former_issue or signature.issue
    attach(signature, issue)


def end_adoption(signature: Signature) -> None:
    """Detach the signature from the person's issue that it had adopted, if any."""
    if signature.adopted:
        attach(signature, None)


def switch_tracker(signature: Signature, issue: int | None) -> None:
    """Take the signature's issue in another tracker, where its earlier numbers mean nothing."""
    signature.former_issue = None
    signature.issue_open = None
    attach(signature, issue)


def note_state(signature: Signature, *, is_open: bool | None) -> None:
    signature.issue_open = is_open


def carry(ledger: Ledger, source: Signature, target: Signature) -> None:
    """Give `target` the issues that people have taken `source` out of. A tie follows a join by itself."""
    barred = {*ledger.untied.get(source.id, ()), *ledger.untied.get(target.id, ())} - {target.issue}
    if barred:
        ledger.untied[target.id] = sorted(filter(None, barred))
