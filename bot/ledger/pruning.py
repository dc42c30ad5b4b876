"""Forgetting what nothing needs any more."""

from bot.ledger.records import MOST_SWEEPS, Ledger


def prune(ledger: Ledger) -> None:
    if len(ledger.sweeps) == MOST_SWEEPS:
        _forget_cases(ledger)
    if len(ledger.builds) > MOST_SWEEPS:
        _forget_builds(ledger)


def _forget_cases(ledger: Ledger) -> None:
    """Those that no kept sweep has run and no issue needs."""
    needed = {case for signature in ledger.live() for case in signature.sightings}
    horizon = ledger.sweeps[0].time
    ledger.cases = {
        case: record for case, record in ledger.cases.items() if record.last.time >= horizon or case in needed
    }
    names = {case.model for case in ledger.cases}
    ledger.models = {name: model for name, model in ledger.models.items() if name in names}


def _forget_builds(ledger: Ledger) -> None:
    """The older ones that nothing names."""
    oldest_first = sorted(ledger.builds, key=lambda key: ledger.builds[key].first_seen)
    kept = set(oldest_first[-MOST_SWEEPS:])
    for signature in ledger.live():
        kept.update(sample.build for sample in signature.samples.values())
        for sighting in signature.sightings.values():
            kept.update((sighting.build, sighting.floor, sighting.cleared_on), sighting.regression or ())
    for record in ledger.cases.values():
        kept.update(state.build for state in (*record.history, record.last, record.last_good) if state)
    ledger.builds = {key: build for key, build in ledger.builds.items() if key in kept}
