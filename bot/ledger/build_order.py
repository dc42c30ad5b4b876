"""The one order of builds: by version, and within a version by when each commit was first seen."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import msgspec

from bot.core.records.base import LONG_AGO, Time
from bot.core.records.results import Build

_SHORTEST_HASH = 7
# Runners that report out of turn are apart by hours. What seems older by more may have a wrong clock's date.
OUT_OF_TURN = timedelta(days=1)
TICK = timedelta(microseconds=1)


class KnownBuild(msgspec.Struct, omit_defaults=True):
    build: Build
    first_seen: Time  # its commit, on any GPU and in any rebuild; LONG_AGO if that is not known
    doubted: bool = False  # only results with doubtful times have named it, so `first_seen` is a guess


_UNKNOWN = KnownBuild(Build(), LONG_AGO)


@dataclass(frozen=True)
class BuildOrder:
    """Compares builds by their ids. An id that it does not know is neither older nor newer than any other."""

    builds: dict[str, KnownBuild]

    def is_older(self, key: str, *, than: str) -> bool:
        """Whether the build is surely older. Builds of different libraries, or whose place is in doubt, are not."""
        if not self.may_be_older(key, than=than):
            return False
        one = self.builds[key]
        other = self.builds[than]
        return one.build.release != other.build.release or not (one.doubted or other.doubted)

    def may_be_older(self, key: str, *, than: str) -> bool:
        """Like `is_older`, but a commit whose place is in doubt counts as newer than all published before it."""
        one = self.builds.get(key)
        other = self.builds.get(than)
        if one is None or other is None or one.build.name != other.build.name:
            return False
        if one.build.release != other.build.release:
            return () < one.build.release < other.build.release
        return LONG_AGO < one.first_seen < other.first_seen

    def is_behind(self, key: str, others: Iterable[str]) -> bool:
        """Whether the build is older than any of the others."""
        return any(self.is_older(key, than=other) for other in others)

    def oldest(self, keys: Iterable[str]) -> str | None:
        return min(keys, key=self._place, default=None)

    def newest(self, keys: Iterable[str]) -> str | None:
        return max(keys, key=self._place, default=None)

    def same_version(self, key: str, other: str) -> bool:
        return _same_version(self._known(key).build, self._known(other).build)

    def same_commit(self, key: str, other: str) -> bool:
        return _same_commit(self._known(key).build, self._known(other).build)

    def learn(self, build: Build, seen_at: datetime, *, trust_time: bool, may_be_forgotten: bool) -> None:
        """Give a build its place. If its time is in doubt so is its place, until a later result settles that."""
        if build.id in self.builds and not self.builds[build.id].doubted:
            return
        peers = [known for known in self.builds.values() if _same_version(known.build, build)]
        rebuilds = [known for known in peers if _same_commit(known.build, build)]
        latest = max((known.first_seen for known in peers), default=LONG_AGO)
        settled = [known.first_seen for known in rebuilds if not known.doubted]
        doubted = False
        if settled:
            first_seen = min(settled)
        elif may_be_forgotten:
            first_seen = LONG_AGO
        elif trust_time and latest < seen_at + OUT_OF_TURN:
            first_seen = seen_at
        else:
            first_seen = rebuilds[0].first_seen if rebuilds else latest + TICK
            doubted = True
        self.builds[build.id] = KnownBuild(build=build, first_seen=first_seen, doubted=doubted)
        for known in rebuilds:
            known.first_seen = first_seen
            known.doubted = doubted

    def give_rebuilds_one_place(self) -> None:
        """Give all rebuilds of a commit its earliest time. In format 1 and its markers, each had a time of its own."""
        placed = [known for known in self.builds.values() if known.first_seen > LONG_AGO and not known.doubted]
        for known in placed:
            known.first_seen = min(other.first_seen for other in placed if _same_commit(other.build, known.build))

    def _known(self, key: str) -> KnownBuild:
        return self.builds.get(key, _UNKNOWN)

    def _place(self, key: str) -> tuple[tuple[int, ...], datetime, str]:
        known = self._known(key)
        return known.build.release, known.first_seen, key


def _same_version(one: Build, other: Build) -> bool:
    return one.name == other.name and one.release == other.release


def _same_commit(one: Build, other: Build) -> bool:
    """Whether both are of one commit, on any GPU. Where a build names no commit, its libraries stand for one."""
    if not _same_version(one, other):
        return False
    if not one.commit or not other.commit:
        return one.commit == other.commit and one.libraries == other.libraries
    shorter, longer = sorted((one.commit, other.commit), key=len)
    return shorter == longer or (len(shorter) >= _SHORTEST_HASH and longer.startswith(shorter))
