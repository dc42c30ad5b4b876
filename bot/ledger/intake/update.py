"""Taking runs into the ledger: their clocks, their builds, their sweeps, and which of their results are news."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache

from bot.core.records.base import now
from bot.core.records.run import Run
from bot.core.settings.expected_failures import ExpectedFailures
from bot.core.settings.schema import Settings
from bot.ledger.builds import lanes, older_builds
from bot.ledger.incoming import Ignored, Incoming, IncomingRun, Intake
from bot.ledger.intake import clocks, generated, retirement
from bot.ledger.intake.sweep_update import SweepUpdate, is_stale
from bot.ledger.records import FirstSeen, Ledger, Sighting, Signature, SweepRecord
from bot.ledger.sweeps import sweeps
from bot.ledger.sweeps.pruning import prune
from bot.ledger.sweeps.rates import note_rates
from bot.results.folder import UNFINISHED
from bot.signatures.fingerprint import Signer


@dataclass(kw_only=True)
class _SweepBatch:
    """The shards of one sweep that are being published."""

    record: SweepRecord | None  # a retest has none
    items: list[Incoming] = field(default_factory=list)


def update(ledger: Ledger, runs: Sequence[IncomingRun], settings: Settings, signer: Signer) -> Intake:
    """Take in the runs, which come oldest first. A second time changes nothing."""
    intake = Intake()
    intake.ignored += Counter(Ignored.DAMAGED for run in runs for _ in run.folder.damaged)
    ahead = clocks.correct(ledger, runs, now())
    if ledger.sweeps and not ledger.sweeps[-1].rates:  # an earlier release wrote it
        note_rates(ledger, settings.excludes)
    intake.clamped = sum(len(run.items) for run in ahead)
    for together in _published_together(runs) or [[]]:
        _take_runs(ledger, together, settings, signer, intake)
        _tidy(ledger, settings)
    return intake


def _published_together(runs: Sequence[IncomingRun]) -> list[list[IncomingRun]]:
    """Group the runs by sweep, so that publishing several nights at once is like publishing each in its turn."""
    groups: dict[str, list[IncomingRun]] = defaultdict(list)
    first_loose: Run | None = None  # shards that were not given one list have only their times in common
    for incoming in runs:
        run = incoming.run
        if run.sweep == run.id and run.shard != "1/1":
            if first_loose is None or run.started - first_loose.started >= sweeps.SAME_NIGHT:
                first_loose = run
            run = first_loose
        groups[run.sweep].append(incoming)
    return list(groups.values())


def _take_runs(ledger: Ledger, runs: Sequence[IncomingRun], settings: Settings, signer: Signer, intake: Intake) -> None:
    by_id: dict[str, _SweepBatch] = {}
    for run in runs:
        _learn_builds(ledger, run)
    swept = {(item.result.lane, item.build) for run in runs for item in run.items}
    for run in runs:
        was_published = sweeps.knows(ledger, run.run.id)
        record = None if run.run.retest else sweeps.add_run(ledger, run, swept)
        if record and not was_published:
            ledger.no_results = None
        sweep = by_id.setdefault(record.id if record else run.run.sweep, _SweepBatch(record=record))
        sweep.items += _worth_reading(ledger, run, intake, was_published=was_published)
    for name, sweep in by_id.items():
        step = SweepUpdate(ledger, sweep=name, record=sweep.record, settings=settings, signer=signer, intake=intake)
        step.apply(sweep.items)


def _tidy(ledger: Ledger, settings: Settings) -> None:
    """Apply the settings, and forget what nothing needs any more."""
    lanes.forget_silent(ledger, settings.issues)
    older_builds.forget_unused(ledger)
    retirement.retire_abandoned(ledger, settings.issues)
    retirement.retire_excluded(ledger, settings)
    _mark_expected(ledger, settings)
    _note_first_seen(ledger)
    prune(ledger)
    note_rates(ledger, settings.excludes)


def _learn_builds(ledger: Ledger, run: IncomingRun) -> None:
    """Add the run's builds to the order. If it has stale results, its clock is not trusted to place them."""
    firsts: dict[str, Incoming] = {}
    for item in run.items:
        if item.build not in firsts or item.result.time < firsts[item.build].result.time:
            firsts[item.build] = item
    in_order = sorted(firsts.values(), key=lambda item: item.result.time)
    for item in in_order:  # in doubt at first, since telling what is stale needs their versions
        ledger.order.learn(item.result.build, item.result.time, trust_time=False, may_be_forgotten=ledger.recovered)
    if not any(is_stale(ledger, item) for item in run.items):
        for item in in_order:
            ledger.order.learn(item.result.build, item.result.time, trust_time=True, may_be_forgotten=ledger.recovered)


def _worth_reading(ledger: Ledger, run: IncomingRun, intake: Intake, *, was_published: bool) -> list[Incoming]:
    items = []
    for item in generated.sifted(ledger, run.items):
        why = _why_ignored(ledger, item, was_published=was_published)
        if why is None:
            items.append(item)
        elif item.result.kind != "reproducer":
            intake.ignored[why] += 1
    return items


def _why_ignored(ledger: Ledger, item: Incoming, *, was_published: bool) -> Ignored | None:
    result = item.result
    if result.trial:
        return Ignored.TRIAL
    if result.reason in UNFINISHED:
        return Ignored.UNFINISHED
    record = ledger.cases.get(result.case)
    if record and result.time <= record.last.time and (was_published or record.run == item.run):
        return Ignored.PUBLISHED
    return None


def _mark_expected(ledger: Ledger, settings: Settings) -> None:
    is_listed = cache(ExpectedFailures(settings.expected_failures).__contains__)
    for case, record in ledger.cases.items():
        record.expected = is_listed(case.model)
    for signature in ledger.live():
        for case, sighting in signature.sightings.items():
            sighting.expected = is_listed(case.model) or _is_too_new(sighting, settings.max_opset)


def _is_too_new(sighting: Sighting, max_opset: int | None) -> bool:
    """Whether it is an operator test above `max-opset`. A regression never is, since that test used to pass."""
    if max_opset is None or sighting.case_ends:
        return False
    return sighting.model.kind == "operator test" and sighting.opset > max_opset


def _note_first_seen(ledger: Ledger) -> None:
    for signature in ledger.live():
        if signature.first_seen is None and signature.sightings:
            signature.first_seen = _earliest(ledger, signature)


def _earliest(ledger: Ledger, signature: Signature) -> FirstSeen:
    """Find when a signature first showed. For one from an earlier release, the cases' histories tell."""
    shown = [(sighting.time, sighting.build) for sighting in signature.sightings.values()]
    for case in signature.sightings.keys() & ledger.cases.keys():
        shown += [(state.time, state.build) for state in ledger.cases[case].history if state.signature == signature.id]
    time, build = min(shown)
    return FirstSeen(time=time, build=ledger.build(build).label)
