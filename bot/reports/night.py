"""The results that a report shows: which runs they come from, and what they mean in the ledger. Pure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from bot.core.cases import CaseKey, Lane, Variant
from bot.ledger.incoming import Incoming, IncomingRun
from bot.ledger.records import CaseState, Ledger, Signature, SweepRecord
from bot.ledger.sweeps import standings, sweeps
from bot.ledger.sweeps.nights import Change, Night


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

    @cached_property
    def columns(self) -> set[tuple[Lane, Variant]]:
        return {(item.result.lane, item.result.variant) for run in self.runs for item in run.items}


class NightResults:
    """The results that a report shows: the last sweep of each lane. The ledger must already include the runs.

    The numbers are those of the results' own night. If they were `just_published`, they are those of the dashboard.
    """

    def __init__(self, ledger: Ledger, runs: Sequence[IncomingRun], *, just_published: bool = False) -> None:
        self.ledger = ledger
        chosen = _latest(ledger, _by_sweep(ledger, runs))
        self.runs = [run for sweep in chosen for run in sweep.runs]
        self.records = [sweep.record for sweep in chosen if sweep.record]
        self.started = max(sweep.started for sweep in chosen)
        self._lanes = {lane for record in self.records for lane in record.lanes}
        self.night = Night(ledger, None if just_published else self._end_of_night())
        self._columns = {column for sweep in chosen for column in sweep.columns}
        self._stale = [sweep for sweep in chosen if self.started - sweep.started >= sweeps.ONE_NIGHT]
        fresh = [run for sweep in chosen if sweep not in self._stale for run in sweep.runs]
        own_start = min(run.since for run in fresh)
        self._since = self.night.since or own_start
        self._until = None if self.night.is_latest else max(run.until for run in fresh)

    def _end_of_night(self) -> SweepRecord | None:
        """Find the night's last sweep. Other lanes may be swept after these results, and still be of their night."""
        last = max(self.records, key=lambda record: record.time, default=None)
        later = [record for record in self.ledger.sweeps if last and record.time > last.time]
        is_over = last and any(item.lanes & self._lanes or item.time - last.time >= sweeps.ONE_NIGHT for item in later)
        return last if is_over else None

    @cached_property
    def is_latest(self) -> bool:
        """Whether the ledger knows no later sweep of its lanes."""
        return not any(record.time > self.started and record.lanes & self._lanes for record in self.ledger.sweeps)

    @property
    def left_out(self) -> list[str]:
        """Name each lane and precision that has a pass rate, and of which no results were given."""
        given = {f"{lane} {variant.mode}" for lane, variant in self._columns}
        rated = (f"{standing.lane} {standing.mode}" for standing in self.night.standings if standing.leads)
        return [name for name in rated if name not in given]

    @property
    def notices(self) -> list[str]:
        dated = ((column, sweep.started) for sweep in self._stale for column in sorted(sweep.columns))
        stale = [f"{lane} {variant.mode} was last swept on {time:%Y-%m-%d}." for (lane, variant), time in dated]
        given = {run.run.id for run in self.runs}
        absent = (run.shard for record in self.records for run in record.runs if run.id and run.id not in given)
        shards = [f"Shard {shard} is missing from this report, though the ledger has it." for shard in absent]
        unlisted = (notice for run in self.runs for notice in run.run.unlisted)
        return list(dict.fromkeys([*self._how_out_of_date(), *stale, *shards, *unlisted]))

    def _how_out_of_date(self) -> list[str]:
        if not self.night.is_latest and not self.is_latest:
            return [f"This is an earlier night. The ledger's last sweep is of {self.ledger.sweeps[-1].time:%Y-%m-%d}."]
        own = [standing for record in self.records for standing in standings.of_sweep(self.ledger, record)]
        if not self.is_latest or (own and all(standing.behind for standing in own)):
            return ["These results are from an older build or an earlier sweep. The changes are those of the latest."]
        return []

    @property
    def items(self) -> Iterator[Incoming]:
        """The night's results, without those of stored reproducers."""
        return (item for run in self.runs for item in run.items if item.result.kind != "reproducer")

    def holds(self, time: datetime) -> bool:
        return self._since <= time <= (self._until or time)

    @property
    def gaps(self) -> list[str]:
        """The night's missing shards and other trouble, in sentences."""
        gaps = [run.run.trouble for run in self.runs if run.run.retest and run.run.trouble]
        for record in self.records:
            gaps += sweeps.gaps_of(record)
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

    def change_of(self, item: Incoming) -> Change | None:
        """Find the night's change of the case, if this result is what the case changed to."""
        change = self.night.changes.get(item.result.case)
        return change if change and change.after.status == item.result.status else None

    def _history(self, item: Incoming) -> list[CaseState]:
        record = self.ledger.cases.get(item.result.case)
        return record.history if record else []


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
