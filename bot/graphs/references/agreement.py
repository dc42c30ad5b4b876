"""Comparing the two references, and using both to get the right outputs of a changed reproducer."""

from collections.abc import Mapping
from typing import Any

import msgspec
from onnx import ModelProto

from bot.core.findings import Finding
from bot.core.settings.schema import Tolerances
from bot.graphs.model.editing import fixed_value_info, outputs_of
from bot.graphs.model.graph import to_value
from bot.graphs.model.validity import first_flaw
from bot.graphs.references.evaluator import Evaluator, NoOpinionError
from bot.graphs.references.onnx_runtime import Reference, ReferenceRefusedError, is_runtime_limit
from bot.graphs.references.specimen import Specimen
from bot.graphs.references.tolerances import GraphFacts
from bot.tensors.bundle import leeway_of
from bot.tensors.compare import compare

_ReferenceClass = type[Reference | Evaluator]

_SECONDS = 5


def differences(specimen: Specimen, outputs: Mapping[str, Any], *, made_up: bool) -> list[Finding]:
    """Compare each of the specimen's own outputs with the one in `outputs`."""
    facts = GraphFacts(specimen.model.graph, specimen.values)
    tolerances = msgspec.structs.asdict(Tolerances())
    findings = []
    for item in specimen.model.graph.output:
        leeway = leeway_of(facts.of_output(item), tolerances, precision="fp32", made_up=made_up)
        findings.append(compare(to_value(specimen.value(item.name)), to_value(outputs.get(item.name)), leeway))
    return findings


class TrustedReferences:
    """The references that give `original` its known outputs, and so may judge changed forms of it."""

    def __init__(self, original: Specimen) -> None:
        self._folder = original.folder
        kinds: tuple[_ReferenceClass, ...] = (Reference, Evaluator)
        self._kinds = [kind for kind in kinds if self._is_trusted(kind, original)]

    def evaluate(self, model: ModelProto, feeds: Mapping[str, Any]) -> Specimen | None:
        """Run the model on each reference. Returns None if one refuses it, they disagree, or neither can run it."""
        if first_flaw(model):
            return None
        try:
            answers = [values for kind in self._kinds if (values := self._ask(kind, model, feeds))]
        except ReferenceRefusedError:
            return None
        if not answers or any(answers[0].get(item.name) is None for item in model.graph.output):
            return None
        specimen = Specimen(model=model, values={**answers[0], **feeds}, folder=self._folder)
        for item in model.graph.output:
            item.CopyFrom(fixed_value_info(item.name, specimen.values[item.name]))
        return specimen if all(agrees_with(specimen, values) for values in answers[1:]) else None

    def _is_trusted(self, kind: _ReferenceClass, original: Specimen) -> bool:
        try:
            values = self._ask(kind, original.model, original.data.inputs)
        except ReferenceRefusedError:
            return False
        if values is None:  # ONNX Runtime may yet have a kernel for a plainer type
            return kind is Reference
        return agrees_with(original, values)

    def _ask(self, kind: _ReferenceClass, model: ModelProto, feeds: Mapping[str, Any]) -> dict[str, Any] | None:
        """Run one reference. Returns None if it lacks what the model needs, which says nothing about the model."""
        try:
            return kind(model, self._folder, outputs_of(model.graph.node)).run(feeds, _SECONDS)
        except NoOpinionError:
            return None
        except ReferenceRefusedError as error:
            if kind is Reference and is_runtime_limit(str(error)):
                return None
            raise


def agrees_with(specimen: Specimen, outputs: Mapping[str, Any]) -> bool:
    return not any(finding.wrong for finding in differences(specimen, outputs, made_up=False))
