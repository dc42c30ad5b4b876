"""The variables of the reply to `/retest`."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey
from bot.core.records.case_list import Request, RequestedCase
from bot.core.records.results import Result
from bot.core.terms import Blame, Stage, Status
from bot.ledger.builds import older_builds
from bot.ledger.identity import identity
from bot.ledger.incoming import Incoming, IncomingRun
from bot.ledger.intake.case_records import LONGEST_TITLE
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature
from bot.reports.views import View
from bot.results.transition import Transition, content_of, has_changed, transition

_VERDICTS = {
    Transition.FIXED: "fixed",
    Transition.REGRESSED: "regressed",
    Transition.FAILS_DIFFERENTLY: "differs",
    Transition.CHANGED_PASSES: "changed",
    Transition.SAME: "same",
}


class _Before(NamedTuple):
    status: Status
    stage: Stage
    blame: Blame | None


def retest_view(ledger: Ledger, request: Request, incoming: Sequence[IncomingRun]) -> View:
    items = [item for run in incoming for item in run.items]
    runs = [run.run for run in incoming]
    signature = ledger.tracked_in(request.issue)
    return {
        "cases": _cases(ledger, request, items),
        "builds": sorted({item.result.build.label for item in items}),
        "trial": request.is_trial,
        "died": not runs or any(run.state != "done" for run in runs),
        "trouble": [run.trouble for run in runs if run.trouble],
        "reproducer_holds": signature is not None and evidence.only_reproducer_holds(ledger, signature),
        "url": next((run.url for run in runs if run.url), ""),
    }


def _cases(ledger: Ledger, request: Request, items: Sequence[Incoming]) -> list[View]:
    """A row for each GPU that ran a case, and for each other on which it was failing."""
    asked_on: dict[CaseKey, dict[str, RequestedCase]] = defaultdict(dict)
    for asked in request.cases:
        asked_on[asked.case.on_any_gpu()][asked.arch] = asked
    ran_on: dict[CaseKey, dict[str, Incoming]] = defaultdict(dict)
    for item in items:
        ran_on[item.result.case.on_any_gpu()][item.result.build.arch] = item
    views = []
    for case, by_arch in asked_on.items():
        ran = ran_on[case]
        unknown = RequestedCase.of(case)
        on_any = by_arch.get("", unknown)  # a list that an earlier release wrote names no GPU
        views += [_ran(ledger, by_arch.get(arch, on_any), item) for arch, item in ran.items()]
        for arch, asked in by_arch.items():
            still_open = arch and arch not in ran and asked.status == "fail"
            if still_open or not ran:
                views.append(_asked(ledger, asked) | {"other_gpu": bool(ran)})
    return views


def _asked(ledger: Ledger, asked: RequestedCase) -> View:
    """The row of a case that has not run."""
    before = ledger.resolve(asked.signature)
    return {
        "model": asked.model,
        "backend": asked.backend,
        "precision": asked.case.variant.mode,
        "arch": asked.arch,
        "compiles_only": BACKENDS[asked.backend].compiles_only,
        "before": {"status": asked.status or "", "title": before.title if before else asked.title},
        "after": {"status": "", "title": "", "issue": None},
        "verdict": "not-run",
        "older": False,
        "other_gpu": False,
    }


def _ran(ledger: Ledger, asked: RequestedCase, item: Incoming) -> View:
    result = item.result
    after = _signature_shown(ledger, item)
    on_older_build = _is_on_older_build(ledger, item, after)
    return _asked(ledger, asked) | {
        "arch": result.build.arch,
        "after": _after(result, after),
        "verdict": _verdict(asked, result, ledger.resolve(asked.signature), after, on_older_build=on_older_build),
        "older": on_older_build,
    }


def _is_on_older_build(ledger: Ledger, item: Incoming, shown: Signature | None) -> bool:
    noted = shown.older.get(item.result.case) if shown else None
    return (noted is not None and noted.build == item.build) or older_builds.is_superseded(ledger, item, ())


def _signature_shown(ledger: Ledger, item: Incoming) -> Signature | None:
    if item.fingerprint is None:
        return None
    record = ledger.cases.get(item.result.case)
    if record and record.run == item.run:
        return ledger.resolve(record.last.signature)
    return ledger.resolve(identity.signature_id_of(ledger, item.fingerprint))


def _after(result: Result, signature: Signature | None) -> View:
    if signature:
        return {"status": result.status, "title": signature.title, "issue": signature.issue}
    title = result.title or " ".join((result.reason, *result.notes[:1]))
    return {"status": result.status, "title": title, "issue": None}


def _verdict(
    asked: RequestedCase, result: Result, before: Signature | None, after: Signature | None, *, on_older_build: bool
) -> str:
    """The transition, in the words that templates know."""
    if result.status == "skip" or result.blame in ("infrastructure", "setup"):
        return "not-run"
    sighting = before.sightings.get(result.case) if before else None
    if result.status == "pass" and sighting and sighting.is_failing and not result.trial:
        return "no-evidence"
    same_failure = asked.title == result.title[:LONGEST_TITLE]
    if before or after:
        same_failure = before is after or (sighting is not None and sighting.outcome == "moved")
    changed = sighting is not None and has_changed(sighting.content, content_of(result))
    change = transition(_before(asked), result, changed=changed and result.status == "pass", same_failure=same_failure)
    if change is Transition.NO_EVIDENCE or (on_older_build and change is not Transition.SAME):
        return "passes" if result.status == "pass" else "fails"
    return _VERDICTS[change]


def _before(asked: RequestedCase) -> _Before | None:
    """The case's state when the comment was made. In an earlier release's list, it counts as a whole verdict."""
    if asked.status is None:
        return None
    return _Before(status=asked.status, stage=asked.stage or "verify", blame=asked.blame or "compiler")
