"""Making a sweep's list of cases: the sources' models, and what the ledger adds to them."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from msgspec.structs import replace

from bot.core.names import OPERATOR_TEST_KINDS, name_of, parse_source
from bot.core.patterns import matches
from bot.core.records.base import LONG_AGO
from bot.core.records.case_list import LARGEST_IN_CORPUS, CaseList, Job
from bot.core.records.results import Model
from bot.core.settings.schema import Settings
from bot.core.system.console import plural, say, warn
from bot.core.system.files import Files
from bot.ledger.intake.generated import known_defects
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import CaseRecord, Sighting, Signature
from bot.select.context import Context, case_list
from bot.sources.local import is_only_on_runner
from bot.sources.model_lists import expand_list

# A guess at a model's cost in seconds, until the ledger has timed it.
_LEAST_SECONDS = 0.02
_BYTES_A_SECOND = 10_000_000
_UNKNOWN_SIZE = 100_000_000
_MOST_IDLE_NAMED = 10
_MOST_ADDED_NAMED = 5
_MOST_FIXED = 50


class _PendingCase(NamedTuple):
    """A case that keeps a signature alive."""

    signature: Signature
    sighting: Sighting


def select_for_runners(context: Context, sources: Sequence[str]) -> CaseList:
    """Select for a sweep on other machines, which have their own version of onnx and their own folders."""
    listed_here = []
    runner_sources = []
    for source in sources:
        for text in [source] if is_only_on_runner(source) else expand_list(source):
            if is_only_on_runner(text):
                say(f"{text} holds no model here, so the runner will list it.")
                runner_sources.append(text)
                continue
            listed_here.append(text)
            if parse_source(text).kind in OPERATOR_TEST_KINDS:
                runner_sources.append(text)
    return replace(select(context, listed_here), runner_sources=tuple(runner_sources))


def select(context: Context, sources: Sequence[str]) -> CaseList:
    """List a sweep's jobs, most urgent first.

    Open issues' cases and reproducers lead, then new models, smallest first, then the longest untested.
    Generated models come last, and so take the time that is left.
    """
    models = {model.name: model for model in context.catalog.models(sources)}
    if sources:
        _warn_of_idle_patterns(context)
    alive = evidence.alive(context.ledger, context.settings.issues)
    pending = _pending_by_model(alive, context.settings)
    records: dict[str, list[CaseRecord]] = defaultdict(list)
    for record in context.ledger.cases.values():
        records[record.model].append(record)
    jobs = [_job(model, pending.get(name, ()), records.get(name, ()), listed=True) for name, model in models.items()]
    for name in sorted(pending.keys() - models.keys()):
        model = pending[name][0].sighting.model
        if model.source:
            its_export = "/".join(name.split("/")[:3])  # the sources may name an export whole
            jobs.append(_job(context.repin(model), pending[name], records.get(name, ()), listed=its_export in models))
    if sources:
        _tell_of_added([job.model.name for job in jobs[len(models) :] if job.cases is not None])
    jobs.sort(key=lambda job: _urgency(job, records.get(job.model.name, ())))
    reproduced = [signature for signature in alive if signature.reproducer and not signature.reproducer.passes_on]
    cases = case_list([*context.reproducer_jobs(alive), *jobs], reproduced)
    if any(job.model.kind == "generated" for job in jobs):
        cases = replace(cases, known_defects=tuple(known_defects(context.ledger)))
    if context.catalog.guided:
        guided = (replace(job, guided=job.model.name in context.catalog.guided) for job in cases.jobs)
        cases = replace(cases, jobs=tuple(guided), fixed=_fixed_reproducers(context, failing=reproduced))
    return replace(cases, unlisted=tuple(context.catalog.unlisted))


def _first_of(names: Sequence[str], most: int) -> str:
    return ", ".join(names[:most]) + ", ..." * (len(names) > most)


def _tell_of_added(names: Sequence[str]) -> None:
    if names:
        shown = _first_of(names, _MOST_ADDED_NAMED)
        say(f"Adding {plural(len(names), 'model')} that the sources do not name, and that issues wait for: {shown}")
        say("Each of them runs only if this sweep has the backend that it failed on.")


def _fixed_reproducers(context: Context, failing: Sequence[Signature]) -> dict[str, Files]:
    """Read the small reproducers that passed most recently. A fix is often partial, so their mutants may still fail."""
    skipped = {item.id for item in failing}
    stored = [(item.reproducer, item) for item in context.ledger.live() if item.reproducer and item.id not in skipped]
    stored.sort(key=lambda pair: pair[0].time, reverse=True)
    small = [item for reproducer, item in stored if reproducer.diagnosis.size <= LARGEST_IN_CORPUS]
    files = {item.id: context.read_reproducer(item.reproducer_home) for item in small[:_MOST_FIXED]}
    return {signature: tree for signature, tree in files.items() if tree}


def _warn_of_idle_patterns(context: Context) -> None:
    """Warn of each pattern in the settings that matches no model of the sources or the ledger."""
    names = context.catalog.listed | context.ledger.models.keys()
    for key, patterns in context.settings.model_patterns().items():
        if idle := [pattern for pattern in patterns if not _may_match(pattern, names)]:
            shown = _first_of(list(map(repr, idle)), _MOST_IDLE_NAMED)
            warn(f"In the setting {key}, {shown} matches no model that is listed here. Check the spelling.")


def _may_match(pattern: str, names: set[str]) -> bool:
    """Whether the pattern matches a name, or lies inside an export whose files only the runner will list."""
    export = "/".join(name_of(pattern).split("/")[:3])
    return export in names or any(matches(name, [pattern]) for name in names)


def _pending_by_model(alive: Sequence[Signature], settings: Settings) -> dict[str, list[_PendingCase]]:
    pending = defaultdict(list)
    for signature in alive:
        for sighting in evidence.pending(signature, settings.issues):
            if not settings.excludes(sighting.model.name) and not recognition.stands_in_for(signature, sighting):
                pending[sighting.model.name].append(_PendingCase(signature, sighting))
    return dict(pending)


def _job(model: Model, pending: Sequence[_PendingCase], records: Sequence[CaseRecord], *, listed: bool) -> Job:
    """Make a model's job. One that the sources have not `listed` runs only the cases that issues wait for."""
    fingerprints: dict[str, tuple[str, ...]] = defaultdict(tuple)
    for _, sighting in pending:
        fingerprints[str(sighting.variant)] += (sighting.fingerprint,)
    return Job(
        model=model,
        cases=None if listed else (),
        also=tuple(dict.fromkeys(sighting.variant for _, sighting in pending)),
        fresh=any(signature.flaky or not sighting.is_failing for signature, sighting in pending),
        open_fingerprints=dict(fingerprints),
        diagnosed=any(bool(sighting.refines) for _, sighting in pending),
        cost=round(_cost(model, records), 3),
    )


def _cost(model: Model, records: Sequence[CaseRecord]) -> float:
    if timed := sum(record.seconds or 0 for record in records):
        return timed
    if model.kind == "generated":
        return _LEAST_SECONDS
    return _LEAST_SECONDS + (model.size or _UNKNOWN_SIZE) / _BYTES_A_SECOND


def _urgency(job: Job, records: Sequence[CaseRecord]) -> tuple[int, datetime, int]:
    if job.also:
        return 0, LONG_AGO, job.model.size
    if job.model.kind == "generated":
        return 2, LONG_AGO, 0
    tested = min((record.last.time for record in records), default=LONG_AGO)
    return 1, tested, job.model.size
