"""The HTML report: one file that needs nothing else. Its data is JSON, which its script shows only as text."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from bot.core.settings.schema import Settings
from bot.core.system.files import replacing, shipped
from bot.core.terms import STAGES, Stage
from bot.ledger.store.state import State
from bot.ledger.sweeps import rules
from bot.reports import views
from bot.reports.night import NightResults
from bot.reports.numbers import rates_view
from bot.reports.page.cases import CaseRows, script_safe
from bot.reports.page.changes import changes_view
from bot.reports.page.defects import defect_views
from bot.reports.trend import Point, Series, trend
from bot.reports.views import View
from bot.results.tally import Tally, tally_by
from bot.signatures.fingerprint import Signer

_PLACE_OF_DATA = "<the data>"
_NIGHTS_OF_RULES = 14
_LEFT_OUT = "This page leaves out the results of {}, as it was given none. The rates and changes still count them."
_SCRIPTS = (
    "dom",
    "address",
    "changes",
    "overview",
    "chart",
    "drawing",
    "tables",
    "forward",
    "rules",
    "details",
    "start",
)


def write_page(
    path: Path, shown: NightResults, settings: Settings, state: State, *, issues_url: str, notices: Sequence[str] = ()
) -> None:
    time = f"{shown.started:%Y-%m-%d %H:%M} UTC"
    before_data, after_data = _render(time)
    rows = CaseRows(shown, Signer(settings.rules))
    with replacing(path) as page:
        page.writelines([before_data, b'{"rows":'])
        page.writelines(rows.encoded())
        defects = defect_views(shown, rows.by_signature, settings.issues, state)
        data = {"time": time, "defects": defects, "issues": issues_url, **_overview(shown, notices), **rows.tables()}
        page.writelines([b",", script_safe(data).removeprefix(b"{"), after_data])


def _overview(shown: NightResults, notices: Sequence[str]) -> View:
    ledger = shown.ledger
    night = shown.night
    until = night.sweeps[-1].time if night.sweeps else shown.started
    return {
        "builds": sorted({build.label for build in {item.result.build for item in shown.items}}),
        "gaps": shown.gaps,
        "notices": [*notices, *shown.notices, *map(_LEFT_OUT.format, shown.left_out)],
        "baseline": night.compared_with,
        **changes_view(night),
        "rates": [*rates_view(night), *_counts_of_generated(shown)],
        "trend": [_series(series, points) for series, points in trend(ledger, until).items()],
        "stages": _stages(shown),
        "rules": [sweep._asdict() for sweep in rules.history(ledger, until=shown.started)][-_NIGHTS_OF_RULES:],
        "way_forward": views.way_forward_view(ledger) if shown.is_latest else [],
    }


def _counts_of_generated(shown: NightResults) -> list[View]:
    """Count the generated models, which have no rate, since they differ each night."""
    results = (item.result for item in shown.items if item.result.kind == "generated")
    tallies = tally_by(results, lambda result: (str(result.lane), result.variant.mode))
    about: View = {"subject": "generated models", "rate": None, "before": None, "remarks": []}
    return [
        views.counts(tally) | about | {"lane": lane, "precision": mode}
        for (lane, mode), tally in sorted(tallies.items())
    ]


def _series(series: Series, points: list[Point]) -> View:
    return {"lane": str(series.lane), "precision": series.mode, "subject": series.subject, "points": points}


def _stages(shown: NightResults) -> list[tuple[Stage, int, int, int]]:
    """Count the passes, failures and skips that ended in each stage."""
    ended: dict[Stage, Tally] = defaultdict(Tally)
    ended |= tally_by((item.result for item in shown.items if item.result.is_rated), lambda result: result.stage)
    return [
        (stage, ended[stage].passed, ended[stage].failed + ended[stage].other, ended[stage].skipped) for stage in STAGES
    ]


def _render(time: object) -> tuple[bytes, bytes]:
    """Render the page, as the part before its data and the part after."""
    script = "\n".join(_shipped_text(f"{name}.js") for name in _SCRIPTS)
    script_hash = hashlib.sha256(script.encode()).digest()
    template = jinja2.Environment(autoescape=True).from_string(_shipped_text("page.html"))
    page = template.render(
        time=time,
        style=Markup(_shipped_text("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(script_hash).decode(),
        data=Markup(_PLACE_OF_DATA),
    )
    before, after = page.encode().split(_PLACE_OF_DATA.encode())
    return before, after


def _shipped_text(name: str) -> str:
    return shipped(f"templates/report/{name}").read_text(encoding="utf-8")
