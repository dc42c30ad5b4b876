"""Which signature owns which fingerprint: founding, merging, splitting, and signing again under new rules."""

from collections.abc import Iterable, Sequence

from bot.core.config import UserRule
from bot.core.records import digest
from bot.core.terms import Blame
from bot.ledger.records import Ledger, Sample, Signature
from bot.signatures import rules
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.matching import Match, assign


def rules_version(user_rules: Sequence[UserRule]) -> str:
    return f"{rules.VERSION}" + (
        f"+{digest([(rule.pattern, rule.replace) for rule in user_rules])}" if user_rules else ""
    )


def match(ledger: Ledger, fingerprints: Iterable[Fingerprint]) -> dict[str, Match]:
    anchors = [
        (s.fingerprint, signature.id) for signature in ledger.live() for s in signature.samples.values() if s.anchor
    ]
    return assign(fingerprints, ledger.owners(), anchors)


def found(ledger: Ledger, sample: Sample, blame: Blame) -> Signature:
    """Its id is its founder's, unless that is an id already: ids are never used twice."""
    name = sample.fingerprint.id
    while name in ledger.signatures:
        name = digest(name)[:12]
    sample.anchor = True
    ledger.signatures[name] = signature = Signature(
        name, sample.fingerprint.title, blame, {sample.fingerprint.id: sample}
    )
    return signature


def merge(source: Signature, target: Signature) -> None:
    for key, sample in source.samples.items():
        target.samples.setdefault(key, sample)
    for case, sighting in source.sightings.items():
        other = target.sightings.get(case)
        if other is None or sighting.time > other.time:
            target.sightings[case] = sighting
    target.flaky, target.forgotten = target.flaky or source.flaky, max(target.forgotten, source.forgotten)
    if (moved := source.reproducer) and not (target.reproducer and (target.reproducer.fails_on or not moved.fails_on)):
        target.reproducer, target.diagnosis, moved.home = moved, source.diagnosis, moved.home or source.id
    source.samples, source.sightings, source.reproducer, source.merged_into = {}, {}, None, target.id


def split(ledger: Ledger, signature: Signature, model: str) -> None:
    """Give each of the model's fingerprints a signature of its own, as long as one fingerprint stays."""
    for key in sorted({item.fingerprint for item in signature.sightings.values() if item.model.name == model}):
        if len(signature.samples) > 1 and key in signature.samples:
            part = found(ledger, signature.samples.pop(key), signature.blame)
            part.sweeps = signature.sweeps
            part.sightings = {case: item for case, item in signature.sightings.items() if item.fingerprint == key}
            for case in part.sightings:
                del signature.sightings[case]
            if signature.reproducer and any(
                item.model.name == signature.reproducer.model for item in part.sightings.values()
            ):
                signature.reproducer = signature.diagnosis = None
            signature.founder.anchor, signature.title = True, signature.founder.fingerprint.title


def sign_again(ledger: Ledger, signatures: Iterable[Signature], signer: Signer) -> None:
    """Under new rules each sample may have a new fingerprint, and its signature keeps its id and issue.

    If two signatures now have one fingerprint, the one with the older issue takes it.
    """
    redone = sorted(signatures, key=lambda signature: (signature.issue is None, signature.issue or 0, signature.id))
    ids = {signature.id for signature in redone}
    owners = {key: ledger.signatures[owner] for key, owner in ledger.owners().items() if owner not in ids}
    for signature in redone:
        old, signature.samples, taker = signature.samples, {}, None
        renamed = {}
        for key, sample in old.items():
            sample.fingerprint = signer(sample.log) if sample.log else sample.fingerprint
            renamed[key] = sample.fingerprint.id
            if (owner := owners.setdefault(sample.fingerprint.id, signature)) is signature:
                signature.samples.setdefault(sample.fingerprint.id, sample)
            else:
                taker = owner
        for sighting in signature.sightings.values():
            sighting.fingerprint = renamed.get(sighting.fingerprint, sighting.fingerprint)
        if signature.samples:
            signature.founder.anchor = True
        elif taker:
            merge(signature, taker)
