"""Marking the failures that the settings expect."""

from functools import cache

from bot.core.config import Settings
from bot.core.name_lists import listed_in
from bot.core.names import is_operator_test
from bot.ledger.records import Ledger, Sighting


def mark(ledger: Ledger, settings: Settings) -> None:
    is_listed = cache(listed_in(settings.expected_failures))
    for case, record in ledger.cases.items():
        record.expected = is_listed(case.model)
    for signature in ledger.live():
        for case, sighting in signature.sightings.items():
            sighting.expected = is_listed(case.model) or _is_too_new(sighting, settings.max_opset)


def _is_too_new(sighting: Sighting, max_opset: int | None) -> bool:
    """ONNX gives each test its operator's newest opset, so the tests above the cap still guard what used to work."""
    if max_opset is None or sighting.regression:
        return False
    return is_operator_test(sighting.model.name) and sighting.opset > max_opset
