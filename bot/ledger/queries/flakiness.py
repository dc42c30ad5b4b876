"""What shows that a signature comes and goes by chance. Pure."""

from itertools import pairwise

from bot.core.migraphx.variables import changed_variables
from bot.core.records.results import Result
from bot.ledger.incoming import Incoming
from bot.ledger.queries.evidence import last_fair_pass
from bot.ledger.records import CaseRecord, Ledger, Sighting, Signature
from bot.results.transition import content_of, has_changed

_RETURNS_BY_CHANCE = 2


def failure_is_flaky(ledger: Ledger, signature: Signature, item: Incoming, record: CaseRecord) -> bool:
    """Whether this failure shows the signature to be flaky. `record` includes it, and `signature` does not yet."""
    assert item.fingerprint
    result = item.result
    if result.flaky or item.is_hidden:  # the case's history is that of its first defect
        return result.flaky
    good = last_fair_pass(record)
    bad = record.first_bad or record.last
    passed_on_this_build = good is not None and (good.build, good.steering) == (bad.build, bad.steering)
    passed_on_this_build |= _returns_to_same_commit(ledger, signature.sightings.get(result.case), item)
    if item.fingerprint.silent:
        # On nightly builds no two runs share a build, so only its returning tells.
        return passed_on_this_build or _returns(record, signature) >= _RETURNS_BY_CHANCE
    # A message comes back by chance only if hashes show that neither the build nor the model changed.
    return passed_on_this_build and bool(result.build.libraries and result.digest)


def passed_by_chance(signature: Signature, result: Result) -> bool:
    """Whether a case of a silent signature died, and then passed when it ran again."""
    return signature.silent and result.flaky and result.status == "pass"


def vanished_unchanged(signature: Signature, sighting: Sighting, result: Result) -> bool:
    """Whether a silent failure went away on the very build that showed it. `sighting` has been cleared by `result`."""
    same_build = sighting.cleared_on == sighting.build and bool(result.build.libraries)
    return signature.silent and same_build and sighting.outcome in ("passes", "further")


def _returns_to_same_commit(ledger: Ledger, sighting: Sighting | None, item: Incoming) -> bool:
    """Whether the case fails again on the commit that had cleared it, as when runners differ in their ROCm."""
    if sighting is None or sighting.outcome not in ("passes", "further"):
        return False
    if sighting.blocked or changed_variables([sighting.environment], item.result.environment):
        return False
    same_commit = ledger.order.same_commit(item.build, sighting.cleared_on)
    return same_commit and not has_changed(sighting.content, content_of(item.result))


def _returns(record: CaseRecord, signature: Signature) -> int:
    """How often the case, as it now is, has stopped showing the signature and then shown it again."""
    same_model = [state for state in record.history if not has_changed(state.content, record.last.content)]
    same_model = [state for state in same_model if state.steering == record.last.steering]
    shows = [bool(state.signature) for state in same_model if state.status == "pass" or state.signature == signature.id]
    starts = sum(now and not before for before, now in pairwise([False, *shows]))
    return max(starts - 1, 0)
