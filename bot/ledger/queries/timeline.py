"""When each signature's issue was opened, closed and reopened. Times are those of the sweeps. Pure."""

from collections.abc import Collection
from datetime import datetime

from bot.core.records.base import LONG_AGO
from bot.core.settings.schema import Issues
from bot.ledger.queries import evidence
from bot.ledger.records import Event, Ledger, Signature

_MOST_EVENTS = 9


def events_of(ledger: Ledger, signature: Signature, settings: Issues) -> list[Event]:
    """List the issue's events, oldest first. The last agrees with the issue's state, as far as that is known."""
    events = list(signature.events)
    if not events and signature.first_seen:
        events.append(Event("opened", signature.first_seen.time))
    if not events:
        return events
    seemed_open = events[-1].what != "closed"
    may_have_closed_it = seemed_open and not signature.issue_open and not signature.adopted
    if may_have_closed_it and evidence.gone(ledger, signature, settings):
        last_evidence = max(sighting.cleared_at for sighting in signature.sightings.values())
        events.append(Event("closed", last_evidence if last_evidence > events[-1].time else last_sweep(ledger)))
    elif signature.issue_open not in (None, seemed_open):
        events.append(Event("closed" if seemed_open else "reopened", max(last_sweep(ledger), events[-1].time)))
    return events


def last_sweep(ledger: Ledger) -> datetime:
    return max((run.until for record in ledger.sweeps for run in record.runs), default=LONG_AGO)


def note(ledger: Ledger, settings: Issues, *, opened: Collection[str]) -> None:
    """Record a publish's events. `opened` has the signatures that got an issue."""
    tonight = last_sweep(ledger)
    for signature in ledger.live():
        if not signature.issue:
            continue
        if signature.id in opened and not signature.events:
            signature.events = [Event("opened", tonight)]
        events = events_of(ledger, signature, settings)
        signature.events = events[:1] + events[1:][-_MOST_EVENTS:]
