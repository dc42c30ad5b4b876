"""Retiring the cases that can give no evidence, so that the rest decide."""

from typing import Literal

from bot.core.config import Issues, Settings
from bot.ledger import evidence
from bot.ledger.records import Ledger, Sighting


def retire(sighting: Sighting, why: Literal["gone", "excluded", "no evidence"]) -> None:
    sighting.outcome = "retired"
    sighting.detail = why


def count_missed(ledger: Ledger, sweep: str, settings: Issues) -> None:
    """A whole sweep that tested something, and said nothing of a case, brings that case nearer to retirement."""
    for signature in ledger.live():
        signature.forgotten = max(signature.forgotten - 1, 0)
        for sighting in evidence.pending(signature, settings):
            if sighting.sweep != sweep:
                sighting.missed += 1
            if sighting.missed >= settings.retire_sweeps:
                retire(sighting, "no evidence")
        stored = signature.reproducer
        if stored and stored.fails_on and stored.sweep != sweep:
            stored.missed += 1
            if stored.missed >= settings.retire_sweeps:
                stored.fails_on = ""


def retire_excluded(ledger: Ledger, settings: Settings) -> None:
    if not settings.exclude:
        return
    for signature in ledger.live():
        for sighting in evidence.pending(signature, settings.issues):
            if settings.excludes(sighting.model.name):
                retire(sighting, "excluded")
