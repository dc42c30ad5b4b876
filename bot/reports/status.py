"""The variables of the status for a manager: what has happened in the days up to the last sweep."""

from collections import defaultdict
from datetime import datetime, timedelta

from bot.core.backends import BACKENDS
from bot.core.settings.schema import Issues
from bot.ledger.queries import timeline
from bot.ledger.records import Ledger
from bot.ledger.sweeps.nights import Night, change_of
from bot.reports.numbers import night_view
from bot.reports.trend import Point, Series, trend
from bot.reports.views import View, summary
from bot.results.transition import Transition, judges_compiler

_AN_INSTANT = timedelta(microseconds=1)


def status_view(ledger: Ledger, span: timedelta, settings: Issues) -> View:
    until = timeline.last_sweep(ledger)
    since = until - span
    night = Night(ledger)
    changed = _changed_models(ledger, since)
    return {
        "since": f"{since:%Y-%m-%d}",
        "until": f"{until:%Y-%m-%d}",
        "rates": _rates(night, since, until),
        "night": night_view(night),
        "gaps": night.gaps,
        "knows_issues": ledger.dashboard is not None,
        "unlocked": changed["pass"],
        "broken": changed["fail"],
        **_issues(ledger, since, until, settings),
    }


def _rates(night: Night, since: datetime, until: datetime) -> list[View]:
    points = trend(night.ledger, until)
    rates = []
    for standing in night.standings:
        for subject, tally in sorted(standing.by_subject.items()):
            if standing.leads and tally.rate is not None:
                series = Series(standing.lane, standing.mode, subject)
                now = Point(standing.sweep.time, tally.rate)
                rates.append(_rate(series, [*points.get(series, ()), now], since))
    return rates


def _rate(series: Series, points: list[Point], since: datetime) -> View:
    """Compare a pass rate with the last one from before the period, or else with the first in it."""
    then = next((point for point in reversed(points) if point.time <= since), points[0])
    now = points[-1]
    return {
        "backend": series.lane.backend,
        "arch": series.lane.arch,
        "precision": series.mode,
        "subject": series.subject,
        "compiles_only": BACKENDS[series.lane.backend].compiles_only,
        "then": {"rate": then.rate, "date": f"{then.time:%Y-%m-%d}"},
        "now": {"rate": now.rate, "date": f"{now.time:%Y-%m-%d}"},
        "change": round(now.rate - then.rate, 1),
    }


def _issues(ledger: Ledger, since: datetime, until: datetime, settings: Issues) -> View:
    lists: dict[str, list[View]] = {"opened": [], "reopened": [], "closed": [], "ageing": []}
    still_open = 0
    by_issue = {signature.issue: signature for signature in reversed(list(ledger.live())) if signature.issue}
    for signature in by_issue.values():
        events = timeline.events_of(ledger, signature, settings)
        if not events:
            continue
        view = summary(signature, settings) | {"days": (until - events[0].time).days}
        for what in {event.what for event in (events[0], events[-1]) if event.time > since}:
            lists[what].append(view)
        if events[-1].what != "closed":
            still_open += 1
            lists["ageing"] += [view] if events[-1].time <= since else []
    for views in lists.values():
        views.sort(key=lambda view: (-view["downloads"], -view["real_models"], view["issue"]))
    lists["ageing"].sort(key=lambda view: -view["days"])
    return {**lists, "open": still_open}


def _changed_models(ledger: Ledger, since: datetime) -> dict[str, list[View]]:
    """List the real models that were fixed or that regressed in the period, by their present status."""
    places: dict[tuple[str, str], list[str]] = defaultdict(list)
    for case, record in ledger.cases.items():
        first = next(filter(judges_compiler, record.history), None)
        if first is None or ledger.kind_of(case.model) != "real":
            continue
        # A case that was first run in the period is compared with its first verdict.
        change = change_of(ledger, case, record, since=max(since, first.time) + _AN_INSTANT)
        if change and change.transition in (Transition.FIXED, Transition.REGRESSED):
            places[change.after.status, case.model].append(f"{case.variant} {case.arch}".rstrip())
    changed: dict[str, list[View]] = {"pass": [], "fail": []}
    for (status, name), cases in sorted(places.items()):
        downloads = ledger.models[name].downloads if name in ledger.models else 0
        changed[status].append({"model": name, "downloads": downloads, "cases": sorted(cases)})
    return {status: sorted(views, key=lambda view: -view["downloads"]) for status, views in changed.items()}
