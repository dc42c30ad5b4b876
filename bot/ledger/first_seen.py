"""The build on which each signature was first seen."""

from bot.ledger.records import FirstSeen, Ledger, Signature


def note(ledger: Ledger) -> None:
    for signature in ledger.live():
        if signature.first_seen is None and signature.sightings:
            signature.first_seen = _earliest(ledger, signature)


def _earliest(ledger: Ledger, signature: Signature) -> FirstSeen:
    """A signature from before this was kept is looked up in its cases' histories."""
    shown = [(sighting.time, sighting.build) for sighting in signature.sightings.values()]
    for case in signature.sightings.keys() & ledger.cases.keys():
        shown += [(state.time, state.build) for state in ledger.cases[case].history if state.signature == signature.id]
    time, build = min(shown)
    return FirstSeen(time=time, build=ledger.build(build).label)
