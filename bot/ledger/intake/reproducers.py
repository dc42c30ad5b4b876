"""A signature's stored reproducer: what a run of it showed, and when another takes its place. Pure."""

from msgspec.structs import replace

from bot.core.cases import CaseKey
from bot.core.records.base import digest
from bot.core.records.results import Cause, Result
from bot.core.system.files import Files
from bot.core.terms import is_before
from bot.ledger.builds import lanes
from bot.ledger.identity import identity
from bot.ledger.incoming import Incoming
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Reproducer, Signature

_MUCH_SMALLER = 10


def after_run(ledger: Ledger, signature: Signature, item: Incoming, sweep: str) -> Reproducer | None:
    """The signature's reproducer, after this result of running it."""
    stored = signature.reproducer
    result = item.result
    if stored is None or not is_run_of(stored, result) or _is_on_older_build(ledger, signature, stored, item):
        return stored
    ran = replace(stored, fails_on="", passes_on="", time=result.time, sweep=sweep, missed=0)
    if result.blame == "compiler" and shows(ledger, signature, item):
        return replace(ran, fails_on=item.build)
    if stored.fails_on and not result.build.sees_as_much_as(ledger.build(stored.fails_on)):
        return stored
    passes_there = result.stage == stored.stage and result.status == "pass" and not result.flaky
    if passes_there or is_before(stored.stage, result.stage):
        return replace(ran, passes_on=item.build)
    if result.blame == "compiler":  # it fails in another way, which proves nothing either way
        return ran
    return stored


def is_run_of(stored: Reproducer, result: Result) -> bool:
    """Whether it is a new, fresh run of these very files, in the case that they were cut from."""
    same_case = result.variant == stored.variant and result.build.arch == stored.arch
    return same_case and result.revision == stored.digest and result.time > stored.time and not result.reused


def _is_on_older_build(ledger: Ledger, signature: Signature, stored: Reproducer, item: Incoming) -> bool:
    """Whether a newer build has already given a verdict in this lane."""
    known = {stored.fails_on, stored.passes_on}
    for sighting in evidence.in_lane(signature, stored.lane):
        known.update((sighting.build, sighting.cleared_on))
    return lanes.is_outranked(ledger, stored.lane, item.build, by=known)


def shows(ledger: Ledger, signature: Signature, item: Incoming) -> bool:
    fingerprint = item.fingerprint
    if fingerprint is None:
        return False
    if fingerprint.id in signature.samples or (fingerprint.silent and signature.silent):
        return True
    is_less_diagnosed = any(fingerprint.id in sighting.refines for sighting in signature.sightings.values())
    if is_less_diagnosed or not signature.samples.keys().isdisjoint(fingerprint.refines):
        return True
    return identity.signature_id_of(ledger, fingerprint) == signature.id


def is_wanted(ledger: Ledger, stored: Reproducer | None, item: Incoming, *, linked: bool) -> bool:
    """Whether the result's reproducer should take the stored one's place.

    One that an issue has `linked` stays while it fails, so that the issue is not rewritten for a few bytes less.
    """
    diagnosis = item.result.diagnosis
    if diagnosis is None or not item.result.reproducer:
        return False
    if stored is None or stored.passes_on == item.build:
        return True
    if ledger.kind_of(stored.model) == "generated":  # nothing else can speak for that model
        return False
    margin = _MUCH_SMALLER if linked else 1
    return diagnosis.size * margin < stored.diagnosis.size


def update_diagnosis(signature: Signature, result: Result) -> None:
    """Take the signature's first diagnosis, or the cause that a later one found for the same node."""
    known = signature.diagnosis
    found = result.diagnosis
    if known is None or found is None:
        signature.diagnosis = known or found
        return
    stored = signature.reproducer
    is_its_source = stored is not None and (result.kind == "reproducer" or is_cut_from(stored, result))
    is_same_node = is_its_source or (stored is None and found.node == known.node)
    if not is_same_node or found.operator != known.operator or found.cause == Cause():
        return
    signature.diagnosis = replace(known, cause=found.cause)
    if stored:
        stored.diagnosis = replace(stored.diagnosis, cause=found.cause)


def is_cut_from(stored: Reproducer, result: Result) -> bool:
    return CaseKey(stored.model, stored.variant, stored.arch) == result.case


def of_result(result: Result, files: Files) -> Reproducer:
    assert result.diagnosis
    return Reproducer(
        digest=digest(files),
        model=result.model,
        backend=result.backend,
        precision=result.precision,
        stage=result.stage,
        arch=result.build.arch,
        diagnosis=result.diagnosis,
        environment=result.environment,
        passes=result.build.passes,
    )
