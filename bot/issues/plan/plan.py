"""The changes to issues that follow from the ledger and the issues as they stand. Pure."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from bot.core.records.base import digest
from bot.core.settings.schema import Issues
from bot.issues.markers.backlog import Backlog
from bot.issues.markers.marker import Marker
from bot.issues.plan import filing, guest_plan, routing
from bot.issues.plan.changes import Act, Change, Plan, Wait
from bot.issues.plan.routing import to_relabel
from bot.issues.trackers.protocol import Issue
from bot.ledger.identity import placement
from bot.ledger.queries import evidence, recognition
from bot.ledger.queries.impact import Impact, worst_first
from bot.ledger.records import Ledger, Signature

Facts = Callable[[Signature], str]  # a hash of what its issue would say, less what changes nightly
# These hold for one run, as GitHub allows 500 such writes an hour.
_MOST_RELABELLED = 200
_MOST_THAT_CAN_WAIT = 50
_MOST_GUEST_CHANGES = 100


def make_plan(ledger: Ledger, backlog: Backlog, settings: Issues, *, most_new: int | None, facts: Facts) -> Plan:
    """Decide which issues change. `most_new` is None for a tracker with no rate limit."""
    new: list[Change] = []
    others: list[Change] = []
    can_wait: list[Change] = []
    as_guest: list[Change] = []
    waiting: dict[str, Wait] = {}
    silenced: list[str] = []
    checklisted = filing.only_for_checklist(ledger, settings)
    coarser = recognition.all_coarser_fingerprints(ledger)
    owners = ledger.owners()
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
            lacks_cause = evidence.awaits_cause(signature, coarser, settings)
            lacks_cause |= placement.waits_beside(ledger, signature, owners) is not None
            if wait := _wait(signature, lacks_cause=lacks_cause, has_room=has_room):
                waiting[signature.id] = wait
            else:
                new.append(replace(update, act=Act.OPEN))
        elif issue.open and not issue.transferred:
            needed = _for_open_issue(ledger, signature, backlog.marker_of(signature, issue), update, settings)
            others += needed
            if not needed and (update.labels or update.assignees) and evidence.showing(signature):
                can_wait.append(update)
        elif _should_reopen(ledger, backlog, signature, issue):
            others.append(replace(update, act=Act.REOPEN))
        else:
            silenced += [signature.id] if evidence.showing(signature) else []
            can_wait += _for_closed_issue(backlog, signature, issue, update)
    can_wait += _joins_to_note(ledger, backlog)
    as_guest = [*guest_plan.departures(ledger, backlog), *as_guest, *guest_plan.pointers(ledger)]
    relabel = to_relabel(ledger, backlog, settings.label)
    most_relabelled = len(relabel)
    if most_new is not None:
        most_relabelled = _MOST_RELABELLED
        can_wait = can_wait[:_MOST_THAT_CAN_WAIT]
        as_guest = as_guest[:_MOST_GUEST_CHANGES]
    return Plan(
        # New issues go first, so that the others' comments can link them.
        changes=(*new, *others, *_superseded(ledger, backlog), *as_guest, *can_wait),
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
        identity=_identity_facts(signature),
        labels=routing.new_labels(signature, cost, settings, issue, marker),
        assignees=routing.new_assignees(signature, settings, issue, marker),
    )


def _wait(signature: Signature, *, lacks_cause: bool, has_room: bool) -> Wait | None:
    if signature.kind == "unnamed" and all(sighting.unproven for sighting in evidence.showing(signature)):
        return "rounding"
    if lacks_cause:
        return "operator"
    return None if has_room else "turn"


def _for_open_issue(
    ledger: Ledger, signature: Signature, marker: Marker | None, update: Change, settings: Issues
) -> list[Change]:
    if not evidence.gone(ledger, signature, settings):
        written = (marker.facts, marker.older, marker.identity) if marker else None
        return [] if written == (update.facts, update.older, update.identity) else [update]
    if marker and marker.closed:  # a person reopened it, knowing this evidence
        return []
    tested = any(sighting.outcome not in ("retired", "moved") for sighting in signature.sightings.values())
    return [replace(update, act=Act.CLOSE, assignees=(), reason="completed" if tested else "not_planned")]


def _for_closed_issue(backlog: Backlog, signature: Signature, issue: Issue, update: Change) -> list[Change]:
    """Plan an edit to a closed issue: if its fingerprints have changed, or the older builds of one that is fixed."""
    marker = backlog.marker_of(signature, issue)
    if issue.transferred or marker is None:
        return []
    is_fixed = backlog.closed_by_bot(issue, marker) and not evidence.showing(signature)
    if marker.identity == update.identity and (marker.older == update.older or not is_fixed):
        return []
    reason = (issue.reason or "completed") if backlog.closed_by_bot(issue, marker) else marker.closed
    return [replace(update, labels=(), assignees=(), reason=reason)]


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
                identity=_identity_facts(own),
                reason="not_planned",
            )
            changes.append(change)
    return changes


def _joins_to_note(ledger: Ledger, backlog: Backlog) -> Iterator[Change]:
    """Plan to note each join in the marker of a closed issue, which would else mislead after a lost ledger."""
    for signature in ledger.signatures.values():
        issue = backlog.issue_of(signature) if signature.merged_into else None
        marker = backlog.own_marker(issue) if issue and not issue.open and not issue.transferred else None
        identity = _identity_facts(signature) if marker else ""
        if issue and marker and marker.signature == signature.id and marker.identity != identity:
            yield Change(act=Act.MARK, signature=signature.id, title=issue.title, issue=issue.number, identity=identity)


def _identity_facts(signature: Signature) -> str:
    """Hash what recovery must not get wrong. It is empty for a signature that is still as it began."""
    if len(signature.samples) <= 1 and not signature.merged_into and not signature.apart:
        return ""
    return digest(sorted(signature.samples), signature.merged_into, signature.apart)


def _older_facts(ledger: Ledger, signature: Signature) -> str:
    """Hash the failures on older builds by version, so that a runner that is always a night behind causes no edit."""
    failures = sorted((str(case), ledger.build(failure.build).version) for case, failure in signature.older.items())
    return digest(failures) if failures else ""


def _moved_facts(signature: Signature) -> str:
    homes = {sighting.detail for sighting in signature.sightings.values() if sighting.outcome == "moved"}
    return digest(sorted(homes)) if homes else ""
