"""Answering a comment's command, once its cases have been published."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from bot.core.errors import UsageError
from bot.core.records.case_list import Request, Tie
from bot.core.records.tried import BuildOutcome
from bot.core.settings.schema import Settings
from bot.core.terms import Verb
from bot.issues.people import decisions
from bot.issues.people.decisions import People
from bot.issues.trackers.protocol import Tracker, comment_tag
from bot.ledger.identity import groups, joins
from bot.ledger.incoming import IncomingRun
from bot.ledger.records import Ledger, Signature
from bot.reports.github.fix_views import pull_request_view
from bot.reports.github.texts import COMMENT_CHARACTERS, Texts
from bot.reports.templates import Templates


@dataclass(frozen=True, kw_only=True)
class Answering:
    request: Request
    ledger: Ledger
    texts: Texts
    runs: Sequence[IncomingRun]
    outcome: str  # what `Handler.change_ledger` returned
    tried: BuildOutcome | None


@dataclass(frozen=True, kw_only=True)
class Handler:
    reply: Callable[[Answering], str]  # called when the issues are up to date
    change_ledger: Callable[[Request, People], str] = lambda request, people: ""  # called before the plan is made
    pull_reply: Callable[[Request, BuildOutcome | None, Settings], str] | None = None  # for a pull request


def post_reply(tracker: Tracker, number: int, comment: int, text: str) -> None:
    issue = tracker.get(number)
    if issue and not issue.transferred:
        tracker.comment(number, comment_tag(f"reply-{comment}"), text)


def reply_on_pull_request(
    request: Request, tried: BuildOutcome | None, settings: Settings, tracker: Tracker | None
) -> str:
    """Write the reply, and post it if there is a tracker. A pull request changes nothing else, and opens no ledger."""
    write_reply = HANDLERS[request.command].pull_reply
    if request.pull is None or write_reply is None:
        raise UsageError(f"The list of cases asks to {request.command} a pull request. Make it again.")
    text = write_reply(request, tried, settings)
    if tracker:
        tracker.comment(request.pull.number, comment_tag("pull-request"), text)
    return text


def _pull_retest_reply(request: Request, tried: BuildOutcome | None, settings: Settings) -> str:
    view = pull_request_view(request, tried)
    return Templates(settings.issues.templates).render("pull-request.md", view, COMMENT_CHARACTERS)


def _retest_reply(answering: Answering) -> str:
    return answering.texts.retest(answering.request, answering.runs)


def _asked_models(request: Request) -> list[str]:
    return list(dict.fromkeys(asked.model for asked in request.cases))


def _split(request: Request, people: People) -> str:
    if signature := people.ledger.tracked_in(request.issue):
        for model in _asked_models(request):
            joins.split(people.ledger, signature, model)
    return ""


def _split_reply(answering: Answering) -> str:
    request = answering.request
    fingerprints = {asked.fingerprint for asked in request.cases}
    homes: dict[str, list[Signature]] = {model: [] for model in _asked_models(request)}
    for signature in answering.ledger.live():
        if signature.issue != request.issue and fingerprints & signature.samples.keys() and signature.apart:
            for model in homes.keys() & {case.model for case in signature.sightings}:
                homes[model].append(signature)
    return answering.texts.split(homes)


def _asked_tie(request: Request) -> Tie:
    if request.tie is None:
        raise UsageError(f"The list of cases asks to {request.command}, and names no issue. Make it again.")
    return request.tie


def _tie(request: Request, people: People) -> str:
    return decisions.tie(people, _asked_tie(request))


def _untie(request: Request, people: People) -> str:
    return decisions.untie(people, _asked_tie(request))


def _tie_reply(answering: Answering) -> str:
    return answering.texts.tie(_asked_tie(answering.request), answering.outcome)


def _bisect_reply(answering: Answering) -> str:
    """Word a bisection's outcome. A commit that was found is read from the ledger, which adds its pull request."""
    culprits = answering.tried.culprits if answering.tried else {}
    for search in answering.request.searches:
        signature = answering.ledger.resolve(search.probe.signature)
        if signature and (culprit := culprits.get(search.probe.signature)):
            return answering.texts.bisected(signature.culprit if culprit.commit else culprit)
    return answering.texts.bisected(None)


def note_culprits(ledger: Ledger, request: Request, tried: BuildOutcome, settings: Settings, tracker: Tracker) -> None:
    """Store what the requested bisections found. A known commit stays unless another is found. Then join by commit."""
    for search in request.searches:
        signature = ledger.resolve(search.probe.signature)
        culprit = tried.culprits.get(search.probe.signature)
        if signature is None or culprit is None:
            continue
        if culprit.commit and not settings.build.repository:  # in a fork, the subject's number is not ours
            culprit = replace(culprit, pull_request=tracker.merged_by(culprit.commit))
        if culprit.commit or signature.culprit is None or signature.culprit.commit is None:
            signature.culprit = culprit
    groups.join_by_culprit(ledger, settings.issues)


HANDLERS: Mapping[Verb, Handler] = {
    "retest": Handler(reply=_retest_reply, pull_reply=_pull_retest_reply),
    "split": Handler(reply=_split_reply, change_ledger=_split),
    "tie": Handler(reply=_tie_reply, change_ledger=_tie),
    "untie": Handler(reply=_tie_reply, change_ledger=_untie),
    "bisect": Handler(reply=_bisect_reply),
}
