"""`/bisect`: find the commit that brought an issue's defect."""

import re

from bot.comments.syntax import Command, CommandError, Work
from bot.core.records.base import COMMIT_NAME
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature
from bot.select.context import Context
from bot.select.probes import regression_ends, search_for


def bisect(context: Context, command: Command, issue: int) -> Work:
    signature = context.ledger.resolve_issue(issue)
    if signature is None:
        raise CommandError("no-signature")
    if not context.settings.build.command:
        raise CommandError("off", word="build.command")
    if command.names:
        raise CommandError("option", word=command.names[0])
    good, bad = regression_ends(context.ledger, signature) or ("", _failing_commit(context.ledger, signature))
    good = command.good or good
    bad = command.bad or bad
    if not all(re.fullmatch(COMMIT_NAME, name) for name in (good, bad)):
        raise CommandError("no-commits")
    return Work(searches=[search_for(context, signature, good=good, bad=bad)])


def _failing_commit(ledger: Ledger, signature: Signature) -> str:
    return next((ledger.build(sighting.build).commit for sighting in evidence.showing(signature)), "")
