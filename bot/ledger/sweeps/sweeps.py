"""The ledger's record of each sweep: which runs are its shards, and which shards it lacks."""

from collections.abc import Iterable
from datetime import timedelta

from bot.core.cases import Lane
from bot.ledger.incoming import IncomingRun
from bot.ledger.records import Ledger, RunRecord, SweepRecord
from bot.ledger.sweeps import runs

ONE_NIGHT = timedelta(hours=20)
SAME_NIGHT = timedelta(hours=10)  # shorter, so that sweeps twice a day are compared with each other


def knows(ledger: Ledger, run: str) -> bool:
    return any(_has_run(record, run) for record in ledger.sweeps)


def counted_runs(ledger: Ledger, incoming: Iterable[IncomingRun]) -> list[IncomingRun]:
    """Drop the runs that a later run of the same shard has replaced."""
    replaced = {run for record in ledger.sweeps for run in record.replaced}
    return [run for run in incoming if run.run.id not in replaced]


def add_run(ledger: Ledger, incoming: IncomingRun, swept: runs.Swept) -> SweepRecord:
    """Count the run in its sweep, which is added to the ledger if it is new. Returns the sweep's record."""
    new = runs.record_of(ledger, incoming, swept)
    record = _find(ledger, incoming, new)
    if record is None:
        run = incoming.run
        record = SweepRecord(id=run.sweep, time=run.started, url=run.url, loose=run.sweep == run.id)
        ledger.sweeps.append(record)
        ledger.sweeps.sort(key=lambda sweep: sweep.time)
        ledger.sweep_count += 1
    if not _has_run(record, new.id):
        record.rates = {lane: [] for lane in new.lanes} | record.rates
    _put(ledger, record, new)
    return record


def _put(ledger: Ledger, record: SweepRecord, new: RunRecord) -> None:
    if new.id in record.replaced or new.id in record.pooled:
        return
    for position, known in enumerate(record.runs):
        if known.id == new.id:  # it was resumed, or is being published again
            if _went_on(new, known):
                record.runs[position] = new
            return
    record.runs.append(new)
    record.runs.sort(key=lambda run: run.started)
    for earlier in tuple(record.runs):
        later = [run for run in record.runs if run.started >= earlier.started and run is not earlier]
        if earlier.id and any(runs.replaces(ledger, run, earlier) for run in later):
            record.runs.remove(earlier)
            record.replaced.append(earlier.id)


def _went_on(new: RunRecord, known: RunRecord) -> bool:
    """Whether the run has got further since it was recorded. Times alone do not tell, as they may be clamped."""
    has_finished = bool(known.trouble) and not new.trouble
    return has_finished or (new.until, _total(new)) > (known.until, _total(known))


def _total(run: RunRecord) -> int:
    return sum(count.tally.total for count in run.counts)


def _has_run(record: SweepRecord, run: str) -> bool:
    return run in record.replaced or run in record.pooled or any(known.id == run for known in record.runs)


def _find(ledger: Ledger, incoming: IncomingRun, new: RunRecord) -> SweepRecord | None:
    run = incoming.run
    for record in ledger.sweeps:
        if record.id == run.sweep or _has_run(record, run.id):
            return record
    if run.sweep != run.id:
        return None
    # Shards that were not given one list have no id in common. Their workflow, numbers, lanes and times tell.
    loose = [record for record in reversed(ledger.sweeps) if record.loose]
    tonight = [record for record in loose if abs(run.started - record.time) < ONE_NIGHT]
    candidates = [record for record in loose if run.url and record.url == run.url]
    for lane in runs.lanes_of(incoming):
        candidates += [record for record in tonight if new.shard in _missing(_finished_in(record, lane))]
    candidates += [record for record in tonight if new.shard in _missing(record.runs)]
    candidates += [record for record in tonight if _takes_up_a_shard(ledger, record, new)]
    return next(iter(candidates), None)


def _takes_up_a_shard(ledger: Ledger, record: SweepRecord, new: RunRecord) -> bool:
    """Whether it runs a shard again that did not finish. A run that is not sharded is a sweep by itself."""
    unfinished = [run for run in record.runs if run.trouble and run.shard != "1/1"]
    return any(runs.replaces(ledger, new, run) for run in unfinished)


def _finished_in(record: SweepRecord, lane: Lane) -> list[RunRecord]:
    return [run for run in record.runs if str(lane) in run.lanes and not run.trouble]


def _missing(present: Iterable[RunRecord]) -> list[str]:
    """List the shards that are absent, going by the I/N of the runs that are present."""
    shards = {run.shard for run in present}
    totals = {shard.rpartition("/")[2] for shard in shards}
    missing = []
    for total in sorted(int(total) for total in totals if total.isdecimal() and len(total) <= 4):
        missing += [f"{index}/{total}" for index in range(1, total + 1) if f"{index}/{total}" not in shards]
    return missing


def missing_shards(record: SweepRecord) -> list[str]:
    """Name the shards that the sweep lacks, each with its lane if only that lacks it."""
    return [f"{shard} on {lane}" if lane else shard for shard, lane in _missing_by_lane(record)]


def _missing_by_lane(record: SweepRecord) -> list[tuple[str, str]]:
    """List each missing shard with the lane that lacks it, or with "" if all do.

    Runners of several kinds may share one set of shards. If two ran the same shard, each kind has a whole set.
    """
    from_all = _missing(record.runs)
    missing = [(shard, "") for shard in from_all]
    if len({run.shard for run in record.runs}) == len(record.runs):
        return missing
    reported_apart = {*from_all, *(run.shard for run in record.runs if not run.lanes)}
    for lane in sorted(map(str, record.lanes)):
        its_runs = [run for run in record.runs if lane in run.lanes]
        missing += [(shard, lane) for shard in _missing(its_runs) if shard not in reported_apart]
    return missing


def is_whole_in(record: SweepRecord, lane: Lane) -> bool:
    """Whether every shard that this lane should have run came, and ran to its end."""
    broke_off = any(run.trouble and (not run.lanes or str(lane) in run.lanes) for run in record.runs)
    return not broke_off and all(place not in ("", str(lane)) for _, place in _missing_by_lane(record))


def ran_every_shard(record: SweepRecord, lane: Lane) -> bool:
    """Whether the lane finished all shards itself, and did not share them with another kind of runner."""
    finished = _finished_in(record, lane)
    return bool(finished) and not _missing(finished) and is_whole_in(record, lane)


def gaps_of(record: SweepRecord) -> list[str]:
    """Describe a sweep's trouble and missing shards."""
    missing = [f"Shard {shard} is missing." for shard in missing_shards(record)]
    return [*(run.trouble for run in record.runs if run.trouble), *missing]
