"""Listing generated models. Each is made only when its turn comes."""

import secrets
from collections.abc import Sequence

from bot.core.jobs.graph_jobs import PickSeeds
from bot.core.jobs.prepared import KnownDefect
from bot.core.names import LARGEST_SEED, Source, generated_name, source_of
from bot.core.records.results import Model
from bot.core.system.own_code import generating_code_digest
from bot.process.workspace import Workspace


def generator_revision() -> str:
    return f"generator-{generating_code_digest()}"


def generated_models(workspace: Workspace, source: Source, known: list[KnownDefect]) -> list[Model]:
    names = map(generated_name, _seeds(workspace, source, known))
    return [Model(name=name, source=source_of(name), revision=generator_revision()) for name in names]


def _seeds(workspace: Workspace, source: Source, known: list[KnownDefect]) -> Sequence[int]:
    """Choose seeds, mostly avoiding known defects. From a given seed they avoid nothing, to be the same everywhere."""
    count = int(source.target)
    first = int(source.revision or secrets.randbelow(LARGEST_SEED // 2))
    if source.revision or not known:
        return range(first, first + count)
    return workspace.graphs.run(PickSeeds(first=first, count=count, known=known))
