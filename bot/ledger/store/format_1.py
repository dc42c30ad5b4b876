"""Opening a ledger of format 1. That was one file, it pooled all GPUs in a sweep's counts, and it knew no lanes."""

import msgspec

from bot.core.cases import CaseKey, Lane, Variant
from bot.core.records.base import Time
from bot.core.records.encoding import decode
from bot.core.records.results import Model
from bot.ledger.build_order import KnownBuild
from bot.ledger.builds import lanes
from bot.ledger.records import CaseRecord, Count, Ledger, RunRecord, Signature, SweepRecord
from bot.results.tally import Tally
from bot.results.transition import judges_compiler


class _Format1Sweep(msgspec.Struct):
    id: str
    time: Time
    url: str = ""
    runs: list[str] = []
    shards: list[str] = []
    loose: bool = False
    builds: list[str] = []  # their labels
    counts: dict[str, dict[str, int]] = {}  # by variant, then by status
    changes: dict[str, int] = {}
    changed: list[tuple[str, str]] = []
    trouble: list[str] = []
    counted: bool = False


class _Format1Ledger(msgspec.Struct):
    rules: str = ""
    tracker: str = ""
    dashboard: int | None = None
    accounts: list[str] = []
    recovered: bool = False
    sweeps: list[_Format1Sweep] = []
    builds: dict[str, KnownBuild] = {}
    signatures: dict[str, Signature] = {}
    models: dict[str, Model] = {}
    cases: dict[CaseKey, CaseRecord] = {}


def migrate(data: bytes) -> Ledger:
    old = decode(data, _Format1Ledger)
    ledger = Ledger(
        rules=old.rules,
        tracker=old.tracker,
        dashboard=old.dashboard,
        accounts=old.accounts,
        recovered=old.recovered,
        sweep_count=len(old.sweeps),
        builds=old.builds,
        signatures=old.signatures,
        models=old.models,
        cases=old.cases,
    )
    ledger.order.give_rebuilds_one_place()
    for record in ledger.cases.values():
        if not judges_compiler(record.last):
            record.held = next(filter(judges_compiler, reversed(record.history)), None)
    lanes.assume_in_use(ledger)
    ledger.sweeps = [_sweep(ledger, sweep) for sweep in old.sweeps]
    return ledger


def _sweep(ledger: Ledger, old: _Format1Sweep) -> SweepRecord:
    """Convert a sweep. Its first shard gets all the counts and trouble, since format 1 did not say whose they were."""
    counts = [_count(ledger, old, Variant.parse(variant), numbers) for variant, numbers in old.counts.items()]
    swept = sorted({str(count.lane) for count in counts})
    runs = [
        RunRecord(id="", shard=shard, started=old.time, until=old.time, lanes=swept) for shard in old.shards or ["1/1"]
    ]
    runs[0].counts = counts
    runs[0].builds = old.builds
    runs[0].trouble = "\n".join(old.trouble)
    return SweepRecord(
        id=old.id or next(iter(old.runs), ""),
        time=old.time,
        url=old.url,
        loose=old.loose,
        runs=runs,
        pooled=old.runs,
        changes=old.changes,
        changed=old.changed,
        counted=list(ledger.lanes) if old.counted else [],
    )


def _count(ledger: Ledger, old: _Format1Sweep, variant: Variant, numbers: dict[str, int]) -> Count:
    """Convert a count. It gets a build and a GPU if only one of the sweep's builds ran on this backend."""
    tally = Tally(passed=numbers.get("pass", 0), failed=numbers.get("fail", 0), skipped=numbers.get("skip", 0))
    count = Count(backend=variant.backend, precision=variant.precision, tally=tally)
    keys = [
        key
        for key, known in ledger.builds.items()
        if known.build.label in old.builds and lanes.builds_of(ledger, Lane(variant.backend, known.build.arch))
    ]
    if len({ledger.build(key).label for key in keys}) == 1:
        count.build = keys[0]
        count.arch = ledger.build(keys[0]).arch
    return count
