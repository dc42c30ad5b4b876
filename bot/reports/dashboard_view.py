"""The variables of the dashboard's template."""

from collections import Counter, defaultdict

from bot.core.config import Issues
from bot.issues.backlog import Backlog
from bot.issues.plan import Plan
from bot.ledger import evidence, sweeps
from bot.ledger.records import Ledger, Signature, SweepRecord
from bot.reports.views import View, ranked, rates
from bot.results.transition import judges_compiler


def dashboard_view(ledger: Ledger, plan: Plan, backlog: Backlog, settings: Issues) -> View:
    last = ledger.sweeps[-1] if ledger.sweeps else None
    signatures = {view["id"]: view for view in ranked(ledger, settings)}
    listed_apart = {*plan.silenced, *plan.waiting}
    return {
        "sweep": last and _sweep(last),
        "signatures": [view for name, view in signatures.items() if view["issue"] and name not in listed_apart],
        "waiting": [signatures[name] | {"why": why} for name, why in plan.waiting.items()],
        "silenced": [signatures[name] | _silenced(ledger.signatures[name], backlog) for name in plan.silenced],
        "troubles": _troubles(ledger, last) if last else [],
    }


def _sweep(record: SweepRecord) -> View:
    return {
        "time": f"{record.time:%Y-%m-%d %H:%M:%S} UTC",
        "url": record.url,
        "builds": record.builds,
        "rates": rates(sweeps.tallies(record)),
        "changes": Counter(record.changes).most_common(),
        "changed": [{"change": change, "case": case} for change, case in record.changed],
        "trouble": record.trouble,
        "missing_shards": sweeps.missing_shards(record),
    }


def _silenced(signature: Signature, backlog: Backlog) -> View:
    issue = backlog.issue_of(signature)
    assert issue
    new = {sighting.model.name for sighting in evidence.showing(signature) if sighting.since > issue.closed_at}
    reason = "transferred" if issue.transferred else issue.reason
    return {"reason": reason or "completed", "new": sorted(new)}


def _troubles(ledger: Ledger, last: SweepRecord) -> list[View]:
    """The skips and the failures of the last sweep that are not the compiler's, commonest first."""
    models: dict[tuple[str, str], list[str]] = defaultdict(list)
    for record in ledger.cases.values():
        state = record.last
        if state.time >= last.time and not judges_compiler(state):
            models[state.blame or "skip", state.title].append(record.model)
    commonest_first = sorted(models.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    return [
        {"blame": blame, "title": title, "cases": len(names), "model": min(names)}
        for (blame, title), names in commonest_first
    ]
