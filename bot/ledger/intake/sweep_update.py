"""Taking one sweep's results into the ledger. What each means is decided by the pure steps that this calls."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from bot.core.cases import Lane
from bot.core.migraphx.variables import changed_variables
from bot.core.names import origin_of, public
from bot.core.settings.schema import Settings
from bot.ledger.build_order import OUT_OF_TURN
from bot.ledger.builds import lanes, older_builds
from bot.ledger.identity import groups, identity, placement
from bot.ledger.identity.testimony import Hearing
from bot.ledger.identity.witnesses import Witnesses
from bot.ledger.incoming import Ignored, Incoming, Intake
from bot.ledger.intake import baselines, case_records, generated, reproducers, retirement, sightings
from bot.ledger.intake.repeats import without_repeats
from bot.ledger.queries import evidence, flakiness
from bot.ledger.records import CaseRecord, Ledger, Sample, Signature, SweepRecord
from bot.results.transition import got_past, judges_compiler
from bot.signatures.fingerprint import Signer


def is_stale(ledger: Ledger, item: Incoming) -> bool:
    """Whether the ledger has a later result of the case, unless that is from an older build and only hours later."""
    record = ledger.cases.get(item.result.case)
    if record is None or item.result.time >= record.last.time:
        return False
    is_out_of_turn = record.last.time - item.result.time < OUT_OF_TURN
    return not (is_out_of_turn and ledger.order.is_older(record.last.build, than=item.build))


def _tested_origins(items: Sequence[Incoming], lane: Lane) -> set[str]:
    """The places from which this sweep did fetch a model and test it."""
    results = (item.result for item in items if item.result.lane == lane)
    fresh = (result for result in results if judges_compiler(result) and not result.reused)
    return {origin_of(result.model, result.source) for result in fresh}


def _note_return(signature: Signature) -> None:
    """Forget what held only for the signature's last time, since another commit has brought it back."""
    signature.came_back = True
    signature.culprit = None
    if signature.reproducer:
        signature.reproducer.baseline = None
    if not signature.flaky:
        signature.sweeps = 0


class _Shown(NamedTuple):
    """A result, or a defect behind it, with the signature that it shows."""

    item: Incoming
    signature: Signature | None


class SweepUpdate:
    def __init__(
        self,
        ledger: Ledger,
        *,
        sweep: str,
        record: SweepRecord | None,
        settings: Settings,
        signer: Signer,
        intake: Intake,
    ) -> None:
        self._ledger = ledger
        self._sweep = sweep
        self._record = record
        self._settings = settings.issues
        self._signer = signer
        self._intake = intake
        self._sighted = placement.sighted_signatures(ledger)
        self._sampled: set[tuple[str, str]] = set()
        self._noted = older_builds.noted_signatures(ledger)
        self._fixed_in: dict[tuple[str, Lane], str | None] = {}  # by signature, since finding it reads every sighting

    def apply(self, items: Sequence[Incoming]) -> None:
        ledger = self._ledger
        timely = sorted(filter(self._is_timely, items), key=lambda item: item.result.time)
        for lane, build in dict.fromkeys((item.result.lane, item.build) for item in timely):
            self._record_build(lane, build)
        runs = [item for item in timely if item.result.kind == "reproducer"]
        cases = [item for item in timely if item.result.kind != "reproducer"]
        self._follow_witnesses(runs, cases)

        cases += filter(self._is_timely, generated.runs_of_their_reproducers(ledger, runs))
        cases.sort(key=generated.sort_key)
        cases = list(without_repeats(ledger, cases, self._is_superseded, self._signer))
        defects = [defect for item in cases for defect in item.defects]
        shown = iter(placement.Placement(ledger, self._sighted, self._settings, self._signer).place(defects))
        for item in cases:
            first, *hidden = (_Shown(defect, next(shown)) for defect in item.defects)
            if item.result.kind != "generated" or self._is_kept(item, first.signature):
                self._take_case(first, hidden)

        placement.end_waits(ledger, self._settings)
        for signature in ledger.live():
            baselines.settle(ledger, signature)
        groups.join_by_trigger(ledger, self._sweep, self._settings)
        if self._record:
            for lane in sorted({item.result.lane for item in cases if judges_compiler(item.result)}):
                tested = _tested_origins(cases, lane)
                retirement.count_missed(ledger, self._record, lane, tested, self._settings)
        if timely:
            ledger.recovered = False

    def _follow_witnesses(self, runs: Sequence[Incoming], cases: Sequence[Incoming]) -> None:
        """Record the runs of stored reproducers, and let them decide which fingerprints their signatures have."""
        ledger = self._ledger
        deciding: dict[str, list[Incoming]] = defaultdict(list)  # by signature, the latest first
        for item in runs:
            signature = ledger.signatures.get(item.result.as_model.signature)
            stored = signature.reproducer if signature and not signature.merged_into else None
            if signature and stored and reproducers.decides(ledger, signature, stored, item):
                deciding[signature.id].insert(0, item)
                signature.reproducer = reproducers.after_run(ledger, signature, stored, item, self._sweep)
                if signature.reproducer.fails_on == item.build:
                    reproducers.update_diagnosis(signature, item.result)
        failures = [item for item in cases if item.fingerprint and not self._is_superseded(item)]
        hearing = Hearing(ledger, runs=deciding, cases=failures, sighted=self._sighted)
        Witnesses(ledger, hearing, self._settings, self._signer).follow()
        self._sighted = placement.sighted_signatures(ledger)

    def _is_superseded(self, item: Incoming) -> bool:
        return older_builds.is_superseded(self._ledger, item, self._earlier(item))

    def _earlier(self, item: Incoming) -> Sequence[Signature]:
        return self._sighted.get(item.result.case, ())

    def _is_timely(self, item: Incoming) -> bool:
        """Whether to use the result. One from before its case's last is ignored, unless it is from an older build."""
        result = item.result
        earlier = self._earlier(item)
        # A marker may know of a later result, though the ledger was lost.
        sighted_later = any(signature.sightings[result.case].time > result.time for signature in earlier)
        predates_marker = sighted_later and result.case not in self._ledger.cases
        if not is_stale(self._ledger, item) and not predates_marker:
            return True
        if self._is_superseded(item):
            return True
        self._intake.ignored[Ignored.STALE] += 1
        return False

    def _record_build(self, lane: Lane, build: str) -> None:
        """Record that the lane runs this build, once a sweep, so that publishing it again changes nothing."""
        report = lanes.builds_of(self._ledger, lane).get(build)
        if report is None or report.sweep != self._ledger.sweep_count:
            lanes.record_report(self._ledger, lane, build)

    def _is_kept(self, item: Incoming, shown: Signature | None) -> bool:
        """Whether to keep a generated model: if the signature needs its reproducer, or has no case in its lane."""
        if shown is None or shown in self._earlier(item):
            return bool(self._earlier(item))
        shows_in_lane = any(sighting.is_failing for sighting in evidence.in_lane(shown, item.result.lane))
        is_needed = not shows_in_lane or generated.lacks_reproducer(self._ledger, shown, self._settings)
        return is_needed and not self._predates_fix(shown, item)

    def _take_case(self, first: _Shown, hidden: Sequence[_Shown]) -> None:
        ledger = self._ledger
        item, shown = first
        result = item.result
        earlier = self._earlier(item)
        model = replace(result.as_model, source=public(result.source))
        if self._is_superseded(item) or self._predates_fix(shown, item):
            ledger.models.setdefault(model.name, model)
            older_builds.note(ledger, item, shown=shown, noted=self._noted.get(result.case, ()), sweep=self._sweep)
            self._intake.ignored[Ignored.OLDER_BUILD] += 1
            return
        if ledger.models.get(model.name) != model:
            ledger.models[model.name] = model
        defects: dict[str, _Shown] = {}  # by signature, since a fuzzy match may show two to be one
        for defect in (first, *hidden):
            if defect.signature and not self._predates_fix(defect.signature, item):
                defects.setdefault(defect.signature.id, defect)
        if shown:
            record = self._record_case(item, shown)
            for name, defect in defects.items():
                others = tuple(other for other in defects if other != name)
                self._take_failure(ledger.signatures[name], defect.item, record, others)
        elif not self._note_steering(item):
            self._record_case(item, None)
        for signature in earlier:
            if signature.id not in defects:
                moved = (defect for defect in defects.values() if evidence.has_moved(signature, *defect))
                signature.flaky |= self._weigh(signature, *next(moved, first))

    def _take_failure(self, signature: Signature, item: Incoming, record: CaseRecord, others: tuple[str, ...]) -> None:
        signature.flaky |= flakiness.failure_is_flaky(self._ledger, signature, item, record)
        is_first_tonight = signature.sweep != self._sweep
        was_gone = is_first_tonight and evidence.gone(self._ledger, signature, self._settings)
        if was_gone:
            _note_return(signature)
        self._sight(signature, item, record, others)
        self._offer_reproducer(signature, item, was_gone=was_gone)
        if item.result.diagnosis:
            identity.retitle(signature)

    def _note_steering(self, item: Incoming) -> bool:
        """Note a pass under other steering variables than the case failed with. Returns whether this is one."""
        if item.result.status != "pass":
            return False
        is_steered = False
        for signature in self._earlier(item):
            sighting = signature.sightings[item.result.case]
            changed = changed_variables(sighting.environments, item.result.environment)
            if changed and sighting.is_failing and got_past(item.result, sighting.stage):
                sighting.steered = changed
                is_steered = True
        return is_steered

    def _predates_fix(self, signature: Signature | None, item: Incoming) -> bool:
        """Whether other cases of the lane have shown the signature to be fixed in a newer build."""
        if signature is None:
            return False
        lane = item.result.lane
        if (signature.id, lane) not in self._fixed_in:
            self._fixed_in[signature.id, lane] = evidence.fixed_in(self._ledger, signature, lane)
        fixed = self._fixed_in[signature.id, lane]
        return fixed is not None and lanes.is_outranked(self._ledger, lane, item.build, by=[fixed])

    def _record_case(self, item: Incoming, shown: Signature | None) -> CaseRecord:
        case = item.result.case
        record = case_records.recorded(self._ledger.cases.get(case), item, shown)
        self._ledger.cases[case] = record
        return record

    def _sight(self, signature: Signature, item: Incoming, record: CaseRecord, others: tuple[str, ...]) -> None:
        assert item.fingerprint
        case = item.result.case
        if case not in signature.sightings:  # another shard of this sweep may have a later result of the case
            self._sighted[case] = [*self._earlier(item), signature]
        signature.sightings[case] = sightings.sighted(self._ledger, signature, item, record, self._sweep, others)
        sample = signature.samples.get(item.fingerprint.id)
        if sample:
            self._refresh_sample(signature, sample, item)
        identity.widen_title(signature, item.fingerprint)
        if item.result.blame == "compiler":
            signature.blame = "compiler"
        if signature.sweep != self._sweep:
            signature.sweep = self._sweep
            signature.sweeps += 1

    def _refresh_sample(self, signature: Signature, sample: Sample, item: Incoming) -> None:
        """Take the sample's log from this result: once a sweep, and never from an older build."""
        key = (signature.id, sample.fingerprint.id)
        if self._ledger.order.is_older(item.build, than=sample.build):
            return
        sample.former = False
        assert item.fingerprint
        has_same_pattern = item.fingerprint.earlier_id == sample.fingerprint.earlier_id  # one rule breaks several
        if key not in self._sampled and sample.build != item.build and has_same_pattern:
            self._sampled.add(key)
            fresh = item.sample(self._signer)
            operator = sample.operator or fresh.operator
            signature.samples[sample.fingerprint.id] = replace(
                sample,
                fingerprint=fresh.fingerprint,
                log=fresh.log,
                site=fresh.site,
                build=fresh.build,
                operator=operator,
            )

    def _offer_reproducer(self, signature: Signature, item: Incoming, *, was_gone: bool) -> None:
        assert item.fingerprint
        is_sure = item.fingerprint.id in signature.samples and not signature.has_refined(item.fingerprint.id)
        if not is_sure and signature.diagnosis:  # this failure may yet prove to be another defect
            return
        reproducers.update_diagnosis(signature, item.result)
        new_reproducers = self._intake.reproducers
        stored = signature.reproducer
        if item.result.kind == "generated" and stored and stored.source != item.result.case:
            if not was_gone and not stored.passes_on:
                return
            stored = None
        if not reproducers.is_wanted(self._ledger, stored, item, linked=signature.id not in new_reproducers):
            return
        if files := item.reproducer():
            new_reproducers[signature.id] = files
            signature.reproducer = reproducers.of_result(item.result, files)
            signature.sightings[item.result.case].cut = signature.reproducer.digest
            signature.reproducer.shows = item.fingerprint.id
            signature.reproducer.baseline = baselines.after_run(self._ledger, None, item)
            signature.diagnosis = item.result.diagnosis

    def _weigh(self, signature: Signature, item: Incoming, shown: Signature | None) -> bool:
        """Weigh a result that does not show the signature. Returns whether it shows the signature to be flaky."""
        result = item.result
        settings = self._settings
        sighting = signature.sightings[result.case]
        if flakiness.passed_by_chance(signature, result):
            sighting.clean = 0
            return True
        if evidence.settled(signature, sighting, settings):
            return False
        if not evidence.clears(self._ledger, signature, sighting, item, shown):
            return False
        sighting = sightings.cleared(signature, sighting, item, shown=shown, sweep=self._sweep, settings=settings)
        signature.sightings[result.case] = sighting
        return flakiness.vanished_unchanged(signature, sighting, result)
