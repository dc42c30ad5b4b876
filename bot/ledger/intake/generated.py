"""Generated models in the ledger. One is kept only if it fails, and from then on its reproducer speaks for it. Pure."""

import dataclasses
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from bot.core.jobs.prepared import KnownDefect
from bot.core.records.results import Result
from bot.core.settings.schema import Issues
from bot.ledger.incoming import Incoming
from bot.ledger.intake import reproducers
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Sighting, Signature


def sifted(ledger: Ledger, items: Iterable[Incoming]) -> Iterator[Incoming]:
    """Drop the generated models that prove no defect, and count a reproducer's run as its generated model's too."""
    for item in items:
        result = item.result
        if result.kind != "generated" or _proves_defect(result):
            yield item
        if result.kind == "reproducer" and (signature := ledger.signatures.get(result.as_model.signature)):
            yield from _for_its_models(ledger, signature, item)


def _proves_defect(result: Result) -> bool:
    both_references_agree = result.diagnosis is not None and result.diagnosis.evaluator_agrees
    return result.blame == "compiler" and bool(result.reproducer) and both_references_agree


def _for_its_models(ledger: Ledger, signature: Signature, item: Incoming) -> Iterator[Incoming]:
    if signature.reproducer is None or not reproducers.is_run_of(signature.reproducer, item.result):
        return
    for case, sighting in signature.sightings.items():
        if sighting.model.kind == "generated" and (case.variant, case.arch) == (
            item.result.variant,
            item.result.build.arch,
        ):
            yield _as_run_of(ledger, signature, sighting, item)


def _as_run_of(ledger: Ledger, signature: Signature, sighting: Sighting, item: Incoming) -> Incoming:
    model = sighting.model
    result = replace(
        item.result,
        model=model.name,
        source=model.source,
        revision=model.revision,
        size=model.size,
        digest=sighting.digest,
        inputs=sighting.inputs,
        inputs_digest=sighting.inputs_digest,
        evidence=sighting.evidence,
    )
    fingerprint = item.fingerprint
    if fingerprint and fingerprint.id not in signature.samples:
        if reproducers.shows(ledger, signature, item):
            fingerprint = signature.samples.get(sighting.fingerprint, signature.founder).fingerprint
        elif not _proves_defect(result):  # another signature would have no reproducer to be closed by
            fingerprint = None
    return dataclasses.replace(item, result=result, fingerprint=fingerprint)


def sort_key(item: Incoming) -> tuple[int, int]:
    """Order real models first, and then generated ones by the size of their reproducers."""
    diagnosis = item.result.diagnosis
    if item.result.kind == "generated" and diagnosis:
        return diagnosis.nodes, diagnosis.size
    return 0, 0


def lacks_reproducer(ledger: Ledger, signature: Signature, settings: Issues) -> bool:
    """Whether the signature has no stored reproducer that still fails."""
    stored = signature.reproducer
    return stored is None or bool(stored.passes_on) or evidence.gone(ledger, signature, settings)


def known_defects(ledger: Ledger, settings: Issues) -> list[KnownDefect]:
    found = map(_known_defect, evidence.alive(ledger, settings))
    return [defect for defect in found if defect]


def _known_defect(signature: Signature) -> KnownDefect | None:
    """Describe a signature for the generator to avoid, or return None if too little is known about it."""
    if operator := signature.founder.fingerprint.unknown_operator:
        return KnownDefect(operators=(operator,))
    if signature.diagnosis is None:
        return None
    cause = signature.diagnosis.cause
    if len(cause.pattern) > 1:
        return KnownDefect(operators=cause.pattern)
    if cause.trigger is None:
        return None
    return KnownDefect(operators=(signature.diagnosis.operator,), trigger=cause.trigger)
