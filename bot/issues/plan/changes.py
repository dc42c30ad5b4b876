"""What a plan is made of."""

from dataclasses import dataclass
from enum import Enum
from typing import Literal

# What a signature with no issue waits for: its turn, its cause to be found, or proof that it is not rounding.
Wait = Literal["turn", "operator", "rounding"]


class Act(Enum):
    OPEN = "open"
    UPDATE = "update"
    CLOSE = "close"
    REOPEN = "reopen"
    SUPERSEDE = "close as duplicate"
    MARK = "note the join"  # in the marker of an issue that is closed already
    # These are done in people's issues.
    ADOPT = "adopt"
    REPORT = "update the comment"
    LEAVE = "leave"
    UNTIE = "untie"
    TELL = "point to its issue"


@dataclass(frozen=True, kw_only=True)
class Change:
    act: Act
    signature: str
    title: str
    issue: int | None = None
    facts: str = ""
    older: str = ""
    moved: str = ""
    identity: str = ""
    labels: tuple[str, ...] = ()  # to be added, besides the bot's own
    assignees: tuple[str, ...] = ()  # to be added
    reason: str = ""  # for closing
    why: str = ""  # an adoption's reason, in words
    others: tuple[str, ...] = ()  # the further signatures that a comment points to


@dataclass(frozen=True, kw_only=True)
class Plan:
    changes: tuple[Change, ...]
    waiting: dict[str, Wait]  # by signature
    silenced: tuple[str, ...]  # still failing, under an issue that a person closed or moved
    checklisted: frozenset[str]  # in the checklist of operator coverage, in place of an issue
    relabel: tuple[int, ...]  # the issues that are to get the bot's label, which has changed
    relabel_later: int  # how many more must wait for a later run
