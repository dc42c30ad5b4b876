"""`/retest` on a pull request: what is run on it and on its base."""

from msgspec.structs import replace

from bot.comments.retest import retest
from bot.comments.syntax import Command, CommandError
from bot.core.records.case_list import CaseList, Pull, Request
from bot.ledger.records import Ledger
from bot.select.context import Context
from bot.select.probes import with_reproducers
from bot.select.selection import select_for_runners


def cases_for_pull(context: Context, command: Command, pull: Pull, *, issue: int, comment: int) -> CaseList:
    if command.dims or command.shapes:
        raise CommandError("option", word="--dim" if command.dims else "--shape")
    probes, jobs = with_reproducers(context)
    if command.names:
        jobs += [job for job in retest(context, command, issue).jobs if job.model.kind != "reproducer"]
    no_ledger = Context(
        settings=context.settings, catalog=context.catalog, ledger=Ledger(), read_reproducer=lambda _: {}
    )
    listed = select_for_runners(no_ledger, context.settings.build.pull_request_sources)
    named = {job.model.name for job in jobs}
    jobs += [job for job in listed.jobs if job.model.name not in named]
    request = Request(command="retest", issue=issue, comment=comment, pull=pull, probes=tuple(probes))
    return replace(listed, jobs=tuple(jobs), request=request)
