"""Describing the nodes that a defect needs, and finding them and their like in a model."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from onnx import NodeProto

from bot.core.findings import EMPTY_TENSOR
from bot.core.jobs.prepared import Place
from bot.graphs.diagnose.cause.features import features_of
from bot.graphs.model.editing import outputs_of
from bot.graphs.model.graph import operator_name, own_name, reads, subgraphs, walk
from bot.graphs.references.draft import Draft
from bot.graphs.references.specimen import Specimen


def places_of(failing: Specimen) -> tuple[Place, ...]:
    """Describe each node of a failing piece. A node with subgraphs is like no other."""
    nodes = _NodeFeatures(failing)
    computes = any(node.op_type != "Constant" for node in failing.nodes)
    places = []
    for position, node in enumerate(failing.nodes):
        if node.op_type == "Constant" and computes:
            continue
        features = None if subgraphs(node) else tuple(sorted(nodes.features(position)))
        places.append(Place(operator_name(node), tuple(outputs_of([node])), features, own_name(node)))
    return tuple(places)


def positions_at(specimen: Specimen, places: Sequence[Place]) -> set[int]:
    """Find the nodes at these places, and all others that have the same operator and features."""
    nodes = _NodeFeatures(specimen)
    found = set()
    for position, node in enumerate(specimen.nodes):
        same_operator = [place for place in places if place.operator == operator_name(node)]
        needs = [place.features for place in same_operator if place.features is not None]
        is_named = any(not set(place.outputs).isdisjoint(node.output) for place in same_operator)
        if is_named or () in needs or (needs and any(map(nodes.features(position).issuperset, needs))):
            found.add(position)
    return found


def may_hold(nodes: Sequence[NodeProto], places: Sequence[Place]) -> bool:
    """Whether any of these nodes, at any depth, could be at one of the places. This needs no values."""
    operators = {place.operator for place in places if place.features is not None}
    outputs = {name for place in places for name in place.outputs}
    return any(operator_name(node) in operators or not outputs.isdisjoint(node.output) for node in walk(nodes))


class _NodeFeatures:
    def __init__(self, specimen: Specimen) -> None:
        self._specimen = specimen

    def features(self, position: int) -> set[str]:
        """Name what a trigger may hold, which inputs are computed at run time, and the operators next to the node."""
        specimen = self._specimen
        node = specimen.nodes[position]
        draft = Draft.of(specimen.cut([position]))
        result = specimen.values.get(node.output[0])
        names = {feature.name for feature in features_of(draft, result)}
        for index, name in enumerate(node.input):
            if name and name not in specimen.constants:
                names.add(f"input {index} at run time")
        if any(isinstance(data, np.ndarray) and not data.size for data in (*draft.values.values(), result)):
            names.add(EMPTY_TENSOR)
        return names | self._neighbours[position]

    @cached_property
    def _neighbours(self) -> dict[int, set[str]]:
        nodes = self._specimen.nodes
        producers = {name: position for position, node in enumerate(nodes) for name in node.output}
        neighbours = defaultdict(set)
        for position, node in enumerate(nodes):
            sources = [producers[name] for name in reads(node) if name in producers]
            for source in sources:
                if nodes[source].op_type != "Constant":
                    neighbours[position].add(f"after {operator_name(nodes[source])}")
                    neighbours[source].add(f"before {operator_name(node)}")
        return neighbours
