"""From a maintainer's command to the list of cases that answers it."""

from collections.abc import Callable, Mapping

from bot.comments.bisect import bisect
from bot.comments.retest import retest
from bot.comments.split import split
from bot.comments.syntax import Command, Work
from bot.comments.tie import tie, untie
from bot.core.records.case_list import CaseList, Request
from bot.core.terms import Verb
from bot.select.context import Context, case_list

# Each is given the command and its issue's number. bot/publish/replies.py has the table of their replies.
COMMANDS: Mapping[Verb, Callable[[Context, Command, int], Work]] = {
    "retest": retest,
    "split": split,
    "tie": tie,
    "untie": untie,
    "bisect": bisect,
}


def cases_for(context: Context, command: Command, *, issue: int, comment: int) -> CaseList:
    work = COMMANDS[command.verb](context, command, issue)
    request = Request(
        command=command.verb,
        issue=issue,
        comment=comment,
        cases=tuple(work.asked),
        dims=work.dims,
        shapes=work.shapes,
        tie=work.tie,
        searches=tuple(work.searches),
    )
    reproduced = [signature for signature in context.ledger.live() if signature.reproducer]
    return case_list(work.jobs, reproduced, request)
