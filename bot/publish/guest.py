"""Carrying out the changes that are made in people's issues."""

from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from bot.core.settings.schema import Issues
from bot.issues.markers import marker as markers
from bot.issues.markers import snapshot as snapshots
from bot.issues.plan.changes import Act, Change
from bot.issues.trackers.protocol import Edit, Issue, Tracker
from bot.ledger.records import Ledger
from bot.ledger.theirs import Report, TheirIssue
from bot.reports.github.texts import COMMENT_CHARACTERS, Texts

GUEST_ACTS = (Act.ADOPT, Act.REPORT, Act.LEAVE, Act.UNTIE, Act.TELL)


@dataclass(frozen=True, kw_only=True)
class Guest:
    ledger: Ledger
    tracker: Tracker
    texts: Texts
    settings: Issues

    def apply(self, change: Change) -> int | None:
        """Carry out one change. Returns the issue's number, or None if the issue is no longer there."""
        assert change.issue
        if change.act is Act.UNTIE:
            self.tracker.edit(change.issue, partial(_without_block, change.signature))
            return change.issue
        current = self.tracker.get(change.issue)
        issue = self.ledger.their_issues.get(change.issue)
        if issue is None or current is None or current.transferred:  # a write would follow it to its new repository
            self.ledger.their_issues.pop(change.issue, None)
            return None
        if change.act is Act.TELL:
            self._tell(issue, change)
        elif change.act is Act.LEAVE:
            self._leave(issue, change)
        else:
            self._report(issue, change)
        return issue.number

    def _tell(self, issue: TheirIssue, change: Change) -> None:
        signatures = [self.ledger.signatures[name] for name in (change.signature, *change.others)]
        self.tracker.comment(issue.number, markers.REPORT_TAG, self.texts.already_tracked(signatures))
        issue.told = True

    def _report(self, issue: TheirIssue, change: Change) -> None:
        signature = self.ledger.signatures[change.signature]
        if change.facts:
            snapshot = snapshots.of_signature(self.ledger, signature, self.settings)
            marker = replace(markers.new_marker(signature.id), facts=change.facts, snapshot=snapshot)
            room = COMMENT_CHARACTERS - len(markers.block(marker, ""))
            text = markers.block(marker, self.texts.adopted(signature, room))
            self.tracker.comment(issue.number, markers.REPORT_TAG, text)
        issue.report = Report(signature=signature.id, facts=change.facts)

    def _leave(self, issue: TheirIssue, change: Change) -> None:
        if issue.report is None or issue.report.signature != change.signature:  # another has taken its place
            return
        if issue.report.facts:
            home = self.ledger.resolve(change.signature) or self.ledger.signatures[change.signature]
            marker = replace(markers.new_marker(change.signature), closed="left")
            self.tracker.comment(issue.number, markers.REPORT_TAG, markers.block(marker, self.texts.left(home)))
        issue.report = None
        issue.told = True


def _without_block(signature: str, issue: Issue) -> Edit | None:
    if markers.read(issue.body, signature) is None:
        return None
    before, after = markers.around(issue.body, signature)
    return Edit(title=issue.title, body=before.removesuffix("\n\n") + after, open=issue.open)
