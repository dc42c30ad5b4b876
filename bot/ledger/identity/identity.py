"""Which signature owns which fingerprint: creating, merging, splitting, and signing again under new rules."""

from collections.abc import Iterable, Sequence

from bot.core.records.base import digest
from bot.core.settings.schema import UserRule
from bot.core.terms import Blame
from bot.ledger.records import Ledger, Sample, Signature
from bot.signatures import rules
from bot.signatures.families import family_of
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.matching import Match, assign
from bot.signatures.titles import shortened

_MOST_HOWS = 10


def rules_version(user_rules: Sequence[UserRule]) -> str:
    if not user_rules:
        return str(rules.VERSION)
    changes = [(rule.pattern, rule.replace) for rule in user_rules]
    return f"{rules.VERSION}+{digest(changes)}"


def match(ledger: Ledger, fingerprints: Iterable[Fingerprint]) -> dict[str, Match]:
    anchors = []
    for signature in ledger.live():
        anchors += [(sample.fingerprint, signature.id) for sample in signature.samples.values() if sample.anchor]
    return assign(fingerprints, ledger.owners(), anchors)


def signature_id_of(ledger: Ledger, fingerprint: Fingerprint) -> str:
    """The id of the signature that owns this fingerprint, or would."""
    return match(ledger, [fingerprint])[fingerprint.id].signature


def create(ledger: Ledger, sample: Sample, blame: Blame) -> Signature:
    """Add a signature. It takes its founder's id, or a hash of that if the id has been used before."""
    founder = sample.fingerprint
    name = founder.id
    while name in ledger.signatures:
        name = digest(name)[:12]
    sample.anchor = True
    signature = Signature(id=name, title=founder.title, blame=blame, samples={founder.id: sample})
    ledger.signatures[name] = signature
    return signature


def found_on(signature: Signature, fingerprint: str) -> None:
    """Make one of its samples its founder, which gives it its title."""
    founder = signature.samples[fingerprint]
    signature.samples = {fingerprint: founder} | signature.samples
    signature.title = founder.fingerprint.title
    signature.operators = []
    signature.hows = []


def widen_title(signature: Signature, fingerprint: Fingerprint) -> None:
    """Add the failure's operator and symptom to the title. None is dropped again, so the title stays steady."""
    trace = signature.founder.fingerprint.trace
    seen = fingerprint.trace
    if trace is None or seen is None:
        return
    if seen.operator and family_of(seen.operator) == family_of(trace.operator):
        signature.operators = sorted({*signature.operators, seen.operator})
    signature.hows = sorted({*signature.hows, seen.how})[:_MOST_HOWS]
    signature.title = shortened(trace.title(operators=signature.operators, hows=signature.hows))


def merge(source: Signature, target: Signature) -> None:
    for key, sample in source.samples.items():
        target.samples.setdefault(key, sample)
    for case, sighting in source.sightings.items():
        other = target.sightings.get(case)
        if other is None or sighting.time > other.time:
            target.sightings[case] = sighting
    target.older = source.older | target.older
    target.flaky |= source.flaky
    target.culprit = target.culprit or source.culprit
    known = filter(None, (source.first_seen, target.first_seen))
    target.first_seen = min(known, key=lambda first: first.time, default=None)
    target.sweeps_to_wait = max(target.sweeps_to_wait, source.sweeps_to_wait)
    if source.reproducer and _has_better_reproducer(source, than=target):
        source.reproducer.home = source.reproducer_home
        target.reproducer = source.reproducer
        target.diagnosis = source.diagnosis
    source.samples = {}
    source.sightings = {}
    source.older = {}
    source.reproducer = None
    source.merged_into = target.id


def _has_better_reproducer(signature: Signature, than: Signature) -> bool:
    """Whether only this signature has a reproducer, or only this one's is known to fail."""
    if signature.reproducer is None or than.reproducer is None:
        return signature.reproducer is not None
    return bool(signature.reproducer.fails_on) and not than.reproducer.fails_on


def split(ledger: Ledger, signature: Signature, model: str) -> None:
    """Give each of the model's fingerprints a signature of its own, as long as one fingerprint stays."""
    fingerprints = {sighting.fingerprint for case, sighting in signature.sightings.items() if case.model == model}
    for fingerprint in sorted(fingerprints):
        others = [key for key in signature.samples if key != fingerprint and not signature.has_refined(key)]
        if others and fingerprint in signature.samples:
            _split_off(ledger, signature, fingerprint)


def _split_off(ledger: Ledger, signature: Signature, fingerprint: str) -> None:
    part = create(ledger, signature.samples.pop(fingerprint), signature.blame)
    part.sweeps = signature.sweeps
    for case, sighting in list(signature.sightings.items()):
        if sighting.fingerprint == fingerprint:
            part.sightings[case] = signature.sightings.pop(case)
    moved_models = {case.model for case in part.sightings}
    if signature.reproducer and signature.reproducer.model in moved_models:
        signature.reproducer = None
        signature.diagnosis = None
    signature.founder.anchor = True
    found_on(signature, signature.founder.fingerprint.id)


def sign_again(ledger: Ledger, signatures: Iterable[Signature], signer: Signer) -> None:
    """Fingerprint the samples again under new rules. Each signature keeps its id and its issue.

    If two signatures now have one fingerprint, the one with the older issue takes it.
    """
    oldest_first = sorted(signatures, key=age)
    redone = {signature.id for signature in oldest_first}
    owners = {key: ledger.signatures[owner] for key, owner in ledger.owners().items() if owner not in redone}
    for signature in oldest_first:
        _sign_samples(signature, owners, signer)


def age(signature: Signature) -> tuple[bool, int, str]:
    return signature.issue is None, signature.issue or 0, signature.id


def _sign_samples(signature: Signature, owners: dict[str, Signature], signer: Signer) -> None:
    """Fingerprint one signature's samples again, and add the fingerprints that it keeps to `owners`."""
    samples = signature.samples
    signature.samples = {}
    renamed = {}
    taker = None
    for old_id, sample in samples.items():
        if sample.log:
            sample.fingerprint = signer(sample.log)
        new_id = sample.fingerprint.id
        renamed[old_id] = new_id
        owner = owners.setdefault(new_id, signature)
        if owner is signature:
            signature.samples.setdefault(new_id, sample)
        else:
            taker = owner
    for sighting in signature.sightings.values():
        sighting.fingerprint = renamed.get(sighting.fingerprint, sighting.fingerprint)
    if signature.samples:
        signature.founder.anchor = True
    elif taker:
        merge(signature, taker)
