"""Folding one sweep's results into the ledger."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from bot.core.config import Settings
from bot.core.names import REPRODUCER, public
from bot.core.records import LONG_AGO, Result, Run, digest
from bot.core.terms import STAGES
from bot.ledger import evidence, identity, sweeps
from bot.ledger.incoming import Seen
from bot.ledger.records import (
    MOST_HISTORY,
    MOST_SWEEPS,
    CaseRecord,
    KnownBuild,
    Ledger,
    Observation,
    Outcome,
    Reproducer,
    Sample,
    Sighting,
    Signature,
    SweepRecord,
)
from bot.results.folder import UNFINISHED, Folder
from bot.signatures.fingerprint import Fingerprint

_MOST_INPUTS = 200


class Folding:
    def __init__(self, ledger: Ledger, settings: Settings) -> None:
        self.ledger, self._settings = ledger, settings
        self.reproducers: dict[str, dict[str, bytes]] = {}  # to be stored, by signature

    def folders(self, folders: Sequence[Folder], seen: Mapping[str, Sequence[Seen]]) -> None:
        """`seen` holds each run's results. Sweeps are folded oldest first, each with all its shards."""
        groups: dict[str, tuple[SweepRecord | None, list[Run]]] = {}
        for run in sorted({folder.run.id: folder.run for folder in folders}.values(), key=lambda run: run.started):
            record = None if run.retest else sweeps.record_of(self.ledger, run)
            groups.setdefault(record.id if record else run.sweep, (record, []))[1].append(run)
        for name, (record, runs) in groups.items():
            self._id, self._record = name, record
            self._sweep(runs, [item for run in runs for item in seen[run.id]])

    def _sweep(self, runs: Sequence[Run], seen: Sequence[Seen]) -> None:
        """`runs` are shards of one sweep. Folding them a second time changes nothing."""
        ledger = self.ledger
        if self._record:
            sweeps.count(self._record, runs, seen)
        fresh = sorted((item for item in seen if self._is_news(item)), key=lambda item: item.result.time)
        self._sighted: dict[str, list[Signature]] = defaultdict(list)
        for signature in ledger.live():
            for case in signature.sightings:
                self._sighted[case].append(signature)
        self._build_ids = {build: build.id for build in {item.result.build for item in fresh}}
        for item in fresh:
            first_seen = LONG_AGO if ledger.recovered else item.result.time
            ledger.builds.setdefault(self._build_ids[item.result.build], KnownBuild(item.result.build, first_seen))
        for item in fresh:
            if item.result.model.startswith(REPRODUCER):
                self._reproducer_ran(item)
        cases = [item for item in fresh if not item.result.model.startswith(REPRODUCER)]
        for item, shown in zip(cases, self._signatures_of(cases), strict=True):
            self._case(item, shown)
        tested = any(item.result.status == "pass" or item.result.blame == "compiler" for item in cases)
        if self._record and tested and not self._record.trouble and not sweeps.missing_shards(self._record):
            self._count_missed()
        ledger.recovered = ledger.recovered and not fresh

    def _is_news(self, item: Seen) -> bool:
        result, case = item.result, self.ledger.cases.get(item.result.case)
        if result.trial or result.reason in UNFINISHED:
            return False
        return case is None or result.time > case.last.time or (result.time == case.last.time and item.run != case.run)

    def _signatures_of(self, cases: Sequence[Seen]) -> list[Signature | None]:
        """Found the signatures that are new, and say which one each result shows."""
        ledger, kept = self.ledger, [self._kept_signature(item) for item in cases]
        placed = [item for item, signature in zip(cases, kept, strict=True) if item.fingerprint and not signature]
        by_fingerprint: dict[str, list[Seen]] = defaultdict(list)
        for item in placed:
            assert item.fingerprint
            by_fingerprint[item.fingerprint.id].append(item)
        matches = identity.match(ledger, (item.fingerprint for item in placed if item.fingerprint))
        owners = ledger.owners()
        founded: dict[str, Signature] = {}
        for key in sorted(matches.keys() - owners.keys(), key=lambda key: (matches[key].score is not None, key)):
            first = min(by_fingerprint[key], key=lambda item: (item.result.size, item.result.model))
            assert first.sample and first.result.blame
            sample = replace(first.sample(), build=self._build_ids[first.result.build])
            if matches[key].score is None:
                founded[key] = self._retitled(sample, by_fingerprint[key]) or identity.found(
                    ledger, sample, first.result.blame
                )
            else:
                (founded.get(matches[key].signature) or ledger.signatures[matches[key].signature]).samples[key] = sample
        owners = ledger.owners()
        return [
            signature or (ledger.signatures[owners[item.fingerprint.id]] if item.fingerprint else None)
            for item, signature in zip(cases, kept, strict=True)
        ]

    def _kept_signature(self, item: Seen) -> Signature | None:
        """A silent failure with no operator is taken for the silent failure that its case last had."""
        if item.fingerprint is None or item.fingerprint.kind != "unnamed":
            return None
        case = item.result.case
        silent = [signature for signature in self._sighted.get(case, ()) if signature.kind != "error"]
        return max(silent, key=lambda signature: signature.sightings[case].time, default=None)

    def _retitled(self, sample: Sample, items: Sequence[Seen]) -> Signature | None:
        """An unnamed signature whose cases have all been given this one operator takes its name."""
        if sample.fingerprint.kind not in ("operator", "hang"):
            return None
        cases = {item.result.case for item in items}
        for signature in [signature for case in sorted(cases) for signature in self._sighted.get(case, ())]:
            still = {case for case, sighting in signature.sightings.items() if not sighting.outcome}
            if signature.kind == "unnamed" and still and still <= cases:
                signature.samples, signature.title = {sample.fingerprint.id: sample}, sample.fingerprint.title
                return signature
        return None

    def _reproducer_ran(self, item: Seen) -> None:
        result, signature = item.result, self.ledger.signatures.get(item.result.model.removeprefix(REPRODUCER))
        stored = signature.reproducer if signature else None
        if (
            not signature
            or not stored
            or result.reused
            or result.time <= stored.time
            or result.revision != stored.digest
        ):
            return
        if (result.backend, result.precision, result.build.arch) != (stored.backend, stored.precision, stored.arch):
            return
        reached, failed = STAGES.index(result.stage), STAGES.index(stored.stage)
        silent = bool(item.fingerprint and item.fingerprint.silent and signature.kind != "error")
        if result.blame == "compiler" and (silent or (item.fingerprint and self._owns(signature, item.fingerprint))):
            stored.fails_on, stored.passes_on = self._build_ids[result.build], ""
        elif reached > failed or (reached == failed and result.status == "pass" and not result.flaky):
            stored.fails_on, stored.passes_on = "", self._build_ids[result.build]
        elif result.blame == "compiler":  # it fails in another way, which proves nothing either way
            stored.fails_on = stored.passes_on = ""
        else:
            return
        stored.time, stored.sweep, stored.missed = result.time, self._id, 0

    def _owns(self, signature: Signature, fingerprint: Fingerprint) -> bool:
        return (
            fingerprint.id in signature.samples
            or identity.match(self.ledger, [fingerprint])[fingerprint.id].signature == signature.id
        )

    def _case(self, item: Seen, signature: Signature | None) -> None:
        result, key = item.result, item.result.case
        earlier = self._sighted.get(key, ())
        if any(other.sightings[key].time > result.time for other in earlier):
            return  # a marker knows of a later result than this one, though the ledger was lost
        record = self._observe(item, signature)
        if signature:
            self._sight(signature, item, record)
        for other in earlier:
            if other is not signature:
                self._weigh(other, other.sightings[key], result, signature)

    def _observe(self, item: Seen, signature: Signature | None) -> CaseRecord:
        result, ledger = item.result, self.ledger
        seen = Observation(
            result.status,
            result.stage,
            result.time,
            self._build_ids[result.build],
            result.digest or result.revision,
            result.inputs_digest,
            result.blame,
            (result.title or result.reason)[:200],
            signature.id if signature else "",
        )
        ledger.models[result.model] = replace(result.as_model, source=public(result.source))
        record = ledger.cases.setdefault(result.case, CaseRecord(result.model, result.backend, result.precision, seen))
        if not record.history or record.history[-1].state != seen.state:
            record.history = [*record.history, seen][-MOST_HISTORY:]
            if self._record:
                sweeps.note_change(self._record, result.case, record.history)
        record.last, record.run, record.tested = seen, item.run, result.time
        record.seconds = round(sum(result.seconds.values()), 2) or record.seconds
        if result.status == "pass":
            record.last_good, record.first_bad = seen, None
        elif result.blame == "compiler":
            record.first_bad = record.first_bad or seen
        return record

    def _sight(self, signature: Signature, item: Seen, record: CaseRecord) -> None:
        result, ledger, build = item.result, self.ledger, self._build_ids[item.result.build]
        assert item.fingerprint and result.blame
        previous = signature.sightings.get(result.case)
        if (previous is None or previous.outcome) and signature.sweep != self._id and signature.sightings:
            fixed = evidence.fixed_in(ledger, signature, self._settings.issues)
            if fixed and evidence.older(result.build, fixed):
                return  # a runner with a build from before the fix
        good, bad = record.last_good, record.first_bad or record.last
        same = (
            good
            and (good.digest, good.inputs_digest) == (bad.digest, bad.inputs_digest)
            and bad.digest == record.last.digest
        )
        regression = previous.regression if previous and not previous.outcome else None
        if good and same and STAGES.index(good.stage) >= STAGES.index(result.stage):
            if good.build == bad.build:
                signature.flaky = (
                    signature.flaky or bool(result.build.libraries and result.digest) or item.fingerprint.silent
                )
            elif not evidence.older(ledger.build(bad.build), ledger.build(good.build)):
                regression = (good.build, bad.build)
        if item.fingerprint.silent and _returns(record, signature) >= 2:
            signature.flaky = True  # on nightly builds no two runs share a build, so only its returning tells
        newest = previous and not previous.outcome and (previous.floor or previous.build)
        known = item.fingerprint.id if item.fingerprint.id in signature.samples else signature.founder.fingerprint.id
        signature.sightings[result.case] = Sighting(
            ledger.models[result.model],
            result.backend,
            result.precision,
            result.stage,
            build,
            result.time,
            known,
            result.digest,
            result.inputs_digest,
            result.inputs[:_MOST_INPUTS],
            result.weights,
            result.override,
            result.evidence,
            result.missing_operators or (),
            result.unproven,
            regression,
            previous.since if previous else result.time,
            floor=newest if newest and evidence.precedes(ledger, result.build, newest) else "",
            sweep=self._id,
        )
        if (sample := signature.samples.get(item.fingerprint.id)) and sample.build != build and item.sample:
            signature.samples[known] = replace(item.sample(), build=build, anchor=sample.anchor)
        signature.flaky = signature.flaky or result.flaky
        signature.blame = "compiler" if result.blame == "compiler" else signature.blame
        if signature.sweep != self._id:
            signature.sweep, signature.sweeps = self._id, signature.sweeps + 1
        self._adopt_diagnosis(signature, item)

    def _adopt_diagnosis(self, signature: Signature, item: Seen) -> None:
        """A reproducer stays while it fails, so that an issue is not rewritten for a few bytes less."""
        result, stored = item.result, signature.reproducer
        if result.diagnosis is None or item.reproducer is None:
            return
        signature.diagnosis = signature.diagnosis or result.diagnosis
        new = signature.id in self.reproducers
        outdated = stored and (
            stored.passes_on == result.build.id or result.diagnosis.size * (1 if new else 10) < stored.diagnosis.size
        )
        if (stored is None or outdated) and result.reproducer and (files := item.reproducer()):
            self.reproducers[signature.id], signature.diagnosis = files, result.diagnosis
            signature.reproducer = Reproducer(
                digest(files),
                result.model,
                result.backend,
                result.precision,
                result.stage,
                result.build.arch,
                result.diagnosis,
            )

    def _weigh(self, signature: Signature, sighting: Sighting, result: Result, moved_to: Signature | None) -> None:
        if result.reason == "gone" and not evidence.settled(signature, sighting, self._settings.issues):
            sighting.outcome, sighting.detail = "retired", "gone"
        if result.flaky and result.status == "pass" and signature.kind != "error":
            signature.flaky, sighting.clean = True, 0
        if evidence.settled(signature, sighting, self._settings.issues) or not evidence.clears(
            self.ledger, signature, sighting, result, moved_to
        ):
            return
        outcome: Outcome = "passes" if result.status == "pass" else "further"
        if moved_to and moved_to.kind in ("operator", "hang") and signature.kind == "unnamed":
            outcome = "moved"
        elif evidence.changed(sighting, result):
            outcome = "changed"
        elif self._build_ids[result.build] == sighting.build and result.build.libraries and signature.kind != "error":
            signature.flaky = True  # nothing changed, and it went away
        counts = sighting.sweep != self._id or not sighting.clean
        sighting.clean = (
            sighting.clean + counts if outcome != "moved" else evidence.sweeps_needed(signature, self._settings.issues)
        )
        sighting.outcome, sighting.missed, sighting.sweep = outcome, 0, self._id
        sighting.detail = moved_to.id if moved_to else (result.title or result.reason)[:200]
        sighting.cleared_on, sighting.cleared_at = self._build_ids[result.build], result.time

    def _count_missed(self) -> None:
        """A whole sweep that tested something, and said nothing of a case, brings that case nearer to retirement."""
        limit = self._settings.issues.retire_sweeps
        assert self._record
        if self._record.counted or self._record is not self.ledger.sweeps[-1]:
            return
        self._record.counted = True
        for signature in self.ledger.live():
            signature.forgotten = max(signature.forgotten - 1, 0)
            for sighting in evidence.pending(signature, self._settings.issues):
                sighting.missed += sighting.sweep != self._id
                if sighting.missed >= limit:
                    sighting.outcome, sighting.detail = "retired", "no evidence"
            if (stored := signature.reproducer) and stored.fails_on and stored.sweep != self._id:
                stored.missed += 1
                stored.fails_on = stored.fails_on if stored.missed < limit else ""

    def retire_excluded(self) -> None:
        for signature in self.ledger.live() if self._settings.exclude else ():
            for sighting in evidence.pending(signature, self._settings.issues):
                if self._settings.excludes(sighting.model.name):
                    sighting.outcome, sighting.detail = "retired", "excluded"


def _returns(record: CaseRecord, signature: Signature) -> int:
    """How often the case, as it now is, has passed and then shown the signature again."""
    same = [seen for seen in record.history if seen.digest == record.last.digest]
    shown = ["!" if seen.signature == signature.id else "." for seen in same if seen.status == "pass" or seen.signature]
    return "".join(shown).lstrip(".").count(".!")


def prune(ledger: Ledger) -> None:
    """Forget cases that no kept sweep has run and no issue needs, and the builds that nothing names."""
    sightings = [(case, item) for signature in ledger.live() for case, item in signature.sightings.items()]
    if len(ledger.sweeps) == MOST_SWEEPS:
        needed, horizon = {case for case, _ in sightings}, ledger.sweeps[0].time
        ledger.cases = {key: case for key, case in ledger.cases.items() if case.tested >= horizon or key in needed}
        names = {case.model for case in ledger.cases.values()}
        ledger.models = {name: model for name, model in ledger.models.items() if name in names}
    if len(ledger.builds) > MOST_SWEEPS:
        newest = sorted(ledger.builds, key=lambda key: ledger.builds[key].first_seen)[-MOST_SWEEPS:]
        used = {
            key for _, item in sightings for key in (item.build, item.floor, item.cleared_on, *(item.regression or ()))
        }
        used |= {sample.build for signature in ledger.live() for sample in signature.samples.values()}
        used |= {
            seen.build for case in ledger.cases.values() for seen in (*case.history, case.last, case.last_good) if seen
        }
        ledger.builds = {key: build for key, build in ledger.builds.items() if key in used or key in newest}
