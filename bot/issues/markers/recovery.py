"""Bringing the ledger in line with the issues: forgetting deleted ones, and learning from markers what it lost."""

from collections.abc import Mapping, Sequence

from bot.core.settings.schema import Issues
from bot.issues.markers.backlog import Backlog
from bot.issues.markers.marker import CHECKLIST, DASHBOARD, Marker
from bot.issues.markers.snapshot import Snapshot, unpack
from bot.issues.trackers.protocol import Issue
from bot.ledger.builds import lanes
from bot.ledger.identity import link, signing
from bot.ledger.records import Ledger, Sample, Signature
from bot.signatures.fingerprint import Fingerprint, Signer


def recover(ledger: Ledger, backlog: Backlog, reports: Mapping[int, Marker], settings: Issues, signer: Signer) -> None:
    """Restore what the ledger lacks from the markers. `reports` has those of comments in adopted issues."""
    _forget_deleted(ledger, backlog)
    was_lost = not ledger.builds
    unknown = _unknown_markers(ledger, backlog)
    dashboard = _recover_dashboard(ledger, unknown)
    restored = []
    for issue, marker in unknown:
        if marker.signature == CHECKLIST and not issue.transferred:
            ledger.checklist = ledger.checklist or issue.number
        if marker.signature in (DASHBOARD, CHECKLIST):
            continue
        if known := ledger.signatures.get(marker.signature):
            link.attach_unless_tracked(known, issue.number)
            continue
        signature = _restore(ledger, issue, marker, dashboard, settings)
        if not issue.open and not backlog.closed_by_bot(issue, marker):
            signature.sweeps_to_wait = settings.retire_sweeps  # its block has not been kept up since
        elif not issue.open and signature.id not in ledger.ties | settings.ties:
            _drop_stale_cases(signature)
        restored.append(signature)
    for number, marker in reports.items():
        known = ledger.signatures.get(marker.signature)
        if known is None:
            theirs = Issue(number, ledger.their_issues[number].title, body="", author="")
            known = _restore(ledger, theirs, marker, dashboard, settings)
            link.attach(known, number, adopted=True)
            restored.append(known)
        elif _may_take_up_again(ledger, known, number):
            link.attach(known, number, adopted=True)
    for name, (number, title) in dashboard.transferred.items():
        _remember_transfer(ledger, backlog, name, Issue(number, title, body="", author="", transferred=True), settings)
    _end_broken_joins(ledger, restored)
    backlog.note_states(ledger)
    signing.sign_again(ledger, [signature for signature in restored if not signature.merged_into], signer)
    if restored:
        ledger.recovered = was_lost and not dashboard.builds
        ledger.order.give_rebuilds_one_place()
        lanes.assume_in_use(ledger)


def _restore(ledger: Ledger, issue: Issue, marker: Marker, dashboard: Snapshot, settings: Issues) -> Signature:
    snapshot = unpack(marker.snapshot)
    signature = _restored(marker.signature, issue, snapshot, settings)
    ledger.signatures[signature.id] = signature
    ledger.builds = snapshot.builds | ledger.builds
    _allow_for_later_sweeps(ledger, signature, dashboard)
    return signature


def _may_take_up_again(ledger: Ledger, signature: Signature, number: int) -> bool:
    is_free = signature.issue is None and not signature.merged_into and ledger.resolve_issue(number) is None
    return is_free and number not in ledger.untied.get(signature.id, ())


def _remember_transfer(ledger: Ledger, backlog: Backlog, name: str, issue: Issue, settings: Issues) -> None:
    if name not in ledger.signatures:
        ledger.signatures[name] = _restored(name, issue, Snapshot(), settings)
    signature = ledger.signatures[name]
    link.attach_unless_tracked(signature, issue.number)
    backlog.issues.setdefault(issue.number, issue)


def _forget_deleted(ledger: Ledger, backlog: Backlog) -> None:
    for signature in ledger.live():
        if signature.issue not in backlog.issues and not signature.adopted:
            link.attach(signature, None)
    if ledger.dashboard not in backlog.issues:
        ledger.dashboard = None
    if ledger.checklist not in backlog.issues:
        ledger.checklist = None


def _unknown_markers(ledger: Ledger, backlog: Backlog) -> list[tuple[Issue, Marker]]:
    """The bot's issues that the ledger does not know, oldest first, and those closed as duplicates last."""
    known = {signature.issue for signature in ledger.signatures.values()}
    found = []
    for issue in backlog.issues.values():
        marker = backlog.own_marker(issue)
        if marker and issue.number not in known:
            found.append((issue, marker))
    return sorted(found, key=lambda pair: (pair[0].reason == "duplicate", pair[0].number))


def _recover_dashboard(ledger: Ledger, unknown: list[tuple[Issue, Marker]]) -> Snapshot:
    """Find a dashboard that the ledger has lost, restore what it holds, and return its snapshot."""
    for issue, marker in unknown:
        if ledger.dashboard is None and marker.signature == DASHBOARD and not issue.transferred:
            snapshot = unpack(marker.snapshot)
            ledger.dashboard = issue.number
            ledger.ties = snapshot.ties | ledger.ties
            ledger.untied = snapshot.untied | ledger.untied
            ledger.builds = snapshot.builds | ledger.builds
            return snapshot
    return Snapshot()


def _restored(name: str, issue: Issue, snapshot: Snapshot, settings: Issues) -> Signature:
    signature = snapshot.signature
    if signature is None or signature.id != name or not (signature.samples or signature.merged_into):
        signature = Signature(
            id=name,
            title=issue.title,
            blame="compiler",
            samples=_stand_in_samples(name, issue.title),
            sweeps_to_wait=settings.retire_sweeps,
        )
    link.attach(signature, issue.number)
    return signature


def _stand_in_samples(name: str, title: str) -> dict[str, Sample]:
    """Make up a lost founder. A signature's id is its founder's, so the same failure still finds it."""
    return {name: Sample(fingerprint=Fingerprint(id=name, kind="error", text=title, title=title), log="")}


def _drop_stale_cases(signature: Signature) -> None:
    """Drop the failing cases from a marker that the bot closed. Earlier releases left them there after a join."""
    signature.sightings = {case: seen for case, seen in signature.sightings.items() if not seen.is_failing}


def _end_broken_joins(ledger: Ledger, restored: Sequence[Signature]) -> None:
    """Let a restored signature stand by itself if the one that it was joined to is lost."""
    for signature in restored:
        home = ledger.resolve(signature.id)
        if home is None or home.merged_into:
            signature.merged_into = ""
            signature.samples = signature.samples or _stand_in_samples(signature.id, signature.title)


def _allow_for_later_sweeps(ledger: Ledger, signature: Signature, dashboard: Snapshot) -> None:
    """Assume that failing cases failed until the last sweep, since a marker is not rewritten each night."""
    newest: dict[tuple[str, str], str] = {}  # by library and GPU
    for case, sighting in signature.sightings.items():
        if not sighting.is_failing:
            continue
        sighting.time = max(sighting.time, dashboard.time)
        kind = (ledger.build(sighting.build).name, case.arch)
        if kind not in newest:
            alike = [key for key, known in dashboard.builds.items() if (known.build.name, known.build.arch) == kind]
            newest[kind] = ledger.order.newest(alike) or ""
        if ledger.order.is_older(sighting.newest_build, than=newest[kind]):
            sighting.newest_failing_build = newest[kind]
