"""What the plan needs from a place that holds issues. Every write is harmless to repeat."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Protocol

from bot.core.records import LONG_AGO


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    author: str
    open: bool = True
    reason: str = ""  # completed, not_planned or duplicate
    closed_at: datetime = LONG_AGO
    closed_by: str = ""  # empty where the tracker does not say
    labels: frozenset[str] = frozenset()
    transferred: bool = False


@dataclass(frozen=True)
class Edit:
    title: str
    body: str
    open: bool
    reason: str = ""


class Tracker(Protocol):
    name: str
    limits_new_issues: bool

    def accounts(self) -> set[str]:
        """The logins, in lower case, whose markers are trusted."""

    def listing(self, numbers: Collection[int], thorough: bool) -> dict[int, Issue]:
        """These issues, less the deleted ones, and others that may be the bot's. If `thorough`, all of the bot's."""

    def get(self, number: int) -> Issue | None: ...

    def create(self, title: str, body: str, labels: Sequence[str]) -> Issue: ...

    def edit(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        """`change` is given the issue as it stands at the last moment, so that nobody's words are overwritten."""

    def add_labels(self, number: int, labels: Sequence[str]) -> None: ...

    def comment(self, number: int, tag: str, text: str) -> None:
        """One comment for each `tag`, which is a hidden first line. Saying it again edits it."""

    def duplicate_of(self, number: int) -> int | None:
        """The issue of this repository that a person marked this one as a duplicate of."""
