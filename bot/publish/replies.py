"""Answering a comment's command, once its cases have been published."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from bot.core.records import Request
from bot.core.terms import Verb
from bot.issues import marker as markers
from bot.issues.protocol import Tracker
from bot.ledger import identity
from bot.ledger.incoming import IncomingRun
from bot.ledger.records import Ledger, Signature
from bot.reports.texts import Texts


@dataclass(frozen=True, kw_only=True)
class Answering:
    request: Request
    ledger: Ledger
    texts: Texts
    runs: Sequence[IncomingRun]


@dataclass(frozen=True, kw_only=True)
class Handler:
    reply: Callable[[Answering], str]  # called when the issues are up to date
    change_ledger: Callable[[Request, Ledger], None] | None = None  # called before the plan is made


def post_reply(tracker: Tracker, number: int, comment: int, text: str) -> None:
    issue = tracker.get(number)
    if issue and not issue.transferred:
        tracker.comment(number, markers.comment_tag(f"reply-{comment}"), text)


def _retest_reply(answering: Answering) -> str:
    return answering.texts.retest(answering.request, answering.runs)


def _asked_models(request: Request) -> list[str]:
    return list(dict.fromkeys(asked.model for asked in request.cases))


def _split(request: Request, ledger: Ledger) -> None:
    if signature := ledger.tracked_in(request.issue):
        for model in _asked_models(request):
            identity.split(ledger, signature, model)


def _split_reply(answering: Answering) -> str:
    request = answering.request
    fingerprints = {asked.fingerprint for asked in request.cases}
    homes: dict[str, list[Signature]] = {model: [] for model in _asked_models(request)}
    for signature in answering.ledger.live():
        if signature.issue != request.issue and fingerprints & signature.samples.keys():
            for model in homes.keys() & {case.model for case in signature.sightings}:
                homes[model].append(signature)
    return answering.texts.split(homes)


HANDLERS: Mapping[Verb, Handler] = {
    "retest": Handler(reply=_retest_reply),
    "split": Handler(reply=_split_reply, change_ledger=_split),
}
