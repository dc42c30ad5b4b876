"""Which signatures are to have an issue of their own. Pure."""

from collections import defaultdict

from bot.core.settings.schema import Issues
from bot.ledger.queries import evidence
from bot.ledger.queries.impact import impact
from bot.ledger.records import Ledger, Sighting, Signature


def ties(ledger: Ledger, settings: Issues) -> dict[str, int]:
    """Map each tied signature to its issue. The settings win over comments."""
    return ledger.ties | settings.ties


def unexpected(signature: Signature) -> list[Sighting]:
    return [sighting for sighting in evidence.showing(signature) if not sighting.expected]


def deserves_issue(ledger: Ledger, signature: Signature, settings: Issues) -> bool:
    is_tied = signature.id in ties(ledger, settings)
    return signature.blame in settings.blames and not is_tied and bool(unexpected(signature))


def is_about_coverage(signature: Signature) -> bool:
    """Whether it is something that the compiler lacks, and that operator tests have shown."""
    tests = [sighting for sighting in signature.sightings.values() if sighting.model.kind == "operator test"]
    is_wanted = any(not sighting.expected for sighting in tests)
    return signature.blame == "compiler" and signature.founder.fingerprint.is_unsupported and is_wanted


def only_for_checklist(ledger: Ledger, settings: Issues) -> set[str]:
    """The signatures that get a line in the checklist of operator coverage, and no issue."""
    if not settings.coverage_checklist:
        return set()
    needed = models_by_missing_operator(ledger)
    names = set()
    for signature in ledger.live():
        if signature.issue or not is_about_coverage(signature):
            continue
        is_needed = signature.missing_operator in needed
        if not is_needed and not impact(signature, settings).harm.is_severe:
            names.add(signature.id)
    return names


def models_by_missing_operator(ledger: Ledger) -> dict[str, set[str]]:
    """For each operator that the compiler lacks, name the real models that need it."""
    needing = defaultdict(set)
    for signature in ledger.live():
        for sighting in unexpected(signature):
            for operator in sighting.missing_operators if sighting.model.kind == "real" else ():
                needing[operator].add(sighting.model.name)
    return needing
