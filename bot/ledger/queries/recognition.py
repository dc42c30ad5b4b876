"""Comparing a failure with what the ledger knows of a signature, or of one of its cases. Pure."""

from bot.core.migraphx.variables import other_environments
from bot.core.records.base import digest
from bot.ledger.incoming import Incoming
from bot.ledger.records import Ledger, Reproducer, Sighting, Signature
from bot.signatures.sameness import FaultyNode, KnownFailure, Sameness, compare


def of_case(signature: Signature, item: Incoming) -> Sameness:
    """Compare a result with the failure that its case last had with this signature."""
    if item.fingerprint is None:
        return Sameness.OTHER
    sighting = signature.sightings[item.result.case]
    known = KnownFailure(
        fingerprints=[signature.samples.get(sighting.fingerprint, signature.founder).fingerprint],
        stage=sighting.stage,
        coarser=sighting.refines,
        may_be_silent=signature.silent or sighting.is_silent,
    )
    return compare(known, item.fingerprint, item.result)


def of_reproducer(signature: Signature, stored: Reproducer, item: Incoming) -> Sameness:
    """Compare a run of the signature's stored reproducer with the signature."""
    if item.fingerprint is None or item.result.blame != "compiler":
        return Sameness.OTHER
    known = KnownFailure(
        fingerprints=[sample.fingerprint for sample in signature.samples.values()],
        stage=stored.stage,
        coarser=coarser_fingerprints(signature),
        may_be_silent=may_be_silent(signature),
        node=FaultyNode(stored.diagnosis.operator, stored.diagnosis.nodes),
    )
    return compare(known, item.fingerprint, item.result)


def of_lost_reproducer(signature: Signature, item: Incoming) -> Sameness:
    """Compare a case with its signature, if it gives anew the very reproducer that was lost with a ledger."""
    sighting = signature.sightings[item.result.case]
    sample = signature.samples.get(sighting.fingerprint)
    if not (item.fingerprint and sample and sighting.is_failing and sighting.cut and item.result.diagnosis):
        return Sameness.OTHER
    if digest(item.reproducer()) != sighting.cut:
        return Sameness.OTHER
    known = KnownFailure(
        fingerprints=[sample.fingerprint],
        stage=sighting.stage,
        may_be_silent=sighting.is_silent,
        node=FaultyNode(sample.operator, item.result.diagnosis.nodes),
    )
    return compare(known, item.fingerprint, item.result)


def coarser_fingerprints(signature: Signature) -> set[str]:
    """The fingerprints that the signature's cases have with less of a diagnosis."""
    return {key for sighting in signature.sightings.values() if sighting.outcome != "moved" for key in sighting.refines}


def all_coarser_fingerprints(ledger: Ledger) -> set[str]:
    """The fingerprints behind which some diagnosis has found a cause, as another's may yet."""
    return {key for signature in ledger.live() for key in coarser_fingerprints(signature)}


def may_be_silent(signature: Signature) -> bool:
    return signature.silent or any(sighting.is_silent for sighting in signature.sightings.values())


def speaks_for(signature: Signature, sighting: Sighting) -> bool:
    """Whether the stored reproducer's runs say something about this case. In a group, only its own operator's do."""
    stored = signature.reproducer
    return stored is not None and (not signature.group or stored.shows == sighting.fingerprint)


def stands_in_for(signature: Signature, sighting: Sighting) -> bool:
    """Whether the stored reproducer is run in place of this generated model, whose seed may give another by now."""
    stored = signature.reproducer
    if stored is None or sighting.model.kind != "generated":
        return False
    return stored.model == sighting.model.name or stored.digest == sighting.reproducer


def failing_environments(signature: Signature) -> list[dict[str, str]]:
    """The steering variables under which the stored reproducer or its source has failed, or with none, any case."""
    if stored := signature.reproducer:
        source = signature.sightings.get(stored.source)
        return [*(source.environments if source else ()), *stored.other_environments, stored.environment]
    known = [variables for sighting in signature.sightings.values() for variables in sighting.environments]
    return [*other_environments(known, than=known[-1]), known[-1]] if known else []
