"""Fingerprinting the ledger's samples again, when the rules have changed or the ledger was rebuilt."""

from collections.abc import Iterable, Sequence

from bot.core.records.base import digest
from bot.core.settings.schema import UserRule
from bot.ledger.identity import identity, joins
from bot.ledger.records import Ledger, Signature
from bot.signatures import rules
from bot.signatures.fingerprint import Signer


def rules_version(user_rules: Sequence[UserRule]) -> str:
    if not user_rules:
        return str(rules.VERSION)
    changes = [(rule.pattern, rule.replace) for rule in user_rules]
    return f"{rules.VERSION}+{digest(changes)}"


def sign_again(ledger: Ledger, signatures: Iterable[Signature], signer: Signer) -> None:
    """Fingerprint the samples again. Each signature keeps its id and its issue.

    If that gives two signatures one fingerprint, the one whose issue would stay in a join takes it.
    """
    in_order = sorted(signatures, key=lambda signature: joins.precedence(ledger, signature))
    redone = {signature.id for signature in in_order}
    owners_before = ledger.owners()
    owners = {key: ledger.signatures[owner] for key, owner in owners_before.items() if owner not in redone}
    for signature in in_order:
        # With no issue and no claim to its fingerprint, it waits for its cause beside the signature that has both.
        waits_beside = signature.issue is None and signature.id not in map(owners_before.get, signature.samples)
        _sign_samples(signature, signer)
        if not waits_beside:
            _claim_fingerprints(ledger, signature, owners)
        if signature.samples and signature.founder.log:
            identity.retitle(signature)


def _sign_samples(signature: Signature, signer: Signer) -> None:
    before = signature.samples
    signature.samples = {}
    for sample in before.values():
        if sample.log:
            sample.fingerprint = signer(sample.log)
        signature.samples.setdefault(sample.fingerprint.id, sample)
    for sighting in signature.sightings.values():
        if sample_shown := before.get(sighting.fingerprint):
            sighting.fingerprint = sample_shown.fingerprint.id
            sighting.refines = sample_shown.fingerprint.refines or sighting.refines
    stored = signature.reproducer
    if stored and stored.shows in before:
        stored.shows = before[stored.shows].fingerprint.id


def _claim_fingerprints(ledger: Ledger, signature: Signature, owners: dict[str, Signature]) -> None:
    """Add the signature's fingerprints to `owners`. It gives up those that are taken, and with the last, itself."""
    taken = {}
    for key in signature.finest_samples:
        owner = owners.setdefault(key, signature)
        if owner is not signature and not joins.are_apart(owner, signature):
            taken[key] = owner
    keeps_one = len(taken) < len(signature.finest_samples)
    for key in taken:
        del signature.samples[key]
    if keeps_one:
        signature.founder.anchor = True
    elif taken:
        joins.merge(ledger, signature, next(iter(taken.values())))
        signature.samples = {}  # a rule made this join, so only removing the rule can undo it
