"""Telling that some nodes would only show a known defect again."""

import itertools
from collections.abc import Sequence
from functools import cache

from onnx import defs

from bot.core.migraphx.variables import TRACE_MATCHES
from bot.core.records.results import KnownDefect
from bot.graphs.diagnose.cause.features import attribute_feature, features_of, opset_feature
from bot.graphs.diagnose.cause.sizes import special_size
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.graph import main_opset, operator_name, reads
from bot.graphs.references.draft import Draft
from bot.graphs.references.specimen import Specimen

_VIEWS = {"Expand", "Slice", "Split", "Transpose"}  # their results are not laid out as usual


class Contents:
    """A model's operators, in the terms in which a diagnosis names a defect. It may lack its inner values."""

    def __init__(self, specimen: Specimen) -> None:
        self._specimen = specimen
        self._operators = list(map(operator_name, specimen.nodes))
        nodes = list(zip(specimen.nodes, self._operators, strict=True))
        made_by = {name: operator for node, operator in nodes for name in node.output}
        self._sources = [{made_by[name] for name in node.input if name in made_by} for node, _ in nodes]
        self._features = cache(self._features_at)

    def traits(self) -> list[str]:
        """Name each operator, by itself and with each of its features."""
        traits = set(self._operators)
        for position, operator in enumerate(self._operators):
            traits.update(f"{operator} with {feature}" for feature in self._features(position) if feature)
        return sorted(traits)

    def may_show(self, defect: KnownDefect) -> bool:
        operators = defect.operators
        if not set(operators).issubset(self._operators):
            return False
        if len(operators) == 1:
            positions = (place for place, operator in enumerate(self._operators) if operator == operators[0])
            return any(self._alike_features(position).issuperset(defect.trigger) for position in positions)
        pairs = zip(self._sources, self._operators, strict=True)
        links = {(source, operator) for sources, operator in pairs for source in sources}
        linked: set[int] = set()
        for first, second in itertools.combinations(range(len(operators)), 2):
            if (operators[first], operators[second]) in links:
                linked.update((first, second))
        return len(linked) == len(operators)

    def _features_at(self, position: int) -> set[str]:
        specimen = self._specimen
        node = specimen.nodes[position]
        features = {*map(attribute_feature, node.attribute), *(f"{name} before it" for name in self._sources[position])}
        if all(name in specimen.values or name in specimen.weights for name in reads(node)):
            draft = Draft.of_node(specimen, node)
            features.update(feature.name for feature in features_of(draft, specimen.values.get(node.output[0])))
            features.add(special_size(draft.tensors()))
        return features

    def _alike_features(self, position: int) -> set[str]:
        """The node's features, with those that mean the same to a defect: any later opset, and any other view."""
        later = range(main_opset(self._specimen.model) + 1, defs.onnx_opset_version() + 1)
        views = _VIEWS if _VIEWS & self._sources[position] else ()
        return {*self._features(position), *map(opset_feature, later), *(f"{name} before it" for name in views)}


def first_known(failing: Specimen, known: Sequence[KnownDefect], trials: TrialRunner) -> KnownDefect | None:
    """Find a defect that the failing nodes look like: by its operators, or by its rewrite rule and its workaround."""
    contents = Contents(failing)
    is_one_node = len(failing.nodes) == 1
    rules = cache(lambda: trials.run(failing, environment={TRACE_MATCHES: "1"}).rules)
    for defect in known:
        if contents.may_show(defect) and (is_one_node or len(defect.operators) > 1 or defect.trigger):
            return defect
    for defect in known:
        if defect.rule and defect.rule in rules() and trials.run(failing, environment=defect.workaround).passed:
            return defect
    return None
