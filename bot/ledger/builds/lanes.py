"""Which lanes report, and on which builds. What a lane has stopped running no longer outranks anything."""

from collections.abc import Iterable
from datetime import timedelta

from bot.core.cases import Lane
from bot.core.records.base import now
from bot.core.settings.schema import Issues
from bot.ledger.records import LastReport, Ledger


def in_use(ledger: Ledger) -> list[Lane]:
    return sorted(map(Lane.parse, ledger.lanes))


def builds_of(ledger: Ledger, lane: Lane) -> dict[str, LastReport]:
    return ledger.lanes.get(str(lane), {})


def record_report(ledger: Ledger, lane: Lane, build: str) -> None:
    ledger.lanes.setdefault(str(lane), {})[build] = LastReport(time=now(), sweep=ledger.sweep_count)


def still_runs(ledger: Ledger, lane: Lane, build: str) -> bool:
    """Whether the lane still reports on this build or a later one."""
    latest_first = reversed(builds_of(ledger, lane))
    return any(not ledger.order.is_older(heard, than=build) for heard in latest_first)


def is_outranked(ledger: Ledger, lane: Lane, build: str, *, by: Iterable[str]) -> bool:
    """Whether one of those builds is newer, and the lane has not gone back from it for good."""
    return any(ledger.order.is_older(build, than=other) and still_runs(ledger, lane, other) for other in by)


def forget_silent(ledger: Ledger, settings: Issues) -> None:
    """Other sweeps must have come meanwhile, so that a pause of the whole bot silences no lane."""
    long_ago = now() - timedelta(days=min(settings.retire_lane_days, 36_500))
    many_sweeps_ago = ledger.sweep_count - settings.retire_sweeps
    for lane, heard_on in list(ledger.lanes.items()):
        for build, heard in list(heard_on.items()):
            if heard.time < long_ago and heard.sweep <= many_sweeps_ago:
                del heard_on[build]
        if not heard_on:
            del ledger.lanes[lane]


def assume_in_use(ledger: Ledger) -> None:
    """For a ledger that has no record of its lanes: all that its cases name counts as just heard of."""
    named = {(case.lane, record.last.build) for case, record in ledger.cases.items()}
    for signature in ledger.live():
        for case, sighting in signature.sightings.items():
            named.update(
                (case.lane, build) for build in (sighting.build, sighting.newest_failing_build, sighting.cleared_on)
            )
        if signature.reproducer:
            named.add((signature.reproducer.lane, signature.reproducer.fails_on))
    for lane, build in sorted(named):
        if build and build not in builds_of(ledger, lane):
            record_report(ledger, lane, build)
