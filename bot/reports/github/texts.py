"""Every text that the bot posts, from the ledger through a template."""

import html
import re
from collections.abc import Mapping, Sequence
from functools import cached_property

from bot.core.records.base import digest
from bot.core.records.case_list import Request, Tie
from bot.core.records.tried import Culprit
from bot.core.settings.schema import Settings
from bot.issues.markers.backlog import Backlog
from bot.issues.plan.changes import Plan
from bot.issues.plan.filing import models_by_missing_operator
from bot.ledger.incoming import IncomingRun, Intake
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature
from bot.ledger.store.state import State
from bot.reports import escape
from bot.reports.github.checklist_view import checklist_view
from bot.reports.github.dashboard_view import dashboard_view
from bot.reports.github.facts import lasting_part, steadied
from bot.reports.github.fix_views import culprit_view
from bot.reports.github.issue_view import issue_view
from bot.reports.github.retest_view import retest_view
from bot.reports.templates import Templates
from bot.reports.views import View, summary, workaround_view

# GitHub refuses 65,536 characters or 262,144 bytes. This many fit both.
BODY_CHARACTERS = 60_000
COMMENT_CHARACTERS = 59_000
TITLE_CHARACTERS = 240


class Texts:
    """The texts for a ledger that has taken in all its results."""

    def __init__(self, ledger: Ledger, settings: Settings, state: State) -> None:
        self._ledger = ledger
        self._all_settings = settings
        self._settings = settings.issues
        self._state = state
        self._templates = Templates(settings.issues.templates)

    def facts(self, signature: Signature) -> str:
        """Hash what the signature's issue says, less what changes nightly. The user's templates count too."""
        view = self._view(steadied(signature, self._settings))
        return digest(lasting_part(view), self._templates.style)

    def title(self, signature: Signature) -> str:
        return self._title("title.txt", {"signature": summary(signature, self._settings)})

    def issue(self, signature: Signature, room: int) -> str:
        return self._templates.render("issue.md", self._view(signature), room)

    def closing(self, signature: Signature) -> str:
        return self.comment("closed.md", self._view(signature))

    def reopening(self, signature: Signature) -> str:
        return self.comment("reopened.md", self._view(signature))

    def moved(self, signature: Signature) -> str:
        view = self._view(signature)
        cases = [case for case in view["cases"] if case["outcome"] == "moved"]
        return self.comment("moved.md", view | {"cases": cases})

    def adopted(self, signature: Signature, room: int) -> str:
        is_gone = evidence.gone(self._ledger, signature, self._settings)
        return self._templates.render("adopted.md", self._view(signature) | {"gone": is_gone}, room)

    def left(self, home: Signature) -> str:
        return self.comment("left.md", {"signature": summary(home, self._settings)})

    def already_tracked(self, signatures: Sequence[Signature]) -> str:
        views = [
            summary(item, self._settings) | {"workaround": workaround_view(self._ledger, item)} for item in signatures
        ]
        return self.comment("tracked.md", {"signatures": views})

    def tie(self, asked: Tie, outcome: str) -> str:
        signature = self._ledger.resolve(asked.signature)
        view = summary(signature, self._settings) if signature else None
        return self.comment("tie.md", {"outcome": outcome, "issue": asked.issue, "signature": view})

    def checklist_title(self) -> str:
        return self._title("checklist-title.txt", {})

    def checklist(self, room: int) -> str:
        return self._templates.render("checklist.md", checklist_view(self._ledger, self._settings), room)

    def withdrawn(self) -> str:
        return self.comment("withdrawn.md", {})

    def superseded(self, home: Signature) -> str:
        return self.comment("superseded.md", {"signature": summary(home, self._settings)})

    def dashboard_title(self) -> str:
        return self._title("dashboard-title.txt", {})

    def dashboard(self, plan: Plan, backlog: Backlog, intake: Intake, room: int) -> str:
        view = dashboard_view(self._ledger, plan, backlog, intake, self._settings)
        return self._templates.render("dashboard.md", view, room)

    def split(self, homes: Mapping[str, Sequence[Signature]]) -> str:
        moves = []
        for model, signatures in homes.items():
            views = [summary(signature, self._settings) for signature in signatures]
            moves.append({"model": model, "signatures": views})
        return self.comment("split.md", {"moves": moves})

    def retest(self, request: Request, runs: Sequence[IncomingRun]) -> str:
        return self.comment("retest.md", retest_view(self._ledger, request, runs))

    def bisected(self, culprit: Culprit | None) -> str:
        return self.comment("bisected.md", {"culprit": culprit_view(culprit, self._all_settings)})

    @cached_property
    def _models_by_missing_operator(self) -> dict[str, set[str]]:
        return models_by_missing_operator(self._ledger)

    def _view(self, signature: Signature) -> View:
        needing = self._models_by_missing_operator.get(signature.missing_operator, set())
        view = issue_view(self._ledger, signature, self._settings, self._state, needing)
        return view | {"culprit": culprit_view(signature.culprit, self._all_settings)}

    def comment(self, name: str, variables: View) -> str:
        return self._templates.render(name, variables, COMMENT_CHARACTERS)

    def _title(self, name: str, variables: View) -> str:
        """Render a title as plain text, without Markdown's escapes."""
        markdown = self._templates.render(name, variables, BODY_CHARACTERS)
        text = html.unescape(re.sub(r"\\(.)", r"\1", markdown))
        return escape.one_line(text, TITLE_CHARACTERS) or "Untitled"
