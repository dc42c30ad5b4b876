"""From a maintainer's command to the list of cases that answers it."""

from collections.abc import Callable, Mapping

from bot.core.records import CaseList, Request
from bot.core.terms import Verb
from bot.select.bisect import bisect
from bot.select.context import Context, case_list
from bot.select.retest import retest
from bot.select.split import split
from bot.select.syntax import Command
from bot.select.tie import tie, untie
from bot.select.work import Work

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
