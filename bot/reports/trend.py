"""Pass rates over time. Only whole sweeps on the newest build make a point. Pure."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from bot.core.cases import Lane
from bot.ledger.records import Ledger, SweepRecord
from bot.ledger.sweeps import standings, sweeps
from bot.results.tally import Subject


class Series(NamedTuple):
    lane: Lane
    mode: str
    subject: Subject


class Point(NamedTuple):
    record: SweepRecord
    rate: float
    judged: int  # the cases that the rate is of


def trend(ledger: Ledger, until: datetime) -> dict[Series, list[Point]]:
    """Collect the points of each series up to a time, oldest first."""
    points = defaultdict(list)
    for record in ledger.sweeps:
        if record.time > until:
            break
        for standing in standings.of_sweep(ledger, record):
            if not standing.leads or not sweeps.is_whole_in(record, standing.lane):
                continue
            for subject, tally in standing.by_subject.items():
                if tally.rate is not None:
                    point = Point(record, tally.rate, judged=tally.passed + tally.failed)
                    points[Series(standing.lane, standing.mode, subject)].append(point)
    return dict(sorted(points.items()))
