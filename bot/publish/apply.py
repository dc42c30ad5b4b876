"""Carrying out a plan. A kill at any request leaves a state from which the next plan goes on."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from bot.core.records.base import digest
from bot.core.settings.schema import Issues
from bot.core.system.console import warn
from bot.issues.markers import marker as markers
from bot.issues.markers import snapshot as snapshots
from bot.issues.markers.backlog import Backlog
from bot.issues.markers.marker import CHECKLIST, DASHBOARD, Marker
from bot.issues.plan import filing
from bot.issues.plan.changes import Act, Change, Plan
from bot.issues.trackers.protocol import Edit, Issue, Tracker, comment_tag
from bot.ledger.identity import link
from bot.ledger.incoming import Intake
from bot.ledger.records import Ledger, Signature
from bot.reports.github.texts import BODY_CHARACTERS, Texts

_LEAST_ROOM = 300
_GITHUB_BODY_LIMIT = 65_536  # characters, which the bot uses up only where people's text leaves it no choice


@dataclass(frozen=True, kw_only=True)
class _Content:
    """The bot's part of an issue."""

    marker: Marker
    title: str
    render: Callable[[int], str]  # the block's text, in at most this many characters


@dataclass(frozen=True, kw_only=True)
class Applier:
    ledger: Ledger
    backlog: Backlog
    tracker: Tracker
    texts: Texts
    settings: Issues

    def apply(self, change: Change) -> int | None:
        """Carry out one change. Returns the issue's number, or None if a person has changed its state meanwhile."""
        signature = self.ledger.signatures[change.signature]
        if change.issue is None:
            marker = replace(markers.new_marker(signature.id), labels=change.labels, assignees=change.assignees)
            number = self._create(self._content(signature, marker, change), change.labels, change.assignees)
            link.attach(signature, number)
            return number
        planned = self.backlog.issues[change.issue]
        if change.act is Act.SUPERSEDE:
            return self._supersede(planned, change)
        if change.act is Act.MARK:
            return self._mark(planned, change)
        return self._change(signature, planned, change)

    def withdraw(self) -> None:
        """Take back comments whose closing or reopening was cut short, and is no longer planned."""
        for signature in self.ledger.live():
            if not signature.pending_comment_tag:
                continue
            issue = self.backlog.issue_of(signature)
            if issue and not issue.transferred and _was_cut_short(signature, self.backlog.marker_of(signature, issue)):
                self.tracker.comment(issue.number, signature.pending_comment_tag, self.texts.withdrawn())
            signature.pending_comment_tag = ""

    def relabel(self, plan: Plan) -> None:
        for number in plan.relabel:
            issue = self.tracker.get(number)
            if issue and not issue.transferred:  # a write would follow it to its new repository
                self.tracker.add_labels(number, [self.settings.label])

    def checklist(self, plan: Plan) -> None:
        """Create or update the checklist. After a lost ledger it is left alone until operator tests have run again."""
        issue = self.backlog.issues.get(self.ledger.checklist or 0)
        is_there = issue is not None and not issue.transferred
        has_entries = any(map(filing.is_about_coverage, self.ledger.live()))
        if not has_entries or not (plan.checklisted or is_there):
            return
        old = markers.read(issue.body if issue else "", CHECKLIST) or markers.new_marker(CHECKLIST)
        marker = replace(old, facts=digest(self.texts.checklist(BODY_CHARACTERS)))
        content = _Content(marker=marker, title=self.texts.checklist_title(), render=self.texts.checklist)
        if issue is None or issue.transferred:
            self.ledger.checklist = self._create(content)
        elif marker.facts != old.facts:
            self._edit(issue, content, opened=issue.open)

    def dashboard(self, plan: Plan, intake: Intake) -> None:
        issue = self.backlog.issues.get(self.ledger.dashboard or 0)
        old = markers.read(issue.body if issue else "", DASHBOARD) or markers.new_marker(DASHBOARD)
        render = partial(self.texts.dashboard, plan, self.backlog, intake)
        transferred = sorted(number for number, other in self.backlog.issues.items() if other.transferred)
        marker = replace(
            old,
            facts=digest(render(BODY_CHARACTERS), transferred, *filter(None, (self.ledger.ties, self.ledger.untied))),
            labels=old.labels if plan.relabel_later else (self.settings.label,),
            snapshot=snapshots.of_dashboard(self.ledger, transferred),
        )
        content = _Content(marker=marker, title=self.texts.dashboard_title(), render=render)
        if issue is None or issue.transferred:
            self.ledger.dashboard = self._create(content)
        elif marker.facts != old.facts or marker.labels != old.labels:
            self._edit(issue, content, opened=issue.open)

    def _content(self, signature: Signature, marker: Marker, change: Change) -> _Content:
        snapshot = snapshots.of_signature(self.ledger, signature, self.settings)
        return _Content(
            marker=replace(
                marker,
                facts=change.facts,
                older=change.older,
                moved=change.moved,
                identity=change.identity,
                closed=change.reason,
                snapshot=snapshot,
            ),
            title=self.texts.title(signature),
            render=partial(self.texts.issue, signature),
        )

    def _change(self, signature: Signature, planned: Issue, change: Change) -> int | None:
        marker = self.backlog.marker_of(signature, planned) or markers.new_marker(signature.id)
        content = self._content(signature, marker, change)
        changes_state = change.act is not Act.UPDATE
        if (changes_state or change.labels or change.assignees) and not self._is_still(planned):
            return None
        if changes_state:  # said first: the edit that follows is what tells a later run that all of it was done
            self._announce(signature, planned, change.act, marker)
        elif change.moved and change.moved != marker.moved and planned.open:
            tag = comment_tag(f"{signature.id}-moved")
            self.tracker.comment(planned.number, tag, self.texts.moved(signature))
        marker = replace(content.marker, revision=marker.revision + changes_state)
        if change.labels and self.tracker.add_labels(planned.number, change.labels):
            marker = replace(marker, labels=(*marker.labels, *change.labels))
        if change.assignees and self.tracker.add_assignees(planned.number, change.assignees):
            marker = replace(marker, assignees=(*marker.assignees, *change.assignees))
        content = _Content(marker=marker, title=content.title, render=content.render)
        number = self._edit(planned, content, opened=planned.open != changes_state)
        if number:
            signature.pending_marker = _unwritten(marker, self.backlog.issues[number])
        if changes_state:
            signature.pending_comment_tag = ""
        return number

    def _announce(self, signature: Signature, issue: Issue, act: Act, marker: Marker) -> None:
        text = self.texts.closing(signature) if act is Act.CLOSE else self.texts.reopening(signature)
        tag = _announcement_tag(signature, act, marker)
        self.tracker.comment(issue.number, tag, text)
        signature.pending_comment_tag = tag

    def _supersede(self, planned: Issue, change: Change) -> int | None:
        home = self.ledger.resolve(change.signature)
        marker = markers.read(planned.body, change.signature)
        if not marker or not home or not self._is_still(planned):
            return None
        text = self.texts.superseded(home)
        self.tracker.comment(planned.number, comment_tag(f"{change.signature}-superseded"), text)
        marker = replace(self._with_join(marker, change), closed=change.reason, revision=marker.revision + 1)
        return self._edit(planned, _Content(marker=marker, title=planned.title, render=lambda _: text), opened=False)

    def _mark(self, planned: Issue, change: Change) -> int | None:
        """Note a join in a closed issue's marker, and leave what the issue says as it is."""
        marker = markers.read(planned.body, change.signature)
        if marker is None:
            return None
        text = markers.text_of(planned.body, change.signature)
        content = _Content(marker=self._with_join(marker, change), title=planned.title, render=lambda room: text[:room])
        return self._edit(planned, content, opened=False)

    def _with_join(self, marker: Marker, change: Change) -> Marker:
        signature = self.ledger.signatures[change.signature]
        if not signature.merged_into:  # it has moved to a person's issue, and its cases are still its own
            return marker
        snapshot = snapshots.of_signature(self.ledger, signature, self.settings)
        return replace(marker, identity=change.identity, snapshot=snapshot)

    def _create(self, content: _Content, labels: tuple[str, ...] = (), assignees: tuple[str, ...] = ()) -> int:
        body = _body("", replace(content.marker, title=digest(content.title)), content.render)
        assert body
        issue = self.tracker.create(content.title, body, [self.settings.label, *labels], assignees)
        self.backlog.issues[issue.number] = issue
        self.ledger.accounts = sorted({*self.ledger.accounts, issue.author})
        return issue.number

    def _is_still(self, planned: Issue) -> bool:
        return _is_as_planned(self.tracker.get(planned.number), planned)

    def _edit(self, planned: Issue, content: _Content, *, opened: bool) -> int | None:
        after = self.tracker.edit(planned.number, partial(_edit_of, planned, content, opened))
        if after is None:
            return None
        self.backlog.issues[planned.number] = after
        took_effect = after.open == opened and not after.transferred
        return planned.number if took_effect else None


def _announcement_tag(signature: Signature, act: Act, marker: Marker) -> str:
    return comment_tag(f"{signature.id}-{act.value}-{marker.revision}")


def _was_cut_short(signature: Signature, marker: Marker | None) -> bool:
    """Whether the marker is still as it was when the signature's comment was posted."""
    if marker is None:
        return False
    return signature.pending_comment_tag in (
        _announcement_tag(signature, act, marker) for act in (Act.CLOSE, Act.REOPEN)
    )


def _unwritten(marker: Marker, issue: Issue) -> str:
    """Return the marker's block for the ledger to keep, if the issue does not hold it after the edit."""
    written = markers.read(issue.body, marker.signature)
    if written and written.facts == marker.facts and written.revision == marker.revision:
        return ""
    return markers.block(replace(marker, snapshot=""), "")


def _is_as_planned(issue: Issue | None, planned: Issue) -> bool:
    if issue is None or issue.transferred:
        return False
    return issue.open == planned.open and issue.reason == planned.reason


def _edit_of(planned: Issue, content: _Content, opened: bool, issue: Issue) -> Edit | None:
    """Make the edit for `issue` as it stands at the last moment, or return None if none is needed or safe."""
    if not _is_as_planned(issue, planned):  # a person was quicker, or our own last try did land
        return None
    marker = content.marker
    title = issue.title
    if digest(issue.title) == marker.title:  # no person has changed it
        title = content.title
        marker = replace(marker, title=digest(title))
    body = _body(issue.body, marker, content.render)
    if body is None:
        warn(f"What people wrote in issue {issue.number} leaves the bot no room. Move some of it to a comment.")
        body = issue.body
    if title == issue.title and body == issue.body and opened == issue.open:
        return None
    return Edit(title=title, body=body, open=opened, reason=marker.closed)


def _body(old: str, marker: Marker, render: Callable[[int], str]) -> str | None:
    """Put a new block into the body, if need be without its snapshot or its text. Returns None if none fits."""
    before, after = markers.around(old, marker.signature)
    bare = replace(marker, snapshot="")
    for fitted, limit in ((marker, BODY_CHARACTERS), (marker, _GITHUB_BODY_LIMIT), (bare, _GITHUB_BODY_LIMIT)):
        room = limit - len(before + markers.block(fitted, "") + after)
        if room >= _LEAST_ROOM:
            return before + markers.block(fitted, render(room)) + after
    body = before + markers.block(bare, "") + after
    return body if len(body) <= max(_GITHUB_BODY_LIMIT, len(old)) else None
