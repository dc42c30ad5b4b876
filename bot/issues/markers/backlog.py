"""The issues as they stand, and which of them are the bot's."""

from dataclasses import dataclass

from msgspec.structs import replace

from bot.core.system.secrets import redact
from bot.issues.markers import marker as markers
from bot.issues.markers.marker import Marker
from bot.issues.trackers.protocol import Issue
from bot.ledger.identity import link
from bot.ledger.records import Ledger, Signature

# The first release closed an issue that was this full without a word of that in its marker.
_TOO_FULL_FOR_FORMAT_1 = 59_000
_OUT_OF_DATE = "out of date"  # equals no hash, so that the plan edits the issue, open or closed


@dataclass(frozen=True, kw_only=True)
class Backlog:
    issues: dict[int, Issue]  # the bot's, and those that the ledger or the settings name
    accounts: set[str]  # the bot's

    def issue_of(self, signature: Signature) -> Issue | None:
        """The issue whose body has the signature's block, or None. An adopted issue has no block."""
        return None if signature.adopted else self.issues.get(signature.issue or 0)

    def note_states(self, ledger: Ledger) -> None:
        """Note in the ledger which issues are open, for the commands that read no tracker."""
        for signature in ledger.live():
            if signature.adopted:
                theirs = ledger.their_issues.get(signature.issue or 0)
                link.note_state(signature, is_open=theirs.open if theirs else None)
            else:
                issue = self.issue_of(signature)
                link.note_state(signature, is_open=issue.open and not issue.transferred if issue else None)

    def own_issue_of(self, signature: Signature) -> int | None:
        """The oldest issue that the bot filed for it."""
        for number, issue in sorted(self.issues.items()):
            marker = self.own_marker(issue)
            if marker and marker.signature == signature.id:
                return number
        return None

    def own_marker(self, issue: Issue) -> Marker | None:
        """Read the marker of an issue that the bot filed. One that a person pasted does not count."""
        if issue.author not in self.accounts:
            return None
        return markers.read(issue.body, trusted=True)

    def marker_of(self, signature: Signature, issue: Issue) -> Marker | None:
        """The signature's marker, which the ledger holds if the issue has no room for it."""
        marker = markers.read(signature.pending_marker or issue.body, signature.id)
        text = markers.text_of(issue.body, signature.id)
        is_leaking = redact(text) != text  # an earlier release wrote it
        return replace(marker, identity=_OUT_OF_DATE) if marker and is_leaking else marker

    def closed_by_bot(self, issue: Issue, marker: Marker | None) -> bool:
        if issue.open or marker is None:
            return False
        if issue.closed_by in self.accounts and len(issue.body) >= _TOO_FULL_FOR_FORMAT_1:
            return True
        same_reason = marker.closed == (issue.reason or "completed")
        return same_reason and (not issue.closed_by or issue.closed_by in self.accounts)
