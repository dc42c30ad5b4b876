"""Which fixes unlock the most: each failing model's list of defects, and the shortest way through those lists. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from bot.core.records.results import Model
from bot.ledger.queries import evidence
from bot.ledger.queries.impact import downloads_of
from bot.ledger.records import Ledger, Signature

_MOST_MILESTONES = 10
_MOST_LISTS_WEIGHED = 200  # at each step, since weighing one reads every list


class Milestone(NamedTuple):
    """What some more fixes unlock. The figures include the milestones before it."""

    fixes: list[Signature]  # beyond those before it
    total_fixes: int
    new_models: list[Model]
    total_models: int
    total_downloads: int


@dataclass
class _Needs:
    model: Model
    fixes: set[str] = field(default_factory=set)
    is_complete: bool = True


def way_forward(ledger: Ledger) -> list[Milestone]:
    """Order the fixes, taking each time those that unlock the most for their number.

    Only a model whose rest was run and passed, in every failing case, can be said to be unlocked.
    """
    models_by_fixes: dict[frozenset[str], list[Model]] = defaultdict(list)
    for needs in _needs(ledger):
        if needs.is_complete:
            models_by_fixes[frozenset(needs.fixes)].append(needs.model)
    milestones: list[Milestone] = []
    fixed: frozenset[str] = frozenset()
    unlocked: list[Model] = []
    while models_by_fixes and len(milestones) < _MOST_MILESTONES:
        further = _best_fixes(models_by_fixes, fixed)
        fixed |= further
        new = [model for fixes in list(models_by_fixes) if fixes <= fixed for model in models_by_fixes.pop(fixes)]
        unlocked += new
        milestone = Milestone(
            fixes=sorted((ledger.signatures[name] for name in further), key=lambda fix: (fix.issue or 0, fix.title)),
            total_fixes=len(fixed),
            new_models=sorted(new, key=lambda model: (-model.downloads, model.name)),
            total_models=len(unlocked),
            total_downloads=downloads_of(unlocked),
        )
        milestones.append(milestone)
    return milestones


def _needs(ledger: Ledger) -> Iterable[_Needs]:
    by_model: dict[str, _Needs] = {}
    for signature in ledger.live():
        for sighting in evidence.showing(signature):
            if sighting.model.kind == "real":
                needs = by_model.setdefault(sighting.model.name, _Needs(sighting.model))
                needs.fixes.add(signature.id)
                needs.is_complete &= sighting.complete
    return by_model.values()


def _best_fixes(models_by_fixes: dict[frozenset[str], list[Model]], fixed: frozenset[str]) -> frozenset[str]:
    def unlocked_by(fixes: frozenset[str]) -> Iterator[Model]:
        done = fixed | fixes
        return (model for needed, models in models_by_fixes.items() if needed <= done for model in models)

    def gain_of(models: list[Model], fixes: frozenset[str]) -> tuple[float, float, list[str]]:
        count = len(fixes - fixed)
        return downloads_of(models) / count, len(models) / count, sorted(fixes)

    likeliest = sorted(models_by_fixes, key=lambda fixes: gain_of(models_by_fixes[fixes], fixes), reverse=True)
    return max(likeliest[:_MOST_LISTS_WEIGHED], key=lambda fixes: gain_of(list(unlocked_by(fixes)), fixes)) - fixed
