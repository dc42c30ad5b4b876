"""Why outputs may differ though the backend is right, where no node is wrong by itself."""

import numpy as np

from bot.graphs.model.graph import to_value
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate
from bot.graphs.references.tolerances import excuse
from bot.tensors.compare import Leeway, compare

_NUDGE = 1e-6  # A few float32 roundings come to this share of a tensor's largest magnitude.
_TOLERANCE = 1e-3


def first_excuse(specimen: Specimen) -> str:
    """Name the first node that may rightly give another answer, and say why. Empty if there is none."""
    for node in specimen.nodes:
        reason = excuse(node, specimen.values)
        if reason:
            return f"{node.op_type}: {reason}"
    return ""


def amplifies_rounding(specimen: Specimen) -> bool:
    """Whether the reference itself gives another answer once a value between these few nodes is nudged."""
    random = np.random.default_rng(0)
    count = len(specimen.nodes)
    tails = (specimen.cut(range(start, count)) for start in range(1, count))
    return any(_drifts_when_nudged(tail, random) for tail in tails)


def _drifts_when_nudged(specimen: Specimen, random: np.random.Generator) -> bool:
    feeds = {name: _nudged(data, random) for name, data in specimen.data.inputs.items()}
    try:
        nudged = evaluate(specimen.self_contained(), feeds, specimen.folder)
    except ReferenceRefusedError:
        return False
    for output in specimen.model.graph.output:
        before = to_value(specimen.values[output.name])
        after = to_value(nudged.values[output.name])
        if compare(before, after, Leeway(tolerance=_TOLERANCE)).kind == "drift":
            return True
    return False


def _nudged(data: object, random: np.random.Generator) -> object:
    """Move each element of a float32 tensor slightly up or down. Anything else stays as it is."""
    if not isinstance(data, np.ndarray) or data.dtype != np.float32 or not data.size:
        return data
    finite = data[np.isfinite(data)]
    step = _NUDGE * np.abs(finite).max(initial=0)
    signs = random.choice([-1, 1], data.shape)
    return np.asarray(data + step * signs, np.float32)
