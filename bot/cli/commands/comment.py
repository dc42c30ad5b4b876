"""`comment`: check a comment, before any GPU runner is asked for, and write the list of cases that answers it."""

import os
import re
from argparse import Namespace
from pathlib import Path

import msgspec

from bot.cli.commands.select import selecting
from bot.cli.shared.clients import github, open_state, settings_of, write_cases
from bot.comments.commands import cases_for
from bot.comments.pull_request import cases_for_pull
from bot.comments.syntax import Command, CommandError, RawCommand, find_command, parse_command
from bot.core.errors import TriageError, UsageError
from bot.core.records.base import Time, now
from bot.core.records.case_list import CaseList, Pull
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say
from bot.core.system.files import MB
from bot.core.system.text import read_text
from bot.issues.trackers.github.tracker import GitHubTracker
from bot.issues.trackers.protocol import Tracker
from bot.process.workspace import open_workspace
from bot.publish.replies import post_reply
from bot.reports.github.texts import COMMENT_CHARACTERS
from bot.reports.github.workflow import set_outputs
from bot.reports.templates import Templates
from bot.sources.catalog import Catalog

_LARGEST_EVENT = 25 * MB


class _User(msgspec.Struct):
    login: str
    type: str = "User"


class _Comment(msgspec.Struct):
    id: int
    user: _User
    body: str | None = None
    created_at: Time = msgspec.field(default_factory=now)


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
    set_outputs(accepted=False, builds=False, models=0)
    user = event.comment.user
    written = find_command(event.comment.body or "")
    if not (written and event.action == "created" and _is_person(user, settings)):
        say("This is not a person's new command. Nothing to do.")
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
        cases = _cases(arguments, settings, tracker, event, written)
    except CommandError as error:
        _refuse(tracker, settings, event, error)
        return 0
    except TriageError as error:
        _refuse(tracker, settings, event, CommandError("trouble", word=str(error)))
        raise
    write_cases(arguments.out, cases)
    builds = cases.request is not None and cases.request.builds
    say(f"Accepted /{written.verb}: {'commits to build' if builds else plural(len(cases.jobs), 'model') + ' to run'}.")
    set_outputs(accepted=True, builds=builds, models=0 if builds else len(cases.jobs))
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


def _cases(
    arguments: Namespace, settings: Settings, tracker: GitHubTracker, event: _Event, written: RawCommand
) -> CaseList:
    command = parse_command(written)
    pull = _asked_pull_request(settings, tracker, event, command)
    if (pull or command.verb == "bisect") and not arguments.may_build:
        raise CommandError("old-workflow")
    with open_state(arguments, settings) as state, open_workspace(settings) as workspace:
        context = selecting(settings, Catalog(workspace), state)
        if pull:
            return cases_for_pull(context, command, pull, issue=event.issue.number, comment=event.comment.id)
        return cases_for(context, command, issue=event.issue.number, comment=event.comment.id)


def _asked_pull_request(settings: Settings, tracker: GitHubTracker, event: _Event, command: Command) -> Pull | None:
    is_on_pull_request = event.issue.pull_request is not None
    if is_on_pull_request and command.verb != "retest":
        raise CommandError("only-on-issues", word=f"/{command.verb}")
    if not is_on_pull_request and command.pull_request is None:
        return None
    if not settings.build.pull_requests or not settings.build.command:
        raise CommandError("off", word="build.command" if settings.build.pull_requests else "build.pull-requests")
    number = command.pull_request or event.issue.number
    pull = tracker.pull_requests.as_it_was(number, event.comment.created_at)
    if isinstance(pull, str):
        raise CommandError(pull, word=f"#{number}")
    return pull


def _refuse(tracker: Tracker, settings: Settings, event: _Event, error: CommandError) -> None:
    text = Templates(settings.issues.templates).render("refused.md", error.variables, COMMENT_CHARACTERS)
    post_reply(tracker, event.issue.number, event.comment.id, text)
    say(text)
