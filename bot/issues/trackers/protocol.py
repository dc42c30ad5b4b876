"""What the plan needs from a place that holds issues. Every write is harmless to repeat."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Generic, Protocol, TypeVar

from bot.core.records.base import LONG_AGO

Item = TypeVar("Item")
_TAG_START = "<!-- migraphx-triage:comment "


@dataclass(frozen=True)
class Issue:
    number: int
    title: str
    body: str
    author: str
    open: bool = True
    reason: str = ""  # why it was closed: completed, not_planned or duplicate
    closed_at: datetime = LONG_AGO
    closed_by: str = ""  # empty where the tracker does not say
    labels: frozenset[str] = frozenset()
    assignees: frozenset[str] = frozenset()
    locked: bool = False
    transferred: bool = False  # it was moved to another repository
    is_pull_request: bool = False


@dataclass(frozen=True, kw_only=True)
class Comment:
    id: int
    issue: int
    author: str  # empty where the tracker does not say
    body: str


@dataclass(frozen=True, kw_only=True)
class Page(Generic[Item]):
    """One page of changed issues or comments."""

    items: list[Item]
    next_since: datetime  # a later run that asks from here on misses nothing
    is_last: bool


@dataclass(frozen=True)
class Edit:
    """What an issue is to become. `reason` counts only if the edit opens or closes it."""

    title: str
    body: str
    open: bool
    reason: str = ""


class Tracker(Protocol):
    name: str  # the ledger keeps it, since issue numbers mean nothing in another tracker
    is_rate_limited: bool  # if so, writes are capped in each run, issues.max-new among them
    lists_only_changes: bool  # whether `changed_issues` leaves out what has not changed

    def was_named(self, name: str) -> bool:
        """Return whether `name` is an earlier name of this very tracker."""

    def accounts(self) -> set[str]:
        """Return the logins, in lower case, whose markers are trusted."""

    def listing(self, numbers: Collection[int], thorough: bool) -> dict[int, Issue]:
        """Return the issues with these numbers, except for deleted ones, and any others that may be the bot's.

        With `thorough`, every issue of the bot's is among them.
        """

    def get(self, number: int) -> Issue | None: ...

    def changed_issues(self, since: datetime) -> Iterator[Page[Issue]]:
        """Yield everyone's issues that have changed since then. There is always a last page."""

    def changed_comments(self, since: datetime) -> Iterator[Page[Comment]]: ...

    def merged_by(self, commit: str) -> int | None:
        """Return the pull request that brought this commit into this repository."""

    def may_write(self, login: str) -> bool: ...

    def create(self, title: str, body: str, labels: Sequence[str], assignees: Sequence[str] = ()) -> Issue: ...

    def edit(self, number: int, change: Callable[[Issue], Edit | None]) -> Issue | None:
        """`change` is given the issue as it stands at the last moment, so that nobody's words are overwritten."""

    def add_labels(self, number: int, labels: Sequence[str]) -> bool:
        """Add labels, and raise nothing if that fails. Returns False if a later run should try again."""

    def add_assignees(self, number: int, logins: Sequence[str]) -> bool:
        """Like `add_labels`."""

    def comment(self, number: int, tag: str, text: str) -> None:
        """Post a comment with `tag` as its hidden first line. If there is one with that tag already, edit it."""

    def duplicate_of(self, number: int) -> int | None:
        """Return the issue of this repository that a person marked this one as a duplicate of."""


def comment_tag(key: str) -> str:
    return f"{_TAG_START}{key} -->"


def is_tagged(comment: str) -> bool:
    return comment.startswith(_TAG_START)
