"""`/retest`: run some cases again, afresh."""

from collections import defaultdict
from itertools import filterfalse, product, starmap

from msgspec.structs import replace

from bot.comments.model_names import resolve_name
from bot.comments.syntax import Command, CommandError, Work
from bot.core.backends import BEST_FIRST
from bot.core.cases import CaseKey, Variant
from bot.core.records.case_list import Job, RequestedCase
from bot.core.records.results import Model
from bot.ledger.builds import lanes
from bot.ledger.queries import evidence, recognition
from bot.ledger.records import CaseRecord, Signature
from bot.select.context import Context
from bot.select.probes import with_reproducers
from bot.select.selection import select_for_runners
from bot.sources.local import is_only_on_runner


def retest(context: Context, command: Command, issue: int) -> Work:
    signature = context.ledger.resolve_issue(issue)
    if signature is None and not command.names:
        raise CommandError("no-signature")
    return _Retest(context, command, signature).work()


def retest_pull_request(context: Context, command: Command, issue: int) -> Work:
    """List what runs on a pull request and on its base: every reproducer, the named models, and its own sources."""
    if command.dims or command.shapes:
        raise CommandError("option", word="--dim" if command.dims else "--shape")
    probes, jobs = with_reproducers(context)
    if command.names:
        jobs += [job for job in retest(context, command, issue).jobs if job.model.kind != "reproducer"]
    no_ledger = Context.without_ledger(context.settings, context.catalog)
    listed = select_for_runners(no_ledger, context.settings.build.pull_request_sources)
    named = {job.model.name for job in jobs}
    jobs += [job for job in listed.jobs if job.model.name not in named]
    return Work(jobs=jobs, probes=probes, runner_sources=listed.runner_sources, unlisted=listed.unlisted)


class _Retest:
    def __init__(self, context: Context, command: Command, signature: Signature | None) -> None:
        self._context = context
        self._settings = context.settings
        self._command = command
        self._signature = signature
        self._lanes = lanes.in_use(context.ledger)
        self._in_issue = _variants_in_issue(context, signature)
        self._records: dict[str, dict[Variant, CaseRecord]] = defaultdict(dict)  # the latest, on whichever GPU
        for record in sorted(context.ledger.cases.values(), key=lambda record: record.last.time):
            self._records[record.model][record.variant] = record

    def work(self) -> Work:
        jobs = list(map(self._job, self._models()))
        asked = []
        for job in jobs:
            for variant in job.cases or ():
                asked += self._requested_cases(job.model.name, variant)
        if not self._command.dims and not self._command.shapes:
            jobs += self._context.reproducer_jobs(self._closable_signatures({job.model.name for job in jobs}))
        return Work(asked=asked, jobs=jobs, dims=self._command.dims, shapes=self._command.shapes)

    def _job(self, model: Model) -> Job:
        """Make a model's job. A generated model runs as its reproducer, since its seed may give another by now."""
        job = Job(model=model, cases=self._variants(model.name), fresh=True)
        signatures = self._closable_signatures({model.name}) if model.kind == "generated" else []
        kept = self._context.reproducer_jobs(item for item in signatures if _stands_in(item, model.name))
        if not kept:
            return job
        return replace(job, model=replace(kept[0].model, name=model.name), files=kept[0].files)

    def _models(self) -> list[Model]:
        known = self._known_models()
        listed: dict[str, Model] = {}
        try:
            names = self._named(known)
        except CommandError as error:
            if error.problem != "unknown" or not self._settings.sources:
                raise
            sources = filterfalse(is_only_on_runner, self._settings.sources)
            listed = {model.name: model for model in self._context.catalog.models(sources) if model.kind != "generated"}
            names = self._named(known | listed)
        names = names or sorted(self._in_issue.keys() & known.keys())
        names = [name for name in dict.fromkeys(names) if not self._settings.excludes(name)]
        most = self._settings.issues.max_retest_models
        if not names:
            raise CommandError("nothing", count=0, most=most)
        if len(names) > most:
            raise CommandError("too-many", count=len(names), most=most)
        return [listed.get(name) or self._context.repin(known[name]) for name in names]

    def _known_models(self) -> dict[str, Model]:
        """The ledger's models that can be fetched, by name. After a lost ledger, only sightings know them."""
        ledger = self._context.ledger
        models: dict[str, Model] = {}
        for signature in ledger.live():
            models |= {case.model: sighting.model for case, sighting in signature.sightings.items()}
        models |= ledger.models
        return {name: model for name, model in models.items() if model.source}

    def _named(self, known: dict[str, Model]) -> list[str]:
        """The models that the command names. A model's source, as its issue gives it, stands for its name."""
        by_source = {model.source: name for name, model in known.items() if model.source not in known}
        words = [by_source.get(word, word) for word in self._command.names]
        return [name for word in words for name in resolve_name(word, known)]

    def _variants(self, name: str) -> tuple[Variant, ...]:
        """The variants to run: the issue's, else the ledger's, else the usual ones, as the command changes them."""
        known = self._in_issue.get(name) or list(self._records.get(name, ())) or self._usual_variants()
        variants: list[Variant] = []
        for variant in known:
            backends = self._command.backends or [variant.backend]
            precisions = self._command.precisions or [variant.precision]
            variants += starmap(Variant, product(backends, precisions, [variant.dynamic]))
        return tuple(dict.fromkeys(variants))

    def _usual_variants(self) -> list[Variant]:
        in_ledger = [variant.backend for records in self._records.values() for variant in records]
        backends = self._settings.backends or in_ledger[-1:] or BEST_FIRST[:1]
        return list(starmap(Variant, product(backends, self._settings.precisions)))

    def _requested_cases(self, name: str, variant: Variant) -> list[RequestedCase]:
        """The case as it stands on each GPU that has run it, since any of them may take the job."""
        cases = (CaseKey(name, variant, lane.arch) for lane in self._lanes if lane.backend == variant.backend)
        known = [asked for asked in map(self._with_last_result, cases) if asked.status]
        return known or [self._with_last_result(CaseKey(name, variant))]

    def _with_last_result(self, case: CaseKey) -> RequestedCase:
        asked = RequestedCase.of(case)
        if record := self._context.ledger.cases.get(case):
            state = record.verdict or record.last
            return replace(
                asked,
                status=state.status,
                stage=state.stage,
                blame=state.blame,
                title=state.title,
                signature=state.signature,
            )
        signature = self._signature
        sighting = signature.sightings.get(case) if signature else None
        if signature and sighting and sighting.is_failing:
            return replace(asked, status="fail", stage=sighting.stage, title=signature.title, signature=signature.id)
        return asked

    def _closable_signatures(self, names: set[str]) -> list[Signature]:
        """The signatures that this retest could close, whose reproducers must therefore run too."""
        alive = evidence.alive(self._context.ledger, self._settings.issues)
        return [signature for signature in alive if any(case.model in names for case in signature.sightings)]


def _variants_in_issue(context: Context, signature: Signature | None) -> dict[str, list[Variant]]:
    """Each model's variants that keep the issue open, or all the issue's variants if none does."""
    variants: dict[str, list[Variant]] = defaultdict(list)
    if signature:
        for sighting in evidence.pending(signature, context.settings.issues) or signature.sightings.values():
            variants[sighting.model.name].append(sighting.variant)
    return dict(variants)


def _stands_in(signature: Signature, model: str) -> bool:
    own = (sighting for case, sighting in signature.sightings.items() if case.model == model)
    return any(recognition.stands_in_for(signature, sighting) for sighting in own)
