"""The ledger's record of one run, and when it takes the place of another. Pure."""

from collections import defaultdict

from bot.core.cases import Lane, Variant
from bot.core.records import Result, digest
from bot.core.terms import STAGES
from bot.ledger import builds, lanes
from bot.ledger.incoming import IncomingRun
from bot.ledger.records import Count, Ledger, RunRecord
from bot.results.tally import Tally

_FIRST_CASES = 16
_LONGEST_TROUBLE = 500


def record_of(ledger: Ledger, incoming: IncomingRun) -> RunRecord:
    """The ledger must know the run's builds."""
    run = incoming.run
    results = [item.result for item in incoming.items if not item.result.is_reproducer]
    trouble = run.trouble[:_LONGEST_TROUBLE]
    if run.state != "done" and not trouble:
        trouble = f"Shard {run.shard[:20]} was killed."
    return RunRecord(
        id=run.id,
        shard=run.shard[:20],
        started=run.started,
        until=incoming.until,
        attempt=run.attempt[:20],
        trouble=trouble,
        lanes=sorted(map(str, lanes_of(incoming))),
        builds=sorted({build.label for build in {result.build for result in results}}),
        counts=_counts(ledger, incoming),
        first_cases=[digest(str(result.case))[:8] for result in results[:_FIRST_CASES]],
    )


def lanes_of(incoming: IncomingRun) -> set[Lane]:
    """Those that it set out to sweep, even if it ended before any result."""
    opened = {Lane(backend, build.arch) for backend, build in incoming.run.builds.items()}
    return opened | {item.result.lane for item in incoming.items}


def replaces(ledger: Ledger, later: RunRecord, earlier: RunRecord) -> bool:
    """Whether the two did the same work in one sweep, so that only the later counts.

    Runs of one shard are not the same work if they are for different GPUs, precisions or builds.
    """
    if later.shard != earlier.shard or (later.attempt and later.attempt == earlier.attempt):
        return False
    if not earlier.lanes:  # it could not start
        return bool(earlier.trouble)
    if not set(later.lanes) & set(earlier.lanes):
        return False
    if earlier.trouble:
        return True
    same_cases = set(later.first_cases) & set(earlier.first_cases)
    return bool(same_cases) and _share_a_commit(ledger, later, earlier)


def _share_a_commit(ledger: Ledger, one: RunRecord, other: RunRecord) -> bool:
    ours = [ledger.build(count.build) for count in one.counts]
    theirs = [ledger.build(count.build) for count in other.counts]
    return any(builds.same_commit(build, their) for build in ours for their in theirs)


def _counts(ledger: Ledger, incoming: IncomingRun) -> list[Count]:
    groups: dict[tuple[Variant, str], list[Result]] = defaultdict(list)
    for item in incoming.items:
        if not item.result.is_reproducer:
            groups[item.result.variant, item.build].append(item.result)
    return [_count(ledger, build, results) for (_, build), results in sorted(groups.items())]


def _count(ledger: Ledger, build: str, results: list[Result]) -> Count:
    first = results[0]
    tally = Tally()
    for result in results:
        tally.add(result)
    passed_stages = {result.stage for result in results if result.status == "pass"}
    return Count(
        backend=first.backend,
        precision=first.precision,
        tally=tally,
        arch=first.build.arch,
        build=build,
        behind=lanes.is_outranked(ledger, first.lane, build, by=lanes.builds_of(ledger, first.lane)),
        passed_until=max(passed_stages, key=STAGES.index, default=None),
    )
