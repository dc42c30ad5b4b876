"""The ledger's record of each sweep: which runs are its shards, their counts, and what changed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import timedelta

from bot.core.names import REPRODUCER
from bot.core.records import Run
from bot.ledger.incoming import Seen
from bot.ledger.records import MOST_SWEEPS, Ledger, Observation, SweepRecord

_MOST_CHANGES = 30
_ONE_NIGHT = timedelta(hours=20)


def record_of(ledger: Ledger, run: Run) -> SweepRecord:
    """Found, or made. Shards that were not given one list have no id in common, and go by their numbers and times."""
    record = next((item for item in ledger.sweeps if item.id == run.sweep or run.id in item.runs), None)
    if record is None and run.sweep == run.id:
        wanting = [item for item in ledger.sweeps if item.loose and run.shard in missing_shards(item)]
        record = next((item for item in reversed(wanting) if abs(run.started - item.time) < _ONE_NIGHT), None)
    if record is None:
        ledger.sweeps.append(record := SweepRecord(run.sweep, run.started, run.url, loose=run.sweep == run.id))
        ledger.sweeps.sort(key=lambda item: item.time)
        del ledger.sweeps[:-MOST_SWEEPS]
    record.shards = sorted({*record.shards, run.shard})
    return record


def missing_shards(record: SweepRecord) -> list[str]:
    total = record.shards[0].rpartition("/")[2] if record.shards else ""
    count = int(total) if total.isdecimal() and len(total) <= 4 else 0
    return [shard for index in range(1, count + 1) if (shard := f"{index}/{count}") not in record.shards]


def count(record: SweepRecord, runs: Sequence[Run], seen: Iterable[Seen]) -> None:
    """Add the runs that it does not have yet. A case that the machine or the network failed counts as skipped."""
    new = {run.id for run in runs} - set(record.runs)
    record.runs += sorted(new)
    record.trouble += [
        run.trouble[:500] or f"Shard {run.shard[:20]} was killed."
        for run in runs
        if run.id in new and (run.trouble or run.state != "done")
    ]
    results = [item.result for item in seen if item.run in new and not item.result.model.startswith(REPRODUCER)]
    record.builds = sorted({*record.builds, *(build.label for build in {result.build for result in results})})
    ended = Counter(
        (f"{result.backend} {result.precision}", "skip" if result.blame == "infrastructure" else result.status)
        for result in results
    )
    for (key, status), number in ended.items():
        counts = record.counts.setdefault(key, {})
        counts[status] = counts.get(status, 0) + number


def note_change(record: SweepRecord, case: str, history: Sequence[Observation]) -> None:
    """`history` ends with the case's new state. Only the compiler's verdicts are compared."""
    verdicts = [seen for seen in history if seen.status == "pass" or seen.blame == "compiler"]
    if len(verdicts) < 2 or verdicts[-1] is not history[-1] or verdicts[-2].state == verdicts[-1].state:
        return
    before, after = verdicts[-2:]
    if before.digest != after.digest:
        change = f"changed, and now {'passes' if after.status == 'pass' else 'fails'}"
    else:
        change = "fixed" if after.status == "pass" else "regressed" if before.status == "pass" else "fails differently"
    record.changes[change] = record.changes.get(change, 0) + 1
    if len(record.changed) < _MOST_CHANGES:
        record.changed.append((change, case))
