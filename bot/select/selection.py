"""Making the list of cases: the sources' models, and what the ledger adds to them."""

import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from bot.core.config import Settings
from bot.core.errors import UsageError
from bot.core.names import REPRODUCER, parse_source
from bot.core.records import LONG_AGO, CaseList, Job, Model
from bot.core.terms import FORMAT, Pair
from bot.ledger import evidence
from bot.ledger.records import CaseRecord, Ledger, Sighting, Signature
from bot.sources.catalog import Catalog

Reader = Callable[[str], dict[str, bytes]]
_BYTES_A_SECOND = 10_000_000  # a guess at a case's cost, until the ledger has timed it
_UNKNOWN_SIZE = 100_000_000


def repin(catalog: Catalog, model: Model) -> Model:
    """A model that the ledger knows, at its newest revision. One that is gone stays, so that the sweep says so."""
    unpinned = Model(model.name, model.source, size=model.size, downloads=model.downloads)
    try:
        source = parse_source(model.source)
        if source.kind in ("hf", "hf-export", "url", "onnx-ops"):
            return next((found for found in catalog.resolve(source) if found.name == model.name), unpinned)
    except UsageError:
        pass
    return unpinned


def reproducer_job(signature: Signature, read: Reader) -> list[Job]:
    stored = signature.reproducer
    if not stored or not (files := read(stored.home or signature.id)):
        return []
    model = Model(f"{REPRODUCER}{signature.id}", f"reproducer:{signature.id}", stored.digest, stored.diagnosis.size)
    return [Job(model, ((stored.backend, stored.precision),), fresh=True, cost=0.1, files=files)]


def select(catalog: Catalog, sources: Sequence[str], ledger: Ledger, read: Reader, settings: Settings) -> CaseList:
    """Open issues' cases and reproducers first, then new models, smallest first, then the longest untested."""
    models = {model.name: model for model in catalog.models(sources)}
    alive = evidence.alive(ledger, settings.issues)
    awaited: dict[str, list[tuple[Signature, Sighting]]] = defaultdict(list)
    for signature in alive:
        for sighting in evidence.pending(signature, settings.issues):
            if not settings.excludes(sighting.model.name):
                awaited[sighting.model.name].append((signature, sighting))
    records: dict[str, list[CaseRecord]] = defaultdict(list)
    for record in ledger.cases.values():
        records[record.model].append(record)
    jobs = [_job(model, True, awaited.get(name, ()), records.get(name, ())) for name, model in models.items()]
    for name in sorted(awaited.keys() - models.keys()):
        if (model := awaited[name][0][1].model).source:
            chosen = "/".join(name.split("/")[:3]) in models  # a file of an export that the sources name whole
            jobs.append(_job(repin(catalog, model), chosen, awaited[name], records.get(name, ())))

    def urgency(job: Job) -> tuple[object, ...]:
        tested = min((record.tested for record in records.get(job.model.name, ())), default=LONG_AGO)
        return (0, LONG_AGO, job.model.size) if job.also else (1, tested, job.model.size)

    reproducers = [job for signature in alive for job in reproducer_job(signature, read)]
    reproduced = [
        key
        for signature in alive
        if signature.reproducer and not signature.reproducer.passes_on
        for key in signature.samples
    ]
    return CaseList(FORMAT, uuid.uuid4().hex[:16], (*reproducers, *sorted(jobs, key=urgency)), tuple(reproduced))


def _job(
    model: Model, chosen: bool, awaited: Iterable[tuple[Signature, Sighting]], records: Iterable[CaseRecord]
) -> Job:
    fingerprints: dict[str, tuple[str, ...]] = {}
    pairs: dict[Pair, None] = {}
    fresh = diagnosed = False
    for signature, sighting in awaited:
        pairs[sighting.backend, sighting.precision] = None
        key = f"{sighting.backend} {sighting.precision}"
        fingerprints[key] = (*fingerprints.get(key, ()), sighting.fingerprint)
        fresh = fresh or signature.flaky or bool(sighting.outcome)
        diagnosed = diagnosed or signature.kind in ("operator", "hang")
    cost = sum(record.seconds for record in records) or 0.02 + (model.size or _UNKNOWN_SIZE) / _BYTES_A_SECOND
    return Job(model, None if chosen else (), tuple(pairs), fresh, fingerprints, diagnosed, round(cost, 3))
