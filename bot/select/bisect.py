"""Choosing the regressions that are bisected without a command."""

import re

from bot.core.errors import UsageError
from bot.core.records.base import COMMIT_NAME
from bot.core.records.case_list import BisectRequest
from bot.ledger.queries.impact import worst_first
from bot.ledger.records import Ledger, Signature
from bot.select.context import Context
from bot.select.probes import search_for

_MOST_UNASKED = 10


def unasked_searches(context: Context) -> list[BisectRequest]:
    """List a bisection for each regression that has an issue and is not bisected to an end, the worst first."""
    settings = context.settings
    if not settings.build.command:
        raise UsageError("build.bisect-regressions needs build.command. Set that too.")
    searches = []
    for signature, _ in worst_first(context.ledger.live(), settings.issues):
        ends = regression_ends(context.ledger, signature)
        if signature.issue and ends and not _is_settled(signature, ends):
            good, bad = ends
            searches.append(search_for(context, signature, good=good, bad=bad))
    return searches[:_MOST_UNASKED]


def _is_settled(signature: Signature, ends: tuple[str, str]) -> bool:
    culprit = signature.culprit
    if culprit is None or culprit.out_of_time:
        return False
    return culprit.commit is not None or (culprit.good, culprit.bad) == ends


def regression_ends(ledger: Ledger, signature: Signature) -> tuple[str, str] | None:
    """The last good commit and the first bad one that a sweep has run."""
    for _, sighting in sorted(signature.sightings.items()):
        if sighting.is_failing and sighting.regression and not sighting.expected:
            good, bad = (ledger.build(key).commit for key in sighting.regression)
            if good != bad and re.fullmatch(COMMIT_NAME, good) and re.fullmatch(COMMIT_NAME, bad):
                return good, bad
    return None
