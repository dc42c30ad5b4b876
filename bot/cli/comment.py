"""`comment`: check a comment, before any GPU runner is asked for, and write the list of cases that answers it."""

import os
import re
from argparse import Namespace
from pathlib import Path

import msgspec

from bot.cli.clients import github, open_state, settings_of, write_cases
from bot.core.console import plural, say
from bot.core.errors import TriageError, UsageError
from bot.core.files import MB, read_text
from bot.process.workspace import Workshop
from bot.publish.publisher import answer
from bot.reports.templates import Templates
from bot.reports.texts import COMMENT_CHARACTERS
from bot.reports.workflow import set_outputs
from bot.select.commands import CommandError, find_command, parse_command
from bot.select.requests import Requests
from bot.sources.catalog import Catalog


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


def _read_event(path: Path | None) -> _Event:
    path = path or Path(os.environ.get("GITHUB_EVENT_PATH") or "")
    try:
        return msgspec.json.decode(read_text(path, "the event (--event or GITHUB_EVENT_PATH)", 25 * MB), type=_Event)
    except msgspec.DecodeError as error:
        raise UsageError(f"{path} is not an issue_comment event: {error}. Check the workflow's `on:`.") from error


def main(arguments: Namespace) -> int:
    settings, event = settings_of(arguments), _read_event(arguments.event)
    arguments.repo = arguments.repo or os.environ.get("GITHUB_REPOSITORY")
    if not arguments.repo:
        raise UsageError("Name the repository with --repo or GITHUB_REPOSITORY.")
    tracker, comment, user = github(arguments.repo, settings), event.comment, event.comment.user
    set_outputs(accepted=False, models=0)
    person = (
        user.type != "Bot"
        and re.fullmatch(r"[\w-]+", user.login)
        and user.login.lower() not in map(str.lower, settings.issues.bot_accounts)
    )
    found = find_command(comment.body or "")
    if event.action != "created" or event.issue.pull_request is not None or not person or not found:
        say("This is not a person's new command on an issue. Nothing to do.")
        return 0
    if not tracker.may_write(user.login):
        say(f"{user.login} has no write permission here. Nothing to do.")
        return 0
    tracker.react(comment.id, "eyes")

    def refuse(error: CommandError) -> None:
        text = Templates(settings.issues.templates).render("refused.md", error.details, COMMENT_CHARACTERS)
        answer(tracker, event.issue.number, comment.id, text)
        say(text)

    try:
        with open_state(arguments, settings) as state, Workshop(settings) as workshop:
            requests = Requests(
                state.load(), state.reproducer, Catalog(workshop), settings, event.issue.number, comment.id
            )
            cases = requests.answer(parse_command(*found))
    except CommandError as error:
        refuse(error)
        return 0
    except TriageError as error:
        refuse(CommandError("trouble", word=str(error)))
        raise
    write_cases(arguments.out, cases)
    say(f"Accepted /{found[0]}: {plural(len(cases.jobs), 'model')} to run.")
    set_outputs(accepted=True, models=len(cases.jobs))
    return 0
