"""Choosing the seeds whose models hold most that is new, and no known defect."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from bot.core.jobs.graph_jobs import PickSeeds
from bot.core.records.results import KnownDefect
from bot.graphs.diagnose.cause.known import Contents
from bot.graphs.fuzz.building.builder import Generated
from bot.graphs.fuzz.models import generate
from bot.graphs.model.graph import operator_name
from bot.graphs.references.specimen import Specimen

_CANDIDATES = 8  # for each seed that is chosen
_KEPT_ANYWAY = 10  # One seed in this many, since a pattern that is common holds other defects too.
_SECONDS_A_MODEL = 0.3
_SECONDS_A_NODE = 0.05


def pick_seeds(job: PickSeeds) -> list[tuple[int, list[str]]]:
    candidates = {}
    for seed in range(job.first, job.first + _CANDIDATES * job.count):
        generated = generate(seed)
        contents = contents_of(generated)
        weight = 0.0 if shows_known(contents, job.known, seed) else 1 / _likely_seconds(generated, job.least_seconds)
        candidates[seed] = (contents.traits(), weight)
    seen = Counter(job.seen)

    def novelty(seed: int) -> float:
        traits, weight = candidates[seed]
        return weight * sum(1 / (1 + seen[trait]) ** 2 for trait in traits)

    picked = {}
    for _ in range(job.count):
        best = max(candidates, key=novelty)
        picked[best], _ = candidates.pop(best)
        seen.update(picked[best])
    return list(picked.items())


def _likely_seconds(generated: Generated, least_seconds: Mapping[str, float]) -> float:
    """Guess a model's cost. A few operators become so many nodes in MIGraphX that they outweigh all else."""
    nodes = generated.model.graph.node
    slowest = max(least_seconds.get(operator_name(node), 0) for node in nodes)
    return _SECONDS_A_MODEL + _SECONDS_A_NODE * len(nodes) + slowest


def contents_of(generated: Generated) -> Contents:
    return Contents(Specimen(model=generated.model, values=generated.inputs, folder=Path()))


def shows_known(contents: Contents, known: tuple[KnownDefect, ...], seed: int) -> bool:
    """Whether to pass over a model, because it may show a known defect."""
    return seed % _KEPT_ANYWAY != 0 and any(map(contents.may_show, known))
