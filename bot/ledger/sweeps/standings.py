"""The pass rates of each lane, and the sweeps that they come from. Pure."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Literal, NamedTuple

from bot.core.backends import BACKENDS
from bot.core.cases import Lane
from bot.core.terms import STAGES, Stage
from bot.ledger.builds import lanes
from bot.ledger.records import Count, Ledger, SweepRecord
from bot.results.tally import Subject, Tally

_OLDER_BUILDS_SHOWN_FOR = timedelta(days=30)


class _Key(NamedTuple):
    lane: Lane
    mode: str  # the precision, and whether the shapes are dynamic
    behind: bool
    stopped_after: Stage | Literal[""]
    version: tuple[int, ...]  # of an older build, so that each release has a standing of its own


@dataclass(kw_only=True)
class Standing:
    """One lane and precision after a sweep. Those on older builds, or that stopped early, stand apart."""

    lane: Lane
    mode: str  # the precision, and whether the shapes are dynamic
    behind: bool
    stopped_after: Stage | Literal[""]  # with --until
    sweep: SweepRecord
    by_subject: dict[Subject, Tally] = field(default_factory=lambda: defaultdict(Tally))
    builds: set[str] = field(default_factory=set)

    @property
    def leads(self) -> bool:
        """Whether it is a full run on the newest build, and so gives the lane's pass rate."""
        return not self.behind and not self.stopped_after


def of_sweep(ledger: Ledger, record: SweepRecord) -> list[Standing]:
    """The standings of the sweep's own results."""
    return _in_order(_by_key(ledger, record))


def of_all_cases(standing: Standing, records: Sequence[SweepRecord]) -> dict[Subject, Tally]:
    """Find the counts of all cases of a standing after the last of these sweeps, back to its own."""
    lane = str(standing.lane)
    for record in reversed(records):
        for count in record.rates.get(lane, ()):
            if (count.variant.mode, count.passed_until or "") == (standing.mode, standing.stopped_after):
                return count.by_subject
        if record is standing.sweep:
            break
    return standing.by_subject  # an earlier release counted only the sweep's own results


def latest(ledger: Ledger, records: Sequence[SweepRecord]) -> list[Standing]:
    """After these sweeps: each lane's last standing on its newest build, and its recent ones on older versions."""
    in_use = set(lanes.in_use(ledger))
    standings: dict[_Key, Standing] = {}
    for record in records:
        last = records[-1]
        is_recent = last.time - record.time < _OLDER_BUILDS_SHOWN_FOR
        for key, standing in _by_key(ledger, record).items():
            if standing.leads and _is_outranked(ledger, standing, standings.get(key)):
                standing.behind = True
                key = key._replace(behind=True, version=ledger.build(min(standing.builds)).release)
            is_current = key.lane in in_use and (is_recent or standing.leads)
            if is_current or record is last:
                standings[key] = standing
            if standing.leads:  # it says more than any earlier sweep that stopped early
                for stage in STAGES:
                    standings.pop(key._replace(stopped_after=stage), None)
    for standing in standings.values():
        if not standing.behind:  # an older build decides no case, and so counts only its own results
            standing.by_subject = of_all_cases(standing, records)
    return _in_order(standings)


def _is_outranked(ledger: Ledger, standing: Standing, earlier: Standing | None) -> bool:
    """Whether an earlier standing is on a newer build, as when that sweep ended first."""
    if earlier is None:
        return False
    return all(lanes.is_outranked(ledger, standing.lane, build, by=earlier.builds) for build in standing.builds)


def _in_order(standings: dict[_Key, Standing]) -> list[Standing]:
    return [standings[key] for key in sorted(standings)]


def _by_key(ledger: Ledger, record: SweepRecord) -> dict[_Key, Standing]:
    counts = [(run.shard, count) for run in record.runs for count in run.counts]
    standings: dict[_Key, Standing] = {}
    for shard, count in counts:
        alike = [pair for pair in counts if pair[1].lane == count.lane and pair[1].variant == count.variant]
        behind = _is_behind(ledger, shard, count, alike)
        passes = [other.passed_until for _, other in alike if other.passed_until]
        last_stage = BACKENDS[count.backend].last_stage
        until: Stage = max(passes, key=STAGES.index, default=last_stage)
        key = _Key(
            lane=count.lane,
            mode=count.variant.mode,
            behind=behind,
            stopped_after="" if until == last_stage else until,
            version=ledger.build(count.build).release if behind else (),
        )
        if key not in standings:
            standings[key] = Standing(
                lane=key.lane,
                mode=key.mode,
                behind=behind,
                stopped_after=key.stopped_after,
                sweep=record,
            )
        for subject, tally in count.by_subject.items():
            standings[key].by_subject[subject] += tally
        standings[key].builds.add(count.build)
    return standings


def _is_behind(ledger: Ledger, shard: str, count: Count, alike: list[tuple[str, Count]]) -> bool:
    """Whether a count is from an older build. A shard that is a few commits behind the other shards is not."""
    newer = [(its_shard, other) for its_shard, other in alike if ledger.order.is_older(count.build, than=other.build)]
    if any(its_shard == shard or not ledger.order.same_version(count.build, other.build) for its_shard, other in newer):
        return True
    return count.behind and all(other.behind for _, other in newer)
