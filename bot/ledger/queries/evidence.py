"""When a result shows that a case no longer has a signature, and when a whole signature is gone. Pure."""

from collections.abc import Iterator
from datetime import datetime

from bot.core.cases import Lane
from bot.core.records.results import Result
from bot.core.settings.schema import Issues
from bot.ledger.incoming import Incoming
from bot.ledger.records import CaseRecord, CaseState, Ledger, Sighting, Signature
from bot.results.transition import Transition, got_past, has_changed, transition
from bot.signatures.fingerprint import Fingerprint


def has_moved(signature: Signature, item: Incoming, shown: Signature | None) -> bool:
    """Whether a case of `signature` that now shows `shown` is the same failure, whose cause has been found."""
    if shown is None or shown is signature or item.fingerprint is None:
        return False
    if signature.kind == "unnamed":
        return item.fingerprint.names_operator or shown.names_operator
    sighting = signature.sightings[item.result.case]
    return sighting.fingerprint in item.fingerprint.refines or names_another_pass(signature, sighting, item.fingerprint)


def names_another_pass(signature: Signature, sighting: Sighting, fingerprint: Fingerprint) -> bool:
    """The very same failure is put down to another pass after the table of switches has changed."""
    sample = signature.samples.get(sighting.fingerprint)
    traces = (fingerprint.trace, sample.fingerprint.trace if sample else None)
    are_both_by_pass = all(trace and trace.pass_at_fault for trace in traces)
    return are_both_by_pass and fingerprint.id not in signature.samples and sighting.refines == fingerprint.refines


def clears(ledger: Ledger, signature: Signature, sighting: Sighting, item: Incoming, shown: Signature | None) -> bool:
    """Whether a result of the sighting's own case, which does not show the signature, is evidence against it."""
    result = item.result
    if has_moved(signature, item, shown):
        return True
    if result.reused or (result.flaky and result.status != "fail"):
        return False
    if ledger.order.may_be_older(item.build, than=sighting.newest_build):
        return False
    if not result.build.sees_as_much_as(ledger.build(sighting.build)):
        return False
    if got_past(result, sighting.stage):
        return True
    fails_there = result.status == "fail" and result.stage == sighting.stage
    if not fails_there or result.blame in ("infrastructure", "setup"):
        return False
    # Another failure at the same stage may only have come first, so something else must show the old one gone.
    reproducer_passes = signature.reproducer is not None and signature.reproducer.passes_on == item.build
    return reproducer_passes or _has_the_operator_now(signature, sighting, result)


def _has_the_operator_now(signature: Signature, sighting: Sighting, result: Result) -> bool:
    sample = signature.samples.get(sighting.fingerprint)
    if sample is None or result.missing_operators is None:
        return False
    lacked = sample.fingerprint.unknown_operator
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
    """Whether a case shows the signature on a build that is newer than every build known at that time."""
    from_before = {key for key, known in ledger.builds.items() if known.first_seen <= time}
    since = {sighting.build for sighting in showing(signature)}.intersection(ledger.builds) - from_before
    return any(not ledger.order.is_behind(key, from_before) for key in since)


def gone(ledger: Ledger, signature: Signature, settings: Issues) -> bool:
    all_cases_known = bool(signature.sightings) and not signature.sweeps_to_wait
    return all_cases_known and not pending(signature, settings) and not reproducer_holds(ledger, signature)


def alive(ledger: Ledger, settings: Issues) -> list[Signature]:
    return [signature for signature in ledger.live() if not gone(ledger, signature, settings)]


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
    """The last pass of a failing case, if that had the same model and inputs and ran as far."""
    good = record.last_good
    bad = record.first_bad or record.last
    if good is None:
        return None
    changed = has_changed(good.content, bad.content) or has_changed(good.content, record.last.content)
    return good if transition(good, record.last, changed=changed) is Transition.REGRESSED else None
