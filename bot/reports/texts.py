"""Every text that the bot posts, from the ledger through a template."""

import html
import re
from collections.abc import Mapping, Sequence

from bot.core.config import Issues
from bot.core.names import REPRODUCER
from bot.core.records import Asked, Request, Result
from bot.issues.plan import Plan
from bot.issues.protocol import Issue
from bot.ledger import evidence, identity
from bot.ledger.records import Ledger, Signature
from bot.ledger.state import State
from bot.reports import escape, views
from bot.reports.templates import Templates
from bot.reports.views import View
from bot.results.folder import Folder
from bot.signatures.fingerprint import Fingerprint

# GitHub refuses 65,536 characters or 262,144 bytes. This many fit both.
BODY_CHARACTERS, COMMENT_CHARACTERS, TITLE_CHARACTERS = 60_000, 59_000, 240


class Writer:
    def __init__(self, ledger: Ledger, settings: Issues, state: State) -> None:
        self._ledger, self._settings, self._state = ledger, settings, state
        self._templates = Templates(settings.templates)
        self.style = self._templates.style

    def _view(self, signature: Signature) -> View:
        return views.issue(self._ledger, signature, self._settings, self._state)

    def _title(self, name: str, variables: View) -> str:
        """A title is plain text, so Markdown's escapes come off again."""
        text = html.unescape(re.sub(r"\\(.)", r"\1", self._templates.render(name, variables, BODY_CHARACTERS)))
        return escape.one_line(text, TITLE_CHARACTERS) or "Untitled"

    def title(self, signature: Signature) -> str:
        return self._title("title.txt", {"signature": views.summary(signature, self._settings)})

    def dashboard_title(self) -> str:
        return self._title("dashboard-title.txt", {})

    def issue(self, signature: Signature, room: int) -> str:
        return self._templates.render("issue.md", self._view(signature), room)

    def closing(self, signature: Signature) -> str:
        return self._templates.render("closed.md", self._view(signature), COMMENT_CHARACTERS)

    def reopening(self, signature: Signature) -> str:
        return self._templates.render("reopened.md", self._view(signature), COMMENT_CHARACTERS)

    def withdrawn(self) -> str:
        return self._templates.render("withdrawn.md", {}, COMMENT_CHARACTERS)

    def superseded(self, home: Signature) -> str:
        return self._templates.render(
            "superseded.md", {"signature": views.summary(home, self._settings)}, COMMENT_CHARACTERS
        )

    def dashboard(self, plan: Plan, issues: Mapping[int, Issue], room: int) -> str:
        return self._templates.render("dashboard.md", views.dashboard(self._ledger, plan, issues, self._settings), room)

    def split(self, parts: Mapping[str, Sequence[Signature]]) -> str:
        moves = [
            {"model": model, "signatures": [views.summary(part, self._settings) for part in found]}
            for model, found in parts.items()
        ]
        return self._templates.render("split.md", {"moves": moves}, COMMENT_CHARACTERS)

    def retest(
        self,
        request: Request,
        results: Sequence[Result],
        fingerprints: Mapping[str, Fingerprint | None],
        folders: Sequence[Folder],
    ) -> str:
        by_case = {(result.model, result.backend, result.precision): result for result in results}
        cases = []
        for asked in request.cases:
            result = by_case.get((asked.model, asked.backend, asked.precision))
            cases.append(self._retested(asked, result, fingerprints.get(result.case) if result else None))
        own = self._ledger.tracked_in(request.issue)
        runs = [folder.run for folder in folders]
        variables = {
            "cases": cases,
            "builds": sorted({result.build.label for result in results if not result.model.startswith(REPRODUCER)}),
            "trial": bool(request.dims or request.shapes),
            "died": not runs or any(run.state != "done" for run in runs),
            "trouble": [run.trouble for run in runs if run.trouble],
            "reproducer_holds": bool(own and evidence.only_reproducer_holds(own)),
            "url": next((run.url for run in runs if run.url), ""),
        }
        return self._templates.render("retest.md", variables, COMMENT_CHARACTERS)

    def _retested(self, asked: Asked, result: Result | None, fingerprint: Fingerprint | None) -> View:
        ledger, before = self._ledger, self._ledger.resolve(asked.signature)
        after = None
        if result and fingerprint:
            record = None if result.trial else ledger.cases.get(result.case)
            after = ledger.resolve(
                record.last.signature if record else identity.match(ledger, [fingerprint])[fingerprint.id].signature
            )
        seen = before.sightings.get(result.case) if before and result else None
        if result is None or result.status == "skip" or result.blame in ("infrastructure", "setup"):
            verdict = "not-run"
        elif result.status == "pass" and seen and not seen.outcome and not result.trial:
            verdict = "no-evidence"
        elif result.status == "pass":
            altered = seen is not None and evidence.changed(seen, result)
            verdict = {"fail": "changed" if altered else "fixed", "pass": "same"}.get(asked.status or "", "passes")
        elif asked.status != "fail":
            verdict = "regressed" if asked.status == "pass" else "fails"
        else:
            verdict = (
                "same" if (before is after if before or after else asked.title == result.title[:200]) else "differs"
            )
        return {
            "model": asked.model,
            "backend": asked.backend,
            "precision": asked.precision,
            "before": {"status": asked.status or "", "title": before.title if before else asked.title},
            "after": {
                "status": result.status if result else "",
                "title": after.title
                if after
                else (result.title or " ".join((result.reason, *result.notes[:1])))
                if result
                else "",
                "issue": after.issue if after else None,
            },
            "verdict": verdict,
        }
