"""Carrying out a plan. A kill at any request leaves a state from which the next plan goes on."""

from collections.abc import Callable

from msgspec.structs import replace

from bot.core.config import Issues
from bot.core.console import warn
from bot.core.records import digest
from bot.issues import marker as markers
from bot.issues.marker import DASHBOARD, Marker
from bot.issues.plan import Act, Change, Plan
from bot.issues.protocol import Edit, Issue, Tracker
from bot.ledger.records import Ledger
from bot.reports.texts import BODY_CHARACTERS, Writer

_LEAST_ROOM = 300
Text = Callable[[int], str]  # renders a block in at most this many characters


def _body(old: str, marker: Marker, text: Text) -> str | None:
    before, after = markers.around(old, marker.signature)
    for fitted in (marker, replace(marker, snapshot="")):
        if (room := BODY_CHARACTERS - len(before + markers.block(fitted, "") + after)) >= _LEAST_ROOM:
            return before + markers.block(fitted, text(room)) + after
    return None


class Applier:
    def __init__(
        self, ledger: Ledger, issues: dict[int, Issue], tracker: Tracker, writer: Writer, settings: Issues
    ) -> None:
        self._ledger, self._issues, self._tracker, self._writer, self._settings = (
            ledger,
            issues,
            tracker,
            writer,
            settings,
        )

    def apply(self, change: Change) -> int | None:
        """The issue's number, or None if it has changed hands since the plan was made."""
        signature = self._ledger.signatures[change.signature]
        if change.act is Act.SUPERSEDE:
            return self._supersede(change)
        snapshot, title = markers.snapshot_of(self._ledger, signature, self._settings), self._writer.title(signature)

        def text(room: int) -> str:
            return self._writer.issue(signature, room)

        if change.issue is None:
            marker = replace(
                markers.new_marker(signature.id), facts=change.facts, labels=change.labels, snapshot=snapshot
            )
            signature.issue = self._create(marker, title, text, change.labels)
            return signature.issue
        planned = self._issues[change.issue]
        old = markers.read(planned.body, signature.id) or markers.new_marker(signature.id)
        turns, labels = change.act is not Act.UPDATE, [label for label in change.labels if label not in old.labels]
        if turns or labels:
            if not self._as_planned(self._tracker.get(planned.number), planned):
                return None
            if turns:  # said first: the edit that follows is what tells a later run that all of it was done
                said = self._writer.closing(signature) if change.act is Act.CLOSE else self._writer.reopening(signature)
                tag = markers.comment_tag(f"{signature.id}-{change.act.value}-{old.turn}")
                self._tracker.comment(planned.number, tag, said)
                signature.announced = tag
            if labels:
                self._tracker.add_labels(planned.number, labels)
        marker = replace(
            old,
            facts=change.facts,
            labels=(*old.labels, *labels),
            turn=old.turn + turns,
            closed=change.reason,
            snapshot=snapshot,
        )
        number = self._edit(planned, marker, title, text, opened=change.act is not Act.CLOSE)
        signature.announced = "" if turns else signature.announced
        return number

    def withdraw(self) -> None:
        """Take back comments whose closing or reopening was cut short, and is no longer planned."""
        for signature in [signature for signature in self._ledger.live() if signature.announced]:
            issue = self._issues.get(signature.issue or 0)
            marker = markers.read(issue.body, signature.id) if issue and not issue.transferred else None
            if issue and marker and signature.announced.endswith(f"-{marker.turn} -->"):
                self._tracker.comment(issue.number, signature.announced, self._writer.withdrawn())
            signature.announced = ""

    def _supersede(self, change: Change) -> int | None:
        planned, home = self._issues[change.issue or 0], self._ledger.resolve(change.signature)
        old = markers.read(planned.body, change.signature)
        if not old or not home or not self._as_planned(self._tracker.get(planned.number), planned):
            return None
        said = self._writer.superseded(home)
        self._tracker.comment(planned.number, markers.comment_tag(f"{change.signature}-superseded"), said)
        return self._edit(
            planned, replace(old, closed=change.reason, turn=old.turn + 1), planned.title, lambda _: said, opened=False
        )

    def dashboard(self, plan: Plan) -> None:
        def text(room: int) -> str:
            return self._writer.dashboard(plan, self._issues, room)

        facts, title = digest(text(BODY_CHARACTERS)), self._writer.dashboard_title()
        issue = self._issues.get(self._ledger.dashboard or 0)
        old = (markers.read(issue.body, DASHBOARD) if issue else None) or markers.new_marker(DASHBOARD)
        transferred = {number for number, item in self._issues.items() if item.transferred}
        marker = replace(old, facts=facts, snapshot=markers.dashboard_snapshot(self._ledger, transferred))
        if issue is None or issue.transferred:
            self._ledger.dashboard = self._create(marker, title, text, ())
        elif old.facts != facts:
            self._edit(issue, marker, title, text, opened=issue.open)

    def _create(self, marker: Marker, title: str, text: Text, labels: tuple[str, ...]) -> int:
        body = _body("", replace(marker, title=digest(title)), text)
        assert body
        issue = self._tracker.create(title, body, [self._settings.label, *labels])
        self._issues[issue.number] = issue
        self._ledger.accounts = sorted({*self._ledger.accounts, issue.author})
        return issue.number

    @staticmethod
    def _as_planned(issue: Issue | None, planned: Issue) -> bool:
        return (
            issue is not None and not issue.transferred and (issue.open, issue.reason) == (planned.open, planned.reason)
        )

    def _edit(self, planned: Issue, marker: Marker, title: str, text: Text, *, opened: bool) -> int | None:
        def change(issue: Issue) -> Edit | None:
            if not self._as_planned(issue, planned):  # a person was quicker, or our own last try did land
                return None
            ours = digest(issue.title) == marker.title
            body = _body(issue.body, replace(marker, title=digest(title)) if ours else marker, text)
            if body is None:
                warn(f"What people wrote in issue {issue.number} leaves the bot no room. Move some of it to a comment.")
            edit = Edit(title if ours else issue.title, body or issue.body, opened, marker.closed)
            return None if (edit.title, edit.body, edit.open) == (issue.title, issue.body, issue.open) else edit

        if after := self._tracker.edit(planned.number, change):
            self._issues[planned.number] = after
        return planned.number if after and after.open == opened and not after.transferred else None
