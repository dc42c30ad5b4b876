"""How much a signature costs: the models that it blocks, and what else stands in their way. Pure."""

from collections import Counter
from dataclasses import dataclass

from bot.core.config import Issues
from bot.ledger import evidence
from bot.ledger.records import Signature


@dataclass(frozen=True)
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
    own = {sample.fingerprint.unknown_operator for sample in signature.samples.values()}
    others: dict[str, set[str]] = {}
    downloads: dict[str, tuple[str, int]] = {}
    sightings = evidence.pending(signature, settings) if signature.flaky else evidence.showing(signature)
    for item in sightings:
        others.setdefault(item.model.name, set()).update(set(item.missing_operators) - own)
        # Downloads are a repository's, so its files must not count them twice.
        downloads[item.model.name] = (
            "/".join(item.model.name.removeprefix("export/").split("/")[:2]),
            item.model.downloads,
        )
    sole = [name for name, missing in others.items() if not missing]
    further = Counter(operator for missing in others.values() for operator in missing)
    return Impact(
        len(others),
        len(sole),
        sum(dict(downloads.values()).values()),
        sum(dict(downloads[name] for name in sole).values()),
        any(item.regression for item in sightings),
        tuple(sorted(further.items(), key=lambda pair: (-pair[1], pair[0]))),
    )
