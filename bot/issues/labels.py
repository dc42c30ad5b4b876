"""Which of the bot's issues still lack its label, after the settings have named another. Pure."""

from bot.issues import marker as markers
from bot.issues.backlog import Backlog
from bot.issues.marker import DASHBOARD
from bot.issues.protocol import Issue
from bot.ledger.records import Ledger


def to_relabel(ledger: Ledger, backlog: Backlog, label: str) -> list[int]:
    """Open issues first, and the dashboard last. None until it changes, so a removed label stays off."""
    ours = [issue for issue in backlog.issues.values() if not issue.transferred and backlog.own_marker(issue)]
    if _is_unchanged(backlog.issues.get(ledger.dashboard or 0), ours, label):
        return []
    lacking = [issue for issue in ours if not _carries(issue, label)]
    lacking.sort(key=lambda issue: (issue.number == ledger.dashboard, not issue.open, issue.number))
    return [issue.number for issue in lacking]


def _is_unchanged(dashboard: Issue | None, ours: list[Issue], label: str) -> bool:
    """The dashboard's marker names the label that every issue has been given. Without that, the issues must tell."""
    marker = markers.read(dashboard.body, DASHBOARD) if dashboard else None
    if marker and marker.labels:
        return marker.labels[0].lower() == label.lower()
    if dashboard and not dashboard.transferred:
        return _carries(dashboard, label)
    return any(_carries(issue, label) for issue in ours)


def _carries(issue: Issue, label: str) -> bool:
    return label.lower() in map(str.lower, issue.labels)
