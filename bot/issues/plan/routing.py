"""The labels and assignees that an issue still lacks. Each is given once, so people's later changes win. Pure."""

from collections.abc import Collection

from bot.core.patterns import matches
from bot.core.settings.schema import Issues, Route
from bot.issues.markers import marker as markers
from bot.issues.markers.backlog import Backlog
from bot.issues.markers.marker import DASHBOARD, Marker
from bot.issues.trackers.protocol import Issue
from bot.ledger.queries import classify
from bot.ledger.queries.impact import Impact
from bot.ledger.records import Ledger, Signature


def new_labels(
    signature: Signature, cost: Impact, settings: Issues, issue: Issue | None, marker: Marker | None
) -> tuple[str, ...]:
    given = marker.labels if marker else ()
    labels = []
    if cost.regression:
        labels.append("regression")
    if signature.flaky:
        labels.append("flaky")
    if settings.classify:
        labels += _classes(signature, had=(*given, *(issue.labels if issue else ())))
    labels += [label for route in _routes(signature, settings) for label in route.labels]
    return tuple(label for label in dict.fromkeys(labels) if label not in given)


def new_assignees(
    signature: Signature, settings: Issues, issue: Issue | None, marker: Marker | None
) -> tuple[str, ...]:
    """List the assignees to add. There are none once a person has changed who is assigned."""
    given = set(marker.assignees if marker else ())
    if issue and issue.assignees != given:
        return ()
    logins = (login.lstrip("@").lower() for route in _routes(signature, settings) for login in route.assignees)
    return tuple(login for login in dict.fromkeys(logins) if login not in given)


def _classes(signature: Signature, had: Collection[str]) -> list[str]:
    """List the part and kind labels to add. An issue that has ever had one gets no second."""
    classes = {"part: ": classify.part_of(signature), "kind: ": classify.kind_of(signature)}
    labels = []
    for prefix, value in classes.items():
        if value and not any(label.lower().startswith(prefix) for label in had):
            labels.append(prefix + value)
    return labels


def _routes(signature: Signature, settings: Issues) -> list[Route]:
    return [route for route in settings.routes if _applies(route, signature)]


def _applies(route: Route, signature: Signature) -> bool:
    cases = classify.cases_of(signature)
    if route.backend:
        cases = [case for case in cases if case.backend in route.backend]
    if route.model:
        cases = [case for case in cases if matches(case.model.name, route.model)]
    if route.operator and not any(matches(name, route.operator) for name in classify.operators_of(signature)):
        return False
    return bool(cases) and (not route.file or _is_thrown_in(signature, route.file))


def _is_thrown_in(signature: Signature, globs: Collection[str]) -> bool:
    """Whether the file of the throw matches a glob, which may start at any folder of the path."""
    parts = signature.founder.site.rpartition(":")[0].split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    return any(matches(tail, [glob.lstrip("./") for glob in globs]) for tail in tails if tail)


def to_relabel(ledger: Ledger, backlog: Backlog, label: str) -> list[int]:
    """List the issues that lack the bot's label after that setting changed: open ones first, the dashboard last."""
    ours = [issue for issue in backlog.issues.values() if not issue.transferred and backlog.own_marker(issue)]
    if _is_unchanged(backlog.issues.get(ledger.dashboard or 0), ours, label):
        return []
    lacking = [issue for issue in ours if not _carries(issue, label)]
    lacking.sort(key=lambda issue: (issue.number == ledger.dashboard, not issue.open, issue.number))
    return [issue.number for issue in lacking]


def _is_unchanged(dashboard: Issue | None, ours: list[Issue], label: str) -> bool:
    """Whether the label is the one that the issues were given, going by the dashboard's marker or else by them."""
    marker = markers.read(dashboard.body, DASHBOARD) if dashboard else None
    if marker and marker.labels:
        return marker.labels[0].lower() == label.lower()
    if dashboard and not dashboard.transferred:
        return _carries(dashboard, label)
    return any(_carries(issue, label) for issue in ours)


def _carries(issue: Issue, label: str) -> bool:
    return label.lower() in map(str.lower, issue.labels)
