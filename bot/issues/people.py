"""Following what people have decided: the settings' ties, and issues that they closed as duplicates."""

from dataclasses import dataclass

from bot.core.config import Issues
from bot.core.console import warn
from bot.issues import filing
from bot.issues import marker as markers
from bot.issues.backlog import Backlog
from bot.issues.protocol import Issue, Tracker
from bot.ledger import identity
from bot.ledger.records import Ledger, Signature


@dataclass(frozen=True, kw_only=True)
class People:
    ledger: Ledger
    backlog: Backlog
    tracker: Tracker
    settings: Issues

    def follow(self) -> None:
        for name, number in sorted(filing.ties(self.ledger, self.settings).items()):
            self._follow_tie(name, number)
        for signature in list(self.ledger.live()):
            self._follow_duplicates(signature)

    def issue(self, number: int) -> Issue | None:
        issue = self.backlog.issues.get(number) or self.tracker.get(number)
        if issue and not issue.is_pull_request:
            self.backlog.issues[number] = issue
        return issue

    def _follow_tie(self, name: str, number: int) -> None:
        signature = self.ledger.resolve(name)
        issue = self.issue(number)
        if issue and signature and signature.issue == number and not signature.adopted:
            return
        if issue and not issue.transferred:
            if signature and issue.reason != "duplicate":
                signature.release()
                self._move(signature, number)
        elif name in self.settings.ties:
            warn(f"issues.ties names issue {number} for {name}, and there is no such issue. Correct the number.")
        else:
            del self.ledger.ties[name]

    def _follow_duplicates(self, signature: Signature) -> None:
        """The other issue may have been closed as a duplicate in its turn."""
        visited = set()
        while not signature.merged_into:
            issue = self.backlog.issue_of(signature)
            if issue is None or issue.number in visited or not self._may_be_duplicate(signature, issue):
                return
            visited.add(issue.number)
            signature.close_checked = issue.closed_at
            other = self.tracker.duplicate_of(issue.number)
            if other and other not in visited and self._move(signature, other):
                signature.merged_by_person = True

    def _may_be_duplicate(self, signature: Signature, issue: Issue) -> bool:
        """Asking costs a request, so a person's close with another reason is asked about only once."""
        if issue.open or issue.transferred:
            return False
        if self.backlog.closed_by_bot(issue, self.backlog.marker_of(signature, issue)):
            return False
        return issue.reason == "duplicate" or signature.close_checked != issue.closed_at

    def _move(self, signature: Signature, number: int) -> bool:
        """Track the signature in that issue. Returns whether anything changed."""
        issue = self.issue(number)
        if issue is None or number in (self.ledger.dashboard, self.ledger.checklist):
            return False
        self.backlog.issues[number] = issue
        target = self.ledger.resolve_issue(number)
        if target is signature:
            return False
        if target:
            identity.merge(signature, target)
            return True
        signature.former_issue = signature.former_issue or signature.issue
        signature.issue = number
        signature.unwritten = ""
        if markers.read(issue.body, signature.id):  # the bot was here before, and has lost what it knew
            signature.forgotten = self.settings.retire_sweeps
        return True
