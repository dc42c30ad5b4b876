"""What one sweep's results say about each signature's identity. Nothing here changes the ledger.

A signature's witness is its stored reproducer, or where that says no more, the unchanged cases that it came from.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bot.core.migraphx.variables import changed_variables
from bot.ledger.identity import joins
from bot.ledger.identity.placement import Sighted
from bot.ledger.incoming import Incoming
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import Ledger, Reproducer, Signature
from bot.results.transition import content_of, got_past, has_changed
from bot.signatures.fingerprint import Fingerprint
from bot.signatures.sameness import Sameness


class Testimony(NamedTuple):
    """A failure of one of a signature's witnesses."""

    item: Incoming
    fingerprint: Fingerprint
    sameness: Sameness
    is_proof: bool  # it is the reproducer's, or a finer form of its source's, and so can join two issues


class Hearing:
    """One sweep's failures on the builds that decide. `runs` has the runs of stored reproducers, by signature."""

    def __init__(
        self, ledger: Ledger, *, runs: Mapping[str, Sequence[Incoming]], cases: Sequence[Incoming], sighted: Sighted
    ) -> None:
        self._ledger = ledger
        self._coarser = recognition.all_coarser_fingerprints(ledger)
        self.runs = runs
        self.showing: dict[str, list[Incoming]] = defaultdict(list)  # by fingerprint
        self.own_cases: dict[str, list[Incoming]] = defaultdict(list)  # by signature, if they are unchanged
        for item in cases:
            for defect in item.defects:
                assert defect.fingerprint
                self._coarser.update(defect.fingerprint.refines)
                self.showing[defect.fingerprint.id].append(defect)
            for signature in sighted.get(item.result.case, ()):
                if _is_unchanged(signature, item):
                    self.own_cases[signature.id] += _likeliest(signature, item.defects)

    def testimony(self, signature: Signature) -> Testimony | None:
        stored = signature.reproducer
        if stored is None:
            return self._of_lost_reproducer(signature)
        source = next((item for item in self.own_cases[signature.id] if item.result.case == stored.source), None)
        of_source = of_case(signature, source) if source else None
        run = self._run_of(signature, stored)
        if run is None:
            return None if source and stored.passes_on == source.build else of_source
        sameness = recognition.of_reproducer(signature, stored, run)
        if sameness is Sameness.OTHER or run.fingerprint is None:
            return None
        says_no_more = sameness in (Sameness.SAME, Sameness.COARSER)
        if says_no_more and of_source and of_source.sameness is Sameness.FINER:
            return of_source
        is_steered = changed_variables(recognition.failing_environments(signature), run.result.environment)
        names_a_pass = _names_a_pass(signature.founder.fingerprint) or _names_a_pass(run.fingerprint)
        if sameness is Sameness.REWORDED and is_steered and (names_a_pass or run.fingerprint.silent):
            return None  # with one pass turned off, it may only have met another defect
        may_lack_pass = run.result.cut_short is None and names_a_pass and not _names_a_pass(run.fingerprint)
        is_proof = run.result.lane == stored.lane and not is_steered and not may_lack_pass
        return Testimony(run, run.fingerprint, sameness, is_proof)

    def _of_lost_reproducer(self, signature: Signature) -> Testimony | None:
        for item in self.own_cases[signature.id]:
            if item.fingerprint and recognition.of_lost_reproducer(signature, item) is Sameness.REWORDED:
                return Testimony(item, item.fingerprint, Sameness.REWORDED, is_proof=False)
        return None

    def _run_of(self, signature: Signature, stored: Reproducer) -> Incoming | None:
        """The reproducer's run in its own lane, or else one in a lane where the signature's cases fail alike."""
        runs = self.runs.get(signature.id, ())
        failures = {(item.result.lane, item.fingerprint) for item in self.own_cases[signature.id]}
        own = (run for run in runs if run.result.lane == stored.lane)
        others = (run for run in runs if (run.result.lane, run.fingerprint) in failures)
        return next(own, None) or next(others, None)

    def is_news(self, signature: Signature, testimony: Testimony) -> bool:
        """Whether the signature should take the testimony's fingerprint, and show it."""
        item, fingerprint, sameness, _ = testimony
        if sameness is Sameness.FINER:
            return True
        may_be_cut_short = item.result.cut_short is None and fingerprint.id in self._coarser
        if item.result.cut_short or may_be_cut_short or fingerprint.kind == "unnamed":
            return False
        if sameness is Sameness.SAME:
            last = signature.samples.get(last_words(signature))
            has_changed_words = last is not None and last.fingerprint.id != fingerprint.id
            is_newest = last is not None and not self._ledger.order.is_older(item.build, than=last.build)
            return item.result.kind == "reproducer" and has_changed_words and is_newest
        if sameness is not Sameness.REWORDED or (signature.flaky and fingerprint.silent):
            return False
        keeps_its_words = self._shows_old_words(signature, testimony, self.runs.get(signature.id, ()))
        return not keeps_its_words and not self.is_another_defect(signature, fingerprint.id)

    def is_another_defect(self, signature: Signature, fingerprint: str) -> bool:
        """Whether a case shows this that got past it while the signature was there. No rewording does that."""
        if signature.first_seen is None:
            return False
        for item in self.showing.get(fingerprint, ()):
            record = self._ledger.cases.get(item.result.case)
            good = record.last_good if record and item.result.case not in signature.sightings else None
            if good is None or has_changed(good.content, content_of(item.result)):
                continue
            if good.time >= signature.first_seen.time and got_past(good, item.result.stage):
                return True
        return False

    def both_agree(self, one: Signature, its: Testimony, other: Signature, others: Testimony | None) -> bool:
        """Whether both reproducers show one fingerprint, on one commit of the newest release that shows either."""
        if others is None or not its.is_proof or not others.is_proof or joins.are_apart(one, other):
            return False
        release = its.item.result.build.release
        failing = (sighting for signature in (one, other) for sighting in evidence.showing(signature))
        if any(self._ledger.build(sighting.build).release > release for sighting in failing):
            return False
        if its.sameness is Sameness.REWORDED and self._shows_old_words(one, its, self.own_cases[one.id]):
            return False
        same_commit = self._ledger.order.same_commit(its.item.build, others.item.build)
        return same_commit and its.fingerprint.id == others.fingerprint.id

    def _shows_old_words(self, signature: Signature, testimony: Testimony, items: Sequence[Incoming]) -> bool:
        """Whether one of these results still has the reproducer's last words, on the commit that gave the new ones."""
        old = (item for item in items if item.fingerprint and item.fingerprint.id == last_words(signature))
        return any(self._ledger.order.same_commit(item.build, testimony.item.build) for item in old)


def _likeliest(signature: Signature, defects: Sequence[Incoming]) -> Sequence[Incoming]:
    """Of one case's defects, the one that is this signature's. If none is, any may be that one in other words."""
    if len(defects) == 1:
        return defects
    alike = [defect for defect in defects if recognition.of_case(signature, defect) is not Sameness.OTHER]
    alike.sort(key=lambda defect: recognition.of_case(signature, defect) is not Sameness.SAME)
    return alike[:1] or defects


def _names_a_pass(fingerprint: Fingerprint) -> bool:
    return fingerprint.trace is not None and bool(fingerprint.trace.pass_at_fault)


def _is_unchanged(signature: Signature, item: Incoming) -> bool:
    """Whether the result is of the very model and inputs that showed the signature."""
    sighting = signature.sightings[item.result.case]
    return sighting.outcome != "moved" and not has_changed(sighting.content, content_of(item.result))


def of_case(signature: Signature, item: Incoming) -> Testimony:
    assert item.fingerprint
    sameness = recognition.of_case(signature, item)
    sighting = signature.sightings[item.result.case]
    if sameness is Sameness.FINER and signature.has_refined(sighting.fingerprint):
        sameness = Sameness.OTHER  # the signature has found its cause already
    if sameness is Sameness.REWORDED and changed_variables(sighting.environments, item.result.environment):
        sameness = Sameness.OTHER  # with one pass turned off, another may be at fault
    is_proof = sameness in (Sameness.SAME, Sameness.FINER) and sighting.is_failing
    return Testimony(item, item.fingerprint, sameness, is_proof)


def last_words(signature: Signature) -> str:
    """The fingerprint that the stored reproducer last showed. Earlier releases kept only that of its source."""
    stored = signature.reproducer
    source = signature.sightings.get(stored.source) if stored else None
    return (stored.shows if stored else "") or (source.fingerprint if source else "")
