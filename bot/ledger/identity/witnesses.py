"""Giving each signature the fingerprint that its witness shows. It keeps its id and its issue."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence

from rapidfuzz import fuzz

from bot.core.settings.schema import Issues
from bot.ledger.identity import identity, joins
from bot.ledger.identity.testimony import Hearing, Testimony, last_words, of_case
from bot.ledger.incoming import Incoming
from bot.ledger.queries import evidence
from bot.ledger.records import Ledger, Signature
from bot.signatures.families import family_of
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.sameness import Sameness

_LEAST_LIKENESS = 70  # of 100, between a case's new words and the reproducer's


class Witnesses:
    def __init__(self, ledger: Ledger, hearing: Hearing, settings: Issues, signer: Signer) -> None:
        self._ledger = ledger
        self._hearing = hearing
        self._settings = settings
        self._signer = signer
        self._owners = ledger.owners()

    def follow(self) -> None:
        ledger = self._ledger
        hearing = self._hearing
        for key in sorted(hearing.showing.keys() & self._owners.keys()):
            self._review_rewording(ledger.signatures[self._owners[key]], key)
        concerned = [ledger.signatures[name] for name in {*hearing.runs, *hearing.own_cases}]
        concerned.sort(key=lambda signature: joins.precedence(ledger, signature, self._settings.ties))
        testimonies = {signature.id: hearing.testimony(signature) for signature in concerned}
        for signature in concerned:
            testimony = testimonies[signature.id]
            if signature.merged_into:
                continue
            if testimony:
                self._take(signature, testimony, testimonies)
            elif not hearing.runs.get(signature.id):
                self._follow_most_cases(signature)
        for signature in concerned:
            self._take_other_wordings(ledger.resolve(signature.id) or signature, hearing.own_cases[signature.id])

    def _review_rewording(self, signature: Signature, key: str) -> None:
        """Take a rewording back if a later result of the same commit shows it to be another defect."""
        reworded_on = signature.samples[key].reworded_on
        former = [other for other, sample in signature.finest_samples.items() if sample.former]
        if not reworded_on or not former or not self._hearing.is_another_defect(signature, key):
            return
        if not any(self._ledger.order.same_commit(item.build, reworded_on) for item in self._hearing.showing[key]):
            return
        del signature.samples[key]
        del self._owners[key]
        signature.samples[former[0]].former = False
        identity.found_on(signature, former[0])
        for sighting in signature.sightings.values():
            if sighting.fingerprint == key:
                sighting.fingerprint = former[0]
        if signature.reproducer:
            signature.reproducer.shows = former[0]

    def _take(self, signature: Signature, testimony: Testimony, testimonies: Mapping[str, Testimony | None]) -> None:
        """Give the signature its witness's fingerprint. If another has that, join the two where both agree."""
        key = testimony.fingerprint.id
        if not self._hearing.is_news(signature, testimony):
            return
        other = self._owner(key)
        if other is None or key in signature.finest_samples:
            self._found(signature, testimony)
        elif signature.issue is None and testimony.sameness is Sameness.FINER:
            signature.reproducer = None  # it only waited for this cause, and its cases now move
        elif self._is_free(signature, other) or self._hearing.both_agree(
            signature, testimony, other, testimonies.get(other.id)
        ):
            self._found(signature, testimony, other)

    def _owner(self, fingerprint: str) -> Signature | None:
        return self._ledger.resolve(self._owners.get(fingerprint, ""))

    def _is_free(self, signature: Signature, other: Signature) -> bool:
        """Whether a live signature may take the other's fingerprint with no proof, since no live issue is lost."""
        if joins.are_apart(signature, other) or not evidence.showing(signature):
            return False
        return other.issue is None or evidence.gone(self._ledger, other, self._settings)

    def _found(self, signature: Signature, testimony: Testimony, other: Signature | None = None) -> None:
        """Add the fingerprint to the signature, joined with `other`, and make it the one that the issue shows."""
        key = testimony.fingerprint.id
        is_finer = testimony.sameness is Sameness.FINER
        old_words = last_words(signature)
        for earlier_key, sample in signature.samples.items():
            sample.former |= not is_finer and (not signature.group or earlier_key == old_words)
        if signature.kind == "unnamed":  # other failures with no known operator are not this one
            signature.samples = {}
        _drop_finer_forms(signature, key)
        is_founder = not signature.samples or not is_finer or not signature.founder.fingerprint.refines
        is_founder = is_founder or signature.founder.fingerprint.id in testimony.fingerprint.refines
        signature.samples[key] = testimony.item.sample(self._signer)
        if signature.reproducer:
            signature.reproducer.shows = key
        if other and not is_finer and self._is_only_new_words(other, of=signature):
            joins.merge(self._ledger, other, signature)
        elif other:
            signature = joins.join(self._ledger, signature, other, self._settings.ties)
        elif testimony.sameness is Sameness.REWORDED:
            signature.samples[key].reworded_on = testimony.item.build
        signature.samples[key].anchor = True
        signature.samples[key].former = False
        signature.samples[key].joined_from = ""
        self._owners[key] = signature.id
        if is_founder:
            identity.found_on(signature, key)
        if is_founder and is_finer:
            signature.diagnosis = testimony.item.result.diagnosis or signature.diagnosis

    def _is_only_new_words(self, other: Signature, *, of: Signature) -> bool:
        """Whether the other's issue was filed for this one's own cases, before the reproducer had run."""
        is_tied = other.adopted or other.id in self._ledger.ties | self._settings.ties
        if is_tied or of.issue is None or other.first_seen is None or other.sightings.keys().isdisjoint(of.sightings):
            return False
        return all(sighting.time <= other.first_seen.time for sighting in of.sightings.values())

    def _follow_most_cases(self, signature: Signature) -> None:
        """With no word from the reproducer, take the commonest cause, once every failing case has one."""
        by_fingerprint: dict[str, list[Testimony]] = defaultdict(list)
        for item in self._hearing.own_cases[signature.id]:
            key = signature.sightings[item.result.case].fingerprint
            if item.fingerprint and item.fingerprint.id != key and key in signature.finest_samples:
                by_fingerprint[key].append(of_case(signature, item))
        for key, testimonies in sorted(by_fingerprint.items()):
            if not signature.merged_into and not signature.samples[key].former:
                self._take_commonest(signature, key, testimonies)

    def _take_commonest(self, signature: Signature, key: str, testimonies: Sequence[Testimony]) -> None:
        telling = [item for item in testimonies if item.sameness in (Sameness.FINER, Sameness.REWORDED)]
        failing = {case for case, seen in signature.sightings.items() if seen.is_failing and seen.fingerprint == key}
        counts = Counter(testimony.fingerprint.id for testimony in telling)
        if not failing <= {testimony.item.result.case for testimony in telling}:
            return
        if signature.kind == "unnamed" and (len(counts) > 1 or not failing):
            return
        for testimony in sorted(telling, key=lambda item: (-counts[item.fingerprint.id], item.fingerprint.id)):
            other = self._owner(testimony.fingerprint.id)
            may_join = other and len(counts) == 1 and signature.issue and self._is_free(signature, other)
            if other is None or (may_join and other is not signature):
                if len(counts) > 1 and len(signature.samples) == 1:  # its reproducer may have any of these causes
                    signature.reproducer = None
                    signature.diagnosis = None
                self._found(signature, testimony, other)
                return

    def _take_other_wordings(self, signature: Signature, own_cases: Sequence[Incoming]) -> None:
        """Keep the cases of a reworded signature whose new words are not quite the reproducer's."""
        if signature.reproducer is None or signature.reproducer.passes_on:
            return
        for item in _in_former_words(signature, own_cases):
            assert item.fingerprint
            key = item.fingerprint.id
            is_alike = key not in self._owners and self._is_like_reproducer(signature, item.fingerprint)
            if is_alike and not self._hearing.is_another_defect(signature, key):
                signature.samples[key] = item.sample(self._signer)
                self._owners[key] = signature.id

    def _is_like_reproducer(self, signature: Signature, fingerprint: Fingerprint) -> bool:
        assert signature.reproducer
        diagnoses = filter(None, (item.result.diagnosis for item in self._hearing.showing[fingerprint.id]))
        if families := {family_of(diagnosis.operator) for diagnosis in diagnoses}:
            return families == {family_of(signature.reproducer.diagnosis.operator)}
        return fuzz.ratio(fingerprint.text, signature.founder.fingerprint.text) >= _LEAST_LIKENESS


def _in_former_words(signature: Signature, own_cases: Sequence[Incoming]) -> Iterator[Incoming]:
    """Yield the new errors of the cases that last failed, at the same stage, in words that the reproducer has left."""
    for item in own_cases:
        sighting = signature.sightings[item.result.case]
        sample = signature.samples.get(sighting.fingerprint)
        if not (sample and sample.former and sighting.is_failing and sighting.stage == item.result.stage):
            continue
        assert item.fingerprint
        if not (item.fingerprint.silent or item.fingerprint.unknown_operator or item.result.cut_short):
            yield item


def _drop_finer_forms(signature: Signature, key: str) -> None:
    """Let this fingerprint identify the signature again, in place of the finer ones that it had."""
    finer = {other for other, sample in signature.samples.items() if key in sample.fingerprint.refines}
    signature.samples = {other: sample for other, sample in signature.samples.items() if other not in finer}
    for sighting in signature.sightings.values():
        if sighting.fingerprint in finer:
            sighting.fingerprint = key
            sighting.refines = ()
