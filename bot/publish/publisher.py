"""`publish` from start to end: read results, update the ledger, plan, and act."""

from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from datetime import timedelta

from bot.core.config import Settings
from bot.core.console import warn
from bot.core.records import Request, Result, now
from bot.issues import marker as markers
from bot.issues import reconcile
from bot.issues.plan import Act, Change, Plan, make_plan
from bot.issues.protocol import Issue, Tracker
from bot.ledger import identity
from bot.ledger.incoming import Seen, read_results
from bot.ledger.records import Ledger, Signature
from bot.ledger.state import State
from bot.ledger.update import Folding, prune
from bot.publish.apply import Applier
from bot.reports.texts import Writer
from bot.results.folder import Folder
from bot.signatures.fingerprint import Signer


@dataclass
class Published:
    ledger: Ledger
    plan: Plan
    done: list[tuple[Change, int | None]] = field(default_factory=list)
    regressions: int = 0  # cases of these results that used to pass


class Publisher:
    def __init__(self, settings: Settings, state: State, tracker: Tracker) -> None:
        self._settings, self._state, self._tracker, self._signer = settings, state, tracker, Signer(settings.rules)

    def publish(self, folders: Sequence[Folder], request: Request | None = None, *, dry_run: bool = False) -> Published:
        seen = {folder.run.id: read_results(folder, self._settings, self._signer) for folder in folders}
        with nullcontext() if dry_run else self._state.turn():
            self._ledger = ledger = self._state.load()
            writer = Writer(ledger, self._settings.issues, self._state)
            self._prepare_ledger()
            self._look(thorough=ledger.dashboard is None)
            reproducers = self._fold(folders, seen)
            parts = self._split(request) if request and request.command == "split" else {}
            plan = self._plan(writer)
            creates = ledger.dashboard is None or any(change.act is Act.OPEN for change in plan.changes)
            if creates and not self._thorough:  # the quick listing may miss an issue, so look again before making one
                self._look(thorough=True)
                plan = self._plan(writer)
            results = [item.result for items in seen.values() for item in items]
            published = Published(ledger, plan, regressions=_regressions(ledger, results))
            if dry_run:
                return published
            # Saved first, so that no result is lost if GitHub fails, and so that links to reproducers work.
            self._state.save(ledger, reproducers)
            try:
                applier = Applier(ledger, self._issues, self._tracker, writer, self._settings.issues)
                published.done = [(change, applier.apply(change)) for change in plan.changes]
                applier.withdraw()
                applier.dashboard(plan)
            finally:
                self._state.save(ledger, {})
            if request:
                signatures = {item.result.case: item.fingerprint for items in seen.values() for item in items}
                said = (
                    writer.split(parts)
                    if request.command == "split"
                    else writer.retest(request, results, signatures, folders)
                )
                answer(self._tracker, request.issue, request.comment, said)
        return published

    def _prepare_ledger(self) -> None:
        ledger, rules = self._ledger, identity.rules_version(self._settings.rules)
        if ledger.tracker != self._tracker.name:  # another tracker's numbers would name strangers' issues here
            for signature in ledger.signatures.values():
                signature.issue = None
            ledger.tracker, ledger.dashboard, ledger.accounts = self._tracker.name, None, []
        if ledger.rules != rules:
            identity.sign_again(ledger, list(ledger.live()), self._signer)
            ledger.rules = rules

    def _look(self, *, thorough: bool) -> None:
        ledger, settings = self._ledger, self._settings.issues
        numbers = {signature.issue for signature in ledger.live()} | {ledger.dashboard, *settings.ties.values()}
        self._issues: dict[int, Issue] = self._tracker.listing([number for number in numbers if number], thorough)
        self._thorough, self._accounts = thorough, self._tracker.accounts() | set(ledger.accounts)
        reconcile.recover(ledger, self._issues, self._accounts, settings, self._signer)
        self._follow_people()

    def _follow_people(self) -> None:
        tracker = self._tracker
        reconcile.follow_people(
            self._ledger, self._issues, self._accounts, self._settings.issues, tracker.get, tracker.duplicate_of
        )

    def _fold(self, folders: Sequence[Folder], seen: dict[str, list[Seen]]) -> dict[str, dict[str, bytes]]:
        tomorrow = now() + timedelta(days=1)
        if any(case.last.time > tomorrow for case in self._ledger.cases.values()):
            warn("The ledger holds results from the future, which override any before them. Check the runners' clocks.")
        folding = Folding(self._ledger, self._settings)
        folding.folders(folders, seen)
        folding.retire_excluded()
        prune(self._ledger)
        if self._settings.issues.ties:  # a tie may name a signature that was founded just now
            self._follow_people()
        return folding.reproducers

    def _split(self, request: Request) -> dict[str, list[Signature]]:
        signature = self._ledger.tracked_in(request.issue)
        models = dict.fromkeys(asked.model for asked in request.cases)
        for model in models:
            if signature:
                identity.split(self._ledger, signature, model)
        others = [other for other in self._ledger.live() if other is not signature]
        fingerprints = {asked.fingerprint for asked in request.cases}
        return {
            model: [
                other
                for other in others
                if fingerprints & other.samples.keys() and any(s.model.name == model for s in other.sightings.values())
            ]
            for model in models
        }

    def _plan(self, writer: Writer) -> Plan:
        most = self._settings.issues.max_new if self._tracker.limits_new_issues else None
        return make_plan(self._ledger, self._issues, self._accounts, self._settings.issues, most, writer.style)


def answer(tracker: Tracker, number: int, comment: int, text: str) -> None:
    if (issue := tracker.get(number)) and not issue.transferred:
        tracker.comment(number, markers.comment_tag(f"reply-{comment}"), text)


def _regressions(ledger: Ledger, results: Sequence[Result]) -> int:
    regressed = {
        case
        for signature in ledger.live()
        for case, item in signature.sightings.items()
        if item.regression and not item.outcome
    }
    return len(regressed.intersection(result.case for result in results if result.status == "fail")) if regressed else 0
