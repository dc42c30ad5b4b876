"""Publishing what `build` found."""

from msgspec.structs import replace

from bot.core.records.case_list import Request
from bot.core.records.tried import BuildOutcome
from bot.core.settings.schema import Settings
from bot.issues.trackers.protocol import Tracker, comment_tag
from bot.ledger.records import Ledger
from bot.reports.github.fix_views import pull_request_view
from bot.reports.github.texts import COMMENT_CHARACTERS
from bot.reports.templates import Templates


def answer_pull_request(
    request: Request, tried: BuildOutcome | None, settings: Settings, tracker: Tracker | None
) -> str:
    """This is all that comes of a pull request: the ledger is not even opened. Without a tracker, nothing is posted."""
    assert request.pull
    view = pull_request_view(request, tried)
    text = Templates(settings.issues.templates).render("pull-request.md", view, COMMENT_CHARACTERS)
    if tracker:
        tracker.comment(request.pull.number, comment_tag("pull-request"), text)
    return text


def note_culprits(ledger: Ledger, request: Request, tried: BuildOutcome, settings: Settings, tracker: Tracker) -> None:
    """Only for the signatures that were asked about. A commit that is known stays, unless another is found."""
    for search in request.searches:
        signature = ledger.resolve(search.probe.signature)
        culprit = tried.culprits.get(search.probe.signature)
        if signature is None or culprit is None:
            continue
        if culprit.commit and not settings.build.repository:  # in a fork, the subject's number is not ours
            culprit = replace(culprit, pull_request=tracker.merged_by(culprit.commit))
        if culprit.commit or signature.culprit is None or signature.culprit.commit is None:
            signature.culprit = culprit
