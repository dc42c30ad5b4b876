"""Listing generated models. Each is made only when its turn comes."""

import secrets

from bot.core.errors import UsageError
from bot.core.names import LARGEST_SEED, Source, generated_name, source_of
from bot.core.records.results import Model
from bot.core.system.own_code import generating_code_digest


def generator_revision() -> str:
    return f"generator-{generating_code_digest()}"


def generated_model(seed: int, *, is_mutant: bool = False) -> Model:
    name = generated_name(seed, is_mutant=is_mutant)
    return Model(name=name, source=source_of(name), revision=generator_revision())


def random_seed() -> int:
    """A seed with room for a long range above it."""
    return secrets.randbelow(LARGEST_SEED // 2)


def generated_models(source: Source) -> list[Model]:
    if source.is_mutant:
        raise UsageError(
            "A mutant cannot be made again, since it came from a runner's corpus as that then stood. "
            "Run its reproducer, which is in the results folder and in its issue."
        )
    first = int(source.revision or random_seed())
    return [generated_model(seed) for seed in range(first, first + int(source.target))]
