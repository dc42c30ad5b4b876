"""The changes to issues that follow from the ledger and the issues as they stand. Pure."""

from dataclasses import dataclass, replace
from enum import Enum
from typing import Literal

from bot.core.config import Issues
from bot.core.records import digest
from bot.issues.backlog import Backlog
from bot.issues.labels import to_relabel
from bot.issues.marker import Marker
from bot.issues.protocol import Issue
from bot.ledger import builds, evidence
from bot.ledger.elsewhere import passing_places
from bot.ledger.impact import Impact, impact
from bot.ledger.records import Ledger, Signature

_MOST_RELABELLED = 200  # in a run, as GitHub allows 500 such writes an hour

# What a signature with no issue waits for: its turn, its operator to be named, or proof that it is not rounding.
Wait = Literal["turn", "operator", "rounding"]


class Act(Enum):
    OPEN = "open"
    UPDATE = "update"
    CLOSE = "close"
    REOPEN = "reopen"
    SUPERSEDE = "close as duplicate"


@dataclass(frozen=True, kw_only=True)
class Change:
    act: Act
    signature: str
    title: str
    issue: int | None = None
    facts: str = ""
    older: str = ""
    labels: tuple[str, ...] = ()  # besides the bot's own
    reason: str = ""  # for closing


@dataclass(frozen=True, kw_only=True)
class Plan:
    changes: tuple[Change, ...]
    waiting: dict[str, Wait]  # by signature
    silenced: tuple[str, ...]  # still failing, under an issue that a person closed or moved
    relabel: tuple[int, ...]  # the issues that are to get the bot's label, which has changed
    relabel_later: int  # how many more must wait for a later run


def make_plan(ledger: Ledger, backlog: Backlog, settings: Issues, *, most_new: int | None, style: str) -> Plan:
    """`style` is a hash of the user's templates, so that changing them rewrites the issues."""
    new: list[Change] = []
    others: list[Change] = []
    waiting: dict[str, Wait] = {}
    silenced: list[str] = []
    for signature, cost in _worst_first(ledger, settings):
        update = _update(ledger, signature, cost, settings, style)
        issue = backlog.issue_of(signature)
        if issue is None:
            if not _deserves_issue(signature, settings):
                continue
            if wait := _wait(signature, settings, has_room=len(new) != most_new):
                waiting[signature.id] = wait
            else:
                new.append(replace(update, act=Act.OPEN))
        elif issue.open and not issue.transferred:
            others += _for_open_issue(ledger, signature, backlog.marker_of(signature, issue), update, settings)
        elif _should_reopen(ledger, backlog, signature, issue):
            others.append(replace(update, act=Act.REOPEN))
        elif evidence.showing(signature):
            silenced.append(signature.id)
        else:
            others += _for_closed_issue(backlog, signature, issue, update)
    # New issues go first, so that the others' comments can link them.
    changes = (*new, *others, *_superseded(ledger, backlog))
    relabel = to_relabel(ledger, backlog, settings.label)
    most_relabelled = len(relabel) if most_new is None else _MOST_RELABELLED
    return Plan(
        changes=changes,
        waiting=waiting,
        silenced=tuple(silenced),
        relabel=tuple(relabel[:most_relabelled]),
        relabel_later=len(relabel[most_relabelled:]),
    )


def _worst_first(ledger: Ledger, settings: Issues) -> list[tuple[Signature, Impact]]:
    weighed = [(signature, impact(signature, settings)) for signature in ledger.live()]
    return sorted(weighed, key=lambda pair: (pair[1].rank, pair[0].title, pair[0].id))


def _update(ledger: Ledger, signature: Signature, cost: Impact, settings: Issues, style: str) -> Change:
    """The change that would bring the signature's issue up to date. Every other act does that too."""
    labels = []
    if cost.regression:
        labels.append("regression")
    if signature.flaky:
        labels.append("flaky")
    return Change(
        act=Act.UPDATE,
        signature=signature.id,
        title=signature.title,
        issue=signature.issue,
        facts=_facts(ledger, signature, cost, settings, style),
        older=_older_facts(ledger, signature),
        labels=tuple(labels),
    )


def _deserves_issue(signature: Signature, settings: Issues) -> bool:
    tied = signature.id in settings.ties
    return signature.blame in settings.blames and not tied and bool(evidence.showing(signature))


def _wait(signature: Signature, settings: Issues, *, has_room: bool) -> Wait | None:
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
    return [replace(update, act=Act.CLOSE, reason="completed" if tested else "not_planned")]


def _for_closed_issue(backlog: Backlog, signature: Signature, issue: Issue, update: Change) -> list[Change]:
    """An issue that the bot closed is edited only to say on which older builds it still fails."""
    marker = backlog.marker_of(signature, issue)
    if issue.transferred or marker is None or marker.older == update.older or not backlog.closed_by_bot(issue, marker):
        return []
    return [replace(update, labels=(), reason=issue.reason or "completed")]


def _should_reopen(ledger: Ledger, backlog: Backlog, signature: Signature, issue: Issue) -> bool:
    if issue.transferred:
        return False
    showing = evidence.showing(signature)
    if backlog.closed_by_bot(issue, backlog.marker_of(signature, issue)):
        return bool(showing) or evidence.reproducer_holds(ledger, signature)
    if issue.reason not in ("", "completed"):
        return False
    # A person says that it is fixed, so only a build that is newer than all from before can prove them wrong.
    from_before = {key for key, known in ledger.builds.items() if known.first_seen <= issue.closed_at}
    since = {sighting.build for sighting in showing}.intersection(ledger.builds) - from_before
    return any(not any(builds.is_older(ledger, key, than=old) for old in from_before) for key in since)


def _superseded(ledger: Ledger, backlog: Backlog) -> list[Change]:
    """The bot's open issues whose signature lives in another issue now, after a tie or a change of rules."""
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


def _facts(ledger: Ledger, signature: Signature, cost: Impact, settings: Issues, style: str) -> str:
    """No build, date or download count. Nor a symptom, or a flaky case's last run, which change by turns."""
    cases = []
    for case, sighting in signature.sightings.items():
        stage = "" if signature.silent else sighting.stage
        shapes = [item.shape for item in sighting.inputs]
        may_flip = signature.flaky and not evidence.settled(signature, sighting, settings)
        outcome = "" if may_flip else sighting.outcome
        override = digest(sighting.override) if sighting.override else ""
        cases.append((str(case), stage, shapes, outcome, bool(sighting.regression), override))
    reproducer = signature.reproducer.digest if signature.reproducer else ""
    samples = sorted(signature.samples)
    facts = digest(signature.title, samples, sorted(cases), signature.flaky, reproducer, cost.further, style)
    passes = sorted((str(case), places) for case, places in passing_places(ledger, signature).items())
    return digest(facts, passes) if passes else facts


def _older_facts(ledger: Ledger, signature: Signature) -> str:
    """Versions and no commits, so that a runner that is always a night behind does not rewrite the issue."""
    failures = sorted((str(case), ledger.build(failure.build).version) for case, failure in signature.older.items())
    return digest(failures) if failures else ""
