"""Making one issue of one regression, however many operators it breaks."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bot.core.findings import AXIS_OF_ONE, EMPTY_TENSOR, SCALAR, VERY_LARGE_TENSOR
from bot.core.settings.schema import Issues
from bot.ledger.identity import identity, joins
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature

# The triggers that few nodes have, with what a title calls them. Any other is too common to show a shared cause.
_UNUSUAL = {
    EMPTY_TENSOR: "Empty tensors",
    SCALAR: "Scalars",
    AXIS_OF_ONE: "Axes of 1",
    VERY_LARGE_TENSOR: "Very large tensors",
    "NaN": "NaN",
    "infinity": "Infinity",
    "large values": "Large values",
    "dynamic shapes": "Dynamic shapes",
}
_RARE_TYPE = re.compile(r"(?P<type>b?float16|float64|fp8|4-bit integer|uint\d+|int8|int16) (?:in|out)put|\w+ precision")


class _Arrival(NamedTuple):
    """When and with what a signature came."""

    build: str  # the first that showed it
    subject: str  # its unusual trigger
    is_old: bool  # the baseline has the defect too


def join_by_trigger(ledger: Ledger, sweep: str, settings: Issues) -> None:
    """Join the new signatures that came with one build and need one unusual trigger."""
    arrivals: dict[_Arrival, list[Signature]] = defaultdict(list)
    unproven = []
    for signature in ledger.live():
        subject = _subject(signature)
        cases = evidence.showing(signature) if subject else []
        ends = [pair for sighting in cases if (pair := sighting.case_ends)]
        if ends:
            is_old = not any(sighting.regression for sighting in cases)
            first_bad = ledger.order.oldest(bad for _, bad in ends) or ""
            arrivals[_known_arrival(ledger, arrivals, _Arrival(first_bad, subject, is_old))].append(signature)
        elif cases and signature.sweeps == 1 and signature.sweep == sweep:
            is_old = any(sighting.baseline and sighting.baseline.observation == "fails" for sighting in cases)
            unproven.append((_Arrival(cases[0].build, subject, is_old), signature))
    for arrival, signature in unproven:  # it has no earlier pass, so it can follow a group and cannot start one
        arrivals.get(_known_arrival(ledger, arrivals, arrival), []).append(signature)
    for arrival, members in arrivals.items():
        first, *others = sorted(members, key=lambda signature: joins.precedence(ledger, signature, settings.ties))
        _join_all(ledger, first, [other for other in others if other.issue is None], arrival.subject, settings)


def join_by_culprit(ledger: Ledger, settings: Issues) -> None:
    """Join the regressions that bisect to one commit."""
    by_commit: dict[str, list[Signature]] = defaultdict(list)
    for signature in ledger.live():
        if signature.culprit and signature.culprit.commit and evidence.showing(signature):
            by_commit[signature.culprit.commit].append(signature)
    for commit, members in by_commit.items():
        first, *others = sorted(members, key=lambda signature: joins.precedence(ledger, signature, settings.ties))
        subjects = set(map(_subject, members))
        shared = subjects.pop() if len(subjects) == 1 else ""
        _join_all(ledger, first, others, shared or f"Commit {commit[:12]}", settings)


def _join_all(ledger: Ledger, keeper: Signature, others: Sequence[Signature], subject: str, settings: Issues) -> None:
    for other in others:
        if not joins.are_apart(keeper, other):
            keeper = joins.join(ledger, keeper, other, settings.ties)
            keeper.group = subject
            identity.found_on(keeper, keeper.founder.fingerprint.id)


def _known_arrival(ledger: Ledger, known: dict[_Arrival, list[Signature]], arrival: _Arrival) -> _Arrival:
    """The arrival, or a known one that differs only in the GPU on which its commit ran."""
    alike = (other for other in known if other._replace(build=arrival.build) == arrival)
    return next((other for other in alike if ledger.order.same_commit(other.build, arrival.build)), arrival)


def _subject(signature: Signature) -> str:
    """What a title calls the signature's most unusual trigger. It is empty if there is none."""
    if signature.group:
        return signature.group
    trace = signature.founder.fingerprint.trace
    trigger = trace.trigger if trace else None
    if trigger is None and signature.diagnosis:  # an error's fingerprint holds no trigger
        trigger = signature.diagnosis.cause.trigger
    features = trigger or ()
    subjects = [subject for feature, subject in _UNUSUAL.items() if feature in features]
    subjects += [found["type"] or found[0] for found in map(_RARE_TYPE.fullmatch, features) if found]
    return next(iter(subjects), "")
