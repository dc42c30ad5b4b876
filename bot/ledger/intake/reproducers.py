"""A signature's stored reproducer: what a run of it showed, and when another takes its place. Pure."""

from msgspec.structs import replace

from bot.core.migraphx.variables import changed_variables, other_environments
from bot.core.records.base import digest
from bot.core.records.results import Cause, Diagnosis, Result
from bot.core.system.files import Files
from bot.core.terms import is_before
from bot.ledger.builds import lanes
from bot.ledger.incoming import Incoming
from bot.ledger.intake import baselines
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import Ledger, Reproducer, Signature
from bot.signatures.sameness import Sameness

_MUCH_SMALLER = 10


def after_run(ledger: Ledger, signature: Signature, stored: Reproducer, item: Incoming, sweep: str) -> Reproducer:
    """The signature's reproducer, after a run of it for which `decides` holds."""
    result = item.result
    if result.lane != stored.lane:
        return stored
    ran = replace(stored, fails_on="", passes_on="", time=result.time, sweep=sweep, missed=0)
    sameness = recognition.of_reproducer(signature, stored, item)
    is_steered = changed_variables(recognition.failing_environments(signature), result.environment)
    if is_steered and sameness in (Sameness.OTHER, Sameness.REWORDED):
        return stored
    if sameness is not Sameness.OTHER:
        environments = other_environments((*stored.other_environments, result.environment), than=stored.environment)
        baseline = baselines.after_run(ledger, stored.baseline, item)
        return replace(ran, fails_on=item.build, other_environments=environments, baseline=baseline)
    if stored.fails_on and not result.build.sees_as_much_as(ledger.build(stored.fails_on)):
        return stored
    passes_there = result.stage == stored.stage and result.status == "pass" and not result.flaky
    if passes_there or is_before(stored.stage, result.stage):
        return replace(ran, passes_on=item.build)
    if result.blame == "compiler":  # it fails in another way, which proves nothing either way
        return ran
    return stored


def is_run_of(stored: Reproducer, result: Result) -> bool:
    """Whether it is a fresh run of these very files."""
    return result.revision == stored.digest and not result.reused


def decides(ledger: Ledger, signature: Signature, stored: Reproducer, item: Incoming) -> bool:
    """Whether it is a new run of the stored reproducer, and no newer build has given a verdict in its lane."""
    result = item.result
    is_own_lane = result.lane == stored.lane
    if not is_run_of(stored, result) or result.variant != stored.variant:
        return False
    if is_own_lane and result.time <= stored.time:
        return False
    known = {stored.fails_on, stored.passes_on} if is_own_lane else set()
    for sighting in evidence.in_lane(signature, result.lane):
        known.update((sighting.build, sighting.cleared_on))
    return not lanes.is_outranked(ledger, result.lane, item.build, by=known)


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
    has_trigger, had_trigger = (found.cause.trigger is not None for found in (diagnosis, stored.diagnosis))
    if has_trigger != had_trigger and not (linked and has_trigger):
        return has_trigger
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
    is_its_source = stored is not None and (result.kind == "reproducer" or stored.source == result.case)
    is_same_node = is_its_source or (stored is None and found.node == known.node)
    if (
        not is_same_node
        or found.operator != known.operator
        or found.cause == Cause()
        or _knows_less(found, known)
        or result.cut_short
    ):
        return
    signature.diagnosis = replace(known, cause=found.cause)
    if stored:
        stored.diagnosis = replace(stored.diagnosis, cause=found.cause)


def _knows_less(found: Diagnosis, known: Diagnosis) -> bool:
    """Whether the later diagnosis did not look for the trigger that the earlier one found."""
    return found.cause.trigger is None and known.cause.trigger is not None and not found.cause.pass_at_fault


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
