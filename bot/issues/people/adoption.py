"""Which signatures are tracked in a person's issue, in place of one of the bot's."""

from dataclasses import dataclass

from bot.core.errors import OutageError, TriageError
from bot.core.settings.schema import Issues
from bot.core.system.console import warn
from bot.issues.people.likeness import tracks_many_things
from bot.issues.people.reading import take_issue
from bot.issues.plan import filing
from bot.issues.trackers.protocol import Tracker
from bot.ledger.identity import joins, link
from bot.ledger.queries import evidence, recognition
from bot.ledger.queries.impact import impact
from bot.ledger.records import Ledger, Signature
from bot.ledger.theirs import EXACT, Close, TheirIssue

_CHECKED_A_RUN = 3  # no list says that an issue was deleted or transferred, so adopted ones are read by turns
_LONGEST_CHAIN = 5  # of issues closed as duplicates of each other


@dataclass(frozen=True, kw_only=True)
class Adoption:
    ledger: Ledger
    tracker: Tracker
    accounts: set[str]
    settings: Issues

    def settle(self) -> None:
        self._check_some()
        for signature in self.ledger.signatures.values():
            if signature.adopted:
                self._review(signature)
        if self.settings.adoption != "adopt" or self.ledger.reading.behind:
            return
        coarser = recognition.all_coarser_fingerprints(self.ledger)
        for signature in self.ledger.live():
            is_due = signature.issue is None and filing.deserves_issue(self.ledger, signature, self.settings)
            if is_due and not evidence.awaits_cause(signature, coarser, self.settings):
                self._adopt(signature, self._best_home(signature))

    def _check_some(self) -> None:
        """Read the next few adopted issues again, going on from the last run's."""
        reading = self.ledger.reading
        numbers = [signature.issue for signature in self.ledger.live() if signature.adopted and signature.issue]
        in_turn = sorted(numbers, key=lambda number: (number <= reading.checked, number))
        for number in in_turn[:_CHECKED_A_RUN]:
            self._read_again(number)
            reading.checked = number

    def _review(self, signature: Signature) -> None:
        issue = self.ledger.their_issues.get(signature.issue or 0)
        is_wanted = self.settings.adoption == "adopt" and not signature.merged_into
        if issue is None or not is_wanted or not self._is_still_about(signature, issue.number):
            link.end_adoption(signature)
        elif not issue.open and filing.unexpected(signature) and not self._close_holds(signature, issue):
            link.end_adoption(signature)
            if original := self._signature_of_original(issue):
                joins.merge(self.ledger, signature, original)
                signature.merged_by_person = True
            else:
                self._adopt(signature, self._home(signature, issue.number))

    def _close_holds(self, signature: Signature, issue: TheirIssue) -> bool:
        if not self._close_of(issue).by_writer or self._signature_of_original(issue):
            return False
        if issue.reason == "completed":
            return not evidence.fails_on_build_after(self.ledger, signature, issue.closed_at)
        return self._can_hold(signature, issue)

    def _signature_of_original(self, issue: TheirIssue) -> Signature | None:
        """The signature of the issue that a writer closed this one as a duplicate of, along the whole chain."""
        for _ in range(_LONGEST_CHAIN):
            number = None if issue.open else self._close_of(issue).duplicate_of
            if number is None:
                return None
            signature = self.ledger.resolve_issue(number)
            if signature or number not in self.ledger.their_issues:
                return signature
            issue = self.ledger.their_issues[number]
        return None

    def _is_still_about(self, signature: Signature, number: int) -> bool:
        """Whether the issue still reports this error. Its author may have replaced the log."""
        if self.ledger.reading.behind or dict(signature.related).get(number) in (*EXACT, "list", "generic"):
            return True
        closes = (issue.close for issue in self._exact_issues(signature) if not issue.open)
        return any(close and close.duplicate_of for close in closes)

    def _exact_issues(self, signature: Signature) -> list[TheirIssue]:
        numbers = [number for number, likeness in signature.related if likeness in EXACT]
        return [self.ledger.their_issues[number] for number in numbers if number in self.ledger.their_issues]

    def _adopt(self, signature: Signature, issue: TheirIssue | None) -> None:
        if issue:
            link.attach(signature, issue.number, adopted=True)

    def _best_home(self, signature: Signature) -> TheirIssue | None:
        """Choose the oldest open issue about the signature, or else follow the one that people closed last."""
        issues = self._exact_issues(signature)
        for issue in issues:
            if issue.open and (home := self._home(signature, issue.number)):
                return home
        closed = [issue for issue in issues if not issue.open]
        for issue in sorted(closed, key=lambda issue: issue.closed_at, reverse=True):
            if issue.reason == "completed":
                return None
            if home := self._home(signature, issue.number):
                return home
        return None

    def _home(self, signature: Signature, number: int) -> TheirIssue | None:
        """That issue, or the one that it was closed as a duplicate of, if the signature may be tracked there."""
        for _ in range(_LONGEST_CHAIN):
            issue = self.ledger.their_issues.get(number)
            if issue is None or not self._is_free(signature, issue):
                return None
            close = None if issue.open else self._close_of(issue)
            if close and not close.by_writer:
                return None
            if close is None or close.duplicate_of is None:
                return self._read_again(number) if self._can_hold(signature, issue) else None
            number = close.duplicate_of
        return None

    def _is_free(self, signature: Signature, issue: TheirIssue) -> bool:
        if issue.author.endswith("[bot]") or tracks_many_things(issue):
            return False
        was_untied = issue.number in self.ledger.untied.get(signature.id, ())
        return not was_untied and self.ledger.resolve_issue(issue.number) is None

    def _can_hold(self, signature: Signature, issue: TheirIssue) -> bool:
        """Whether the issue can track the signature. One closed as not planned does not silence a regression."""
        if issue.open:
            return not issue.locked
        return issue.reason == "not_planned" and not impact(signature, self.settings).regression

    def _read_again(self, number: int) -> TheirIssue | None:
        issue = self.tracker.get(number)
        if issue is None or issue.transferred:
            self.ledger.their_issues.pop(number, None)
        else:
            take_issue(self.ledger, issue, self.accounts)
        return self.ledger.their_issues.get(number)

    def _close_of(self, issue: TheirIssue) -> Close:
        """Find out how an issue was closed. Anyone may close their own, so only a writer's close is a decision."""
        if issue.close is None or issue.close.time != issue.closed_at:
            by_writer = self._was_closed_by_writer(issue.number)
            original = self.tracker.duplicate_of(issue.number) if by_writer else None
            issue.close = Close(time=issue.closed_at, by_writer=by_writer, duplicate_of=original)
        return issue.close

    def _was_closed_by_writer(self, number: int) -> bool:
        issue = self.tracker.get(number)
        if issue is None or issue.transferred or issue.closed_by.endswith("[bot]"):
            return False
        try:
            return self.tracker.may_write(issue.closed_by)
        except TriageError as error:
            if isinstance(error.__cause__, OutageError):
                raise error.__cause__ from None
            warn(f"Could not check who closed issue {number}, so its defect is filed. Check the token's permissions.")
            return False
