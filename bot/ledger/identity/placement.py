"""Which signature each failure shows. Signatures that are new are created on the way."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from bot.core.cases import CaseKey
from bot.ledger.identity import identity
from bot.ledger.incoming import Incoming
from bot.ledger.records import Ledger, Sample, Signature
from bot.signatures.fingerprint import Fingerprint, Signer

Sighted = Mapping[CaseKey, Sequence[Signature]]  # the signatures that each case has ever shown


def sighted_signatures(ledger: Ledger) -> dict[CaseKey, list[Signature]]:
    sighted = defaultdict(list)
    for signature in ledger.live():
        for case in signature.sightings:
            sighted[case].append(signature)
    return dict(sighted)


def place(ledger: Ledger, incoming: Sequence[Incoming], sighted: Sighted, signer: Signer) -> list[Signature | None]:
    """One entry for each result: its signature, or None if it is no failure that is filed."""
    kept = [_kept_signature(item, sighted) for item in incoming]
    by_fingerprint: dict[str, list[Incoming]] = defaultdict(list)
    for item, signature in zip(incoming, kept, strict=True):
        if item.fingerprint and not signature:
            by_fingerprint[item.fingerprint.id].append(item)
    _take_in_fingerprints(ledger, by_fingerprint, sighted, signer)
    owners = ledger.owners()
    shown = []
    for item, signature in zip(incoming, kept, strict=True):
        if item.fingerprint and not signature:
            signature = ledger.signatures[owners[item.fingerprint.id]]
        shown.append(signature)
    return shown


def _kept_signature(item: Incoming, sighted: Sighted) -> Signature | None:
    """A failure whose cause was not found is taken for the one with a cause that its case last had."""
    fingerprint = item.fingerprint
    if fingerprint is None:
        return None
    case = item.result.case
    alike = [signature for signature in sighted.get(case, ()) if _may_be(signature, case, fingerprint)]
    return max(alike, key=lambda signature: signature.sightings[case].time, default=None)


def _may_be(signature: Signature, case: CaseKey, fingerprint: Fingerprint) -> bool:
    sighting = signature.sightings[case]
    if fingerprint.kind == "unnamed":
        return signature.silent or sighting.is_silent
    return fingerprint.id in sighting.refines and sighting.outcome != "moved"


def _take_in_fingerprints(
    ledger: Ledger,
    by_fingerprint: Mapping[str, Sequence[Incoming]],
    sighted: Sighted,
    signer: Signer,
) -> None:
    """Give each new fingerprint an owner: a signature of its own, or the one that it matches."""
    fingerprints = (item.fingerprint for items in by_fingerprint.values() for item in items if item.fingerprint)
    matches = identity.match(ledger, fingerprints)
    new = sorted(matches.keys() - ledger.owners().keys())
    founders = [key for key in new if matches[key].score is None]
    followers = [key for key in new if matches[key].score is not None]
    created: dict[str, Signature] = {}
    for key in founders:
        smallest = _smallest(by_fingerprint[key])
        assert smallest.result.blame
        sample = smallest.sample(signer)
        renamed = _name_unnamed(sample, by_fingerprint[key], sighted)
        created[key] = renamed or identity.create(ledger, sample, smallest.result.blame)
    for key in followers:
        matched = matches[key].signature
        owner = created.get(matched) or ledger.signatures[matched]
        owner.samples[key] = _smallest(by_fingerprint[key]).sample(signer)


def _smallest(items: Sequence[Incoming]) -> Incoming:
    return min(items, key=lambda item: (item.result.size, item.result.model))


def _name_unnamed(sample: Sample, items: Sequence[Incoming], sighted: Sighted) -> Signature | None:
    """An unnamed signature whose cases have all been given this one operator takes its name."""
    if not sample.fingerprint.names_operator:
        return None
    cases = {item.result.case for item in items}
    earlier = {signature.id: signature for case in sorted(cases) for signature in sighted.get(case, ())}
    for signature in earlier.values():
        failing = {case for case, sighting in signature.sightings.items() if sighting.is_failing}
        if signature.kind == "unnamed" and failing and failing <= cases:
            signature.samples = {sample.fingerprint.id: sample}
            signature.title = sample.fingerprint.title
            return signature
    return None
