"""What the ledger keeps of people's issues and comments, so that each is read only once."""

from typing import Literal, get_args

import msgspec

from bot.core.records.base import LONG_AGO, Record, Time

# How a person's issue is like a signature, the strongest first.
Likeness = Literal[
    "same",  # it is about this error and no other
    "fixed",  # likewise, and it was closed as fixed
    "closed",  # likewise, and it was closed for another reason
    "list",  # the error is one of several, or the issue tracks many things
    "comment",  # the error is in a comment
    "mention",  # the error is inside a sentence or the title
    "similar",  # a fuzzy match
    "generic",  # many defects have this message
    "title",  # the title names the missing operator
]
LIKENESSES: tuple[Likeness, ...] = get_args(Likeness)
EXACT: tuple[Likeness, ...] = ("same", "fixed", "closed")


class Quotes(Record, frozen=True):
    """The errors in a text. They are kept as lines, so that new rules can sign them again."""

    errors: tuple[str, ...] = ()  # pasted as a program printed them
    mentions: tuple[str, ...] = ()


class Close(Record, frozen=True):
    """Who closed an issue, and whether as a duplicate. It is kept because learning it takes extra requests."""

    time: Time
    by_writer: bool = False
    duplicate_of: int | None = None


class Report(Record, frozen=True):
    """The bot's comment in an adopted issue."""

    signature: str
    facts: str


class TheirIssue(msgspec.Struct, omit_defaults=True):
    number: int
    title: str = ""
    author: str = ""
    quotes: Quotes = Quotes()
    open: bool = True
    locked: bool = False
    reason: str = ""
    closed_at: Time = LONG_AGO
    close: Close | None = None
    report: Report | None = None
    is_copy: bool = False  # it holds the marker of one of the bot's issues, so its title is the bot's too
    told: bool = False  # that the bot already tracks its error


class TheirComment(Record, frozen=True):
    id: int
    issue: int
    quotes: Quotes
    author: str = ""


class Reading(msgspec.Struct, omit_defaults=True):
    """How far people's issues and comments have been read: the times from which to go on."""

    issues: Time = LONG_AGO
    comments: Time = LONG_AGO
    behind: bool = False  # the last run stopped before the end
    rules: int = 0  # the version of those that found the errors
    checked: int = 0  # the adopted issue that was last read again
