"""The HTML report: one file that needs nothing else. Its data is JSON, which its script shows only as text."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from bot.core.backends import BACKENDS
from bot.core.records.results import Result
from bot.core.settings.schema import Settings
from bot.core.system.files import shipped, write_atomically
from bot.core.terms import STAGES, Stage
from bot.ledger.store.state import State
from bot.ledger.sweeps import rules
from bot.reports import views
from bot.reports.night import Night
from bot.reports.page.cases import CaseRows, script_safe
from bot.reports.page.defects import defect_views
from bot.reports.trend import Point, Series, trend
from bot.reports.views import View
from bot.results.tally import Tally, subject_of, tally_by
from bot.signatures.fingerprint import Signer

_PLACE_OF_DATA = "<the data>"
_NIGHTS_OF_RULES = 14
_SCRIPTS = ("dom", "address", "overview", "chart", "drawing", "tables", "forward", "rules", "details", "start")


def write_page(
    path: Path, night: Night, settings: Settings, state: State, *, issues_url: str, notices: Sequence[str] = ()
) -> None:
    rows = CaseRows(night, Signer(settings.rules))
    points = trend(night.ledger, until=night.started)
    data = {
        "time": f"{night.started:%Y-%m-%d %H:%M} UTC",
        "builds": sorted({build.label for build in {item.result.build for item in night.items}}),
        "gaps": night.gaps,
        "notices": [*notices, *night.notices],
        "baseline": night.baseline,
        "rates": _rates(night, points),
        "trend": [_series(series, its_points) for series, its_points in points.items()],
        "stages": _stages(night),
        "rules": [sweep._asdict() for sweep in rules.history(night.ledger, until=night.started)][-_NIGHTS_OF_RULES:],
        "defects": defect_views(night, rows.by_signature, settings.issues, state),
        "way_forward": views.way_forward_view(night.ledger) if night.is_latest else [],
        "issues": issues_url,
        **rows.tables(),
    }
    before_data, after_data = _render(data["time"])
    fields = script_safe(data).removesuffix(b"}")
    write_atomically(path, before_data, fields, b',"rows":[', rows.encoded, b"]}", after_data)


def _series_of(result: Result) -> Series:
    return Series(result.lane, result.variant.mode, subject_of(result))


def _name(series: Series) -> View:
    return {"lane": str(series.lane), "precision": series.mode, "subject": series.subject}


def _rates(night: Night, points: dict[Series, list[Point]]) -> list[View]:
    """Build each series' pass rate, compared with the night before if both made a point on the trend."""
    tonight = set(map(id, night.records))
    rates = []
    tallies = tally_by((item.result for item in night.items), _series_of)
    for series in sorted(tallies, key=lambda series: (series.subject == "generated models", series)):
        tally = tallies[series]
        view = _name(series) | views.counts(tally) | {"compiles": BACKENDS[series.lane.backend].compiles_only}
        its_points = points.get(series, [])
        earlier = [point for point in its_points if point.record.time < night.since and id(point.record) not in tonight]
        has_point = any(id(point.record) in tonight and night.holds(point.record.time) for point in its_points)
        if earlier and has_point and not night.gaps:
            view |= {"before": earlier[-1].rate, "judged_before": earlier[-1].judged}
        if series.subject == "generated models":
            view["rate"] = None
        rates.append(view)
    return rates


def _series(series: Series, points: list[Point]) -> View:
    return _name(series) | {"points": [(point.record.time, point.rate) for point in points]}


def _stages(night: Night) -> list[tuple[Stage, int, int, int]]:
    """Count the passes, failures and skips that ended in each stage."""
    ended: dict[Stage, Tally] = defaultdict(Tally)
    ended |= tally_by((item.result for item in night.items if item.result.is_rated), lambda result: result.stage)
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
