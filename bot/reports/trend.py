"""Pass rates over time. Only whole sweeps on the newest build make a point. Pure."""

from collections import defaultdict
from datetime import datetime
from typing import NamedTuple

from bot.core.cases import Lane
from bot.ledger.records import Ledger
from bot.ledger.sweeps import standings, sweeps
from bot.results.tally import Subject


class Series(NamedTuple):
    lane: Lane
    mode: str
    subject: Subject


class Point(NamedTuple):
    time: datetime
    rate: float


def trend(ledger: Ledger, until: datetime) -> dict[Series, list[Point]]:
    """Collect the points of each series up to a time, oldest first."""
    points = defaultdict(list)
    for record in ledger.sweeps:
        if record.time > until:
            break
        for standing in standings.of_sweep(ledger, record):
            came_late = record.rates.get(str(standing.lane)) == []  # a later sweep had been published already
            if came_late or not standing.leads or not sweeps.is_whole_in(record, standing.lane):
                continue
            for subject, tally in standings.of_all_cases(standing, [record]).items():
                if tally.rate is not None:
                    points[Series(standing.lane, standing.mode, subject)].append(Point(record.time, tally.rate))
    return dict(sorted(points.items()))
