"""The labels and assignees that an issue still lacks. Each is given once, so people's later changes win. Pure."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatchcase

from bot.core.config import Issues, Route, matches
from bot.core.name_lists import listed_in
from bot.issues.marker import Marker
from bot.issues.protocol import Issue
from bot.ledger import nature
from bot.ledger.impact import Impact
from bot.ledger.records import Signature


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
    """None, once a person has changed who is assigned."""
    given = set(marker.assignees if marker else ())
    if issue and issue.assignees != given:
        return ()
    logins = (login.lstrip("@").lower() for route in _routes(signature, settings) for login in route.assignees)
    return tuple(login for login in dict.fromkeys(logins) if login not in given)


def _classes(signature: Signature, had: Collection[str]) -> list[str]:
    """An issue that has ever had a part or a kind gets no second one."""
    classes = {"part: ": nature.part_of(signature), "kind: ": nature.kind_of(signature)}
    labels = []
    for prefix, value in classes.items():
        if value and not any(label.lower().startswith(prefix) for label in had):
            labels.append(prefix + value)
    return labels


def _routes(signature: Signature, settings: Issues) -> list[Route]:
    return [route for route in settings.routes if _applies(route, signature)]


def _applies(route: Route, signature: Signature) -> bool:
    cases = nature.cases_of(signature)
    if route.backend:
        cases = [case for case in cases if case.backend in route.backend]
    if route.model:
        is_listed = listed_in(route.model)
        cases = [case for case in cases if is_listed(case.model.name)]
    if route.operator and not _any_matches(nature.operators_of(signature), route.operator):
        return False
    return bool(cases) and (not route.file or _is_thrown_in(signature, route.file))


def _any_matches(names: Iterable[str], globs: Collection[str]) -> bool:
    return any(fnmatchcase(name.lower(), glob.lower()) for name in names for glob in globs)


def _is_thrown_in(signature: Signature, globs: Collection[str]) -> bool:
    """A glob may start at any folder of the path."""
    parts = signature.founder.site.rpartition(":")[0].split("/")
    tails = ["/".join(parts[start:]) for start in range(len(parts))]
    return any(matches(tail, glob.lstrip("./")) for tail in tails if tail for glob in globs)
