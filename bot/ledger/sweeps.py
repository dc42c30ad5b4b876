"""The ledger's record of each sweep: which runs are its shards, their counts, and what changed."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from bot.core.cases import CaseKey, Variant
from bot.core.records import Run
from bot.ledger.incoming import Incoming
from bot.ledger.records import MOST_SWEEPS, CaseState, Ledger, SweepRecord
from bot.results.tally import Tally, tally_by
from bot.results.transition import Transition, judges_compiler, transition

_MOST_CHANGES = 30
_ONE_NIGHT = timedelta(hours=20)


def record_of(ledger: Ledger, run: Run) -> SweepRecord:
    """The record of the sweep that this run is a shard of. It is added to the ledger if it is new."""
    record = _find(ledger, run)
    if record is None:
        record = SweepRecord(id=run.sweep, time=run.started, url=run.url, loose=run.sweep == run.id)
        ledger.sweeps.append(record)
        ledger.sweeps.sort(key=lambda sweep: sweep.time)
        del ledger.sweeps[:-MOST_SWEEPS]
    record.shards = sorted({*record.shards, run.shard})
    return record


def _find(ledger: Ledger, run: Run) -> SweepRecord | None:
    for record in ledger.sweeps:
        if record.id == run.sweep or run.id in record.runs:
            return record
    if run.sweep != run.id:
        return None
    # Shards that were not given one list have no id in common, and go by their numbers and times.
    for record in reversed(ledger.sweeps):
        same_night = abs(run.started - record.time) < _ONE_NIGHT
        if record.loose and same_night and run.shard in missing_shards(record):
            return record
    return None


def missing_shards(record: SweepRecord) -> list[str]:
    total = record.shards[0].rpartition("/")[2] if record.shards else ""
    if not total.isdecimal() or len(total) > 4:
        return []
    expected = (f"{index}/{int(total)}" for index in range(1, int(total) + 1))
    return [shard for shard in expected if shard not in record.shards]


def count(record: SweepRecord, runs: Sequence[Run], incoming: Iterable[Incoming]) -> None:
    """Add the runs that it does not have yet."""
    new = {run.id: run for run in runs if run.id not in record.runs}
    record.runs += sorted(new)
    for run in new.values():
        if run.trouble or run.state != "done":
            record.trouble.append(run.trouble[:500] or f"Shard {run.shard[:20]} was killed.")
    results = [item.result for item in incoming if item.run in new and not item.result.is_reproducer]
    builds = {result.build for result in results}
    record.builds = sorted({*record.builds, *(build.label for build in builds)})
    earlier = tallies(record)
    for variant, tally in tally_by(results, lambda result: result.variant).items():
        record.counts[str(variant)] = stored_counts(tally + earlier.get(variant, Tally()))


def stored_counts(tally: Tally) -> dict[str, int]:
    counts = {"pass": tally.passed, "fail": tally.failed, "skip": tally.skipped, "other": tally.other}
    return {name: count for name, count in counts.items() if count}


def tallies(record: SweepRecord) -> dict[Variant, Tally]:
    return {
        Variant.parse(variant): Tally(
            passed=counts.get("pass", 0),
            failed=counts.get("fail", 0),
            skipped=counts.get("skip", 0),
            other=counts.get("other", 0),
        )
        for variant, counts in record.counts.items()
    }


def note_change(record: SweepRecord, case: CaseKey, history: Sequence[CaseState]) -> None:
    """`history` ends with the case's new state."""
    after = history[-1]
    before = next(filter(judges_compiler, reversed(history[:-1])), None)
    if before is None:
        return
    change = transition(before, after, same_failure=before.gist == after.gist)
    if change in (Transition.SAME, Transition.NO_EVIDENCE):
        return
    words = change.value
    if before.digest != after.digest:
        words = "changed, and now passes" if change is Transition.FIXED else "changed, and now fails"
    record.changes[words] = record.changes.get(words, 0) + 1
    if len(record.changed) < _MOST_CHANGES:
        record.changed.append((words, str(case)))
