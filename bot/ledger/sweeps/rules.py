"""The rewrite rules that each sweep's generated models fired. Pure.

A run stores them as a hexadecimal number, whose bits stand for the positions in `Ledger.rewrite_rules`.
"""

import re
from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import NamedTuple

from bot.core.records.results import Result
from bot.ledger.records import Ledger, SweepRecord

_MOST_RULES = 1000
_NAME = re.compile(r"\w{1,100}")


class RulesOfSweep(NamedTuple):
    time: datetime
    fired: list[str]
    new: list[str]  # that no kept sweep before it fired
    missed: list[str]  # that one of those fired, and that it did not


def encode(ledger: Ledger, results: Iterable[Result]) -> str:
    """Encode the rules of these results. The ledger learns the names that it lacks."""
    fired = set(filter(_NAME.fullmatch, {rule for result in results for rule in result.rules}))
    room = _MOST_RULES - len(ledger.rewrite_rules)
    ledger.rewrite_rules += sorted(fired.difference(ledger.rewrite_rules))[:room]
    bits = sum(1 << position for position, name in enumerate(ledger.rewrite_rules) if name in fired)
    return f"{bits:x}" if bits else ""


def history(ledger: Ledger, until: datetime) -> Iterator[RulesOfSweep]:
    """Yield each sweep in which a rule fired, oldest first."""
    earlier: set[str] = set()
    for record in ledger.sweeps:
        if record.time <= until and (fired := _fired_in(ledger, record)):
            yield RulesOfSweep(record.time, sorted(fired), new=sorted(fired - earlier), missed=sorted(earlier - fired))
            earlier |= fired


def _fired_in(ledger: Ledger, record: SweepRecord) -> set[str]:
    numbers = [int(run.rules, 16) for run in record.runs if run.rules]
    return {name for position, name in enumerate(ledger.rewrite_rules) if any(bits >> position & 1 for bits in numbers)}
