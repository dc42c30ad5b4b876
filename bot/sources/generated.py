"""Listing generated models. Each is made only when its turn comes."""

import secrets
from collections.abc import Sequence

from bot.core.errors import UsageError
from bot.core.jobs.graph_jobs import PickSeeds
from bot.core.names import LARGEST_SEED, Source, generated_name, has_free_dimension, source_of
from bot.core.records.results import KnownDefect, Model
from bot.core.system.own_code import generating_code_digest
from bot.process.workspace import Workspace

_ONE_IN_SO_MANY_IS_A_MUTANT = 3


def generator_revision() -> str:
    return f"generator-{generating_code_digest()}"


def generated_models(workspace: Workspace, source: Source, known: list[KnownDefect]) -> list[Model]:
    """List a source's models. From a given seed they are the same everywhere, and else they are guided."""
    if source.is_mutant:
        raise UsageError(
            "A mutant cannot be made again, since it came from a runner's corpus as that then stood. "
            "Run its reproducer, which is in the results folder and in its issue."
        )
    count = int(source.target)
    if source.revision:
        first = int(source.revision)
        names = [generated_name(seed) for seed in range(first, first + count)]
    else:
        seeds = _new_seeds(workspace, count, known)
        names = [generated_name(seed, is_mutant=_is_for_a_mutant(seed)) for seed in seeds]
    return [Model(name=name, source=source_of(name), revision=generator_revision()) for name in names]


def _new_seeds(workspace: Workspace, count: int, known: list[KnownDefect]) -> Sequence[int]:
    first = secrets.randbelow(LARGEST_SEED // 2)
    if not known:
        return range(first, first + count)
    return workspace.graphs.run(PickSeeds(first=first, count=count, known=known))


def _is_for_a_mutant(seed: int) -> bool:
    return seed % _ONE_IN_SO_MANY_IS_A_MUTANT == 0 and not has_free_dimension(seed)
