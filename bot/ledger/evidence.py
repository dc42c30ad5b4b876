"""When a result shows that a case no longer has a signature, and when a whole signature is gone. Pure."""

from bot.core.config import Issues
from bot.core.records import LONG_AGO, Build, Result
from bot.core.terms import STAGES
from bot.ledger.records import Ledger, Sighting, Signature


def older(build: Build, than: Build) -> bool:
    return build.name == than.name and bool(build.release and than.release) and build.release < than.release


def precedes(ledger: Ledger, build: Build, key: str) -> bool:
    """Whether it is older than that known build. Of two commits with one version, the one seen first is."""
    than = ledger.build(key)
    if build.release == than.release and build.commit and than.commit and build.commit != than.commit:
        known = ledger.builds.get(build.id)
        return known is not None and LONG_AGO < known.first_seen < ledger.builds[key].first_seen
    return older(build, than)


def clears(
    ledger: Ledger, signature: Signature, sighting: Sighting, result: Result, moved_to: Signature | None
) -> bool:
    """Whether a result of the sighting's own case, which does not show the signature, is evidence against it."""
    if result.reused or (result.flaky and result.status != "fail"):
        return False
    if precedes(ledger, result.build, sighting.floor or sighting.build):
        return False
    reached, failed = STAGES.index(result.stage), STAGES.index(sighting.stage)
    if signature.kind == "unnamed" and moved_to and moved_to.kind in ("operator", "hang"):
        return True  # the same failure has been given its name
    if result.status == "pass" or reached != failed:
        return reached >= failed
    if result.status == "skip" or result.blame in ("infrastructure", "setup"):
        return False
    # Another failure at the same stage may only have come first.
    sample = signature.samples.get(sighting.fingerprint)
    lacked = sample.fingerprint.unknown_operator if sample else ""
    if lacked and result.missing_operators is not None and lacked not in result.missing_operators:
        return True
    return bool(signature.reproducer and signature.reproducer.passes_on == result.build.id)


def changed(sighting: Sighting, result: Result) -> bool:
    """Whether it is another model or other inputs now. Without digests, the revision tells."""
    if sighting.digest and result.digest:
        same_model = sighting.digest == result.digest
    else:
        same_model = sighting.model.revision == result.revision
    if sighting.inputs_digest and result.inputs_digest:
        return not same_model or sighting.inputs_digest != result.inputs_digest
    shapes = [[(item.name, item.shape) for item in inputs] for inputs in (sighting.inputs, result.inputs)]
    return not same_model or shapes[0] != shapes[1]


def sweeps_needed(signature: Signature, settings: Issues) -> int:
    return settings.clean_sweeps + settings.flaky_clean_sweeps * signature.flaky


def settled(signature: Signature, sighting: Sighting, settings: Issues) -> bool:
    return sighting.outcome == "retired" or (
        sighting.outcome != "" and sighting.clean >= sweeps_needed(signature, settings)
    )


def pending(signature: Signature, settings: Issues) -> list[Sighting]:
    """The cases that keep the signature alive."""
    return [sighting for sighting in signature.sightings.values() if not settled(signature, sighting, settings)]


def showing(signature: Signature) -> list[Sighting]:
    return [sighting for sighting in signature.sightings.values() if not sighting.outcome]


def reproducer_holds(signature: Signature) -> bool:
    """Whether its stored reproducer failed when last run, and no case has been cleared on another build since."""
    reproducer = signature.reproducer
    if not reproducer or not reproducer.fails_on:
        return False
    later = [
        item
        for item in signature.sightings.values()
        if item.cleared_at > reproducer.time and item.sweep != reproducer.sweep
    ]
    return all(item.cleared_on == reproducer.fails_on or item.backend != reproducer.backend for item in later)


def only_reproducer_holds(signature: Signature) -> bool:
    return reproducer_holds(signature) and not showing(signature)


def gone(signature: Signature, settings: Issues) -> bool:
    known = bool(signature.sightings) and not signature.forgotten
    return known and not pending(signature, settings) and not reproducer_holds(signature)


def alive(ledger: Ledger, settings: Issues) -> list[Signature]:
    return [signature for signature in ledger.live() if not gone(signature, settings)]


def fixed_in(ledger: Ledger, signature: Signature, settings: Issues) -> Build | None:
    """For a signature that is gone, the oldest build on which a case was seen to be really fixed."""
    if not gone(signature, settings):
        return None
    builds = [
        ledger.build(item.cleared_on) for item in signature.sightings.values() if item.outcome in ("passes", "further")
    ]
    return min(builds, key=lambda build: build.release, default=None)
