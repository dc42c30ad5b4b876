"""`publish` from start to end: read results, update the ledger, plan, and act."""

from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass

from bot.core.errors import OutageError, TriageError, UsageError
from bot.core.records.base import now
from bot.core.records.case_list import Request
from bot.core.records.tried import BuildOutcome
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, warn
from bot.issues.markers.backlog import Backlog
from bot.issues.markers.marker import Marker
from bot.issues.markers.recovery import recover
from bot.issues.people import likeness, reading
from bot.issues.people.adoption import Adoption
from bot.issues.people.decisions import People
from bot.issues.plan import filing
from bot.issues.plan.changes import Act, Change, Plan
from bot.issues.plan.plan import make_plan
from bot.issues.switching import switch_to
from bot.issues.trackers.protocol import Tracker
from bot.ledger.incoming import IncomingRun, Intake, read_runs
from bot.ledger.intake.update import update
from bot.ledger.queries import timeline
from bot.ledger.records import Ledger
from bot.ledger.store.state import State, load_ledger
from bot.ledger.sweeps.nights import standing_regressions
from bot.ledger.sweeps.sweeps import counted_runs
from bot.publish.apply import Applier
from bot.publish.guest import GUEST_ACTS, Guest
from bot.publish.replies import HANDLERS, Answering, note_culprits, post_reply
from bot.reports.github.texts import Texts
from bot.reports.templates import Templates
from bot.results.folder import Folder
from bot.signatures.fingerprint import Signer

_MOST_FAILED_CHANGES = 3  # past this many, GitHub itself is failing
Done = list[tuple[Change, int | None]]  # each change with its issue's number, which a new one lacks in a dry run


@dataclass(frozen=True, kw_only=True)
class Published:
    ledger: Ledger
    plan: Plan
    done: Done
    intake: Intake
    runs: list[IncomingRun]
    state: State
    folders: list[Folder]  # less those that a later run of their shard has replaced
    regressions: int  # the standing regressions that fail in these results


class Publisher:
    def __init__(self, settings: Settings, state: State, tracker: Tracker) -> None:
        self._settings = settings
        self._state = state
        self._tracker = tracker
        self._signer = Signer(settings.rules)

    def publish(
        self,
        folders: Sequence[Folder],
        request: Request | None = None,
        *,
        tried: BuildOutcome | None = None,
        dry_run: bool = False,
    ) -> Published:
        runs = read_runs(folders, self._settings, self._signer)
        with nullcontext() if dry_run else self._state.lock():
            ledger = load_ledger(self._state, self._settings)
            Templates(self._settings.issues.templates)  # refuses broken ones before anything is read
            switch_to(ledger, self._tracker)
            thorough = ledger.dashboard is None
            backlog = self._read_backlog(ledger, thorough=thorough, with_theirs=True)
            intake = update(ledger, runs, self._settings, self._signer)
            if not runs and request is None:
                ledger.no_results = now()
            if request and tried:
                note_culprits(ledger, request, tried, self._settings, self._tracker)
            people = self._people(ledger, backlog)
            if filing.ties(ledger, self._settings.issues):  # a tie may name a signature that was created just now
                people.follow()
            outcome = HANDLERS[request.command].change_ledger(request, people) if request else ""
            self._adopt(ledger, backlog)
            plan, texts = self._plan(ledger, backlog)
            if _needs_every_issue(ledger, plan) and not thorough:
                backlog = self._read_backlog(ledger, thorough=True)
                plan, texts = self._plan(ledger, backlog)
            if dry_run:
                done: Done = [(change, change.issue) for change in plan.changes]
            else:
                done = self._carry_out(plan, ledger, backlog, texts, intake)
            if request and request.comment and not dry_run:
                answering = Answering(
                    request=request, ledger=ledger, texts=texts, runs=runs, outcome=outcome, tried=tried
                )
                post_reply(self._tracker, request.issue, request.comment, HANDLERS[request.command].reply(answering))
        return Published(
            ledger=ledger,
            plan=plan,
            done=done,
            intake=intake,
            runs=runs,
            state=self._state,
            folders=[run.folder for run in counted_runs(ledger, runs)],
            regressions=_regressions(ledger, runs),
        )

    def _read_backlog(self, ledger: Ledger, *, thorough: bool, with_theirs: bool = False) -> Backlog:
        """Read the issues, and bring the ledger in line with them."""
        named = {signature.issue for signature in ledger.live() if not signature.adopted}
        named |= {ledger.dashboard, ledger.checklist, *filing.ties(ledger, self._settings.issues).values()}
        issues = self._tracker.listing([number for number in named if number], thorough)
        backlog = Backlog(issues=issues, accounts=self._tracker.accounts() | set(ledger.accounts))
        reports = self._read_theirs(ledger, backlog) if with_theirs else {}
        recover(ledger, backlog, reports, self._settings.issues, self._signer)
        self._people(ledger, backlog).follow()
        return backlog

    def _read_theirs(self, ledger: Ledger, backlog: Backlog) -> dict[int, Marker]:
        if self._settings.issues.adoption == "off":
            reading.stop(ledger)
            return {}
        return reading.read_changes(ledger, self._tracker, backlog.accounts)

    def _people(self, ledger: Ledger, backlog: Backlog) -> People:
        return People(ledger=ledger, backlog=backlog, tracker=self._tracker, settings=self._settings.issues)

    def _adopt(self, ledger: Ledger, backlog: Backlog) -> None:
        settings = self._settings.issues
        likeness.relate(ledger, self._signer)
        try:
            Adoption(ledger=ledger, tracker=self._tracker, accounts=backlog.accounts, settings=settings).settle()
        except OutageError as error:
            warn(f"It is not known which defects people have filed, so no new issue is filed. {error}")
            ledger.reading.behind = True

    def _plan(self, ledger: Ledger, backlog: Backlog) -> tuple[Plan, Texts]:
        texts = Texts(ledger, self._settings, self._state)
        settings = self._settings.issues
        most_new = settings.max_new if self._tracker.is_rate_limited else None
        return make_plan(ledger, backlog, settings, most_new=most_new, facts=texts.facts), texts

    def _carry_out(self, plan: Plan, ledger: Ledger, backlog: Backlog, texts: Texts, intake: Intake) -> Done:
        # Saved first, so that no result is lost if GitHub fails, and so that links to reproducers work.
        self._state.save(ledger, intake.reproducers)
        applier = Applier(
            ledger=ledger,
            backlog=backlog,
            tracker=self._tracker,
            texts=texts,
            settings=self._settings.issues,
        )
        guest = Guest(ledger=ledger, tracker=self._tracker, texts=texts, settings=self._settings.issues)
        done: Done = []
        failures: list[TriageError] = []
        try:
            for change in plan.changes:
                apply = guest.apply if change.act in GUEST_ACTS else applier.apply
                try:
                    number = apply(change)
                except UsageError:  # a bad template or setting concerns every issue
                    raise
                except TriageError as error:  # it may concern only this issue
                    failures.append(error)
                    if len(failures) == _MOST_FAILED_CHANGES:
                        raise
                    continue
                if number:
                    done.append((change, number))
            applier.withdraw()
            applier.relabel(plan)
            applier.checklist(plan)
            applier.dashboard(plan, intake)
            if self._tracker.lists_only_changes and (done or plan.relabel) and not ledger.reading.behind:
                self._read_theirs(ledger, backlog)  # past the bot's own writes, so that the next quiet night is cheap
        finally:
            opened = {change.signature for change, _ in done if change.act in (Act.OPEN, Act.ADOPT)}
            backlog.note_states(ledger)
            timeline.note(ledger, self._settings.issues, opened=opened)
            self._state.save(ledger, {})
        if failures:
            warn(f"{plural(len(failures), 'change')} failed, and the others were made. The next run tries again.")
            raise failures[0]
        return done


def _needs_every_issue(ledger: Ledger, plan: Plan) -> bool:
    """Whether to list all issues first. The quick listing goes by label, and may miss one that the plan concerns."""
    creates_one = ledger.dashboard is None or any(change.act is Act.OPEN for change in plan.changes)
    creates_checklist = bool(plan.checklisted) and ledger.checklist is None
    return creates_one or creates_checklist or bool(plan.relabel)


def _regressions(ledger: Ledger, runs: Iterable[IncomingRun]) -> int:
    failed = (item.result.case for run in runs for item in run.items if item.result.status == "fail")
    return len(standing_regressions(ledger).keys() & failed)
