"""When a result shows that a case no longer has a signature, and when a whole signature is gone. Pure."""

from bot.core.config import Issues
from bot.core.records import LONG_AGO, Build, Result
from bot.ledger.records import Ledger, Sighting, Signature
from bot.results.transition import got_past


def older(build: Build, than: Build) -> bool:
    comparable = build.name == than.name and bool(build.release and than.release)
    return comparable and build.release < than.release


def precedes(ledger: Ledger, build: Build, key: str) -> bool:
    """Whether it is older than that known build. Of two commits with one version, the one seen first is."""
    than = ledger.build(key)
    other_commit = build.commit and than.commit and build.commit != than.commit
    if build.release == than.release and other_commit:
        known = ledger.builds.get(build.id)
        return known is not None and LONG_AGO < known.first_seen < ledger.builds[key].first_seen
    return older(build, than)


def is_named_now(signature: Signature, shown: Signature | None) -> bool:
    """Whether a case of `signature` that now shows `shown` is the same failure, which has been given its operator."""
    return signature.kind == "unnamed" and shown is not None and shown.names_operator


def clears(ledger: Ledger, signature: Signature, sighting: Sighting, result: Result, shown: Signature | None) -> bool:
    """Whether a result of the sighting's own case, which does not show the signature, is evidence against it."""
    if result.reused or (result.flaky and result.status != "fail"):
        return False
    if precedes(ledger, result.build, sighting.floor or sighting.build):
        return False
    if is_named_now(signature, shown) or got_past(result, sighting.stage):
        return True
    fails_there = result.status == "fail" and result.stage == sighting.stage
    if not fails_there or result.blame in ("infrastructure", "setup"):
        return False
    # Another failure at the same stage may only have come first, so something else must show the old one gone.
    reproducer_passes = signature.reproducer is not None and signature.reproducer.passes_on == result.build.id
    return reproducer_passes or _has_the_operator_now(signature, sighting, result)


def _has_the_operator_now(signature: Signature, sighting: Sighting, result: Result) -> bool:
    sample = signature.samples.get(sighting.fingerprint)
    if sample is None or result.missing_operators is None:
        return False
    lacked = sample.fingerprint.unknown_operator
    return bool(lacked) and lacked not in result.missing_operators


def changed(sighting: Sighting, result: Result) -> bool:
    """Whether it is another model or other inputs now. Without digests, the revision and the shapes tell."""
    if sighting.digest and result.digest:
        same_model = sighting.digest == result.digest
    else:
        same_model = sighting.model.revision == result.revision
    if sighting.inputs_digest and result.inputs_digest:
        same_inputs = sighting.inputs_digest == result.inputs_digest
    else:
        same_inputs = _shapes(sighting) == _shapes(result)
    return not (same_model and same_inputs)


def _shapes(case: Sighting | Result) -> list[tuple[str, tuple[int, ...]]]:
    return [(item.name, item.shape) for item in case.inputs]


def sweeps_needed(signature: Signature, settings: Issues) -> int:
    if signature.flaky:
        return settings.clean_sweeps + settings.flaky_clean_sweeps
    return settings.clean_sweeps


def settled(signature: Signature, sighting: Sighting, settings: Issues) -> bool:
    if sighting.outcome == "retired":
        return True
    return not sighting.is_failing and sighting.clean >= sweeps_needed(signature, settings)


def pending(signature: Signature, settings: Issues) -> list[Sighting]:
    """The cases that keep the signature alive."""
    return [sighting for sighting in signature.sightings.values() if not settled(signature, sighting, settings)]


def showing(signature: Signature) -> list[Sighting]:
    return [sighting for sighting in signature.sightings.values() if sighting.is_failing]


def reproducer_holds(signature: Signature) -> bool:
    """Whether its stored reproducer failed when last run, and no case has been cleared on another build since."""
    reproducer = signature.reproducer
    if not reproducer or not reproducer.fails_on:
        return False
    for sighting in signature.sightings.values():
        cleared_since = sighting.cleared_at > reproducer.time and sighting.sweep != reproducer.sweep
        if cleared_since and sighting.backend == reproducer.backend and sighting.cleared_on != reproducer.fails_on:
            return False
    return True


def only_reproducer_holds(signature: Signature) -> bool:
    return reproducer_holds(signature) and not showing(signature)


def gone(signature: Signature, settings: Issues) -> bool:
    all_cases_known = bool(signature.sightings) and not signature.forgotten
    return all_cases_known and not pending(signature, settings) and not reproducer_holds(signature)


def alive(ledger: Ledger, settings: Issues) -> list[Signature]:
    return [signature for signature in ledger.live() if not gone(signature, settings)]


def fixed_in(ledger: Ledger, signature: Signature, settings: Issues) -> Build | None:
    """For a signature that is gone, the oldest build on which a case was seen to be really fixed."""
    if not gone(signature, settings):
        return None
    fixed = [sighting for sighting in signature.sightings.values() if sighting.outcome in ("passes", "further")]
    builds = [ledger.build(sighting.cleared_on) for sighting in fixed]
    return min(builds, key=lambda build: build.release, default=None)
