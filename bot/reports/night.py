"""The night that a report is about: which runs it is made of, and what its results mean in the ledger. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from bot.core.cases import CaseKey, Lane, Variant
from bot.ledger.incoming import Incoming, IncomingRun
from bot.ledger.intake.case_records import state_of
from bot.ledger.records import CaseState, Ledger, Signature, SweepRecord
from bot.ledger.sweeps import standings, sweeps
from bot.results.transition import judges_compiler


@dataclass(frozen=True, eq=False)
class _Sweep:
    record: SweepRecord | None  # a retest has none
    runs: list[IncomingRun]

    @property
    def started(self) -> datetime:
        return min(run.run.started for run in self.runs)

    @property
    def cases(self) -> set[CaseKey]:
        return {item.result.case for run in self.runs for item in run.items if item.result.is_rated}

    @property
    def columns(self) -> set[tuple[Lane, Variant]]:
        return {(item.result.lane, item.result.variant) for run in self.runs for item in run.items}


class Night:
    """The results that a report shows: the last sweep of each lane. The ledger must already include the runs."""

    def __init__(self, ledger: Ledger, runs: Sequence[IncomingRun]) -> None:
        self.ledger = ledger
        chosen = _latest(ledger, _by_sweep(ledger, runs))
        self.runs = [run for sweep in chosen for run in sweep.runs]
        self.records = [sweep.record for sweep in chosen if sweep.record]
        self.started = max(sweep.started for sweep in chosen)
        self._stale = [sweep for sweep in chosen if self.started - sweep.started >= sweeps.ONE_NIGHT]
        fresh = [run for sweep in chosen if sweep not in self._stale for run in sweep.runs]
        self.since = self._start_of_night(fresh)
        self._until = max(run.until for run in fresh)

    def _start_of_night(self, runs: Sequence[IncomingRun]) -> datetime:
        """Find when the night began. It includes the sweeps of the last hours, unless no sweep precedes those."""
        own_start = min(run.since for run in runs)
        earlier = [record.time for record in self.ledger.sweeps if record.time < own_start]
        just_before = [time for time in earlier if self.started - time < sweeps.SAME_NIGHT]
        return min(just_before) if 0 < len(just_before) < len(earlier) else own_start

    @property
    def baseline(self) -> datetime | None:
        """The start of the last sweep before this night."""
        own = {id(record) for record in self.records if record.time >= self.started - sweeps.ONE_NIGHT}
        times = [record.time for record in self.ledger.sweeps if id(record) not in own]
        return max((time for time in times if time < self.since), default=None)

    @property
    def notices(self) -> list[str]:
        dated = ((column, sweep.started) for sweep in self._stale for column in sorted(sweep.columns))
        stale = [f"{lane} {variant.mode} was last swept on {time:%Y-%m-%d}." for (lane, variant), time in dated]
        return [*stale, *dict.fromkeys(notice for run in self.runs for notice in run.run.unlisted)]

    @property
    def items(self) -> Iterator[Incoming]:
        """The night's results, without those of stored reproducers."""
        return (item for run in self.runs for item in run.items if item.result.kind != "reproducer")

    def holds(self, time: datetime) -> bool:
        return self.since <= time <= self._until

    @cached_property
    def is_latest(self) -> bool:
        """Whether the ledger knows no later sweep of its lanes."""
        lanes = {lane for record in self.records for lane in record.lanes}
        return not any(record.time > self.started and record.lanes & lanes for record in self.ledger.sweeps)

    @property
    def gaps(self) -> list[str]:
        """The night's missing shards and other trouble, in sentences."""
        gaps = [run.run.trouble for run in self.runs if run.run.retest and run.run.trouble]
        given = {run.run.id for run in self.runs}
        for record in self.records:
            gaps += gaps_of(record, absent=[run.shard for run in record.runs if run.id and run.id not in given])
        return list(dict.fromkeys(gaps))

    @cached_property
    def _owners(self) -> dict[str, str]:
        return self.ledger.text_owners()

    def signature_of(self, item: Incoming) -> Signature | None:
        """Find the result's signature: in its case's record, else by its fingerprint, else in the case's history."""
        if item.fingerprint is None:
            return None
        record = self.ledger.cases.get(item.result.case)
        if record and record.run == item.run and not item.is_hidden:
            return self.ledger.resolve(record.last.signature)
        if known := self.ledger.resolve(self._owners.get(item.fingerprint.id, "")):
            return known
        if item.is_hidden:
            return None
        until_now = [state for state in self._history(item) if state.time <= item.result.time]
        return self.ledger.resolve(until_now[-1].signature) if until_now else None

    def change_of(self, item: Incoming) -> str:
        """Name the case's transition since the night before, or return "" if there is none."""
        earlier = [state for state in self._history(item) if state.time < self.since and judges_compiler(state)]
        if not earlier or not self.holds(item.result.time) or item.build in self._older_builds:
            return ""
        before = earlier[-1]
        was = self.ledger.resolve(before.signature)
        sighting = was.sightings.get(item.result.case) if was else None
        if sighting and sighting.outcome == "moved":
            return ""
        return sweeps.change_between(self.ledger, before, state_of(item, self.signature_of(item)))

    def _history(self, item: Incoming) -> list[CaseState]:
        record = self.ledger.cases.get(item.result.case)
        return record.history if record else []

    @cached_property
    def _older_builds(self) -> set[str]:
        swept = (standing for record in self.records for standing in standings.of_sweep(self.ledger, record))
        return {build for standing in swept if standing.behind for build in standing.builds}


def gaps_of(record: SweepRecord, absent: Sequence[str] = ()) -> list[str]:
    """Describe a sweep's trouble and missing shards. `absent` names shards that ran, and that the reader lacks."""
    missing = [f"Shard {shard} is missing." for shard in (*sweeps.missing_shards(record), *absent)]
    return [*(run.trouble for run in record.runs if run.trouble), *missing]


def _by_sweep(ledger: Ledger, runs: Sequence[IncomingRun]) -> list[_Sweep]:
    """Group the runs by sweep, without replaced ones. Retests count only if there is nothing else."""
    record_of = {run: record for record in ledger.sweeps for run in (*record.pooled, *(run.id for run in record.runs))}
    counted = sweeps.counted_runs(ledger, runs) or list(runs)
    groups: dict[str, list[IncomingRun]] = defaultdict(list)
    for run in [run for run in counted if not run.run.retest] or counted:
        record = record_of.get(run.run.id)
        groups[record.id if record else run.run.sweep].append(run)
    return [_Sweep(record_of.get(group[0].run.id), group) for group in groups.values()]


def _latest(ledger: Ledger, candidates: list[_Sweep]) -> list[_Sweep]:
    """Choose the night's sweeps. Of two with the same cases, the one on the newer build is shown."""
    if len(candidates) == 1:
        return candidates
    newest = max(sweep.started for sweep in candidates)

    def precedence(sweep: _Sweep) -> tuple[bool, datetime]:
        behind = sweep.record is not None and any(item.behind for item in standings.of_sweep(ledger, sweep.record))
        return not behind and newest - sweep.started < sweeps.ONE_NIGHT, sweep.started

    chosen: list[_Sweep] = []
    for sweep in sorted(candidates, key=precedence, reverse=True):
        rivals = [other for other in chosen if other.columns & sweep.columns]
        is_same_night = newest - sweep.started < sweeps.ONE_NIGHT
        if not rivals or (is_same_night and not any(other.cases & sweep.cases for other in rivals)):
            chosen.append(sweep)
    return chosen
