"""Retiring the cases that can give no evidence, so that the rest decide."""

from collections import defaultdict
from collections.abc import Collection
from functools import cache
from typing import Literal

from bot.core.cases import CaseKey, Lane, Variant
from bot.core.migraphx.variables import DISABLED_PASSES
from bot.core.names import origin_of
from bot.core.settings.schema import Issues, Settings
from bot.core.terms import STAGES, Stage, is_before
from bot.ledger.builds import lanes
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Reproducer, Sighting, Signature, SweepRecord
from bot.ledger.sweeps import sweeps


def retire(sighting: Sighting, why: Literal["gone", "excluded", "no evidence"]) -> None:
    sighting.outcome = "retired"
    sighting.detail = why


def count_missed(ledger: Ledger, record: SweepRecord, lane: Lane, tested: Collection[str], settings: Issues) -> None:
    """Count a whole sweep against each case that it gave no evidence for, and retire those missed too often.

    `tested` holds the origins of the models that the sweep did test.
    """
    came_late = any(other.time > record.time and _leads(other, lane) for other in ledger.sweeps)
    if str(lane) in record.counted or came_late or not sweeps.ran_every_shard(record, lane):
        return
    record.counted.append(str(lane))
    reach = _Reach(ledger, record, lane)
    for signature in ledger.live():
        if signature.sweeps_to_wait and _waits_in(signature, lane) and _leads(record, lane):
            signature.sweeps_to_wait -= 1
        for sighting in evidence.in_lane(signature, lane):
            was_left_out = sighting.sweep != record.id and not evidence.settled(signature, sighting, settings)
            if _never_retires(signature, sighting):
                continue
            if was_left_out and reach.covers(sighting.newest_build, sighting.variant, sighting.stage):
                _miss_case(sighting, _failed_fetch(ledger, record, sighting, lane), tested, settings)
        stored = signature.reproducer
        if stored is None or not stored.fails_on or stored.lane != lane:
            continue
        if stored.sweep != record.id and reach.covers(stored.fails_on, stored.variant, stored.stage):
            _miss_reproducer(stored, settings)


def _never_retires(signature: Signature, sighting: Sighting) -> bool:
    """Whether the case lacks evidence only because the workaround is in use, or its reproducer was lost."""
    if sighting.model.kind == "generated" and signature.reproducer is None:
        return True
    workaround = signature.diagnosis.cause.workaround if signature.diagnosis else {}
    if trace := signature.founder.fingerprint.trace:
        workaround = workaround or {DISABLED_PASSES: trace.pass_at_fault}
    return any(value and value in sighting.steered.get(name, "").split(",") for name, value in workaround.items())


def _failed_fetch(ledger: Ledger, record: SweepRecord, sighting: Sighting, lane: Lane) -> str:
    """Why this sweep could not get the case's model: a reason or a blame. Empty if it could, or did not try."""
    case = ledger.cases.get(CaseKey(sighting.model.name, sighting.variant, lane.arch))
    if case is None or case.last.stage != "fetch" or all(run.id != case.run for run in record.runs):
        return ""
    return case.last.blame or case.last.title


def _miss_case(sighting: Sighting, failed_fetch: str, tested: Collection[str], settings: Issues) -> None:
    origin_answers = origin_of(sighting.model.name, sighting.model.source) in tested
    could_not_look = failed_fetch == "infrastructure" or (failed_fetch in ("gone", "gated") and not origin_answers)
    if could_not_look:
        return
    sighting.missed += 1
    sighting.gone = sighting.gone + 1 if failed_fetch == "gone" else 0
    if sighting.gone >= settings.gone_sweeps:
        retire(sighting, "gone")
    elif sighting.missed >= settings.retire_sweeps:
        retire(sighting, "gone" if sighting.gone else "no evidence")


def _miss_reproducer(stored: Reproducer, settings: Issues) -> None:
    stored.missed += 1
    if stored.missed >= settings.retire_sweeps:
        stored.fails_on = ""


class _Reach:
    """What a sweep could have given evidence for in one lane."""

    def __init__(self, ledger: Ledger, record: SweepRecord, lane: Lane) -> None:
        self._ledger = ledger
        self._builds_by_shard: dict[str, set[str]] = defaultdict(set)
        self._variants: set[Variant] = set()
        passed_until = []
        for run in record.runs:
            for count in run.counts:
                if count.lane != lane:
                    continue
                self._builds_by_shard[run.shard].add(count.build)
                self._variants.add(count.variant)
                if count.passed_until:
                    passed_until.append(count.passed_until)
        self._until: Stage = max(passed_until, key=STAGES.index, default="verify")

    def covers(self, build: str, variant: Variant, stage: Stage) -> bool:
        """Whether the sweep ran this variant as far as the stage, with no shard only on builds older than this one."""
        for swept in self._builds_by_shard.values():
            if all(self._ledger.order.is_older(own, than=build) for own in swept):
                return False
        return variant in self._variants and not is_before(self._until, stage)


def _leads(record: SweepRecord, lane: Lane) -> bool:
    """Whether the sweep ran the lane on the newest build of its time."""
    return any(count.lane == lane and not count.behind for run in record.runs for count in run.counts)


def _waits_in(signature: Signature, lane: Lane) -> bool:
    """Whether this lane's sweeps count toward the signature's wait. Only one lane's do, however many GPUs run."""
    return lane == min((case.lane for case in signature.sightings), default=lane)


def retire_abandoned(ledger: Ledger, settings: Issues) -> None:
    """Retire the cases of lanes that have stopped reporting, or gone back to older builds for good."""
    still_runs = cache(lambda lane, build: lanes.still_runs(ledger, lane, build))
    for signature in ledger.live():
        for case, sighting in signature.sightings.items():
            if not evidence.settled(signature, sighting, settings) and not still_runs(case.lane, sighting.newest_build):
                retire(sighting, "no evidence")
        stored = signature.reproducer
        if stored and stored.fails_on and not still_runs(stored.lane, stored.fails_on):
            stored.fails_on = ""
        own_lanes = {case.lane for case in signature.sightings} if signature.sweeps_to_wait else ()
        if own_lanes and not lanes.builds_of(ledger, min(own_lanes)):
            signature.sweeps_to_wait = 0


def retire_excluded(ledger: Ledger, settings: Settings) -> None:
    if not settings.exclude:
        return
    for signature in ledger.live():
        for sighting in evidence.pending(signature, settings.issues):
            if settings.excludes(sighting.model.name):
                retire(sighting, "excluded")
