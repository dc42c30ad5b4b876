"""The variables of the dashboard's template."""

from collections import defaultdict
from collections.abc import Sequence

from bot.core.settings.schema import Issues
from bot.issues.markers.backlog import Backlog
from bot.issues.plan.changes import Plan
from bot.issues.trackers.protocol import Issue
from bot.ledger.builds import lanes
from bot.ledger.incoming import Ignored, Intake
from bot.ledger.queries import evidence
from bot.ledger.records import CaseState, Ledger, Signature, SweepRecord
from bot.ledger.sweeps import sweeps
from bot.ledger.sweeps.nights import Night
from bot.reports.numbers import night_view
from bot.reports.views import View, intake_notices, older_builds, ranked, standing_view, way_forward_view
from bot.results.transition import judges_compiler


def dashboard_view(ledger: Ledger, plan: Plan, backlog: Backlog, intake: Intake, settings: Issues) -> View:
    night = Night(ledger)
    tonight = night.records
    signatures = {view["id"]: view for view in ranked(ledger, settings)}
    listed_apart = {*plan.silenced, *plan.waiting}
    return {
        "sweep": _sweep(night) if tonight else None,
        "no_results": f"{ledger.no_results:%Y-%m-%d}" if ledger.no_results else "",
        "lanes": [standing_view(ledger, standing) for standing in night.standings],
        "notices": intake_notices(intake, [Ignored.STALE]),
        "signatures": [view for name, view in signatures.items() if view["issue"] and name not in listed_apart],
        "way_forward": way_forward_view(ledger),
        "waiting": [signatures[name] | {"why": why} for name, why in plan.waiting.items()],
        "silenced": [signatures[name] | _silenced(ledger, ledger.signatures[name], backlog) for name in plan.silenced],
        "reading": ledger.reading.behind,
        "checklist": {"issue": ledger.checklist, "entries": len(plan.checklisted & signatures.keys())},
        "expected": _expected(ledger),
        "older": _only_on_older_builds(ledger),
        "troubles": _troubles(ledger, tonight, lack_witness=False),
        "unwitnessed": _troubles(ledger, tonight, lack_witness=True),
    }


def _sweep(night: Night) -> View:
    """Describe the last sweep, with the changes and trouble of the whole night, so that no lane hides another."""
    tonight = night.records
    last = tonight[-1]
    runs = [run for record in tonight for run in record.runs]
    trouble = []
    missing_shards = []
    for record in tonight:
        trouble += [run.trouble for run in record.runs if run.trouble]
        missing_shards += sweeps.missing_shards(record)
    return night_view(night) | {
        "time": f"{last.time:%Y-%m-%d %H:%M:%S} UTC",
        "url": last.url,
        "builds": sorted({label for run in last.runs for label in run.builds}),
        "rates": [standing_view(night.ledger, standing) for standing in night.standings if standing.sweep is last],
        "trouble": trouble,
        "missing_shards": missing_shards,
        "unlisted": list(dict.fromkeys(notice for run in runs for notice in run.unlisted)),
        "damaged_lines": sum(run.damaged_lines for run in runs),
    }


def _expected(ledger: Ledger) -> View:
    """Count the expected failures, and list the expected models that now pass in every case that is still run."""
    in_use = set(lanes.in_use(ledger))
    verdicts: dict[str, list[CaseState]] = defaultdict(list)
    for case, record in ledger.cases.items():
        if record.expected and record.verdict and case.lane in in_use:
            verdicts[case.model].append(record.verdict)
    passing = {model for model, states in verdicts.items() if _pass_in_full(states)}
    passed_on = {str(case.lane) for case in ledger.cases if case.model in passing and case.lane in in_use}
    return {"failing": evidence.expected_failures(ledger), "passing": sorted(passing), "lanes": sorted(passed_on)}


def _pass_in_full(states: Sequence[CaseState]) -> bool:
    return all(state.status == "pass" for state in states) and any(state.stage == "verify" for state in states)


def _silenced(ledger: Ledger, signature: Signature, backlog: Backlog) -> View:
    issue = backlog.issue_of(signature) or _as_issue(ledger, signature.issue or 0)
    new = {sighting.model.name for sighting in evidence.showing(signature) if sighting.since > issue.closed_at}
    reason = "transferred" if issue.transferred else issue.reason
    return {"reason": reason or "completed", "new": sorted(new)}


def _as_issue(ledger: Ledger, number: int) -> Issue:
    """Describe an adopted issue. One that has vanished since the plan was made counts as transferred."""
    theirs = ledger.their_issues.get(number)
    if theirs is None:
        return Issue(number, title="", body="", author="", transferred=True)
    return Issue(number, theirs.title, body="", author=theirs.author, reason=theirs.reason, closed_at=theirs.closed_at)


def _only_on_older_builds(ledger: Ledger) -> list[View]:
    views = []
    for signature in ledger.live():
        if signature.older and not evidence.showing(signature):
            about = {"id": signature.id, "title": signature.title, "issue": signature.issue}
            views += [about | view for view in older_builds(ledger, signature)]
    return sorted(views, key=lambda view: (-view["cases"], view["title"], view["version"]))


def _troubles(ledger: Ledger, tonight: Sequence[SweepRecord], *, lack_witness: bool) -> list[View]:
    """The night's skips and failures that are not the compiler's, or those that lack a witness; commonest first."""
    since = {lane: record.time for record in tonight for lane in record.lanes}
    models: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case, record in ledger.cases.items():
        state = record.last
        is_wanted = not judges_compiler(state) and state.lacks_witness == lack_witness
        if is_wanted and case.lane in since and state.time >= since[case.lane]:
            models[state.blame or "skip", state.title].append(case.model)
    commonest_first = sorted(models.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    return [
        {"blame": blame, "title": title, "cases": len(names), "model": min(names)}
        for (blame, title), names in commonest_first
    ]
