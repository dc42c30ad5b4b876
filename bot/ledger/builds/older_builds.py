"""Results on older builds. They leave a note on the issue, and open or close nothing."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey
from bot.ledger.builds import lanes
from bot.ledger.incoming import Incoming
from bot.ledger.records import Ledger, OlderFailure, Signature
from bot.results.transition import got_past, judges_compiler


def is_superseded(ledger: Ledger, item: Incoming, sighted: Iterable[Signature]) -> bool:
    """Whether a newer build has given a verdict on this case. `sighted` are the signatures that it has shown."""
    result = item.result
    verdict_builds = set()
    record = ledger.cases.get(result.case)
    verdict = record.verdict if record else None
    if verdict and (verdict.status == "fail" or got_past(verdict, result.stage)):
        verdict_builds.add(verdict.build)
    for signature in sighted:
        sighting = signature.sightings[result.case]
        verdict_builds.update((sighting.build, sighting.cleared_on))
    return lanes.is_outranked(ledger, result.lane, item.build, by=verdict_builds)


def noted_signatures(ledger: Ledger) -> dict[CaseKey, list[Signature]]:
    """The signatures that each case shows on an older build."""
    noted = defaultdict(list)
    for signature in ledger.live():
        for case in signature.older:
            noted[case].append(signature)
    return dict(noted)


def note(ledger: Ledger, item: Incoming, *, shown: Signature | None, noted: Sequence[Signature], sweep: str) -> None:
    """Record what a case did on an older build. `noted` are the signatures that it showed there until now."""
    result = item.result
    if not judges_compiler(result):
        return
    is_whole = result.status == "fail" or result.stage == BACKENDS[result.backend].last_stage
    for signature in noted:
        if is_whole and signature is not shown and _is_latest(ledger, item, signature.older.get(result.case)):
            signature.older.pop(result.case, None)
    if shown:
        _note_failure(ledger, item, shown, sweep)
    record = ledger.cases.get(result.case)
    if record and is_whole and not ledger.order.is_older(item.build, than=record.older_pass):
        record.older_pass = item.build if result.status == "pass" else ""


def forget_unused(ledger: Ledger) -> None:
    """Drop the notes about builds that their lane no longer runs."""
    for signature in ledger.live():
        for case, failure in list(signature.older.items()):
            if failure.build not in lanes.builds_of(ledger, case.lane):
                del signature.older[case]
    for case, record in ledger.cases.items():
        if record.older_pass and record.older_pass not in lanes.builds_of(ledger, case.lane):
            record.older_pass = ""


def _note_failure(ledger: Ledger, item: Incoming, shown: Signature, sweep: str) -> None:
    case = item.result.case
    sighting = shown.sightings.get(case)
    if sighting and sighting.is_failing and not ledger.order.is_older(item.build, than=sighting.build):
        # Another failure masks it on the newer build, so this is the latest that is known of it.
        sighting.missed = 0
        sighting.sweep = sweep
    elif _is_latest(ledger, item, shown.older.get(case)):
        shown.older[case] = OlderFailure(build=item.build, time=item.result.time)


def _is_latest(ledger: Ledger, item: Incoming, failure: OlderFailure | None) -> bool:
    """Whether the result should replace the note: it is on a newer build, or later on the same one."""
    if failure is None:
        return True
    if item.build == failure.build:
        return item.result.time >= failure.time
    return not ledger.order.is_older(item.build, than=failure.build)
