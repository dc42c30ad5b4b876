"""Generated models in the ledger. One is kept only if it fails, and then its reproducer runs in its place. Pure."""

import dataclasses
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from bot.core.cases import CaseKey
from bot.core.records.results import KnownDefect, Result
from bot.core.settings.schema import Issues
from bot.ledger.incoming import Incoming
from bot.ledger.intake import reproducers
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import Ledger, Reproducer, Sighting, Signature
from bot.signatures.sameness import Sameness


def sifted(ledger: Ledger, items: Iterable[Incoming]) -> Iterator[Incoming]:
    """Drop the generated models that prove no defect, unless a signature waits for a run of that very model."""
    awaited = {}
    for signature in ledger.live():
        for case, sighting in signature.sightings.items():
            if sighting.model.kind == "generated" and not recognition.stands_in_for(signature, sighting):
                awaited[case, sighting.digest] = signature
    for item in items:
        result = item.result
        if result.kind != "generated" or _proves_defect(result):
            yield item
        elif awaiting := awaited.get((result.case, result.digest)):
            yield _unless_unproven(item, is_known=recognition.of_case(awaiting, item) is not Sameness.OTHER)


def _unless_unproven(item: Incoming, *, is_known: bool) -> Incoming:
    """Drop the fingerprint of a new failure that proves no defect. Its signature would have nothing to be closed by."""
    return item if is_known or _proves_defect(item.result) else dataclasses.replace(item, fingerprint=None)


def _proves_defect(result: Result) -> bool:
    both_references_agree = result.diagnosis is not None and result.diagnosis.evaluator_agrees
    return result.blame == "compiler" and bool(result.reproducer) and both_references_agree


def runs_of_their_reproducers(ledger: Ledger, runs: Iterable[Incoming]) -> Iterator[Incoming]:
    """Count each run of a stored reproducer as one of the generated models that it stands in for, in its lane."""
    for item in runs:
        signature = ledger.resolve(item.result.as_model.signature)
        stored = signature.reproducer if signature else None
        if signature is None or stored is None or not reproducers.is_run_of(stored, item.result):
            continue
        sameness = recognition.of_reproducer(signature, stored, item)
        shows_it = sameness in (Sameness.SAME, Sameness.COARSER)
        for sighting in _models_for(signature, stored, item, shows_it=shows_it):
            run = _unless_unproven(_as_run_of(sighting, item), is_known=shows_it)
            record = ledger.cases.get(run.result.case)
            if record is None or run.result.time > record.last.time:
                yield dataclasses.replace(run, reproducer_digest=stored.digest)


def _models_for(signature: Signature, stored: Reproducer, item: Incoming, *, shows_it: bool) -> list[Sighting]:
    """The generated models for which this run counts. A failure counts for the lane's, or else for its source."""
    generated = {case: seen for case, seen in signature.sightings.items() if seen.model.kind == "generated"}
    result = item.result
    in_lane = [
        seen for case, seen in generated.items() if case == CaseKey(case.model, result.variant, result.build.arch)
    ]
    models = [seen for seen in in_lane if recognition.stands_in_for(signature, seen) or (seen.is_failing and shows_it)]
    if models or not shows_it or stored.source not in generated:
        return models
    return [generated[stored.source]]


def _as_run_of(sighting: Sighting, item: Incoming) -> Incoming:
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
    return dataclasses.replace(item, result=result)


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


def known_defects(ledger: Ledger) -> list[KnownDefect]:
    found = map(_known_defect, filter(evidence.is_open, ledger.live()))
    return [defect for defect in found if defect]


def _known_defect(signature: Signature) -> KnownDefect | None:
    """Describe a signature for the generator to avoid, or return None if too little is known about it."""
    if operator := signature.missing_operator:
        return KnownDefect(operators=(operator,))
    return KnownDefect.of(signature.diagnosis) if signature.diagnosis else None
