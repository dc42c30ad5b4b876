"""The changes to issues that follow from the ledger and the issues as they stand. Pure."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import Enum

from bot.core.config import Issues
from bot.core.records import digest
from bot.issues import marker as markers
from bot.issues.protocol import Issue
from bot.issues.reconcile import closed_by_bot, trusted_markers
from bot.ledger import evidence
from bot.ledger.impact import Impact, impact
from bot.ledger.records import Ledger, Signature


class Act(Enum):
    OPEN = "open"
    UPDATE = "update"
    CLOSE = "close"
    REOPEN = "reopen"
    SUPERSEDE = "close as duplicate"


@dataclass(frozen=True)
class Change:
    act: Act
    signature: str
    title: str
    issue: int | None = None
    facts: str = ""
    labels: tuple[str, ...] = ()  # besides the bot's own
    reason: str = ""  # for closing


@dataclass(frozen=True)
class Plan:
    changes: tuple[Change, ...]
    waiting: tuple[tuple[str, str], ...]  # (signature, why): `turn`, `operator` or `rounding`
    silenced: tuple[str, ...]  # still failing, under an issue that a person closed or moved


def make_plan(
    ledger: Ledger,
    issues: Mapping[int, Issue],
    accounts: Collection[str],
    settings: Issues,
    most_new: int | None,
    style: str,
) -> Plan:
    """`style` is a hash of the user's templates, so that changing them rewrites the issues."""
    changes, waiting, silenced = list[Change](), list[tuple[str, str]](), list[str]()
    weighed = [(impact(signature, settings), signature) for signature in ledger.live()]
    opened = 0
    for cost, signature in sorted(weighed, key=lambda pair: (pair[0].rank, pair[1].title, pair[1].id)):
        issue, facts = issues.get(signature.issue or 0), _facts(signature, cost, settings, style)
        act, reason = None, ""
        if issue is None:
            if (
                not evidence.showing(signature)
                or signature.blame not in settings.blames
                or signature.id in settings.ties
            ):
                continue
            if why := _why_wait(signature, settings) or ("turn" if opened == most_new else ""):
                waiting.append((signature.id, why))
            else:
                act, opened = Act.OPEN, opened + 1
        else:
            act, reason = _act_on(ledger, signature, issue, facts, accounts, settings)
            if act is None and (issue.transferred or not issue.open) and evidence.showing(signature):
                silenced.append(signature.id)
        if act:
            labels = ("regression",) * cost.regression + ("flaky",) * signature.flaky
            changes.append(Change(act, signature.id, signature.title, signature.issue, facts, labels, reason))
    changes += _strays(ledger, issues, accounts)
    # New issues go first, so that the others' comments can link them.
    return Plan(tuple(sorted(changes, key=lambda change: change.act is not Act.OPEN)), tuple(waiting), tuple(silenced))


def _why_wait(signature: Signature, settings: Issues) -> str:
    if signature.kind != "unnamed":
        return ""
    if all(sighting.unproven for sighting in evidence.showing(signature)):
        return "rounding"
    return "operator" if signature.sweeps < settings.unnamed_sweeps else ""


def _act_on(
    ledger: Ledger, signature: Signature, issue: Issue, facts: str, accounts: Collection[str], settings: Issues
) -> tuple[Act | None, str]:
    marker, showing = markers.read(issue.body, signature.id), evidence.showing(signature)
    if issue.transferred:
        return None, ""
    if not issue.open:
        if closed_by_bot(issue, marker, accounts):
            return (Act.REOPEN if showing or evidence.reproducer_holds(signature) else None), ""
        builds = [ledger.builds[item.build] for item in showing if item.build in ledger.builds]
        since = issue.reason in ("", "completed") and any(known.first_seen > issue.closed_at for known in builds)
        return (Act.REOPEN if since else None), ""
    if evidence.gone(signature, settings):
        if marker and marker.closed:  # a person reopened it, knowing this evidence
            return None, ""
        tested = any(item.outcome not in ("retired", "moved") for item in signature.sightings.values())
        return Act.CLOSE, "completed" if tested else "not_planned"
    return (Act.UPDATE if not marker or marker.facts != facts else None), ""


def _strays(ledger: Ledger, issues: Mapping[int, Issue], accounts: Collection[str]) -> list[Change]:
    """The bot's open issues whose signature lives in another issue now, after a tie or a change of rules."""
    changes, homes = [], {signature.issue for signature in ledger.live()}
    for number, marker in trusted_markers(
        {n: i for n, i in issues.items() if i.open and n not in homes}, accounts
    ).items():
        own, home = ledger.signatures.get(marker.signature), ledger.resolve(marker.signature)
        if own and home and home.issue and not own.folded and not marker.closed and not issues[number].transferred:
            changes.append(Change(Act.SUPERSEDE, own.id, issues[number].title, number, reason="not_planned"))
    return changes


def _facts(signature: Signature, cost: Impact, settings: Issues, style: str) -> str:
    """No build, date or download count. Nor a symptom, or a flaky case's last run, which change by turns."""
    cases = sorted(
        (
            case,
            item.stage if signature.kind == "error" else "",
            [fed.shape for fed in item.inputs],
            item.outcome if not signature.flaky or evidence.settled(signature, item, settings) else "",
            bool(item.regression),
            digest(item.override) if item.override else "",
        )
        for case, item in signature.sightings.items()
    )
    reproducer = signature.reproducer.digest if signature.reproducer else ""
    return digest(signature.title, sorted(signature.samples), cases, signature.flaky, reproducer, cost.further, style)
