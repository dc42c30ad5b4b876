"""Following what people have decided: their ties, and issues that they closed as duplicates or reopened."""

from dataclasses import dataclass
from typing import Literal

from bot.core.errors import OutageError
from bot.core.records.case_list import Tie
from bot.core.settings.schema import Issues
from bot.core.system.console import warn
from bot.issues.markers import marker as markers
from bot.issues.markers.backlog import Backlog
from bot.issues.plan import filing
from bot.issues.trackers.protocol import Issue, Tracker
from bot.ledger.identity import joins, link
from bot.ledger.records import Ledger, Signature

# Each picks its words in templates/tie.md.j2.
TieOutcome = Literal["tied", "joined", "untied", "no-issue", "unfit", "taken"]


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
        for signature in self.ledger.signatures.values():
            if signature.merged_into and self._was_reopened(signature):
                joins.undo(self.ledger, signature)
        self.backlog.note_states(self.ledger)

    def issue(self, number: int) -> Issue | None:
        issue = self.backlog.issues.get(number) or self.tracker.get(number)
        if issue and not issue.is_pull_request:
            self.backlog.issues[number] = issue
        return issue

    def _was_reopened(self, joined: Signature) -> bool:
        """Whether a person has reopened the issue that a join closed, which says that the two are not one."""
        issue = self.backlog.issue_of(joined)
        marker = self.backlog.own_marker(issue) if issue and issue.open else None
        is_tied = joined.id in filing.ties(self.ledger, self.settings)
        was_closed_as_joined = marker is not None and marker.closed == "not_planned"
        return was_closed_as_joined and not is_tied and joins.can_undo(joined)

    def _follow_tie(self, name: str, number: int) -> None:
        signature = self.ledger.resolve(name)
        issue = self.issue(number)
        if issue and signature and signature.issue == number and not signature.adopted:
            return
        if issue and not issue.transferred:
            if signature and issue.reason != "duplicate":
                link.end_adoption(signature)
                self._move(signature, number)
        elif name in self.settings.ties:
            warn(f"issues.ties names issue {number} for {name}, and there is no such issue. Correct the number.")
        else:
            del self.ledger.ties[name]

    def _follow_duplicates(self, signature: Signature) -> None:
        """Move the signature to the issue that its own was closed as a duplicate of, along the whole chain."""
        visited = set()
        while not signature.merged_into:
            issue = self.backlog.issue_of(signature)
            if issue is None or issue.number in visited or not self._may_be_duplicate(signature, issue):
                return
            visited.add(issue.number)
            try:
                other = self.tracker.duplicate_of(issue.number)
            except OutageError as error:
                warn(f"A later run will find out whether issue {issue.number} was closed as a duplicate. {error}")
                return
            signature.close_checked = issue.closed_at
            if other and other not in visited and self._move(signature, other):
                signature.merged_by_person = True

    def _may_be_duplicate(self, signature: Signature, issue: Issue) -> bool:
        """Whether to ask what the issue duplicates. That costs a request, so other closes are checked once."""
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
            joins.merge(self.ledger, signature, target)
            return True
        link.move(signature, number)
        if markers.read(issue.body, signature.id):  # the bot was here before, and has lost what it knew
            signature.sweeps_to_wait = self.settings.retire_sweeps
        return True


def tie(people: People, asked: Tie) -> TieOutcome:
    ledger = people.ledger
    signature = ledger.resolve(asked.signature)
    issue = people.issue(asked.issue)
    if signature is None or issue is None or issue.transferred or issue.is_pull_request:
        return "no-issue"
    if issue.reason == "duplicate" or issue.number in (ledger.dashboard, ledger.checklist):
        return "unfit"
    other = ledger.resolve_issue(issue.number)
    joins = other is not None and other is not signature
    if joins and not people.backlog.own_marker(issue):  # `/untie` could not part the two again
        return "taken"
    if earlier := ledger.ties.get(signature.id):
        _bar(ledger, signature, earlier)
    barred = [number for number in ledger.untied.pop(signature.id, ()) if number != issue.number]
    if barred:
        ledger.untied[signature.id] = barred
    ledger.ties[signature.id] = issue.number
    people.follow()
    return "joined" if joins else "tied"


def untie(people: People, asked: Tie) -> TieOutcome:
    """Take the signature out of an issue. It goes back to its own, or gets one."""
    ledger = people.ledger
    signature = ledger.resolve(asked.signature)
    if signature is None:
        return "no-issue"
    ledger.ties.pop(signature.id, None)
    _bar(ledger, signature, asked.issue)
    if signature.issue == asked.issue:
        link.attach(signature, people.backlog.own_issue_of(signature))
    return "untied"


def _bar(ledger: Ledger, signature: Signature, number: int) -> None:
    ledger.untied[signature.id] = sorted({*ledger.untied.get(signature.id, ()), number})
