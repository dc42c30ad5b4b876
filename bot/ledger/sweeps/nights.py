"""What a night is, and what it is compared with. Every rate and every change that the bot shows comes from here. Pure.

A lane's night is its last sweep, with those of the ten hours before it. It is compared with how things stood before
the first of these. If the lane has no sweep before those, its last sweep is a night by itself.
"""

from collections import defaultdict
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from bot.core.cases import CaseKey, Lane
from bot.core.names import is_rated
from bot.core.records.base import LONG_AGO
from bot.ledger.records import CaseRecord, CaseState, Ledger, Signature, SweepRecord
from bot.ledger.sweeps import standings
from bot.ledger.sweeps.standings import Standing
from bot.ledger.sweeps.sweeps import ONE_NIGHT, SAME_NIGHT, gaps_of, is_whole_in
from bot.results.tally import Subject, Tally
from bot.results.transition import Transition, has_changed, transition


class Change(NamedTuple):
    transition: Transition
    before: CaseState
    after: CaseState


class _Span(NamedTuple):
    """One lane's night."""

    earlier: list[SweepRecord]  # the lane's sweeps before it
    since: datetime
    until: datetime | None  # the start of the lane's next sweep, if there is one


class Night:
    """The night that ends with the sweep `last`, or else the latest. It has each lane of the last 20 hours."""

    def __init__(self, ledger: Ledger, last: SweepRecord | None = None) -> None:
        self.ledger = ledger
        self.sweeps = [record for record in ledger.sweeps if last is None or record.time <= last.time]
        self.is_latest = len(self.sweeps) == len(ledger.sweeps)
        self.standings = standings.latest(ledger, self.sweeps)
        deciding = _deciding(ledger)
        times = {record.time for records in deciding.values() for record in records}
        end = max((record.time for record in self.sweeps if record.time in times), default=LONG_AGO)
        self._spans = {lane: span for lane, records in deciding.items() if (span := _span(records, end))}

    @property
    def records(self) -> list[SweepRecord]:
        """The last sweep, and those of this night that still give their lane's rate. The oldest comes first."""
        leading = sorted((item for item in self.standings if item.leads), key=lambda item: item.sweep.time)
        last_of_lane = {item.lane: item.sweep for item in leading if item.lane in self._spans}
        wanted = {id(record) for record in (*self.sweeps[-1:], *last_of_lane.values())}
        return [record for record in self.sweeps if id(record) in wanted]

    @property
    def gaps(self) -> list[str]:
        return [gap for record in self.records for gap in gaps_of(record)]

    @property
    def since(self) -> datetime | None:
        return min((span.since for span in self._spans.values()), default=None)

    @property
    def compared_with(self) -> datetime | None:
        """The start of the last sweep before this night."""
        return max((span.earlier[-1].time for span in self._spans.values() if span.earlier), default=None)

    def before(self, standing: Standing) -> dict[Subject, Tally]:
        """The counts before this night, for a standing that a whole sweep of this night gave."""
        span = self._spans.get(standing.lane)
        if span is None or not span.earlier or standing.sweep.time < span.since:
            return {}
        if not standing.leads or not is_whole_in(standing.sweep, standing.lane):
            return {}
        earlier = standings.latest(self.ledger, span.earlier)
        same = (item for item in earlier if item.leads and (item.lane, item.mode) == (standing.lane, standing.mode))
        return next((item.by_subject for item in same), {})

    @cached_property
    def changes(self) -> dict[CaseKey, Change]:
        """What became of each case in this night. Generated models are left out, as they are of the rates."""
        changes = {}
        for case, record in self.ledger.cases.items():
            span = self._spans.get(case.lane) if len(record.history) > 1 else None
            change = span and change_of(self.ledger, case, record, since=span.since, until=span.until)
            if change and is_rated(self.ledger.kind_of(case.model)):
                changes[case] = change
        return dict(sorted(changes.items()))

    @property
    def standing_regressions(self) -> dict[CaseKey, Signature]:
        """The ledger knows which regressions stand now, and not which stood on an earlier night."""
        return standing_regressions(self.ledger) if self.is_latest else {}


def _span(of_lane: list[SweepRecord], end: datetime) -> _Span | None:
    """Find a lane's part in the night whose last sweep began at `end`."""
    so_far = [record for record in of_lane if record.time <= end]
    if not so_far or end - so_far[-1].time >= ONE_NIGHT:
        return None
    earlier = [record for record in so_far if so_far[-1].time - record.time >= SAME_NIGHT] or so_far[:-1]
    own = so_far[len(earlier) :]
    later = of_lane[len(so_far) :]
    return _Span(earlier, since=min(record.since for record in own), until=later[0].since if later else None)


def _deciding(ledger: Ledger) -> dict[Lane, list[SweepRecord]]:
    """List each lane's sweeps, without those that ran only an older build, or no case."""
    by_lane = defaultdict(list)
    for record in ledger.sweeps:
        for lane in {standing.lane for standing in standings.of_sweep(ledger, record) if not standing.behind}:
            by_lane[lane].append(record)
    return by_lane


def change_of(
    ledger: Ledger, case: CaseKey, record: CaseRecord, *, since: datetime, until: datetime | None = None
) -> Change | None:
    """Say what became of a case between two times, or return None if nothing did."""
    before = record.verdict_before(since)
    after = record.verdict_before(until) if until else record.verdict
    if before is None or after is None:
        return None
    was = ledger.resolve(before.signature)
    sighting = was.sightings.get(case) if was else None
    if sighting and sighting.outcome == "moved" and after.status == "fail":  # only its cause has been found
        return None
    found = transition(
        before,
        after,
        changed=has_changed(before.content, after.content),
        same_failure=before.gist == after.gist or (was is not None and was is ledger.resolve(after.signature)),
        builds=(ledger.build(before.build), ledger.build(after.build)),
    )
    return None if found in (Transition.SAME, Transition.NO_EVIDENCE) else Change(found, before, after)


def standing_regressions(ledger: Ledger) -> dict[CaseKey, Signature]:
    """Find the cases that used to pass and still fail, whichever night they began in, each with its first defect."""
    regressed: dict[CaseKey, Signature] = {}
    for signature in ledger.live():
        for case, seen in signature.sightings.items():
            stands = seen.case_ends and seen.is_failing and not seen.expected
            if stands and (case not in regressed or not seen.is_hidden):
                regressed[case] = signature
    return dict(sorted(regressed.items()))
