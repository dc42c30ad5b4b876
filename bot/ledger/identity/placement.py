"""Which signature each failure shows. Signatures that are new are created on the way."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import partial

from bot.core.cases import CaseKey
from bot.core.settings.schema import Issues
from bot.ledger.identity import identity, joins
from bot.ledger.incoming import Incoming
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import Ledger, Signature
from bot.signatures.fingerprint import Signer
from bot.signatures.sameness import Sameness

Sighted = Mapping[CaseKey, Sequence[Signature]]  # the signatures that each case has ever shown


def sighted_signatures(ledger: Ledger) -> dict[CaseKey, list[Signature]]:
    sighted = defaultdict(list)
    for signature in ledger.live():
        for case in signature.sightings:
            sighted[case].append(signature)
    return dict(sighted)


class Placement:
    def __init__(self, ledger: Ledger, sighted: Sighted, settings: Issues, signer: Signer) -> None:
        self._ledger = ledger
        self._sighted = sighted
        self._settings = settings
        self._signer = signer
        self._is_fixed: dict[str, bool] = {}  # by signature, since finding that out reads every sighting

    def place(self, incoming: Sequence[Incoming]) -> list[Signature | None]:
        """Return one entry for each result: its signature, or None if it is no failure that is filed."""
        kept = list(map(self._kept_signature, incoming))
        others = [item for item, signature in zip(incoming, kept, strict=True) if item.fingerprint and not signature]
        self._take_in_fingerprints(others)
        owners = self._ledger.owners()
        coarser = recognition.all_coarser_fingerprints(self._ledger)
        shown = []
        for item, signature in zip(incoming, kept, strict=True):
            if item.fingerprint and not signature:
                signature = self._ledger.signatures[owners[item.fingerprint.id]]
                if _may_lack_cause(item, coarser) and self._would_reopen(signature):
                    signature = self._waiting_beside(signature, item)
            shown.append(signature)
        return shown

    def _kept_signature(self, item: Incoming) -> Signature | None:
        """The signature that the case has shown before, if this failure is that one or may be."""
        case = item.result.case
        alike = [signature for signature in self._sighted.get(case, ()) if self._keeps(signature, item)]
        kept = max(alike, key=partial(_likelihood, item), default=None)
        fingerprint = item.fingerprint
        has_found_size = kept and fingerprint and fingerprint.earlier_id and fingerprint.id not in kept.samples
        if kept and fingerprint and has_found_size and fingerprint.id not in self._ledger.owners():
            kept.samples[fingerprint.id] = item.sample(self._signer)
        return kept

    def _keeps(self, signature: Signature, item: Incoming) -> bool:
        fingerprint = item.fingerprint
        sighting = signature.sightings[item.result.case]
        if fingerprint is None or sighting.outcome == "moved":
            return False
        if (
            sighting.fingerprint in (fingerprint.id, fingerprint.earlier_id)
            and sighting.fingerprint in signature.samples
        ):
            if not item.result.cut_short and not signature.has_refined(fingerprint.id):
                return True
        elif recognition.of_case(signature, item) is not Sameness.COARSER:
            return False
        return not evidence.settled(signature, sighting, self._settings)  # a guess never brings a case back

    def _take_in_fingerprints(self, items: Sequence[Incoming]) -> None:
        """Give each new fingerprint an owner: a signature of its own, or the one that it matches."""
        smallest: dict[str, Incoming] = {}
        for item in sorted(items, key=lambda item: (item.result.size, item.result.model)):
            assert item.fingerprint
            smallest.setdefault(item.fingerprint.id, item)
        matches = identity.match(self._ledger, (item.fingerprint for item in smallest.values() if item.fingerprint))
        new = sorted(matches.keys() - self._ledger.owners().keys())
        created = {key: self._create(smallest[key]) for key in new if matches[key].score is None}
        for key in new:
            if key not in created:
                matched = matches[key].signature
                owner = created.get(matched) or self._ledger.signatures[matched]
                owner.samples[key] = smallest[key].sample(self._signer)
                if owner.has_refined(key):  # it matches the owner's wording, and says less than the owner knows
                    self._create(smallest[key])

    def _create(self, item: Incoming) -> Signature:
        assert item.result.blame
        return identity.create(self._ledger, item.sample(self._signer), item.result.blame)

    def _would_reopen(self, signature: Signature) -> bool:
        if signature.id not in self._is_fixed:
            is_gone = evidence.gone(self._ledger, signature, self._settings)
            self._is_fixed[signature.id] = signature.issue is not None and is_gone
        return self._is_fixed[signature.id]

    def _waiting_beside(self, fixed: Signature, item: Incoming) -> Signature:
        """A signature with no issue, in which the failure waits for its cause in place of reopening a fixed one."""
        assert item.fingerprint
        for signature in self._ledger.live():
            has_it = signature.issue is None and item.fingerprint.id in signature.finest_samples
            if has_it and not joins.are_apart(signature, fixed):
                return signature
        return self._create(item)


def _likelihood(item: Incoming, signature: Signature) -> tuple[datetime, bool]:
    """Rank a case's signatures: its latest first, and of one night's, the one that came first if this failure does."""
    sighting = signature.sightings[item.result.case]
    return sighting.time, sighting.is_hidden == item.is_hidden


def _may_lack_cause(item: Incoming, coarser: set[str]) -> bool:
    """Whether a longer diagnosis might give the failure another fingerprint."""
    assert item.fingerprint
    if item.fingerprint.kind == "unnamed" or item.result.cut_short:
        return True
    lacks_trigger = item.fingerprint.silent and item.fingerprint.trace is None and item.result.diagnosis is not None
    return item.result.cut_short is None and (lacks_trigger or item.fingerprint.id in coarser)


def waits_beside(ledger: Ledger, signature: Signature, owners: Mapping[str, str]) -> Signature | None:
    """The signature with an issue that owns this one's fingerprint, if this one only waits for its cause."""
    owner = ledger.signatures[owners.get(signature.founder.fingerprint.id, signature.id)]
    is_waiting = signature.issue is None and owner.issue is not None and not joins.are_apart(signature, owner)
    return owner if is_waiting else None


def end_waits(ledger: Ledger, settings: Issues) -> None:
    """Take each failure that has waited long enough for what its fingerprint says."""
    owners = ledger.owners()
    for signature in list(ledger.live()):
        owner = waits_beside(ledger, signature, owners)
        if owner is None or not evidence.showing(signature):
            continue
        if signature.sweeps >= settings.unnamed_sweeps or evidence.showing(owner):
            joins.join(ledger, signature, owner, settings.ties)
            signature.samples = {}  # it never had an issue to go back to
