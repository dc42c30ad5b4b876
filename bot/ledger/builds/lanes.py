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
    return any(not ledger.order.is_older(other, than=build) for other in latest_first)


def is_outranked(ledger: Ledger, lane: Lane, build: str, *, by: Iterable[str]) -> bool:
    """Whether one of the builds in `by` is newer than this one, and the lane still runs it."""
    return any(ledger.order.is_older(build, than=other) and still_runs(ledger, lane, other) for other in by)


def forget_silent(ledger: Ledger, settings: Issues) -> None:
    """Forget builds and lanes that have not reported for both days and sweeps, so a pause of the bot drops none."""
    long_ago = now() - timedelta(days=min(settings.retire_lane_days, 36_500))
    many_sweeps_ago = ledger.sweep_count - settings.retire_sweeps
    for lane, reports in list(ledger.lanes.items()):
        for build, report in list(reports.items()):
            if report.time < long_ago and report.sweep <= many_sweeps_ago:
                del reports[build]
        if not reports:
            del ledger.lanes[lane]


def assume_in_use(ledger: Ledger) -> None:
    """Record every lane and build that the cases name as in use, for a ledger with no record of its lanes."""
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
