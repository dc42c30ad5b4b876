"""The variables of the templates about pull requests and bisections."""

from collections import defaultdict

from bot.core.records.case_list import Probe, Request
from bot.core.records.tried import BothSides, BuildOutcome, Culprit, PullOutcome
from bot.core.settings.schema import Settings
from bot.reports.views import View

_GONE = ("passes", "further")


def pull_request_view(request: Request, tried: BuildOutcome | None) -> View:
    assert request.pull
    outcome = tried.pull if tried and tried.pull else PullOutcome()
    effects: dict[str, list[View]] = defaultdict(list)
    for probe in sorted(request.probes, key=lambda probe: (probe.issue is None, probe.issue, probe.title)):
        sides = outcome.reproducers.get(probe.signature, BothSides(base="not run", head="not run"))
        view = {"id": probe.signature, "issue": probe.issue, "title": probe.title, "further": sides.head == "further"}
        effects[_effect(probe, sides)].append(view)
    return {
        "head": request.pull.head,
        "base": outcome.base,
        "url": tried.url if tried else "",
        "trouble": outcome.trouble if tried and tried.pull else "died",
        "log": outcome.log,
        **{name: effects[name] for name in ("fixes", "leaves", "brings_back", "changes", "gone_already", "not_run")},
        "breaks": [
            {"case": item.case, "title": item.title, "node": item.node, "text": item.text, "folder": item.folder}
            for item in outcome.broken
        ],
        "mends": list(outcome.mended),
        "compared": outcome.compared,
    }


def _effect(probe: Probe, sides: BothSides) -> str:
    """Name the list that a signature belongs in, or "" for a closed one that stays gone."""
    if "not run" in (sides.base, sides.head):
        return "not_run" if probe.is_open else ""
    if sides.head == "fails":
        return "leaves" if sides.base == "fails" else "brings_back"
    if sides.base == "fails" and sides.head in _GONE:
        return "fixes"
    if sides.base != sides.head and sides.head != "passes":
        return "changes"
    if sides.head == "fails otherwise":
        return "not_run" if probe.is_open else ""
    return "gone_already" if probe.is_open else ""


def culprit_view(culprit: Culprit | None, settings: Settings) -> View | None:
    """Describe a bisection. `source_url` is set if MIGraphX is in another repository than the issues."""
    if culprit is None:
        return None
    elsewhere = settings.issues.source_url.rstrip("/") if settings.build.repository else ""
    return {
        "good": culprit.good,
        "bad": culprit.bad,
        "commit": culprit.commit or "",
        "subject": culprit.subject,
        "pull_request": culprit.pull_request,
        "source_url": elsewhere,
        "range": list(culprit.range),
        "trouble": culprit.trouble,
        "out_of_time": culprit.out_of_time,
    }
