"""Letting experiments decide which fingerprints a signature has.

A signature's witness is its stored reproducer, or where that says no more, the unchanged cases that it came from.
The signature takes the fingerprint that its witness shows, and keeps its id and its issue.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz

from bot.core.migraphx.variables import changed_variables
from bot.core.settings.schema import Issues
from bot.ledger.identity import identity, joins
from bot.ledger.identity.placement import Sighted
from bot.ledger.incoming import Incoming
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import Ledger, Reproducer, Signature
from bot.results.transition import content_of, got_past, has_changed
from bot.signatures.families import family_of
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.sameness import Sameness

_LEAST_LIKENESS = 70  # of 100, between a case's new words and the reproducer's


class _Testimony(NamedTuple):
    """A failure of one of a signature's witnesses."""

    item: Incoming
    fingerprint: Fingerprint
    sameness: Sameness
    is_proof: bool  # it is the reproducer's, or a finer form of its source's, and so can join two issues


class Witnesses:
    """One sweep's results on the builds that decide. `runs` has those of stored reproducers, by signature."""

    def __init__(
        self,
        ledger: Ledger,
        *,
        runs: Mapping[str, Sequence[Incoming]],
        cases: Sequence[Incoming],
        sighted: Sighted,
        settings: Issues,
        signer: Signer,
    ) -> None:
        self._ledger = ledger
        self._runs = runs
        self._settings = settings
        self._signer = signer
        self._owners = ledger.owners()
        self._showing: dict[str, list[Incoming]] = defaultdict(list)  # by fingerprint
        self._own_cases: dict[str, list[Incoming]] = defaultdict(list)  # by signature
        for item in cases:
            if item.fingerprint:
                self._showing[item.fingerprint.id].append(item)
                for signature in sighted.get(item.result.case, ()):
                    if _is_unchanged(signature, item):
                        self._own_cases[signature.id].append(item)

    def follow(self) -> None:
        ledger = self._ledger
        concerned = [ledger.signatures[name] for name in {*self._runs, *self._own_cases}]
        concerned.sort(key=lambda signature: joins.precedence(ledger, signature, self._settings.ties))
        testimonies = {signature.id: self._testimony(signature) for signature in concerned}
        for signature in concerned:
            testimony = testimonies[signature.id]
            if not signature.merged_into and testimony:
                self._take(signature, testimony, testimonies)
            if not signature.merged_into and not testimony and not self._runs.get(signature.id):
                self._follow_most_cases(signature)
        for signature in concerned:
            self._take_other_wordings(ledger.resolve(signature.id) or signature, self._own_cases[signature.id])

    def _testimony(self, signature: Signature) -> _Testimony | None:
        stored = signature.reproducer
        if stored is None:
            return None
        source = next((item for item in self._own_cases[signature.id] if item.result.case == stored.source), None)
        of_source = _of_case(signature, source) if source else None
        run = self._run_of(signature, stored)
        if run is None:
            return None if source and stored.passes_on == source.build else of_source
        sameness = recognition.of_reproducer(signature, stored, run)
        if sameness is Sameness.OTHER or run.fingerprint is None:
            return None
        says_no_more = sameness in (Sameness.SAME, Sameness.COARSER)
        if says_no_more and of_source and of_source.sameness is Sameness.FINER:
            return of_source
        return _Testimony(run, run.fingerprint, sameness, is_proof=run.result.lane == stored.lane)

    def _run_of(self, signature: Signature, stored: Reproducer) -> Incoming | None:
        """The reproducer's run in its own lane, or else one in a lane where the signature's cases fail alike."""
        runs = self._runs.get(signature.id, ())
        failures = {(item.result.lane, item.fingerprint) for item in self._own_cases[signature.id]}
        own = (run for run in runs if run.result.lane == stored.lane)
        others = (run for run in runs if (run.result.lane, run.fingerprint) in failures)
        return next(own, None) or next(others, None)

    def _take(self, signature: Signature, testimony: _Testimony, testimonies: Mapping[str, _Testimony | None]) -> None:
        """Give the signature its witness's fingerprint. If another has that, join the two where both agree."""
        key = testimony.fingerprint.id
        if not self._is_news(signature, testimony):
            return
        other = self._owner(key)
        if other is None or key in signature.finest_samples:
            self._found(signature, testimony)
        elif signature.issue is None and testimony.sameness is Sameness.FINER:
            signature.reproducer = None  # it only waited for this cause, and its cases now move
        elif self._is_free(signature, other) or self._both_agree(
            signature, testimony, other, testimonies.get(other.id)
        ):
            self._found(signature, testimony, other)

    def _is_news(self, signature: Signature, testimony: _Testimony) -> bool:
        if testimony.sameness is Sameness.FINER:
            return True
        result = testimony.item.result
        if (
            testimony.sameness in (Sameness.COARSER, Sameness.OTHER)
            or result.cut_short
            or testimony.fingerprint.kind == "unnamed"
        ):
            return False
        if testimony.sameness is Sameness.SAME:
            is_run = result.kind == "reproducer"
            return is_run and _last_words(signature) not in ("", testimony.fingerprint.id)
        varies_by_chance = signature.flaky and testimony.fingerprint.silent
        return not varies_by_chance and not self._is_another_defect(signature, testimony.fingerprint)

    def _is_another_defect(self, signature: Signature, fingerprint: Fingerprint) -> bool:
        """Whether a case shows this that got past it while the signature was there. No rewording does that."""
        if signature.first_seen is None:
            return False
        for item in self._showing[fingerprint.id]:
            record = self._ledger.cases.get(item.result.case)
            good = record.last_good if record and item.result.case not in signature.sightings else None
            if good is None or has_changed(good.content, content_of(item.result)):
                continue
            if good.time >= signature.first_seen.time and got_past(good, item.result.stage):
                return True
        return False

    def _owner(self, fingerprint: str) -> Signature | None:
        return self._ledger.resolve(self._owners.get(fingerprint, ""))

    def _is_free(self, signature: Signature, other: Signature) -> bool:
        """Whether a live signature may take the other's fingerprint with no proof, since no live issue is lost."""
        if joins.are_apart(signature, other) or not evidence.showing(signature):
            return False
        return other.issue is None or evidence.gone(self._ledger, other, self._settings)

    def _both_agree(self, one: Signature, its: _Testimony, other: Signature, others: _Testimony | None) -> bool:
        """Whether both reproducers show one fingerprint, on one commit of the newest release that shows either."""
        if others is None or not its.is_proof or not others.is_proof or joins.are_apart(one, other):
            return False
        release = its.item.result.build.release
        failing = (sighting for signature in (one, other) for sighting in evidence.showing(signature))
        if any(self._ledger.build(sighting.build).release > release for sighting in failing):
            return False
        same_commit = self._ledger.order.same_commit(its.item.build, others.item.build)
        return same_commit and its.fingerprint.id == others.fingerprint.id

    def _found(self, signature: Signature, testimony: _Testimony, other: Signature | None = None) -> None:
        """Add the fingerprint to the signature, joined with `other`, and make it the one that the issue shows."""
        key = testimony.fingerprint.id
        is_finer = testimony.sameness is Sameness.FINER
        last_words = _last_words(signature)
        for earlier_key, sample in signature.samples.items():
            sample.former |= not is_finer and (not signature.group or earlier_key == last_words)
        if signature.kind == "unnamed":  # other failures with no known operator are not this one
            signature.samples = {}
        is_founder = not signature.samples or not is_finer or not signature.founder.fingerprint.refines
        is_founder = is_founder or signature.founder.fingerprint.id in testimony.fingerprint.refines
        signature.samples[key] = testimony.item.sample(self._signer)
        if signature.reproducer:
            signature.reproducer.shows = key
        if other:
            signature = joins.join(self._ledger, signature, other, self._settings.ties)
        signature.samples[key].anchor = True
        signature.samples[key].former = False
        signature.samples[key].joined_from = ""
        self._owners[key] = signature.id
        if is_founder:
            identity.found_on(signature, key)
        if is_founder and is_finer:
            signature.diagnosis = testimony.item.result.diagnosis or signature.diagnosis

    def _follow_most_cases(self, signature: Signature) -> None:
        """With no word from the reproducer, take the commonest cause, once every failing case has one."""
        by_fingerprint: dict[str, list[_Testimony]] = defaultdict(list)
        for item in self._own_cases[signature.id]:
            key = signature.sightings[item.result.case].fingerprint
            if item.fingerprint and item.fingerprint.id != key and key in signature.finest_samples:
                by_fingerprint[key].append(_of_case(signature, item))
        for key, testimonies in sorted(by_fingerprint.items()):
            if not signature.merged_into and not signature.samples[key].former:
                self._take_commonest(signature, key, testimonies)

    def _take_commonest(self, signature: Signature, key: str, testimonies: Sequence[_Testimony]) -> None:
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
            if is_alike and not self._is_another_defect(signature, item.fingerprint):
                signature.samples[key] = item.sample(self._signer)
                self._owners[key] = signature.id

    def _is_like_reproducer(self, signature: Signature, fingerprint: Fingerprint) -> bool:
        assert signature.reproducer
        diagnoses = filter(None, (item.result.diagnosis for item in self._showing[fingerprint.id]))
        if families := {family_of(diagnosis.operator) for diagnosis in diagnoses}:
            return families == {family_of(signature.reproducer.diagnosis.operator)}
        return fuzz.ratio(fingerprint.text, signature.founder.fingerprint.text) >= _LEAST_LIKENESS


def _is_unchanged(signature: Signature, item: Incoming) -> bool:
    """Whether the result is of the very model and inputs that showed the signature."""
    sighting = signature.sightings[item.result.case]
    return sighting.outcome != "moved" and not has_changed(sighting.content, content_of(item.result))


def _of_case(signature: Signature, item: Incoming) -> _Testimony:
    assert item.fingerprint
    sameness = recognition.of_case(signature, item)
    sighting = signature.sightings[item.result.case]
    if sameness is Sameness.FINER and signature.has_refined(sighting.fingerprint):
        sameness = Sameness.OTHER  # the signature has found its cause already
    if sameness is Sameness.REWORDED and changed_variables(sighting.environments, item.result.environment):
        sameness = Sameness.OTHER  # with one pass turned off, another may be at fault
    is_proof = sameness in (Sameness.SAME, Sameness.FINER) and sighting.is_failing
    return _Testimony(item, item.fingerprint, sameness, is_proof)


def _last_words(signature: Signature) -> str:
    """The fingerprint that the stored reproducer last showed. Earlier releases kept only that of its source."""
    stored = signature.reproducer
    source = signature.sightings.get(stored.source) if stored else None
    return (stored.shows if stored else "") or (source.fingerprint if source else "")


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
