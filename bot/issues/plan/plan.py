"""The changes to issues that follow from the ledger and the issues as they stand. Pure."""

from collections.abc import Callable
from dataclasses import replace

from bot.core.records.base import digest
from bot.core.settings.schema import Issues
from bot.issues.markers.backlog import Backlog
from bot.issues.markers.marker import Marker
from bot.issues.plan import filing, guest_plan, routing
from bot.issues.plan.changes import Act, Change, Plan, Wait
from bot.issues.plan.routing import to_relabel
from bot.issues.trackers.protocol import Issue
from bot.ledger.queries import evidence
from bot.ledger.queries.impact import Impact, worst_first
from bot.ledger.records import Ledger, Signature

Facts = Callable[[Signature], str]  # a hash of what its issue would say, less what changes nightly
# These hold for one run, as GitHub allows 500 such writes an hour.
_MOST_RELABELLED = 200
_MOST_REROUTED = 50
_MOST_GUEST_CHANGES = 100


def make_plan(ledger: Ledger, backlog: Backlog, settings: Issues, *, most_new: int | None, facts: Facts) -> Plan:
    """Decide which issues change. `most_new` is None for a tracker with no rate limit."""
    new: list[Change] = []
    others: list[Change] = []
    rerouted: list[Change] = []
    as_guest: list[Change] = []
    waiting: dict[str, Wait] = {}
    silenced: list[str] = []
    checklisted = filing.only_for_checklist(ledger, settings)
    refined = {key for item in ledger.live() for sighting in item.sightings.values() for key in sighting.refines}
    for signature, cost in worst_first(ledger.live(), settings):
        update = _update(ledger, backlog, signature, cost, settings, facts)
        issue = backlog.issue_of(signature)
        if signature.adopted:
            as_guest += guest_plan.for_adopted(ledger, signature, update, settings)
            if not ledger.their_issues[signature.issue or 0].open and evidence.showing(signature):
                silenced.append(signature.id)
        elif issue is None:
            if signature.id in checklisted or not filing.deserves_issue(ledger, signature, settings):
                continue
            has_room = len(new) != most_new and not ledger.reading.behind
            if wait := _wait(signature, settings, refined, has_room=has_room):
                waiting[signature.id] = wait
            else:
                new.append(replace(update, act=Act.OPEN))
        elif issue.open and not issue.transferred:
            needed = _for_open_issue(ledger, signature, backlog.marker_of(signature, issue), update, settings)
            others += needed
            if not needed and (update.labels or update.assignees) and evidence.showing(signature):
                rerouted.append(update)
        elif _should_reopen(ledger, backlog, signature, issue):
            others.append(replace(update, act=Act.REOPEN))
        elif evidence.showing(signature):
            silenced.append(signature.id)
        else:
            others += _for_closed_issue(backlog, signature, issue, update)
    as_guest = [*guest_plan.departures(ledger, backlog), *as_guest, *guest_plan.pointers(ledger)]
    relabel = to_relabel(ledger, backlog, settings.label)
    most_relabelled = len(relabel)
    if most_new is not None:
        most_relabelled = _MOST_RELABELLED
        rerouted = rerouted[:_MOST_REROUTED]
        as_guest = as_guest[:_MOST_GUEST_CHANGES]
    return Plan(
        # New issues go first, so that the others' comments can link them.
        changes=(*new, *others, *_superseded(ledger, backlog), *as_guest, *rerouted),
        waiting=waiting,
        silenced=tuple(silenced),
        checklisted=frozenset(checklisted),
        relabel=tuple(relabel[:most_relabelled]),
        relabel_later=len(relabel[most_relabelled:]),
    )


def _update(
    ledger: Ledger, backlog: Backlog, signature: Signature, cost: Impact, settings: Issues, facts: Facts
) -> Change:
    """The change that would bring the signature's issue up to date. Every other act does that too."""
    issue = backlog.issue_of(signature)
    marker = backlog.marker_of(signature, issue) if issue else None
    is_kept_up = bool(signature.issue) or filing.deserves_issue(ledger, signature, settings)
    return Change(
        act=Act.UPDATE,
        signature=signature.id,
        title=signature.title,
        issue=signature.issue,
        facts=facts(signature) if is_kept_up else "",
        older=_older_facts(ledger, signature),
        moved=_moved_facts(signature),
        labels=routing.new_labels(signature, cost, settings, issue, marker),
        assignees=routing.new_assignees(signature, settings, issue, marker),
    )


def _wait(signature: Signature, settings: Issues, refined: set[str], *, has_room: bool) -> Wait | None:
    """`refined` has the fingerprints for which some failure's cause has been found, as this one's may yet be."""
    lacks_cause = signature.silent or signature.diagnosis is None
    if lacks_cause and signature.founder.fingerprint.id in refined and signature.sweeps < settings.unnamed_sweeps:
        return "operator"
    if signature.kind == "unnamed":
        if all(sighting.unproven for sighting in evidence.showing(signature)):
            return "rounding"
        if signature.sweeps < settings.unnamed_sweeps:
            return "operator"
    return None if has_room else "turn"


def _for_open_issue(
    ledger: Ledger, signature: Signature, marker: Marker | None, update: Change, settings: Issues
) -> list[Change]:
    if not evidence.gone(ledger, signature, settings):
        is_current = marker is not None and marker.facts == update.facts and marker.older == update.older
        return [] if is_current else [update]
    if marker and marker.closed:  # a person reopened it, knowing this evidence
        return []
    tested = any(sighting.outcome not in ("retired", "moved") for sighting in signature.sightings.values())
    return [replace(update, act=Act.CLOSE, assignees=(), reason="completed" if tested else "not_planned")]


def _for_closed_issue(backlog: Backlog, signature: Signature, issue: Issue, update: Change) -> list[Change]:
    """Plan an edit to an issue that the bot closed, if the older builds on which it fails have changed."""
    marker = backlog.marker_of(signature, issue)
    if issue.transferred or marker is None or marker.older == update.older or not backlog.closed_by_bot(issue, marker):
        return []
    return [replace(update, labels=(), assignees=(), reason=issue.reason or "completed")]


def _should_reopen(ledger: Ledger, backlog: Backlog, signature: Signature, issue: Issue) -> bool:
    if issue.transferred:
        return False
    if evidence.showing(signature) and not filing.unexpected(signature):
        return False
    if backlog.closed_by_bot(issue, backlog.marker_of(signature, issue)):
        return bool(evidence.showing(signature)) or evidence.reproducer_holds(ledger, signature)
    return issue.reason in ("", "completed") and evidence.fails_on_build_after(ledger, signature, issue.closed_at)


def _superseded(ledger: Ledger, backlog: Backlog) -> list[Change]:
    """Plan to close the bot's open issues whose signature is now tracked in another issue."""
    homes = {signature.issue for signature in ledger.live()}
    changes = []
    for issue in backlog.issues.values():
        if not issue.open or issue.transferred or issue.number in homes:
            continue
        marker = backlog.own_marker(issue)
        if marker is None or marker.closed:
            continue
        own = ledger.signatures.get(marker.signature)
        home = ledger.resolve(marker.signature)
        if own and not own.merged_by_person and home and home.issue:
            change = Change(
                act=Act.SUPERSEDE,
                signature=own.id,
                title=issue.title,
                issue=issue.number,
                reason="not_planned",
            )
            changes.append(change)
    return changes


def _older_facts(ledger: Ledger, signature: Signature) -> str:
    """Hash the failures on older builds by version, so that a runner that is always a night behind causes no edit."""
    failures = sorted((str(case), ledger.build(failure.build).version) for case, failure in signature.older.items())
    return digest(failures) if failures else ""


def _moved_facts(signature: Signature) -> str:
    homes = {sighting.detail for sighting in signature.sightings.values() if sighting.outcome == "moved"}
    return digest(sorted(homes)) if homes else ""
