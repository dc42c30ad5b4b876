"""The `issue_comment` event that started a workflow. No job of the run can change it."""

import os
from pathlib import Path

import msgspec

from bot.comments.syntax import CommandError, find_command, parse_command
from bot.core.errors import UsageError
from bot.core.records.base import Time, now
from bot.core.records.case_list import Request
from bot.core.system.files import MB
from bot.core.system.text import read_text

_LARGEST_EVENT = 25 * MB


class EventUser(msgspec.Struct):
    login: str
    type: str = "User"


class _EventComment(msgspec.Struct):
    id: int
    user: EventUser
    body: str | None = None
    created_at: Time = msgspec.field(default_factory=now)


class _EventIssue(msgspec.Struct):
    number: int
    pull_request: object = None


class CommentEvent(msgspec.Struct):
    action: str
    issue: _EventIssue
    comment: _EventComment


def read_event(path: Path | None) -> CommentEvent:
    path = path or Path(os.environ.get("GITHUB_EVENT_PATH") or "")
    text = read_text(path, "the event (--event or GITHUB_EVENT_PATH)", _LARGEST_EVENT)
    try:
        return msgspec.json.decode(text, type=CommentEvent)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not an issue_comment event: {error}. Check the workflow's `on:`.") from error


def refuse_forged_request(request: Request | None) -> None:
    """Refuse a request that is not the one in this run's comment, if that comment has commits built.

    What is built can replace any artifact of the run, the list of cases too.
    """
    if os.environ.get("GITHUB_EVENT_NAME") != "issue_comment":
        return
    event = read_event(None)
    raw = find_command(event.comment.body or "")
    if raw is None:
        return
    try:
        pull = parse_command(raw).pull_request
    except CommandError:
        pull = None
    if pull is None and event.issue.pull_request is not None:
        pull = event.issue.number
    if pull is None and raw.verb != "bisect":
        return
    asked = (raw.verb, event.issue.number, event.comment.id, pull)
    given = request and (request.command, request.issue, request.comment, request.pull and request.pull.number)
    if given != asked:
        raise UsageError(
            "The list of cases is not the one that this run's comment asked for, so nothing was published. "
            "The code that was built may have replaced it. Read that code, and do not use its runner again."
        )
