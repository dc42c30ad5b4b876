"""Counting the latest verdict of every case, so that a small run moves a pass rate only by what it has changed."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey, Lane, Variant
from bot.core.names import is_rated
from bot.core.terms import Stage
from bot.ledger.records import CaseRecord, CaseState, Count, Ledger
from bot.ledger.sweeps import standings
from bot.results.tally import Tally
from bot.results.transition import got_past, is_compiler_failure, judges_compiler


class _States(NamedTuple):
    models: list[CaseState]
    operator_tests: list[CaseState]


def note_rates(ledger: Ledger, is_excluded: Callable[[str], bool]) -> None:
    """Count each lane's cases as they stand, and store that with the lane's last sweep.

    If that sweep stopped early, they are also counted by whether they get as far as it went.
    """
    by_lane = _states(ledger, is_excluded)
    last_sweeps = {lane: record for record in ledger.sweeps for lane in record.lanes}
    for lane in by_lane.keys() & last_sweeps.keys():
        record = last_sweeps[lane]
        stops = {item.stopped_after for item in standings.of_sweep(ledger, record) if item.lane == lane}
        record.rates[str(lane)] = [
            _count(variant, lane, states, stop or None)
            for variant, states in sorted(by_lane[lane].items())
            for stop in ["", *sorted(stops - {""})]
        ]


def _states(ledger: Ledger, is_excluded: Callable[[str], bool]) -> dict[Lane, dict[Variant, _States]]:
    by_lane: dict[Lane, dict[Variant, _States]] = defaultdict(lambda: defaultdict(lambda: _States([], [])))
    for case, record in ledger.cases.items():
        kind = ledger.kind_of(case.model)
        if not is_rated(kind):
            continue
        states = by_lane[case.lane][case.variant]
        state = None if is_excluded(case.model) else _counted_state(ledger, case, record)
        if state:
            (states.models if kind == "real" else states.operator_tests).append(state)
    return by_lane


def _counted_state(ledger: Ledger, case: CaseKey, record: CaseRecord) -> CaseState | None:
    """The case's verdict, or else its last result. A failure that has been retired is no verdict any more."""
    verdict = record.verdict
    signature = ledger.resolve(verdict.signature) if verdict and verdict.signature else None
    sighting = signature.sightings.get(case) if signature else None
    if verdict and not (sighting and sighting.outcome == "retired"):
        return verdict
    return None if judges_compiler(record.last) else record.last


def _count(variant: Variant, lane: Lane, states: _States, stop: Stage | None) -> Count:
    until = stop or BACKENDS[variant.backend].last_stage
    operator_tests = _tally(states.operator_tests, until)
    return Count(
        backend=variant.backend,
        precision=variant.precision,
        dynamic=variant.dynamic,
        arch=lane.arch,
        passed_until=stop,
        tally=_tally(states.models, until) + operator_tests,
        operator_tests=operator_tests,
    )


def _tally(states: Sequence[CaseState], until: Stage) -> Tally:
    """Count the cases as far as this stage. One that has passed without getting there is left out."""
    tally = Tally()
    for state in states:
        if is_compiler_failure(state) and got_past(state, until):
            tally.passed += 1
        elif state.status != "pass" or got_past(state, until):
            tally.add(state)
    return tally
