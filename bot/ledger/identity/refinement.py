"""A signature whose cause was not known takes that of its reproducer, and keeps its id and its issue."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from bot.core.cases import CaseKey
from bot.ledger.identity import identity
from bot.ledger.identity.placement import Sighted
from bot.ledger.incoming import Incoming
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Reproducer, Signature
from bot.signatures.fingerprint import Signer


def refine(ledger: Ledger, items: Sequence[Incoming], sighted: Sighted, signer: Signer) -> None:
    """Cases with other causes then move out, as any case that shows another signature does."""
    owners = ledger.owners()
    finer: dict[str, list[Incoming]] = defaultdict(list)  # by the coarser fingerprint
    for item in items:
        for key in owners.keys() & _replaced_by(item, sighted):
            finer[key].append(item)
    for key in sorted(finer, key=lambda key: (identity.age(ledger.signatures[owners[key]]), key)):
        signature = ledger.resolve(owners[key])
        if signature and not signature.has_refined(key):
            _refine_sample(ledger, signature, key, finer[key], signer)


def _replaced_by(item: Incoming, sighted: Sighted) -> set[str]:
    """The fingerprints that this failure had, or would have had, before its present diagnosis."""
    if item.fingerprint is None or not item.fingerprint.refines:
        return set()
    keys = set(item.fingerprint.refines)
    for signature in sighted.get(item.result.case, ()):
        sighting = signature.sightings[item.result.case]
        if sighting.is_failing and evidence.names_another_pass(signature, sighting, item.fingerprint):
            keys.add(sighting.fingerprint)
    return keys


def _refine_sample(ledger: Ledger, signature: Signature, key: str, items: Sequence[Incoming], signer: Signer) -> None:
    chosen = _of_reproducer(signature, items)
    if chosen is None:
        chosen = _of_most_cases(signature, key, items)
        if chosen and len(signature.samples) == 1 and not _all_alike(items):  # its reproducer's cause is unknown
            signature.reproducer = None
            signature.diagnosis = None
    if chosen is None or chosen.fingerprint is None:
        return
    finer = chosen.fingerprint.id
    other = ledger.signatures.get(ledger.owners().get(finer, ""))
    if other is None:
        signature.samples[finer] = chosen.sample(signer)
    elif other is not signature:
        signature, younger = sorted((signature, other), key=identity.age)
        identity.merge(younger, signature)
    signature.samples[finer].anchor = True
    if not signature.founder.fingerprint.refines or signature.founder.fingerprint.id == key:
        identity.found_on(signature, finer)
        signature.diagnosis = chosen.result.diagnosis or signature.diagnosis


def _of_reproducer(signature: Signature, items: Sequence[Incoming]) -> Incoming | None:
    """A run of it, or else of the case that it was cut from."""
    stored = signature.reproducer
    if stored is None:
        return None
    own = (item for item in items if item.result.as_model.signature == signature.id)
    runs = (item for item in own if item.result.variant == stored.variant)
    sources = (item for item in items if item.result.case == _source_of(stored))
    return next(runs, None) or next(sources, None)


def _source_of(stored: Reproducer) -> CaseKey:
    return CaseKey(stored.model, stored.variant, stored.arch)


def _of_most_cases(signature: Signature, key: str, items: Sequence[Incoming]) -> Incoming | None:
    """Only once every case that still fails under this fingerprint has a finer one."""
    sightings = {case: item for case, item in signature.sightings.items() if item.fingerprint == key}
    own = [item for item in items if item.result.case in sightings and sightings[item.result.case].outcome != "moved"]
    failing = {case for case, sighting in sightings.items() if sighting.is_failing}
    if not own or not failing <= {item.result.case for item in own}:
        return None
    counts = Counter(item.fingerprint.id for item in own if item.fingerprint)
    commonest = min(counts, key=lambda finer: (-counts[finer], finer))
    return next(item for item in own if item.fingerprint and item.fingerprint.id == commonest)


def _all_alike(items: Sequence[Incoming]) -> bool:
    return len({item.fingerprint.id for item in items if item.fingerprint}) == 1
