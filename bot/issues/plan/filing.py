"""Which signatures are to have an issue of their own. Pure."""

from collections.abc import Iterator

from bot.core.settings.schema import Issues
from bot.ledger.queries import evidence
from bot.ledger.queries.impact import impact
from bot.ledger.records import Ledger, Sighting, Signature


def ties(ledger: Ledger, settings: Issues) -> dict[str, int]:
    """The settings win over comments."""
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
    needed = {operator for sighting in _blocked_models(ledger) for operator in sighting.missing_operators}
    names = set()
    for signature in ledger.live():
        if signature.issue or not is_about_coverage(signature):
            continue
        is_needed = signature.founder.fingerprint.unknown_operator in needed
        if not is_needed and not impact(signature, settings).harm.is_severe:
            names.add(signature.id)
    return names


def also_needed_by(ledger: Ledger, signature: Signature) -> list[str]:
    """The models that lack its operator too, and fail on something else first."""
    operator = signature.founder.fingerprint.unknown_operator
    if not operator:
        return []
    needing = {sighting.model.name for sighting in _blocked_models(ledger) if operator in sighting.missing_operators}
    return sorted(needing - {case.model for case in signature.sightings})


def _blocked_models(ledger: Ledger) -> Iterator[Sighting]:
    for signature in ledger.live():
        for sighting in signature.sightings.values():
            lacks_operators = sighting.missing_operators and sighting.is_failing
            if lacks_operators and not sighting.expected and sighting.model.kind == "real":
                yield sighting
