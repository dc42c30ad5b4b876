"""Correcting times from clocks that run ahead, since one result from the future would override every real one."""

import dataclasses
from collections.abc import Callable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from bot.core.records.base import LONG_AGO
from bot.ledger.build_order import TICK
from bot.ledger.incoming import Incoming, IncomingRun
from bot.ledger.records import MOST_SWEEPS, CaseRecord, CaseState, Ledger, Signature
from bot.ledger.sweeps import sweeps

_DRIFT = timedelta(hours=1)  # a clock that is ahead by less is corrected without a word

Correction = Callable[[datetime], datetime]


def correct(ledger: Ledger, runs: Sequence[IncomingRun], published: datetime) -> list[IncomingRun]:
    """Correct future times in the ledger and in the runs. Returns the runs that were far ahead."""
    ahead = [run for run in runs if run.until > published + _DRIFT or run.run.id in ledger.clamped]
    sound = [run for run in runs if run.until <= published]
    new = [run for run in sound if not sweeps.knows(ledger, run.run.id)]
    _heal(ledger, published, before_all=_just_before(sound, published), before_new=_just_before(new, published))
    ahead_ids = {run.run.id for run in ahead}
    for position, run in enumerate(runs):
        latest = published + position * TICK  # the runs keep their order
        if run.run.id in ahead_ids:  # it gets the same time however often it is published
            latest = ledger.clamped.setdefault(run.run.id, latest)
        if run.until > latest:
            _clamp(run, latest)
    ledger.clamped = dict(list(ledger.clamped.items())[-MOST_SWEEPS:])
    return ahead


def _clamp(incoming: IncomingRun, latest: datetime) -> None:
    run = incoming.run
    incoming.run = replace(run, started=min(run.started, latest), finished=None)
    for position, item in enumerate(incoming.items):
        if item.result.time > latest:
            incoming.items[position] = _at(item, latest)


def _at(item: Incoming, time: datetime) -> Incoming:
    hidden = tuple(_at(defect, time) for defect in item.hidden)
    return dataclasses.replace(item, result=replace(item.result, time=time), hidden=hidden)


def _just_before(runs: Sequence[IncomingRun], published: datetime) -> datetime:
    times = (item.result.time for run in runs for item in run.items)
    return min(times, default=published) - timedelta(seconds=1)


def _heal(ledger: Ledger, published: datetime, *, before_all: datetime, before_new: datetime) -> None:
    """Move the ledger's future times to before the incoming results, and clamped ones to before the new results."""
    future = published + _DRIFT
    clamped = set(ledger.clamped.values())

    def corrected(time: datetime) -> datetime:
        if time > future:
            return before_all
        return min(time, before_new) if time in clamped else time

    for record in ledger.cases.values():
        _heal_case(record, corrected)
    for signature in ledger.live():
        _heal_signature(signature, corrected)
    for sweep in ledger.sweeps:
        sweep.time = corrected(sweep.time)
        for run in sweep.runs:
            run.started = corrected(run.started)
            run.until = corrected(run.until)
    ledger.sweeps.sort(key=lambda sweep: sweep.time)
    ledger.clamped = {run: corrected(time) for run, time in ledger.clamped.items()}
    _heal_builds(ledger, future)


def _heal_case(record: CaseRecord, corrected: Correction) -> None:
    def healed(state: CaseState) -> CaseState:
        time = corrected(state.time)
        return state if time == state.time else replace(state, time=time)

    record.last = healed(record.last)
    record.history[:] = map(healed, record.history)
    record.held = record.held and healed(record.held)
    record.last_good = record.last_good and healed(record.last_good)
    record.first_bad = record.first_bad and healed(record.first_bad)
    record.last_bad = record.last_bad and healed(record.last_bad)


def _heal_signature(signature: Signature, corrected: Correction) -> None:
    for sighting in signature.sightings.values():
        sighting.time = corrected(sighting.time)
        sighting.since = corrected(sighting.since)
        sighting.cleared_at = corrected(sighting.cleared_at)
    for case, failure in signature.older.items():
        signature.older[case] = replace(failure, time=corrected(failure.time))
    if signature.reproducer:
        signature.reproducer.time = corrected(signature.reproducer.time)


def _heal_builds(ledger: Ledger, future: datetime) -> None:
    """Mark the place of each build that was first seen in the future as unknown."""
    for known in ledger.builds.values():
        if known.first_seen > future:
            known.first_seen = LONG_AGO
            known.doubted = True
