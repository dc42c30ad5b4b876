"""Matching fingerprints to signatures, and creating and titling those."""

from collections.abc import Iterable

from bot.core.records.base import digest
from bot.core.terms import Blame
from bot.ledger.records import Ledger, Sample, Signature
from bot.signatures.causes import title_with_cause
from bot.signatures.families import family_of
from bot.signatures.fingerprint import Fingerprint
from bot.signatures.matching import Match, assign
from bot.signatures.titles import group_title, shortened

_MOST_HOWS = 10


def match(ledger: Ledger, fingerprints: Iterable[Fingerprint], *, by_text: bool = False) -> dict[str, Match]:
    """Find each fingerprint's signature. `by_text` is for logs, which may match a signature's coarser samples too."""
    anchors = []
    for signature in ledger.live():
        samples = signature.samples if by_text else signature.finest_samples
        anchors += [(sample.fingerprint, signature.id) for sample in samples.values() if sample.anchor]
    return assign(fingerprints, ledger.text_owners() if by_text else ledger.owners(), anchors)


def signature_id_of(ledger: Ledger, fingerprint: Fingerprint) -> str:
    """The id of the signature that owns this fingerprint, or would."""
    return match(ledger, [fingerprint], by_text=True)[fingerprint.id].signature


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
    signature.samples = {fingerprint: signature.samples[fingerprint]} | signature.samples
    signature.operators = []
    signature.hows = []
    retitle(signature)


def retitle(signature: Signature) -> None:
    """Word the title from the founder, the operators and symptoms seen so far, and the diagnosis."""
    fingerprint = signature.founder.fingerprint
    title = fingerprint.title
    if signature.group:
        title = _title_of_group(signature)
    elif fingerprint.trace:
        title = shortened(fingerprint.trace.title(operators=signature.operators, hows=signature.hows))
    if signature.diagnosis and not signature.group:
        title = title_with_cause(title, fingerprint, signature.diagnosis)
    signature.title = title


def widen_title(signature: Signature, fingerprint: Fingerprint) -> None:
    """Add the failure's operator and symptom to the title. None is dropped again, so the title stays steady."""
    trace = signature.founder.fingerprint.trace
    seen = fingerprint.trace
    if trace is None or seen is None or signature.group:
        return
    if seen.operator and family_of(seen.operator) == family_of(trace.operator):
        signature.operators = sorted({*signature.operators, seen.operator})
    signature.hows = sorted({*signature.hows, seen.how})[:_MOST_HOWS]
    retitle(signature)


def _title_of_group(signature: Signature) -> str:
    samples = [sample for sample in signature.finest_samples.values() if not sample.former]
    hows = {_how(sample.fingerprint) for sample in samples}
    return group_title(signature.group, hows=hows, operators={sample.operator_at_fault for sample in samples} - {""})


def _how(fingerprint: Fingerprint) -> str:
    if not fingerprint.silent:
        return "crash" if fingerprint.is_assertion else "error"
    return fingerprint.trace.how if fingerprint.trace else "wrong output"
