"""Hashes of what an issue says. It is rewritten only when one of them changes. Pure."""

from bot.core.records.base import digest
from bot.core.settings.schema import Issues
from bot.ledger.queries import evidence
from bot.ledger.queries.impact import Impact
from bot.ledger.queries.passes_elsewhere import passing_places
from bot.ledger.records import Ledger, Signature
from bot.ledger.theirs import Likeness

_MOST_RELATED = 10


def facts(ledger: Ledger, signature: Signature, cost: Impact, settings: Issues, style: str) -> str:
    """No build, date or download count. Nor a symptom, or a flaky case's last run, which change by turns."""
    cases = []
    for case, sighting in signature.sightings.items():
        stage = "" if signature.silent or sighting.is_silent else sighting.stage
        shapes = [item.shape for item in sighting.inputs]
        may_flip = signature.flaky and not evidence.settled(signature, sighting, settings)
        outcome = "" if may_flip else sighting.outcome
        override = digest(sighting.override) if sighting.override else ""
        cases.append((str(case), stage, shapes, outcome, bool(sighting.regression), override))
    reproducer = signature.reproducer.digest if signature.reproducer else ""
    samples = sorted(signature.samples)
    hashed = digest(signature.title, samples, sorted(cases), signature.flaky, reproducer, cost.further, style)
    passes = sorted((str(case), places) for case, places in passing_places(ledger, signature).items())
    expected = sorted(str(case) for case, sighting in signature.sightings.items() if sighting.expected)
    workaround = signature.diagnosis.cause.workaround if signature.diagnosis else {}
    for more in filter(None, (passes, expected, shown_related(signature), workaround, signature.culprit)):
        hashed = digest(hashed, more)
    return hashed


def older_facts(ledger: Ledger, signature: Signature) -> str:
    """Versions and no commits, so that a runner that is always a night behind does not rewrite the issue."""
    failures = sorted((str(case), ledger.build(failure.build).version) for case, failure in signature.older.items())
    return digest(failures) if failures else ""


def moved_facts(signature: Signature) -> str:
    homes = {sighting.detail for sighting in signature.sightings.values() if sighting.outcome == "moved"}
    return digest(sorted(homes)) if homes else ""


def shown_related(signature: Signature) -> list[tuple[int, Likeness]]:
    return [pair for pair in signature.related if pair[0] != signature.issue][:_MOST_RELATED]
