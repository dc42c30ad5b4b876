"""From a maintainer's command to the list of cases that answers it."""

import uuid
from collections import defaultdict
from collections.abc import Callable
from typing import cast

from bot.core.config import Settings
from bot.core.records import Asked, CaseList, Job, Model, Request
from bot.core.terms import FORMAT, Pair
from bot.ledger import evidence
from bot.ledger.records import CaseRecord, Ledger, Signature
from bot.select.commands import Command, CommandError, resolve_name
from bot.select.selection import Reader, repin, reproducer_job
from bot.sources.catalog import Catalog


class Requests:
    def __init__(
        self, ledger: Ledger, read: Reader, catalog: Catalog, settings: Settings, issue: int, comment: int
    ) -> None:
        self._ledger, self._read, self._catalog, self._settings = ledger, read, catalog, settings
        self._issue, self._comment = issue, comment
        self._signature = ledger.resolve_issue(issue)
        self._records: dict[str, dict[Pair, CaseRecord]] = defaultdict(dict)
        for record in sorted(ledger.cases.values(), key=lambda record: record.last.time):
            self._records[record.model][record.backend, record.precision] = record

    def answer(self, command: Command) -> CaseList:
        build: Callable[[Command], tuple[Request, list[Job]]] = (
            self._retest if command.verb == "retest" else self._split
        )
        request, jobs = build(command)
        reproduced = tuple(
            key for signature in self._ledger.live() if signature.reproducer for key in signature.samples
        )
        return CaseList(FORMAT, uuid.uuid4().hex[:16], tuple(jobs), reproduced, request)

    def _split(self, command: Command) -> tuple[Request, list[Job]]:
        signature = self._signature
        if not signature or not command.names or signature.issue != self._issue:
            raise CommandError("no-signature" if command.names else "no-name")
        known = {item.model.name for item in signature.sightings.values()}
        names = {name for word in command.names for name in resolve_name(word, known)}
        chosen = [item for item in signature.sightings.values() if item.model.name in names]
        if {item.fingerprint for item in chosen} >= {item.fingerprint for item in signature.sightings.values()}:
            raise CommandError("same-fingerprint", word=min(names))
        asked = [Asked(item.model.name, item.backend, item.precision, fingerprint=item.fingerprint) for item in chosen]
        return Request("split", self._issue, self._comment, tuple(asked)), []

    def _retest(self, command: Command) -> tuple[Request, list[Job]]:
        sighted = {
            item.model.name: item.model for signature in self._ledger.live() for item in signature.sightings.values()
        }
        known = {name: model for name, model in (sighted | self._ledger.models).items() if model.source}
        here: dict[str, list[Pair]] = defaultdict(list)
        if self._signature:
            for item in evidence.pending(self._signature, self._settings.issues) or self._signature.sightings.values():
                here[item.model.name].append((item.backend, item.precision))
        elif not command.names:
            raise CommandError("no-signature")
        listed: dict[str, Model] = {}
        try:
            names = [name for word in command.names for name in resolve_name(word, known)]
        except CommandError as error:
            if error.details["problem"] != "unknown" or not self._settings.sources:
                raise
            listed = {model.name: model for model in self._catalog.models(self._settings.sources)}
            names = [name for word in command.names for name in resolve_name(word, known | listed)]
        names = [
            name
            for name in dict.fromkeys(names or sorted(here.keys() & known.keys()))
            if not self._settings.excludes(name)
        ]
        most = self._settings.issues.max_retest_models
        if not 0 < len(names) <= most:
            raise CommandError("too-many" if names else "nothing", count=len(names), most=most)
        jobs = [
            Job(listed.get(name) or repin(self._catalog, known[name]), self._pairs(command, name, here), fresh=True)
            for name in names
        ]
        asked = [self._asked(job.model.name, pair) for job in jobs for pair in job.cases or ()]
        request = Request("retest", self._issue, self._comment, tuple(asked), command.dims, command.shapes)
        trial = command.dims or command.shapes
        return request, jobs + [
            job for signature in self._signatures(asked) if not trial for job in reproducer_job(signature, self._read)
        ]

    def _pairs(self, command: Command, name: str, here: dict[str, list[Pair]]) -> tuple[Pair, ...]:
        """The cases that this issue knows of the model, else the ledger's, else the usual ones."""
        settings, everywhere = self._settings, [pair for records in self._records.values() for pair in records]
        backends = settings.backends or [backend for backend, _ in everywhere[-1:]] or ["migraphx-gpu"]
        pairs = (
            here.get(name)
            or list(self._records.get(name, ()))
            or [(b, p) for b in backends for p in settings.precisions]
        )
        chosen = [
            (b, p)
            for backend, precision in pairs
            for b in command.backends or [backend]
            for p in command.precisions or [precision]
        ]
        return cast(tuple[Pair, ...], tuple(dict.fromkeys(chosen)))

    def _asked(self, name: str, pair: Pair) -> Asked:
        if record := self._records.get(name, {}).get(pair):
            return Asked(name, *pair, record.last.status, record.last.title, signature=record.last.signature)
        for item in evidence.showing(self._signature) if self._signature else ():
            if self._signature and (item.model.name, item.backend, item.precision) == (name, *pair):
                return Asked(name, *pair, "fail", self._signature.title, signature=self._signature.id)
        return Asked(name, *pair)

    def _signatures(self, asked: list[Asked]) -> list[Signature]:
        """Those that this retest could close, whose reproducers must therefore run too."""
        names = {item.model for item in asked}
        alive = evidence.alive(self._ledger, self._settings.issues)
        return [
            signature for signature in alive if any(item.model.name in names for item in signature.sightings.values())
        ]
