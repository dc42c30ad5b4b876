"""When a result shows that a case no longer has a signature, and when a whole signature is gone. Pure."""

from collections.abc import Collection, Iterator
from datetime import datetime

from bot.core.cases import Lane
from bot.core.migraphx.variables import changed_variables
from bot.core.records.results import Result
from bot.core.settings.schema import Issues
from bot.ledger.incoming import Incoming
from bot.ledger.queries import recognition
from bot.ledger.records import CaseRecord, CaseState, Ledger, Sighting, Signature
from bot.results.transition import Transition, got_past, has_changed, transition
from bot.signatures.sameness import Sameness


def has_moved(signature: Signature, item: Incoming, shown: Signature | None) -> bool:
    """Whether a case of `signature` that now shows `shown` is the same failure, whose cause has been found."""
    if shown is None or shown is signature:
        return False
    if signature.kind == "unnamed" and shown.names_operator:
        return True
    return recognition.of_case(signature, item) in (Sameness.SAME, Sameness.FINER)


def clears(ledger: Ledger, signature: Signature, sighting: Sighting, item: Incoming, shown: Signature | None) -> bool:
    """Whether a result of the sighting's own case, which does not show the signature, is evidence against it."""
    result = item.result
    if has_moved(signature, item, shown):
        return True
    if result.reused or (result.flaky and result.status != "fail"):
        return False
    if changed_variables(sighting.environments, result.environment):
        return False
    if ledger.order.may_be_older(item.build, than=sighting.newest_build):
        return False
    if not result.build.sees_as_much_as(ledger.build(sighting.build)):
        return False
    if got_past(result, sighting.stage):
        return True
    # Another failure may only have come first, so something else must show that the old one is gone.
    if result.status != "fail" or result.blame in ("infrastructure", "setup"):
        return False
    if _is_gone_from_rest(signature, sighting, item):
        return True
    if result.stage != sighting.stage:
        return result.blame == "compiler" and _reproducer_passes(signature, sighting, item.build)
    return _reproducer_passes(signature, sighting, item.build) or _has_the_operator_now(signature, sighting, result)


def _is_gone_from_rest(signature: Signature, sighting: Sighting, item: Incoming) -> bool:
    """Whether the rest of the model, in which this defect was found, has now passed without it.

    Its node may have been cut out for another defect, so a reproducer that still fails on this build outranks that.
    """
    rest = item.result.rest
    still_fails = signature.reproducer is not None and signature.reproducer.fails_on == item.build
    return sighting.is_hidden and rest is not None and rest.complete and not still_fails


def _reproducer_passes(signature: Signature, sighting: Sighting, build: str) -> bool:
    stored = signature.reproducer
    return stored is not None and stored.passes_on == build and recognition.speaks_for(signature, sighting)


def _has_the_operator_now(signature: Signature, sighting: Sighting, result: Result) -> bool:
    sample = signature.samples.get(sighting.fingerprint)
    if sample is None or result.missing_operators is None:
        return False
    lacked = sample.fingerprint.unknown_operator or signature.missing_operator
    return bool(lacked) and lacked not in result.missing_operators


def sweeps_needed(signature: Signature, settings: Issues) -> int:
    if signature.flaky:
        return settings.clean_sweeps + settings.flaky_clean_sweeps
    return settings.clean_sweeps


def settled(signature: Signature, sighting: Sighting, settings: Issues) -> bool:
    if sighting.outcome == "retired":
        return True
    return not sighting.is_failing and sighting.clean >= sweeps_needed(signature, settings)


def pending(signature: Signature, settings: Issues) -> list[Sighting]:
    """The cases that keep the signature alive."""
    return [sighting for sighting in signature.sightings.values() if not settled(signature, sighting, settings)]


def showing(signature: Signature) -> list[Sighting]:
    return [sighting for sighting in signature.sightings.values() if sighting.is_failing]


def in_lane(signature: Signature, lane: Lane) -> Iterator[Sighting]:
    return (sighting for case, sighting in signature.sightings.items() if case.lane == lane)


def reproducer_holds(ledger: Ledger, signature: Signature) -> bool:
    """Whether its stored reproducer failed when last run, and its lane has given no newer evidence without it."""
    reproducer = signature.reproducer
    if not reproducer or not reproducer.fails_on:
        return False
    for sighting in in_lane(signature, reproducer.lane):
        if not sighting.cleared_on or sighting.cleared_on == reproducer.fails_on:
            continue
        if ledger.order.is_older(reproducer.fails_on, than=sighting.cleared_on):
            return False
        cleared_since = sighting.cleared_at > reproducer.time and sighting.sweep != reproducer.sweep
        if cleared_since and not ledger.order.is_older(sighting.cleared_on, than=reproducer.fails_on):
            return False
    return True


def only_reproducer_holds(ledger: Ledger, signature: Signature) -> bool:
    return not showing(signature) and reproducer_holds(ledger, signature)


def fails_on_build_after(ledger: Ledger, signature: Signature, time: datetime) -> bool:
    """Whether a case surely shows the signature on a build that is newer than every build known at that time."""
    from_before = {key for key, known in ledger.builds.items() if known.first_seen <= time}
    since = {sighting.build for sighting in showing(signature) if not sighting.cut_short}.intersection(
        ledger.builds
    ) - from_before
    return any(not ledger.order.is_behind(key, from_before) for key in since)


def gone(ledger: Ledger, signature: Signature, settings: Issues) -> bool:
    all_cases_known = bool(signature.sightings) and not signature.sweeps_to_wait
    return all_cases_known and not pending(signature, settings) and not reproducer_holds(ledger, signature)


def alive(ledger: Ledger, settings: Issues) -> list[Signature]:
    return [signature for signature in ledger.live() if not gone(ledger, signature, settings)]


def is_open(signature: Signature) -> bool:
    """Whether a case shows the signature, and its issue is open or is yet to be filed."""
    cases = showing(signature)
    if signature.issue is None:
        return any(not sighting.expected for sighting in cases)
    return bool(cases) and signature.issue_open is not False


def awaits_cause(signature: Signature, coarser: Collection[str], settings: Issues) -> bool:
    """Whether the signature has shown only briefly, and only in failures whose cause is not known yet.

    `coarser` has the fingerprints behind which a cause has been found. They tell where a result does not say.
    """
    if signature.sweeps >= settings.unnamed_sweeps:
        return False
    return signature.kind == "unnamed" or all(
        sighting.fingerprint in coarser if sighting.cut_short is None else sighting.cut_short
        for sighting in showing(signature)
    )


def fixed_in(ledger: Ledger, signature: Signature, lane: Lane) -> str | None:
    """If no case of the lane shows the signature, the oldest build on which one was seen to be really fixed."""
    fixed = set()
    for sighting in in_lane(signature, lane):
        if sighting.is_failing:
            return None
        if sighting.outcome in ("passes", "further"):
            fixed.add(sighting.cleared_on)
    return ledger.order.oldest(fixed)


def last_fair_pass(record: CaseRecord) -> CaseState | None:
    """The last pass of a failing case, if that had the same model and inputs, no other workaround, and ran as far."""
    good = record.last_good
    bad = record.first_bad or record.last
    if good is None or good.steering not in ("", bad.steering):
        return None
    changed = has_changed(good.content, bad.content) or has_changed(good.content, record.last.content)
    return good if transition(good, record.last, changed=changed) is Transition.REGRESSED else None


def expected_failures(ledger: Ledger) -> int:
    """Count the failing cases that the settings expect."""
    return sum(sighting.expected for signature in ledger.live() for sighting in showing(signature))
