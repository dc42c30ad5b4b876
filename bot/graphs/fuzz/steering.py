"""Skipping the seeds whose models would only show a known defect again."""

import itertools
import time

from onnx import GraphProto, NodeProto, helper

from bot.core.jobs.graph_jobs import PickSeeds
from bot.core.jobs.prepared import KnownDefect
from bot.graphs.diagnose.cause.features import attribute_feature, type_class
from bot.graphs.fuzz.models import generate

_KEPT_ANYWAY = 10  # One seed in this many, since a pattern that is common holds other defects too.
_MOST_SECONDS = 60  # After this, the remaining seeds are taken as they come.


def pick_seeds(job: PickSeeds) -> list[int]:
    deadline = time.monotonic() + _MOST_SECONDS

    def is_wanted(seed: int) -> bool:
        if seed % _KEPT_ANYWAY == 0 or time.monotonic() > deadline:
            return True
        contents = Contents(generate(seed).model.graph)
        return not any(map(contents.may_show, job.known))

    return list(itertools.islice(filter(is_wanted, itertools.count(job.first)), job.count))


class Contents:
    """A model's operators, in the terms in which a diagnosis names a defect."""

    def __init__(self, graph: GraphProto) -> None:
        made_by = {name: node.op_type for node in graph.node for name in node.output}
        self._links = {(made_by[name], node.op_type) for node in graph.node for name in node.input if name in made_by}
        self._types = {item.name: item.type.tensor_type.elem_type for item in graph.input}
        self._features: dict[str, list[set[str]]] = {}
        for node in graph.node:
            self._features.setdefault(node.op_type, []).append(self._features_of(node))

    def _features_of(self, node: NodeProto) -> set[str]:
        dtypes = (helper.tensor_dtype_to_np_dtype(self._types[name]) for name in node.input if name in self._types)
        return {*map(attribute_feature, node.attribute), *(f"{type_class(dtype)} input" for dtype in dtypes)}

    def may_show(self, defect: KnownDefect) -> bool:
        operators = defect.operators
        if len(operators) == 1:
            return any(features.issuperset(defect.trigger) for features in self._features.get(operators[0], ()))
        linked: set[int] = set()
        for first, second in itertools.combinations(range(len(operators)), 2):
            if (operators[first], operators[second]) in self._links:
                linked.update((first, second))
        return len(linked) == len(operators)
