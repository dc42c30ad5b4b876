"""The pass rates of each lane, and the sweeps that they come from. Pure."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from typing import NamedTuple

from bot.core.cases import Lane
from bot.core.terms import Precision
from bot.ledger import builds, lanes
from bot.ledger.records import Count, Ledger, SweepRecord
from bot.ledger.sweeps import ONE_NIGHT
from bot.results.tally import Tally

_OLDER_BUILDS_SHOWN_FOR = timedelta(days=30)


class _Key(NamedTuple):
    lane: Lane
    precision: Precision
    behind: bool
    version: tuple[int, ...]  # of an older build, so that each release has a standing of its own


@dataclass(kw_only=True)
class Standing:
    """One sweep's results in one lane and precision. Those on older builds stand apart."""

    lane: Lane
    precision: Precision
    behind: bool
    sweep: SweepRecord
    tally: Tally = field(default_factory=Tally)
    builds: set[str] = field(default_factory=set)


def of_sweep(ledger: Ledger, record: SweepRecord) -> list[Standing]:
    return _in_order(_by_key(ledger, record))


def latest(ledger: Ledger) -> list[Standing]:
    """Of each lane that is in use: its last standing on its newest build, and recent ones on older versions."""
    in_use = set(lanes.in_use(ledger))
    standings = {}
    for record in ledger.sweeps:
        last = ledger.sweeps[-1]
        is_recent = last.time - record.time < _OLDER_BUILDS_SHOWN_FOR
        for key, standing in _by_key(ledger, record).items():
            is_current = key.lane in in_use and (is_recent or not key.behind)
            if is_current or record is last:
                standings[key] = standing
    return _in_order(standings)


def _in_order(standings: dict[_Key, Standing]) -> list[Standing]:
    return [standings[key] for key in sorted(standings)]


def _by_key(ledger: Ledger, record: SweepRecord) -> dict[_Key, Standing]:
    standings: dict[_Key, Standing] = {}
    for count, behind in _counts(ledger, record):
        version = ledger.build(count.build).release if behind else ()
        key = _Key(lane=count.lane, precision=count.precision, behind=behind, version=version)
        if key not in standings:
            standings[key] = Standing(lane=key.lane, precision=key.precision, behind=behind, sweep=record)
        standings[key].tally += count.tally
        standings[key].builds.add(count.build)
    return standings


def tonight(ledger: Ledger, standings: list[Standing]) -> list[SweepRecord]:
    """The last sweep, and those of the same night that are still their lane's latest. Oldest first."""
    if not ledger.sweeps:
        return []
    last = ledger.sweeps[-1]
    latest_of_lane = {}
    for standing in sorted(standings, key=lambda standing: standing.sweep.time):
        if not standing.behind:
            latest_of_lane[standing.lane] = standing.sweep
    wanted = {id(record) for record in (last, *latest_of_lane.values())}
    return [record for record in ledger.sweeps if id(record) in wanted and last.time - record.time < ONE_NIGHT]


def _counts(ledger: Ledger, record: SweepRecord) -> Iterator[tuple[Count, bool]]:
    """Each with whether it is behind: as it was when published, or behind another run of this sweep."""
    counts = [count for run in record.runs for count in run.counts]
    swept = {(count.lane, count.build) for count in counts}
    for count in counts:
        peers = (build for lane, build in swept if lane == count.lane)
        yield count, count.behind or any(builds.is_older(ledger, count.build, than=peer) for peer in peers)
