"""The variables of the reply to `/retest`."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.core.records import Asked, Request, Result
from bot.core.terms import Blame, Stage, Status
from bot.ledger import evidence, identity
from bot.ledger.case_records import LONGEST_TITLE
from bot.ledger.incoming import Incoming
from bot.ledger.records import Ledger, Signature
from bot.reports.views import View
from bot.results.folder import Folder
from bot.results.transition import Transition, transition

_VERDICTS = {
    Transition.FIXED: "fixed",
    Transition.REGRESSED: "regressed",
    Transition.FAILS_DIFFERENTLY: "differs",
    Transition.SAME: "same",
}


class _Before(NamedTuple):
    status: Status
    stage: Stage
    blame: Blame | None


def retest_view(ledger: Ledger, request: Request, incoming: Sequence[Incoming], folders: Sequence[Folder]) -> View:
    by_case = {item.result.case.on_any_gpu(): item for item in incoming}
    signature = ledger.tracked_in(request.issue)
    runs = [folder.run for folder in folders]
    return {
        "cases": [_case(ledger, asked, by_case.get(asked.case)) for asked in request.cases],
        "builds": sorted({item.result.build.label for item in incoming if not item.result.is_reproducer}),
        "trial": request.is_trial,
        "died": not runs or any(run.state != "done" for run in runs),
        "trouble": [run.trouble for run in runs if run.trouble],
        "reproducer_holds": signature is not None and evidence.only_reproducer_holds(signature),
        "url": next((run.url for run in runs if run.url), ""),
    }


def _case(ledger: Ledger, asked: Asked, item: Incoming | None) -> View:
    before = ledger.resolve(asked.signature)
    view = {
        "model": asked.model,
        "backend": asked.backend,
        "precision": asked.precision,
        "before": {"status": asked.status or "", "title": before.title if before else asked.title},
    }
    if item is None:
        return view | {"after": {"status": "", "title": "", "issue": None}, "verdict": "not-run"}
    after = _signature_shown(ledger, item)
    return view | {"after": _after(item.result, after), "verdict": _verdict(asked, item.result, before, after)}


def _signature_shown(ledger: Ledger, item: Incoming) -> Signature | None:
    if item.fingerprint is None:
        return None
    record = ledger.cases.get(item.result.case)
    if record and not item.result.trial:
        return ledger.resolve(record.last.signature)
    return ledger.resolve(identity.signature_id_of(ledger, item.fingerprint))


def _after(result: Result, signature: Signature | None) -> View:
    if signature:
        return {"status": result.status, "title": signature.title, "issue": signature.issue}
    title = result.title or " ".join((result.reason, *result.notes[:1]))
    return {"status": result.status, "title": title, "issue": None}


def _verdict(asked: Asked, result: Result, before: Signature | None, after: Signature | None) -> str:
    """The transition, in the words that templates know."""
    if result.status == "skip" or result.blame in ("infrastructure", "setup"):
        return "not-run"
    sighting = before.sightings.get(result.case) if before else None
    if result.status == "pass" and sighting and sighting.is_failing and not result.trial:
        return "no-evidence"
    same_failure = asked.title == result.title[:LONGEST_TITLE]
    if before or after:
        same_failure = before is after
    change = transition(_before(asked), result, same_failure=same_failure)
    if change is Transition.NO_EVIDENCE:
        return "passes" if result.status == "pass" else "fails"
    if change is Transition.FIXED and sighting and evidence.changed(sighting, result):
        return "changed"
    return _VERDICTS[change]


def _before(asked: Asked) -> _Before | None:
    """A list that an earlier release wrote has no stage, and its cases are taken to have run to the end."""
    if asked.status is None:
        return None
    return _Before(status=asked.status, stage=asked.stage or "verify", blame=asked.blame)
