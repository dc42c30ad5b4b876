"""`comment`: check a comment, before any GPU runner is asked for, and write the list of cases that answers it."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from bot.cli.shared.clients import github, settings_of, write_cases
from bot.cli.shared.flag_groups import LedgerFlags
from bot.cli.shared.ledger_access import open_context
from bot.comments.commands import CommentSite, cases_for
from bot.comments.event import CommentEvent, EventUser, read_event
from bot.comments.syntax import CommandError, find_command, parse_command
from bot.core.errors import TriageError, UsageError
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say
from bot.issues.trackers.protocol import Tracker
from bot.publish.replies import post_reply
from bot.reports.github.texts import COMMENT_CHARACTERS
from bot.reports.github.workflow import set_outputs
from bot.reports.templates import Templates


@dataclass(frozen=True, kw_only=True)
class CommentArguments(LedgerFlags):
    event: Path | None
    out: Path
    may_build: bool


def main(arguments: CommentArguments) -> int:
    settings = settings_of(arguments)
    event = read_event(arguments.event)
    arguments = replace(arguments, repo=arguments.repo or os.environ.get("GITHUB_REPOSITORY"))
    if not arguments.repo:
        raise UsageError("Name the repository with --repo or GITHUB_REPOSITORY.")
    tracker = github(arguments.repo, settings)
    set_outputs(accepted=False, builds=False, contributed=False, models=0)
    user = event.comment.user
    raw = find_command(event.comment.body or "")
    if not (raw and event.action == "created" and _is_person(user, settings)):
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
    site = CommentSite(
        issue=event.issue.number,
        comment=event.comment.id,
        is_pull_request=event.issue.pull_request is not None,
        may_build=arguments.may_build,
        find_pull=lambda number: tracker.pull_requests.as_it_was(number, event.comment.created_at),
    )
    try:
        cases = cases_for(parse_command(raw), site, settings, partial(open_context, arguments, settings))
    except CommandError as error:
        _refuse(tracker, settings, event, error)
        return 0
    except TriageError as error:
        _refuse(tracker, settings, event, CommandError("trouble", word=str(error)))
        raise
    write_cases(arguments.out, cases)
    builds = cases.request is not None and cases.request.builds
    say(f"Accepted /{raw.verb}: {'commits to build' if builds else plural(len(cases.jobs), 'model') + ' to run'}.")
    contributed = cases.request is not None and cases.request.pull is not None
    set_outputs(accepted=True, builds=builds, contributed=contributed, models=0 if builds else len(cases.jobs))
    return 0


def _is_person(user: EventUser, settings: Settings) -> bool:
    bot_accounts = {login.lower() for login in settings.issues.bot_accounts}
    is_bot = user.type == "Bot" or user.login.lower() in bot_accounts
    return not is_bot and re.fullmatch(r"[\w-]+", user.login) is not None


def _refuse(tracker: Tracker, settings: Settings, event: CommentEvent, error: CommandError) -> None:
    text = Templates(settings.issues.templates).render("refused.md", error.variables, COMMENT_CHARACTERS)
    post_reply(tracker, event.issue.number, event.comment.id, text)
    say(text)
