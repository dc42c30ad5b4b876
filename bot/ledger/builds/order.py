"""The one order of builds: by version, and within a version by when each commit was first seen."""

from collections.abc import Iterable
from datetime import datetime, timedelta

from bot.core.records.base import LONG_AGO
from bot.core.records.results import Build
from bot.ledger.records import KnownBuild, Ledger

_SHORTEST_HASH = 7
# Runners that report out of turn are apart by hours. What seems older by more may have a wrong clock's date.
OUT_OF_TURN = timedelta(days=1)
TICK = timedelta(microseconds=1)


def is_older(ledger: Ledger, key: str, *, than: str) -> bool:
    """Builds of different libraries, or whose place is in doubt, are neither older nor newer."""
    if not may_be_older(ledger, key, than=than):
        return False
    one = ledger.builds[key]
    other = ledger.builds[than]
    return one.build.release != other.build.release or not (one.doubted or other.doubted)


def may_be_older(ledger: Ledger, key: str, *, than: str) -> bool:
    """Here a commit whose place is in doubt counts as newer than all that were published before it."""
    one = ledger.builds.get(key)
    other = ledger.builds.get(than)
    if one is None or other is None or one.build.name != other.build.name:
        return False
    if one.build.release != other.build.release:
        return () < one.build.release < other.build.release
    return LONG_AGO < one.first_seen < other.first_seen


def oldest(ledger: Ledger, keys: Iterable[str]) -> str | None:
    return min(keys, key=lambda key: _place(ledger, key), default=None)


def newest(ledger: Ledger, keys: Iterable[str]) -> str | None:
    return max(keys, key=lambda key: _place(ledger, key), default=None)


def same_commit(one: Build, other: Build) -> bool:
    """On whichever GPU, and however often rebuilt. Where a build names no commit, its libraries stand for one."""
    if not same_version(one, other):
        return False
    if not one.commit or not other.commit:
        return one.commit == other.commit and one.libraries == other.libraries
    shorter, longer = sorted((one.commit, other.commit), key=len)
    return shorter == longer or (len(shorter) >= _SHORTEST_HASH and longer.startswith(shorter))


def learn(ledger: Ledger, key: str, build: Build, seen_at: datetime, *, trust_time: bool) -> None:
    """Give a build its place. If its time is in doubt so is its place, until a later result settles that."""
    if key in ledger.builds and not ledger.builds[key].doubted:
        return
    peers = [known for known in ledger.builds.values() if same_version(known.build, build)]
    rebuilds = [known for known in peers if same_commit(known.build, build)]
    latest = max((known.first_seen for known in peers), default=LONG_AGO)
    settled = [known.first_seen for known in rebuilds if not known.doubted]
    doubted = False
    if settled:
        first_seen = min(settled)
    elif ledger.recovered:  # it may be a build that was forgotten
        first_seen = LONG_AGO
    elif trust_time and latest < seen_at + OUT_OF_TURN:
        first_seen = seen_at
    else:
        first_seen = rebuilds[0].first_seen if rebuilds else latest + TICK
        doubted = True
    ledger.builds[key] = KnownBuild(build=build, first_seen=first_seen, doubted=doubted)
    for known in rebuilds:
        known.first_seen = first_seen
        known.doubted = doubted


def give_rebuilds_one_place(ledger: Ledger) -> None:
    """For builds from format 1, or from its markers, in which each rebuild had a time of its own."""
    placed = [known for known in ledger.builds.values() if known.first_seen > LONG_AGO and not known.doubted]
    for known in placed:
        known.first_seen = min(other.first_seen for other in placed if same_commit(other.build, known.build))


def same_version(one: Build, other: Build) -> bool:
    return one.name == other.name and one.release == other.release


def _place(ledger: Ledger, key: str) -> tuple[tuple[int, ...], datetime, str]:
    known = ledger.builds.get(key)
    if known is None:
        return (), LONG_AGO, key
    return known.build.release, known.first_seen, key
