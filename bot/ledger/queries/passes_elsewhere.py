"""Where a failing case passes: in other lanes, and on older builds. Pure."""

from collections.abc import Iterator, Sequence

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey, Lane
from bot.ledger.builds import lanes
from bot.ledger.records import Ledger, Signature
from bot.results.transition import got_past


def passing_places(ledger: Ledger, signature: Signature) -> dict[CaseKey, list[str]]:
    """For each case that shows the signature and passes somewhere, the names of those lanes and versions."""
    in_use = lanes.in_use(ledger)
    places = {}
    for case, sighting in signature.sightings.items():
        if sighting.is_failing and (found := list(_places(ledger, signature, case, in_use))):
            places[case] = found
    return places


def _places(ledger: Ledger, signature: Signature, case: CaseKey, in_use: Sequence[Lane]) -> Iterator[str]:
    own = ledger.cases.get(case)
    if own is None:
        return
    for lane in in_use:
        other = case.in_lane(lane)
        record = ledger.cases.get(other)
        verdict = record.verdict if record else None
        if verdict is None or other in signature.sightings:  # such a case has a row of its own
            continue
        # That it compiles elsewhere says nothing of a failure while running.
        failing_stage = signature.sightings[case].stage
        is_whole = verdict.stage == BACKENDS[lane.backend].last_stage and got_past(verdict, failing_stage)
        if verdict.status == "pass" and is_whole and verdict.digest == own.last.digest:
            yield str(lane)
    if own.older_pass:
        older = ledger.build(own.older_pass)
        same_version = older.release == ledger.build(own.last.build).release
        yield f"an older build of {older.version}" if same_version else older.version
