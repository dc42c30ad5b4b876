"""The variables of the checklist of operator coverage."""

from collections import defaultdict

from bot.core.settings.schema import Issues
from bot.issues.plan import filing
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature
from bot.reports.views import View


def checklist_view(ledger: Ledger, settings: Issues) -> View:
    """Build the variables. Each entry is listed under the lowest opset of its tests."""
    by_opset: dict[int, list[View]] = defaultdict(list)
    for signature in sorted(ledger.live(), key=lambda signature: (signature.title, signature.id)):
        if filing.is_about_coverage(signature) and (entry := _entry(ledger, signature, settings)):
            by_opset[entry["opset"]].append(entry)
    unknown_last = sorted(by_opset, key=lambda opset: (opset == 0, opset))
    entries = [entry for opset in unknown_last for entry in by_opset[opset]]
    return {
        "opsets": [{"opset": opset, "entries": by_opset[opset]} for opset in unknown_last],
        "total": len(entries),
        "done": sum(entry["done"] for entry in entries),
    }


def _entry(ledger: Ledger, signature: Signature, settings: Issues) -> View | None:
    """Build a signature's entry, or return None if all its tests were retired."""
    tests = [
        sighting
        for sighting in signature.sightings.values()
        if sighting.model.kind == "operator test" and not sighting.expected and sighting.outcome != "retired"
    ]
    if not tests:
        return None
    shown = [sighting for sighting in tests if sighting.is_failing] or tests
    return {
        "id": signature.id,
        "title": signature.title,
        "issue": signature.issue,
        "done": evidence.gone(ledger, signature, settings),
        "opset": min((sighting.opset for sighting in tests if sighting.opset), default=0),
        "tests": sorted({sighting.model.name for sighting in shown}),
        "related": [number for number, _ in signature.related if number != signature.issue],
    }
