"""From a maintainer's command to the list of cases that answers it."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass

from msgspec.structs import replace

from bot.comments.bisect import bisect
from bot.comments.retest import retest, retest_pull_request
from bot.comments.split import split
from bot.comments.syntax import Command, CommandError, Problem, Work
from bot.comments.tie import tie, untie
from bot.core.records.case_list import CaseList, Pull, Request
from bot.core.settings.schema import Settings
from bot.core.terms import Verb
from bot.select.context import Context, case_list

ListWork = Callable[[Context, Command, int], Work]  # given the command and the number of the issue that it is in


@dataclass(frozen=True, kw_only=True)
class CommandSpec:
    on_issue: ListWork
    on_pull_request: ListWork | None = None  # None: it is refused there
    builds: bool = False  # whether it builds commits for an issue too, as it always does for a pull request


@dataclass(frozen=True, kw_only=True)
class CommentSite:
    """Where a command was written, and what the workflow that it started can do."""

    issue: int
    comment: int
    is_pull_request: bool
    may_build: bool
    find_pull: Callable[[int], Pull | Problem]  # a pull request as it was when the comment was written


# bot/publish/replies.py has the table of their replies.
COMMANDS: Mapping[Verb, CommandSpec] = {
    "retest": CommandSpec(on_issue=retest, on_pull_request=retest_pull_request),
    "split": CommandSpec(on_issue=split),
    "tie": CommandSpec(on_issue=tie),
    "untie": CommandSpec(on_issue=untie),
    "bisect": CommandSpec(on_issue=bisect, builds=True),
}


def cases_for(
    command: Command, site: CommentSite, settings: Settings, open_context: Callable[[], AbstractContextManager[Context]]
) -> CaseList:
    """List the cases that answer a command, or raise CommandError. The ledger is opened only if the command may run."""
    spec = COMMANDS[command.verb]
    is_for_pull = site.is_pull_request or command.pull_request is not None
    list_work = spec.on_pull_request if is_for_pull else spec.on_issue
    if list_work is None:
        raise CommandError("only-on-issues", word=f"/{command.verb}")
    pull = _pull_to_build(command.pull_request or site.issue, site, settings) if is_for_pull else None
    if (pull or spec.builds) and not site.may_build:
        raise CommandError("old-workflow")
    with open_context() as context:
        work = list_work(context, command, site.issue)
    request = Request(
        command=command.verb,
        issue=site.issue,
        comment=site.comment,
        cases=tuple(work.asked),
        dims=work.dims,
        shapes=work.shapes,
        tie=work.tie,
        pull=pull,
        probes=tuple(work.probes),
        searches=tuple(work.searches),
    )
    # Whatever a pull request breaks gets a reproducer, even if the ledger has one.
    reproduced = [] if pull else [signature for signature in context.ledger.live() if signature.reproducer]
    cases = case_list(work.jobs, reproduced, request)
    return replace(cases, runner_sources=work.runner_sources, unlisted=work.unlisted)


def _pull_to_build(number: int, site: CommentSite, settings: Settings) -> Pull:
    if not settings.build.pull_requests or not settings.build.command:
        raise CommandError("off", word="build.command" if settings.build.pull_requests else "build.pull-requests")
    pull = site.find_pull(number)
    if isinstance(pull, str):
        raise CommandError(pull, word=f"#{number}")
    return pull
