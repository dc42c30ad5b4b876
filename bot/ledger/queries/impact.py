"""How much harm a signature does: what it blocks, and what else stands in the way of that. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from bot.core.patterns import matches
from bot.core.records.results import Model
from bot.core.settings.schema import Issues
from bot.ledger.queries import evidence
from bot.ledger.queries.classify import is_wrong_answer
from bot.ledger.records import Sighting, Signature


class Harm(NamedTuple):
    """How bad a signature is. The fields are in the order of their weight, so more harm sorts higher."""

    regression: bool
    priority: bool  # it blocks a model that the settings raise
    in_models: bool  # and not only in operator tests or generated models
    wrong_answer: bool
    downloads: int
    sole: int
    blocked: int

    @property
    def is_severe(self) -> bool:
        return self.regression or self.priority or self.in_models or self.wrong_answer


@dataclass(frozen=True, kw_only=True)
class Impact:
    models: int  # operator tests and generated models included
    operator_tests: int
    generated: int
    sole: int  # models whose rest was run, and passed
    untested: int  # real models that were not tested past their known defects
    downloads: int
    sole_downloads: int
    further: tuple[tuple[str, int], ...]  # other missing operators, with how many of the models need each
    harm: Harm

    @property
    def regression(self) -> bool:
        return self.harm.regression


def worst_first(signatures: Iterable[Signature], settings: Issues) -> list[tuple[Signature, Impact]]:
    by_title = sorted(signatures, key=lambda signature: (signature.title, signature.id))
    weighed = [(signature, impact(signature, settings)) for signature in by_title]
    return sorted(weighed, key=lambda pair: pair[1].harm, reverse=True)


def impact(signature: Signature, settings: Issues) -> Impact:
    sightings = evidence.pending(signature, settings) if signature.flaky else evidence.showing(signature)
    own_operators = {sample.fingerprint.unknown_operator for sample in signature.samples.values()}
    models = {sighting.model.name: sighting.model for sighting in sightings}
    other_blockers: dict[str, set[str]] = defaultdict(set)
    for sighting in sightings:
        if not sighting.complete:  # else each has a signature, which the case's row names
            other_blockers[sighting.model.name] |= set(sighting.missing_operators) - own_operators
    not_alone = {sighting.model.name for sighting in sightings if not sighting.is_only_blocker}
    sole = [model for name, model in models.items() if name not in not_alone]
    untested = {seen.model.name for seen in sightings if not seen.complete and seen.model.kind == "real"}
    further = Counter(operator for operators in other_blockers.values() for operator in operators)
    kinds = Counter(model.kind for model in models.values())
    return Impact(
        models=len(models),
        operator_tests=kinds["operator test"],
        generated=kinds["generated"],
        sole=len(sole),
        untested=len(untested),
        downloads=downloads_of(models.values()),
        sole_downloads=downloads_of(sole),
        further=tuple(sorted(further.items(), key=lambda pair: (-pair[1], pair[0]))),
        harm=_harm(signature, sightings, {model.name for model in sole}, settings),
    )


def _harm(signature: Signature, sightings: Iterable[Sighting], sole: set[str], settings: Issues) -> Harm:
    """Weigh the failing cases, leaving out those that the settings expect."""
    unexpected = [sighting for sighting in sightings if not sighting.expected]
    names = {sighting.model.name for sighting in unexpected}
    in_models = [sighting for sighting in unexpected if sighting.model.kind == "real"]
    return Harm(
        regression=any(sighting.regression for sighting in unexpected),
        priority=any(matches(name, settings.priority_models) for name in names),
        in_models=bool(in_models),
        wrong_answer=any(is_wrong_answer(signature, sighting) for sighting in in_models or unexpected),
        downloads=downloads_of(sighting.model for sighting in in_models),
        sole=len(sole & names),
        blocked=len(names),
    )


def downloads_of(models: Iterable[Model]) -> int:
    """Sum the models' downloads, counting each repository once."""
    by_repository = {}
    for model in models:
        parts = model.name.removeprefix("export/").split("/")
        by_repository[tuple(parts[:2])] = model.downloads
    return sum(by_repository.values())
