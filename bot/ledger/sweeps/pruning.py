"""Forgetting what nothing needs any more."""

from collections import defaultdict
from datetime import datetime

from bot.core.cases import CaseKey, Lane
from bot.ledger.builds import lanes
from bot.ledger.records import MOST_SWEEPS, Ledger, SweepRecord


def prune(ledger: Ledger) -> None:
    if len(ledger.sweeps) >= MOST_SWEEPS:
        horizons = _forget_sweeps(ledger)
        _forget_cases(ledger, horizons)
    if len(ledger.builds) > MOST_SWEEPS:
        _forget_builds(ledger)


def _forget_sweeps(ledger: Ledger) -> dict[Lane, datetime]:
    """Keep only each lane's last sweeps. Returns the time of the oldest kept, for each lane that lost some."""
    by_lane: dict[Lane, list[SweepRecord]] = defaultdict(list)
    for record in ledger.sweeps:
        for lane in record.lanes:
            by_lane[lane].append(record)
    last_of_all = ledger.sweeps[-MOST_SWEEPS:]
    kept = {id(record) for record in last_of_all}
    horizons = {case.lane: last_of_all[0].time for case in ledger.cases}
    for lane in lanes.in_use(ledger):
        last_of_lane = by_lane[lane][-MOST_SWEEPS:]
        kept.update(map(id, last_of_lane))
        if len(last_of_lane) == MOST_SWEEPS:
            horizons[lane] = last_of_lane[0].time
        else:
            horizons.pop(lane, None)
    ledger.sweeps = [record for record in ledger.sweeps if id(record) in kept]
    return horizons


def _forget_cases(ledger: Ledger, horizons: dict[Lane, datetime]) -> None:
    """Drop the cases that no kept sweep has run and no issue needs."""
    needed: set[CaseKey] = set()
    for signature in ledger.live():
        needed.update(signature.sightings, signature.older)
    for case, record in list(ledger.cases.items()):
        horizon = horizons.get(case.lane)
        if horizon and record.last.time < horizon and case not in needed:
            del ledger.cases[case]
    names = {case.model for case in (*ledger.cases, *needed)}
    ledger.models = {name: model for name, model in ledger.models.items() if name in names}


def _forget_builds(ledger: Ledger) -> None:
    """Drop the older builds that no record refers to."""
    oldest_first = sorted(ledger.builds, key=lambda key: ledger.builds[key].first_seen)
    kept = set(oldest_first[-MOST_SWEEPS:])
    kept.update(*ledger.lanes.values())
    for sweep in ledger.sweeps:
        for run in sweep.runs:
            kept.update(count.build for count in run.counts)
    for signature in ledger.live():
        kept.update(sample.build for sample in signature.samples.values())
        if signature.reproducer:
            kept.update((signature.reproducer.fails_on, signature.reproducer.passes_on))
        for sighting in signature.sightings.values():
            kept.update(sighting.builds)
    for record in ledger.cases.values():
        states = (*record.history, record.last, record.held, record.last_good, record.first_bad, record.last_bad)
        kept.update(state.build for state in states if state)
    ledger.builds = {key: build for key, build in ledger.builds.items() if key in kept}
