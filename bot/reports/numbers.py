"""A night's numbers as plain values. The page, the dashboard, the status and the console all show these."""

from collections import defaultdict
from collections.abc import Iterable

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey
from bot.ledger.records import Signature
from bot.ledger.sweeps.nights import Night
from bot.ledger.sweeps.standings import Standing
from bot.reports.views import View, counts, short_name
from bot.results.transition import Transition

_WORST_FIRST = (
    Transition.REGRESSED,
    Transition.FIXED,
    Transition.FAILS_DIFFERENTLY,
    Transition.CHANGED_FAILS,
    Transition.CHANGED_PASSES,
)
_MOST_NAMED = 30  # cases of each kind of change, and of each defect


def rates_view(night: Night) -> list[View]:
    """Build a row for each lane, precision and subject. `before` is given if the night has changed it for certain."""
    rows = []
    for standing in night.standings:
        before = night.before(standing)
        about = {"lane": str(standing.lane), "precision": standing.mode, "remarks": _remarks(night, standing)}
        for subject, tally in sorted(standing.by_subject.items()):
            if tally.total:
                earlier = counts(before[subject]) if subject in before else None
                rows.append(about | {"subject": subject, **counts(tally), "before": earlier})
    return rows


def _remarks(night: Night, standing: Standing) -> list[str]:
    """Say how a rate falls short of a whole run on the newest build."""
    builds = {night.ledger.build(key) for key in standing.builds if key}
    remarks = []
    if standing.stopped_after:
        remarks.append(f"only as far as {standing.stopped_after}")
    elif BACKENDS[standing.lane.backend].compiles_only:
        remarks.append("only compiled")
    if any(build.kernels_skipped for build in builds):
        remarks.append("with kernels skipped")
    if standing.behind:
        remarks.append(f"on the older {', '.join(sorted(map(short_name, builds))) or 'build'}")
    return remarks


def night_view(night: Night) -> View:
    """Count the night's changes, with the regressions first and grouped by their defect."""
    ledger = night.ledger
    cases = {kind: [case for case, item in night.changes.items() if item.transition is kind] for kind in _WORST_FIRST}
    regressed = [(case, ledger.resolve(night.changes[case].after.signature)) for case in cases[Transition.REGRESSED]]
    cases[Transition.REGRESSED] = [case for _, group in by_defect(regressed) for case in group]
    standing = night.standing_regressions
    return {
        "compared_with": f"{night.compared_with:%Y-%m-%d %H:%M} UTC" if night.compared_with else "",
        "regressed": len(cases[Transition.REGRESSED]),
        "fixed": len(cases[Transition.FIXED]),
        "changes": [(kind.value, len(its)) for kind, its in cases.items() if its],
        "changed": [{"change": kind.value, "case": str(case)} for kind in cases for case in cases[kind][:_MOST_NAMED]],
        "regressed_by_defect": _defect_views(regressed),
        "standing": len(standing),
        "standing_by_defect": _defect_views(standing.items()),
    }


def by_defect(cases: Iterable[tuple[CaseKey, Signature | None]]) -> list[tuple[Signature | None, list[CaseKey]]]:
    """Group cases by their defect. The defect with the most cases comes first."""
    defects: dict[str, Signature | None] = {}
    groups: dict[str, list[CaseKey]] = defaultdict(list)
    for case, signature in cases:
        name = signature.id if signature else ""
        defects[name] = signature
        groups[name].append(case)
    largest_first = sorted(groups, key=lambda name: -len(groups[name]))
    return [(defects[name], groups[name]) for name in largest_first]


def _defect_views(cases: Iterable[tuple[CaseKey, Signature | None]]) -> list[View]:
    return [
        {
            "id": signature.id if signature else "",
            "title": signature.title if signature else "A failure with no signature",
            "issue": signature.issue if signature else None,
            "count": len(group),
            "cases": list(map(str, group[:_MOST_NAMED])),
        }
        for signature, group in by_defect(cases)
    ]
