"""Keeping a ledger's issue numbers apart for each tracker that it has been published to."""

from bot.issues.markers import marker as markers
from bot.issues.markers.marker import DASHBOARD
from bot.issues.markers.snapshot import unpack
from bot.issues.people import reading
from bot.issues.trackers.protocol import Tracker
from bot.ledger.identity import link
from bot.ledger.records import Ledger, Links


def switch_to(ledger: Ledger, tracker: Tracker) -> None:
    """Put the last tracker's issue numbers aside and take up this one's, since a number means nothing elsewhere."""
    if ledger.tracker == tracker.name:
        return
    reading.forget(ledger)
    if ledger.tracker:
        ledger.other_trackers = {ledger.tracker: _links(ledger), **ledger.other_trackers}
    links = ledger.other_trackers.pop(_known_name(ledger, tracker), Links())
    ledger.tracker = tracker.name
    ledger.dashboard = links.dashboard
    ledger.checklist = links.checklist
    ledger.accounts = links.accounts
    ledger.ties = links.ties
    ledger.untied = links.untied
    for signature in ledger.signatures.values():
        link.switch_tracker(signature, links.issues.get(signature.id))


def _links(ledger: Ledger) -> Links:
    issues = {signature.id: signature.issue for signature in ledger.signatures.values() if signature.issue}
    return Links(
        dashboard=ledger.dashboard,
        accounts=ledger.accounts,
        issues=issues,
        checklist=ledger.checklist,
        ties=ledger.ties,
        untied=ledger.untied,
    )


def _known_name(ledger: Ledger, tracker: Tracker) -> str:
    """The name under which the ledger knows this tracker. A repository may have been renamed or moved since."""
    if tracker.name in ledger.other_trackers:
        return tracker.name
    kind = tracker.name.partition(":")[0]
    alike = {name: links for name, links in ledger.other_trackers.items() if name.partition(":")[0] == kind}
    for name, links in alike.items():
        if tracker.was_named(name) or _has_our_dashboard(ledger, tracker, links):
            return name
    return tracker.name


def _has_our_dashboard(ledger: Ledger, tracker: Tracker, links: Links) -> bool:
    """Whether the tracker holds this ledger's dashboard. That identifies it after someone took its old name."""
    issue = tracker.get(links.dashboard) if links.dashboard else None
    if issue is None or issue.author not in links.accounts:
        return False
    marker = markers.read(issue.body, DASHBOARD)
    return marker is not None and unpack(marker.snapshot).time in {sweep.time for sweep in ledger.sweeps}
