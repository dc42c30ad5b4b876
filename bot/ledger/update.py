"""Taking results into the ledger. What each result means is decided by the pure steps that this module calls."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from bot.core.config import Settings
from bot.core.files import Files
from bot.core.names import public
from bot.core.records import LONG_AGO, REPRODUCER, Run
from bot.ledger import case_records, evidence, flakiness, placement, reproducers, retirement, sightings, sweeps
from bot.ledger.incoming import Incoming
from bot.ledger.records import CaseRecord, KnownBuild, Ledger, Signature, SweepRecord
from bot.results.folder import UNFINISHED, Folder
from bot.results.transition import judges_compiler
from bot.signatures.fingerprint import Signer


@dataclass(kw_only=True)
class _Sweep:
    """The shards of one sweep that are being published."""

    id: str
    record: SweepRecord | None  # a retest has none
    runs: list[Run] = field(default_factory=list)
    incoming: list[Incoming] = field(default_factory=list)


def update(
    ledger: Ledger,
    folders: Sequence[Folder],
    incoming: Mapping[str, Sequence[Incoming]],
    settings: Settings,
    signer: Signer,
) -> dict[str, Files]:
    """Take in each run's `incoming` results, oldest sweep first. A second time changes nothing.

    Returns the reproducers that are to be stored, by signature.
    """
    new_reproducers: dict[str, Files] = {}
    for sweep in _group(ledger, folders, incoming):
        _Update(ledger=ledger, sweep=sweep, settings=settings, signer=signer, new_reproducers=new_reproducers).apply()
    return new_reproducers


def _group(ledger: Ledger, folders: Sequence[Folder], incoming: Mapping[str, Sequence[Incoming]]) -> list[_Sweep]:
    runs = {folder.run.id: folder.run for folder in folders}
    groups: dict[str, _Sweep] = {}
    for run in sorted(runs.values(), key=lambda run: run.started):
        record = None if run.retest else sweeps.record_of(ledger, run)
        name = record.id if record else run.sweep
        sweep = groups.setdefault(name, _Sweep(id=name, record=record))
        sweep.runs.append(run)
        sweep.incoming += incoming[run.id]
    return list(groups.values())


@dataclass(frozen=True, kw_only=True)
class _Update:
    ledger: Ledger
    sweep: _Sweep
    settings: Settings
    signer: Signer
    new_reproducers: dict[str, Files]

    def apply(self) -> None:
        ledger = self.ledger
        if self.sweep.record:
            sweeps.count(self.sweep.record, self.sweep.runs, self.sweep.incoming)
        news = sorted(filter(self._is_news, self.sweep.incoming), key=lambda item: item.result.time)
        for item in news:
            self._learn_build(item)
            if item.result.is_reproducer:
                self._take_reproducer_run(item)
        cases = [item for item in news if not item.result.is_reproducer]
        sighted = placement.sighted_signatures(ledger)
        shown = placement.place(ledger, cases, sighted, self.signer)
        for item, signature in zip(cases, shown, strict=True):
            self._take_case(item, signature, sighted.get(item.result.case, ()))
        if any(judges_compiler(item.result) for item in cases):
            self._count_missed()
        if news:
            ledger.recovered = False

    def _is_news(self, item: Incoming) -> bool:
        result = item.result
        if result.trial or result.reason in UNFINISHED:
            return False
        record = self.ledger.cases.get(result.case)
        if record is None or result.time > record.last.time:
            return True
        return result.time == record.last.time and item.run != record.run

    def _learn_build(self, item: Incoming) -> None:
        if item.build not in self.ledger.builds:
            first_seen = LONG_AGO if self.ledger.recovered else item.result.time
            self.ledger.builds[item.build] = KnownBuild(build=item.result.build, first_seen=first_seen)

    def _take_reproducer_run(self, item: Incoming) -> None:
        if signature := self.ledger.signatures.get(item.result.model.removeprefix(REPRODUCER)):
            signature.reproducer = reproducers.after_run(self.ledger, signature, item, self.sweep.id)

    def _take_case(self, item: Incoming, shown: Signature | None, earlier: Sequence[Signature]) -> None:
        result = item.result
        if any(signature.sightings[result.case].time > result.time for signature in earlier):
            return  # a marker knows of a later result than this one, though the ledger was lost
        record = self._record(item, shown)
        if shown and not self._predates_fix(shown, item):
            self._sight(shown, item)
            self._offer_reproducer(shown, item)
            shown.flaky |= flakiness.failure_is_flaky(shown, item, record)
        for signature in earlier:
            if signature is not shown:
                signature.flaky |= self._weigh(signature, item, shown)

    def _record(self, item: Incoming, shown: Signature | None) -> CaseRecord:
        result = item.result
        self.ledger.models[result.model] = replace(result.as_model, source=public(result.source))
        record = case_records.recorded(self.ledger.cases.get(result.case), item, shown)
        self.ledger.cases[result.case] = record
        entered_new_state = record.history[-1] is record.last
        if self.sweep.record and entered_new_state:
            sweeps.note_change(self.sweep.record, result.case, record.history)
        return record

    def _predates_fix(self, signature: Signature, item: Incoming) -> bool:
        """Whether the failure comes from a runner whose build is from before the signature was fixed."""
        previous = signature.sightings.get(item.result.case)
        if (previous and previous.is_failing) or signature.sweep == self.sweep.id:
            return False
        fixed = evidence.fixed_in(self.ledger, signature, self.settings.issues)
        return fixed is not None and evidence.older(item.result.build, fixed)

    def _sight(self, signature: Signature, item: Incoming) -> None:
        assert item.fingerprint
        case = item.result.case
        signature.sightings[case] = sightings.sighted(
            self.ledger, signature, item, self.ledger.cases[case], self.sweep.id
        )
        sample = signature.samples.get(item.fingerprint.id)
        if sample and sample.build != item.build:
            signature.samples[item.fingerprint.id] = replace(item.sample(self.signer), anchor=sample.anchor)
        if item.result.blame == "compiler":
            signature.blame = "compiler"
        if signature.sweep != self.sweep.id:
            signature.sweep = self.sweep.id
            signature.sweeps += 1

    def _offer_reproducer(self, signature: Signature, item: Incoming) -> None:
        signature.diagnosis = signature.diagnosis or item.result.diagnosis
        if not reproducers.is_wanted(signature.reproducer, item, linked=signature.id not in self.new_reproducers):
            return
        if files := item.reproducer():
            self.new_reproducers[signature.id] = files
            signature.reproducer = reproducers.of_result(item.result, files)
            signature.diagnosis = item.result.diagnosis

    def _weigh(self, signature: Signature, item: Incoming, shown: Signature | None) -> bool:
        """Weigh a result that does not show the signature. Returns whether it shows the signature to be flaky."""
        result = item.result
        issues = self.settings.issues
        sighting = signature.sightings[result.case]
        if flakiness.passed_by_chance(signature, result):
            sighting.clean = 0
            return True
        if evidence.settled(signature, sighting, issues):
            return False
        if result.reason == "gone":
            retirement.retire(sighting, "gone")
            return False
        if not evidence.clears(self.ledger, signature, sighting, result, shown):
            return False
        sighting = sightings.cleared(signature, sighting, item, shown=shown, sweep=self.sweep.id, settings=issues)
        signature.sightings[result.case] = sighting
        return flakiness.vanished_unchanged(signature, sighting, result)

    def _count_missed(self) -> None:
        record = self.sweep.record
        if record is None or record.counted or record is not self.ledger.sweeps[-1]:
            return
        if not record.trouble and not sweeps.missing_shards(record):
            record.counted = True
            retirement.count_missed(self.ledger, record.id, self.settings.issues)
