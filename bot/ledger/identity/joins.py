"""Joining two signatures into one, and parting them again."""

import math
from collections.abc import Collection

from msgspec.structs import replace

from bot.ledger.identity import identity, link
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Sighting, Signature


def join(ledger: Ledger, one: Signature, other: Signature, ties: Collection[str]) -> Signature:
    """Join two signatures, and return the one that stays. `ties` names those that the settings tie."""
    keeper, source = sorted((one, other), key=lambda signature: precedence(ledger, signature, ties))
    keeper.came_back |= bool(source.sightings) and not evidence.showing(source)
    merge(ledger, source, keeper)
    return keeper


def precedence(ledger: Ledger, signature: Signature, ties: Collection[str] = ()) -> tuple[object, ...]:
    """Order signatures by whose issue is to stay: a live one, an open one, one that people chose, the oldest."""
    is_peoples_choice = signature.adopted or signature.id in ties or signature.id in ledger.ties
    return (
        signature.issue is None,
        not evidence.showing(signature),
        signature.issue_open is False,
        not is_peoples_choice,
        signature.issue or math.inf,
        signature.id,
    )


def are_apart(one: Signature, other: Signature) -> bool:
    """Whether a person has parted the two. Only a person can join them again."""
    return other.id in one.apart or one.id in other.apart


def merge(ledger: Ledger, source: Signature, target: Signature) -> None:
    """Move all of `source` into `target`. `source` keeps its samples and its reproducer, for `undo`."""
    for key, sample in source.samples.items():
        target.samples.setdefault(key, replace(sample, joined_from=sample.joined_from or source.id))
    for case, sighting in source.sightings.items():
        other = target.sightings.get(case)
        if other is None or sighting.time > other.time:
            target.sightings[case] = replace(sighting, joined_from=sighting.joined_from or source.id)
    target.older = source.older | target.older
    target.flaky |= source.flaky
    target.culprit = target.culprit or source.culprit
    known = filter(None, (source.first_seen, target.first_seen))
    target.first_seen = min(known, key=lambda first: first.time, default=None)
    target.sweeps_to_wait = max(target.sweeps_to_wait, source.sweeps_to_wait)
    target.apart = sorted({*target.apart, *source.apart} - {source.id, target.id})
    if source.reproducer and _has_better_reproducer(source, than=target):
        target.reproducer = replace(source.reproducer, home=source.reproducer_home)
        target.diagnosis = source.diagnosis
    link.carry(ledger, source, target)
    source.sightings = {}
    source.older = {}
    for signature in ledger.signatures.values():
        if signature is source or signature.merged_into == source.id:
            signature.merged_into = target.id


def _has_better_reproducer(signature: Signature, than: Signature) -> bool:
    """Whether only this signature has a reproducer, or only this one's is known to fail."""
    if signature.reproducer is None or than.reproducer is None:
        return signature.reproducer is not None
    return bool(signature.reproducer.fails_on) and not than.reproducer.fails_on


def split(ledger: Ledger, signature: Signature, model: str) -> None:
    """Part the model's cases from the others: by undoing the join that brought them, or else by their fingerprint."""
    own = [sighting for case, sighting in signature.sightings.items() if case.model == model]
    sources = joined_signatures(ledger, signature)
    brought_by = {_joined_from(signature, sighting) for sighting in own}
    fingerprints = {sighting.fingerprint for sighting in own}
    if brought := [source for source in sources if source.id in brought_by]:
        sources = brought
    elif any(sighting.fingerprint not in fingerprints for sighting in signature.sightings.values()):
        sources = []
        for fingerprint in sorted(fingerprints & signature.samples.keys()):
            _split_off(ledger, signature, fingerprint)
    for source in sources:
        undo(ledger, source)


def joined_signatures(ledger: Ledger, signature: Signature) -> list[Signature]:
    """The signatures that the bot has joined to this one, and that can be parted from it again."""
    merged = (source for source in ledger.signatures.values() if source.merged_into == signature.id)
    return list(filter(can_undo, merged))


def can_undo(source: Signature) -> bool:
    """Whether the bot made this join, and kept what it takes to undo it."""
    return bool(source.samples) and not source.merged_by_person


def undo(ledger: Ledger, source: Signature) -> None:
    """Give a joined signature its cases back, and with them its issue."""
    keeper = ledger.resolve(source.id)
    assert keeper
    source.merged_into = ""
    source.group = ""
    source.samples = {key: sample for key, sample in source.samples.items() if not sample.joined_from} or source.samples
    for case, sighting in list(keeper.sightings.items()):
        if _joined_from(keeper, sighting) == source.id:
            source.sightings[case] = replace(keeper.sightings.pop(case), joined_from="")
            if sample := keeper.samples.get(sighting.fingerprint):
                source.samples[sighting.fingerprint] = replace(sample, joined_from="")
    in_use = {sighting.fingerprint for sighting in keeper.sightings.values()}
    staying = {key: item for key, item in keeper.samples.items() if item.joined_from != source.id or key in in_use}
    keeper.samples = staying or keeper.samples
    _part(source, keeper)


def _joined_from(signature: Signature, sighting: Sighting) -> str:
    sample = signature.samples.get(sighting.fingerprint)
    return sighting.joined_from or (sample.joined_from if sample else "")


def _split_off(ledger: Ledger, signature: Signature, fingerprint: str) -> None:
    """Give a fingerprint a signature of its own, as long as another fingerprint stays."""
    if not signature.finest_samples.keys() - {fingerprint}:
        return
    part = identity.create(ledger, replace(signature.samples.pop(fingerprint), joined_from=""), signature.blame)
    part.sweeps = signature.sweeps
    for case, sighting in list(signature.sightings.items()):
        if sighting.fingerprint == fingerprint:
            part.sightings[case] = replace(signature.sightings.pop(case), joined_from="")
    _part(part, signature)


def _part(leaving: Signature, staying: Signature) -> None:
    """Finish parting two signatures: keep them apart, and take from each what was the other's."""
    leaving.apart = sorted({*leaving.apart, staying.id})
    staying.apart = sorted({*staying.apart, leaving.id})
    if staying.reproducer and staying.reproducer.source in leaving.sightings:
        staying.reproducer = None
        staying.diagnosis = None
    if sum(not sample.former for sample in staying.finest_samples.values()) == 1:
        staying.group = ""
    for signature in (leaving, staying):
        shown = {sighting.fingerprint for sighting in evidence.showing(signature)}
        founder = min(signature.finest_samples, key=lambda key: key not in shown)
        signature.samples[founder].anchor = True
        identity.found_on(signature, founder)
