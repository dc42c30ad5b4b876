"""The settings, the catalog and the ledger that cases are selected from."""

import uuid
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from bot.core.errors import OutageError, UsageError
from bot.core.names import OPERATOR_TEST_KINDS, parse_source
from bot.core.records.case_list import CaseList, Job, Request
from bot.core.records.results import Model
from bot.core.settings.schema import Settings
from bot.core.system.files import Files
from bot.core.terms import FORMAT
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import Ledger, Reproducer, Signature
from bot.ledger.store.state import State, load_ledger
from bot.sources.catalog import Catalog

_REPRODUCER_COST = 0.1


@dataclass(frozen=True, kw_only=True)
class Context:
    settings: Settings
    catalog: Catalog
    ledger: Ledger
    read_reproducer: Callable[[str], Files]  # by signature

    @classmethod
    def load(cls, settings: Settings, catalog: Catalog, state: State) -> "Context":
        """Read the ledger, and tell the catalog what it knows."""
        ledger = load_ledger(state, settings)
        catalog.known = ledger.models.values()
        return cls(settings=settings, catalog=catalog, ledger=ledger, read_reproducer=state.reproducer)

    @classmethod
    def load_for_sweep(cls, settings: Settings, catalog: Catalog, state: State) -> "Context":
        """Like `load`, but go on without the ledger while the git server is down. It may be up for the results."""
        try:
            return cls.load(settings, catalog, state)
        except OutageError as error:
            catalog.report("the ledger's cases", str(error))
            return cls.without_ledger(settings, catalog)

    @classmethod
    def without_ledger(cls, settings: Settings, catalog: Catalog) -> "Context":
        return cls(settings=settings, catalog=catalog, ledger=Ledger(), read_reproducer=lambda _: {})

    def repin(self, model: Model) -> Model:
        """Pin a model of the ledger to its newest revision. One that is gone stays, so that the sweep says so."""
        unpinned = Model(name=model.name, source=model.source, size=model.size, downloads=model.downloads)
        try:
            source = parse_source(model.source)
            has_revisions = source.on_hub or source.kind in ("url", *OPERATOR_TEST_KINDS)
            listed = self.catalog.resolve(source) if has_revisions else []
        except UsageError:
            return unpinned
        return next((found for found in listed if found.name == model.name), unpinned)

    def reproducer_jobs(self, signatures: Iterable[Signature]) -> list[Job]:
        jobs = []
        for signature in signatures:
            stored = signature.reproducer
            if stored and (files := self.read_reproducer(signature.reproducer_home)):
                jobs.append(_reproducer_job(signature, stored, files))
        return jobs


def _reproducer_job(signature: Signature, stored: Reproducer, files: Files) -> Job:
    """Make the job of a stored reproducer. It also runs wherever it stands in for a failing generated model."""
    stands_in = (seen for seen in evidence.showing(signature) if recognition.stands_in_for(signature, seen))
    return Job(
        model=Model.of_reproducer(signature.id, revision=stored.digest, size=stored.diagnosis.size),
        cases=(stored.variant,),
        also=tuple(sorted({seen.variant for seen in stands_in} - {stored.variant})),
        fresh=True,
        open_fingerprints={str(stored.variant): tuple(_fingerprints_of(signature))},
        cost=_REPRODUCER_COST,
        files=files,
        baseline=stored.baseline.build if stored.baseline else "",
    )


def _fingerprints_of(signature: Signature) -> list[str]:
    """The ids that the signature's failures have, with a diagnosis or without."""
    keys = (
        key for sample in signature.samples.values() for key in (sample.fingerprint.id, *sample.fingerprint.refines)
    )
    return list(dict.fromkeys(keys))


def case_list(jobs: Iterable[Job], reproduced: Iterable[Signature], request: Request | None = None) -> CaseList:
    """Make a list of cases, whose sweep looks for no reproducer for the `reproduced` signatures."""
    owners = {key: signature for signature in reproduced for key in _fingerprints_of(signature)}
    causes = {key: signature.diagnosis.cause for key, signature in owners.items() if signature.diagnosis}
    return CaseList(
        format=FORMAT,
        id=uuid.uuid4().hex[:16],
        jobs=tuple(jobs),
        reproduced=tuple(owners),
        cures={key: cause.workaround for key, cause in causes.items() if cause.workaround},
        request=request,
    )
