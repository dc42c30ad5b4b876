"""Taking out a node from the middle of a small model, where its readers can read an earlier tensor in its place."""

from collections.abc import Iterator

import numpy as np

from bot.graphs.diagnose.excuses.false_alarms import amplifies_rounding
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.editing import copy_of, names_of, outputs_of, rename
from bot.graphs.model.graph import ancestors, fed_inputs
from bot.graphs.references.specimen import Specimen, reevaluate

_FEWEST_NODES = 3
_MOST_NODES = 12
_STAND_INS = 2  # tried for each node, the nearest first


def bypass(specimen: Specimen, trials: TrialRunner) -> Iterator[Specimen]:
    """Yield ever smaller specimens that still fail."""
    while _FEWEST_NODES <= len(specimen.nodes) <= _MOST_NODES:
        smaller = next((candidate for candidate in _candidates(specimen) if _still_fails(candidate, trials)), None)
        if smaller is None:
            return
        specimen = smaller
        yield specimen


def _still_fails(candidate: Specimen, trials: TrialRunner) -> bool:
    """Whether the candidate fails, and not merely because its new values amplify rounding."""
    return trials.fails(candidate) and not (trials.symptom == "wrong" and amplifies_rounding(candidate))


def _candidates(specimen: Specimen) -> Iterator[Specimen]:
    graph = specimen.model.graph
    for position, node in enumerate(specimen.nodes):
        if len(node.output) != 1 or node.output[0] in (*names_of(graph.output), *specimen.constants):
            continue
        earlier = [*names_of(fed_inputs(graph)), *outputs_of(specimen.nodes[:position])]
        alike = [name for name in reversed(earlier) if _can_stand_in(specimen, name, node.output[0])]
        for name in alike[:_STAND_INS]:
            if candidate := _rewired(specimen, {node.output[0]: name}):
                yield candidate


def _can_stand_in(specimen: Specimen, name: str, replaced: str) -> bool:
    one = specimen.values.get(name)
    other = specimen.values.get(replaced)
    if not isinstance(one, np.ndarray) or not isinstance(other, np.ndarray) or name in specimen.constants:
        return False
    return (one.shape, one.dtype) == (other.shape, other.dtype)


def _rewired(specimen: Specimen, new_names: dict[str, str]) -> Specimen | None:
    model = copy_of(specimen.model)
    for node in model.graph.node:
        rename(node, new_names)
    needed = ancestors(model.graph.node, names_of(model.graph.output))
    trimmed = Specimen(model=model, values=specimen.values, folder=specimen.folder).cut(needed)
    return reevaluate(trimmed.model, trimmed.data.inputs, specimen.folder)
