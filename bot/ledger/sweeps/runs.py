"""The ledger's record of one run, and when it takes the place of another. Pure."""

from collections import defaultdict
from collections.abc import Collection
from itertools import product

from bot.core.cases import Lane, Variant
from bot.core.records.base import digest
from bot.core.records.results import Result
from bot.core.terms import STAGES
from bot.ledger.builds import lanes
from bot.ledger.incoming import IncomingRun
from bot.ledger.records import Count, Ledger, RunRecord
from bot.ledger.sweeps import rules
from bot.results.tally import Tally

Swept = Collection[tuple[Lane, str]]  # the lanes and builds of all the runs that are being published

_FIRST_CASES = 16
_MOST_UNLISTED = 10
_LONGEST_TROUBLE = 500


def record_of(ledger: Ledger, incoming: IncomingRun, swept: Swept) -> RunRecord:
    """Build the record of a run. The ledger must already know the run's builds."""
    run = incoming.run
    results = [item.result for item in incoming.items if item.result.kind != "reproducer"]
    trouble = run.trouble[:_LONGEST_TROUBLE]
    if run.state != "done" and not trouble:
        trouble = f"Shard {run.shard[:20]} was killed."
    return RunRecord(
        id=run.id,
        shard=run.shard[:20],
        started=run.started,
        until=incoming.until,
        since=since if (since := incoming.since) < run.started else None,
        attempt=run.attempt[:20],
        trouble=trouble,
        unlisted=[notice[:_LONGEST_TROUBLE] for notice in run.unlisted[:_MOST_UNLISTED]],
        damaged_lines=len(incoming.folder.damaged),
        lanes=sorted(map(str, lanes_of(incoming))),
        builds=sorted({build.label for build in {result.build for result in results}}),
        counts=_counts(ledger, incoming, swept),
        first_cases=[digest(str(result.case))[:8] for result in results[:_FIRST_CASES]],
        rules=rules.encode(ledger, results),
    )


def lanes_of(incoming: IncomingRun) -> set[Lane]:
    """The lanes that the run set out to sweep, even if it ended before any result."""
    opened = {Lane(Lane.parse(name).backend, build.arch) for name, build in incoming.run.builds.items()}
    return opened | {item.result.lane for item in incoming.items}


def replaces(ledger: Ledger, later: RunRecord, earlier: RunRecord) -> bool:
    """Whether the two did the same work in one sweep, so that only the later counts.

    Runs of one shard are not the same work if they are for different GPUs, precisions or builds.
    """
    same_attempt = bool(later.attempt) and later.attempt == earlier.attempt
    if later.shard != earlier.shard or same_attempt:
        return False
    is_rerun = bool(later.attempt and earlier.attempt)
    broke_off = bool(earlier.trouble)
    if earlier.lanes and not set(later.lanes) & set(earlier.lanes):  # in a pool of mixed GPUs, any may take it up
        return broke_off and is_rerun
    if not earlier.counts:
        return broke_off
    if not broke_off and not set(later.first_cases) & set(earlier.first_cases):
        return False
    # By the time that it is run again, the runner may have moved on to a later commit.
    same_line = ledger.order.same_version if broke_off or is_rerun else ledger.order.same_commit
    for ours, theirs in product(later.counts, earlier.counts):
        same_variant = ours.lane == theirs.lane and ours.variant == theirs.variant
        if same_variant and same_line(ours.build, theirs.build):
            return True
    return False


def _counts(ledger: Ledger, incoming: IncomingRun, swept: Swept) -> list[Count]:
    groups: dict[tuple[Variant, str], list[Result]] = defaultdict(list)
    for item in incoming.items:
        if item.result.is_rated:
            groups[item.result.variant, item.build].append(item.result)
    return [_count(ledger, build, results, swept) for (_, build), results in sorted(groups.items())]


def _count(ledger: Ledger, build: str, results: list[Result], swept: Swept) -> Count:
    first = results[0]
    tally = Tally()
    operator_tests = Tally()
    for result in results:
        tally.add(result)
        if result.kind == "operator test":
            operator_tests.add(result)
    known = [*lanes.builds_of(ledger, first.lane), *(other for lane, other in swept if lane == first.lane)]
    passed_stages = {result.stage for result in results if result.status == "pass"}
    return Count(
        backend=first.backend,
        precision=first.precision,
        dynamic=first.dynamic,
        tally=tally,
        arch=first.build.arch,
        build=build,
        behind=ledger.order.is_behind(build, known),
        passed_until=max(passed_stages, key=STAGES.index, default=None),
        operator_tests=operator_tests,
    )
