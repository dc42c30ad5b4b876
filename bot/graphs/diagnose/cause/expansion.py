"""Looking inside an operator that ONNX defines through others."""

from onnx import inliner

from bot.graphs.diagnose.reduce.isolation import Isolation
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.editing import fixed_value_info
from bot.graphs.model.graph import STANDARD_DOMAINS
from bot.graphs.references.agreement import TrustedReferences
from bot.graphs.references.specimen import Specimen


def failing_part(specimen: Specimen, trials: TrialRunner) -> Specimen | None:
    """The first node of the operator's definition that fails by itself. `specimen` has one node."""
    (node,) = specimen.nodes
    if node.domain not in STANDARD_DOMAINS:
        return None
    typed = specimen.self_contained()  # A definition may depend on types, and the inliner looks at no weight's.
    typed.graph.value_info.extend(fixed_value_info(name, specimen.value(name)) for name in specimen.weights)
    try:
        model = inliner.inline_selected_functions(typed, [(node.domain, node.op_type)], inline_schema_functions=True)
    except Exception:  # The inliner raises whatever its C++ does.
        return None
    if any(part.op_type == node.op_type for part in model.graph.node):
        return None
    expanded = TrustedReferences(specimen).evaluate(model, specimen.data.inputs)
    if expanded is None:
        return None
    return Isolation(expanded, trials, outputs=[]).first_failing_node()
