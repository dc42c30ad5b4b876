"""`comment`: check a comment, before any GPU runner is asked for, and write the list of cases that answers it."""

import os
import re
from argparse import Namespace
from pathlib import Path

import msgspec

from bot.cli.clients import github, open_state, settings_of, write_cases
from bot.cli.select import selecting
from bot.core.config import Settings
from bot.core.console import plural, say
from bot.core.errors import TriageError, UsageError
from bot.core.files import MB
from bot.core.records import CaseList
from bot.core.text import read_text
from bot.issues.protocol import Tracker
from bot.process.workspace import open_workspace
from bot.publish.replies import post_reply
from bot.reports.templates import Templates
from bot.reports.texts import COMMENT_CHARACTERS
from bot.reports.workflow import set_outputs
from bot.select.commands import cases_for
from bot.select.syntax import CommandError, Written, find_command, parse_command
from bot.sources.catalog import Catalog

_LARGEST_EVENT = 25 * MB


class _User(msgspec.Struct):
    login: str
    type: str = "User"


class _Comment(msgspec.Struct):
    id: int
    user: _User
    body: str | None = None


class _Issue(msgspec.Struct):
    number: int
    pull_request: object = None


class _Event(msgspec.Struct):
    action: str
    issue: _Issue
    comment: _Comment


def main(arguments: Namespace) -> int:
    settings = settings_of(arguments)
    event = _read_event(arguments.event)
    arguments.repo = arguments.repo or os.environ.get("GITHUB_REPOSITORY")
    if not arguments.repo:
        raise UsageError("Name the repository with --repo or GITHUB_REPOSITORY.")
    tracker = github(arguments.repo, settings)
    set_outputs(accepted=False, models=0)
    user = event.comment.user
    written = find_command(event.comment.body or "")
    is_new_on_issue = event.action == "created" and event.issue.pull_request is None
    if not (written and is_new_on_issue and _is_person(user, settings)):
        say("This is not a person's new command on an issue. Nothing to do.")
        return 0
    try:
        may_write = tracker.may_write(user.login)
    except TriageError:
        tracker.react(event.comment.id, "confused")
        raise
    if not may_write:
        say(f"{user.login} has no write permission here. Nothing to do.")
        return 0
    tracker.react(event.comment.id, "eyes")
    try:
        cases = _cases(arguments, settings, event, written)
    except CommandError as error:
        _refuse(tracker, settings, event, error)
        return 0
    except TriageError as error:
        _refuse(tracker, settings, event, CommandError("trouble", word=str(error)))
        raise
    write_cases(arguments.out, cases)
    say(f"Accepted /{written.verb}: {plural(len(cases.jobs), 'model')} to run.")
    set_outputs(accepted=True, models=len(cases.jobs))
    return 0


def _read_event(path: Path | None) -> _Event:
    path = path or Path(os.environ.get("GITHUB_EVENT_PATH") or "")
    text = read_text(path, "the event (--event or GITHUB_EVENT_PATH)", _LARGEST_EVENT)
    try:
        return msgspec.json.decode(text, type=_Event)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not an issue_comment event: {error}. Check the workflow's `on:`.") from error


def _is_person(user: _User, settings: Settings) -> bool:
    bot_accounts = {login.lower() for login in settings.issues.bot_accounts}
    is_bot = user.type == "Bot" or user.login.lower() in bot_accounts
    return not is_bot and re.fullmatch(r"[\w-]+", user.login) is not None


def _cases(arguments: Namespace, settings: Settings, event: _Event, written: Written) -> CaseList:
    with open_state(arguments, settings) as state, open_workspace(settings) as workspace:
        context = selecting(settings, Catalog(workspace), state)
        return cases_for(context, parse_command(written), issue=event.issue.number, comment=event.comment.id)


def _refuse(tracker: Tracker, settings: Settings, event: _Event, error: CommandError) -> None:
    text = Templates(settings.issues.templates).render("refused.md", error.variables, COMMENT_CHARACTERS)
    post_reply(tracker, event.issue.number, event.comment.id, text)
    say(text)
