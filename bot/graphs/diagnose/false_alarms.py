"""Why outputs may differ though the backend is right, where no node is wrong by itself."""

from contextlib import suppress

import numpy as np

from bot.graphs.diagnose.specimen import Specimen, evaluate
from bot.graphs.inputs.facts import excuse
from bot.graphs.inputs.graph import to_value
from bot.graphs.inputs.reference import RefusedError
from bot.tensors.compare import Leeway, compare

_NUDGE = 1e-6  # of a tensor's largest magnitude: what a few float32 roundings come to
_TOLERANCE = 1e-3


def first_excuse(specimen: Specimen) -> str:
    reasons = (f"{node.op_type}: {why}" for node in specimen.nodes if (why := excuse(node, specimen.values)))
    return next(reasons, "")


def amplifies_rounding(specimen: Specimen) -> bool:
    """Whether the reference itself gives another answer once a value between these few nodes is nudged."""
    random = np.random.default_rng(0)
    for start in range(1, len(specimen.nodes)):
        tail = specimen.cut(range(start, len(specimen.nodes)))
        feeds = dict(tail.data.inputs)
        for name, data in feeds.items():
            if isinstance(data, np.ndarray) and data.dtype == np.float32 and data.size:
                nudge = _NUDGE * np.abs(data[np.isfinite(data)]).max(initial=0) * random.choice([-1, 1], data.shape)
                feeds[name] = np.asarray(data + nudge, np.float32)
        with suppress(RefusedError):
            nudged = evaluate(tail.self_contained(), feeds, tail.folder).values
            for name in (item.name for item in tail.model.graph.output):
                if compare(to_value(tail.values[name]), to_value(nudged[name]), Leeway(_TOLERANCE)).kind == "drift":
                    return True
    return False
