"""How much a signature costs: the models that it blocks, and what else stands in their way. Pure."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from bot.core.config import Issues
from bot.core.records import Model
from bot.ledger import evidence
from bot.ledger.records import Signature


@dataclass(frozen=True, kw_only=True)
class Impact:
    models: int
    sole: int  # models for which it is the only known blocker
    downloads: int
    sole_downloads: int
    regression: bool
    further: tuple[tuple[str, int], ...]  # other missing operators, with how many of the models need each

    @property
    def rank(self) -> tuple[int, ...]:
        """Smaller is worse."""
        return -self.regression, -self.sole, -self.models, -self.downloads


def impact(signature: Signature, settings: Issues) -> Impact:
    sightings = evidence.pending(signature, settings) if signature.flaky else evidence.showing(signature)
    own_operators = {sample.fingerprint.unknown_operator for sample in signature.samples.values()}
    models = {sighting.model.name: sighting.model for sighting in sightings}
    other_blockers: dict[str, set[str]] = defaultdict(set)
    for sighting in sightings:
        other_blockers[sighting.model.name] |= set(sighting.missing_operators) - own_operators
    sole = [model for name, model in models.items() if not other_blockers[name]]
    further = Counter(operator for operators in other_blockers.values() for operator in operators)
    return Impact(
        models=len(models),
        sole=len(sole),
        downloads=_downloads(models.values()),
        sole_downloads=_downloads(sole),
        regression=any(sighting.regression for sighting in sightings),
        further=tuple(sorted(further.items(), key=lambda pair: (-pair[1], pair[0]))),
    )


def _downloads(models: Iterable[Model]) -> int:
    """Downloads are a repository's, so its files must not count them twice."""
    by_repository = {}
    for model in models:
        parts = model.name.removeprefix("export/").split("/")
        by_repository[tuple(parts[:2])] = model.downloads
    return sum(by_repository.values())
