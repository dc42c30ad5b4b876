"""The page's lists of the cases that changed, and of the standing regressions. Each line is one model."""

from collections.abc import Iterable

from bot.core.cases import CaseKey
from bot.ledger.sweeps.nights import Night
from bot.reports.accuracy import Column
from bot.reports.numbers import by_defect
from bot.reports.views import View
from bot.results.transition import Transition

_Failure = tuple[CaseKey, str, int | None]  # with its title and its issue


def changes_view(night: Night) -> View:
    changes = {kind.value: _lines(_failures(night, kind)) for kind in Transition}
    groups = by_defect(night.standing_regressions.items())
    standing = _lines((case, defect.title, defect.issue) for defect, cases in groups if defect for case in cases)
    return {"changes": changes, "standing": standing}


def _failures(night: Night, kind: Transition) -> list[_Failure]:
    """List the cases with this change by defect. Each has the title and the issue of its latest failure."""
    states = {}
    for case, change in night.changes.items():
        if change.transition is kind:
            states[case] = change.after if change.after.status == "fail" else change.before
    groups = by_defect((case, night.ledger.resolve(state.signature)) for case, state in states.items())
    return [
        (case, defect.title if defect else states[case].title, defect.issue if defect else None)
        for defect, cases in groups
        for case in cases
    ]


def _lines(failures: Iterable[_Failure]) -> list[View]:
    lines: dict[str, View] = {}
    for case, title, issue in failures:
        line = lines.setdefault(case.model, {"model": case.model, "columns": [], "defects": []})
        line["columns"].append(Column.of(case).name)
        if (title, issue) not in line["defects"]:
            line["defects"].append((title, issue))
    return list(lines.values())
