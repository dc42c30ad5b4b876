"""Counting the latest verdict of every case, so that a small run moves a pass rate only by what it has changed."""

from collections.abc import Callable

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.names import is_rated
from bot.ledger.records import CaseRecord, CaseState, Count, Ledger
from bot.results.tally import Tally
from bot.results.transition import judges_compiler


def note_rates(ledger: Ledger, is_excluded: Callable[[str], bool]) -> None:
    """Count each lane's cases as they stand, and store that with the lane's last sweep."""
    last_sweeps = {lane: record for record in ledger.sweeps for lane in record.lanes}
    counts = _counts(ledger, is_excluded)
    for lane in {count.lane for count in counts} & last_sweeps.keys():
        last_sweeps[lane].rates[str(lane)] = [count for count in counts if count.lane == lane]


def _counts(ledger: Ledger, is_excluded: Callable[[str], bool]) -> list[Count]:
    counts: dict[tuple[Variant, str], Count] = {}
    for case, record in ledger.cases.items():
        kind = ledger.kind_of(case.model)
        if not is_rated(kind):
            continue
        key = case.variant, case.arch
        if key not in counts:
            counts[key] = _empty_count(case.variant, case.lane)
        count = counts[key]
        assert count.operator_tests is not None
        state = None if is_excluded(case.model) else _counted_state(ledger, case, record)
        if state:
            _add(count.tally, case, state)
        if state and kind == "operator test":
            _add(count.operator_tests, case, state)
    return [counts[key] for key in sorted(counts)]


def _empty_count(variant: Variant, lane: Lane) -> Count:
    return Count(
        backend=variant.backend,
        precision=variant.precision,
        dynamic=variant.dynamic,
        arch=lane.arch,
        tally=Tally(),
        operator_tests=Tally(),
    )


def _counted_state(ledger: Ledger, case: CaseKey, record: CaseRecord) -> CaseState | None:
    """The case's verdict, or else its last result. A failure that has been retired is no verdict any more."""
    verdict = record.verdict
    signature = ledger.resolve(verdict.signature) if verdict and verdict.signature else None
    sighting = signature.sightings.get(case) if signature else None
    if verdict and not (sighting and sighting.outcome == "retired"):
        return verdict
    return None if judges_compiler(record.last) else record.last


def _add(tally: Tally, case: CaseKey, state: CaseState) -> None:
    """Count a case. One that has passed only as far as an `--until` has no verdict on the whole way, like a skip."""
    if state.status == "pass" and state.stage != BACKENDS[case.variant.backend].last_stage:
        tally.skipped += 1
    else:
        tally.add(state)
