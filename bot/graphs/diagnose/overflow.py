"""Finding the node whose result does not fit in fp16."""

import numpy as np

from bot.core.graph_jobs import FindOverflow
from bot.core.prepared import Overflow
from bot.graphs.diagnose.specimen import Specimen, evaluate
from bot.graphs.inputs.bundles import read_bundle
from bot.graphs.inputs.graph import ancestors, reads
from bot.graphs.inputs.reference import RefusedError
from bot.graphs.inputs.survey import open_model

FP16_MAX = 65504
_MASK = -1e8  # attention masks hold such numbers on purpose, and work the same when clamped


def find(job: FindOverflow) -> Overflow | None:
    """The first such node, among those that the job's outputs depend on."""
    model = open_model(job.model)
    for data_set in read_bundle(job.data):
        try:
            specimen = evaluate(model, data_set.inputs, job.model.parent)
        except RefusedError:
            return None
        for position in sorted(ancestors(specimen.nodes, job.outputs)):
            node = specimen.nodes[position]
            peak = max(_peak(specimen, name) for name in node.output)
            if peak > FP16_MAX and node.op_type != "Constant":
                if np.isinf(peak) and any(_infinite(specimen, name) for name in reads(node)):
                    continue
                detail = f"{node.op_type} {node.name!r} reaches {peak:.6g}, and fp16 ends at {FP16_MAX}."
                return Overflow(operator=node.op_type, detail=detail)
    return None


def _peak(specimen: Specimen, name: str) -> float:
    data = specimen.values.get(name)
    if not isinstance(data, np.ndarray) or data.dtype.kind != "f":
        return 0
    wide = data.astype(np.float64)
    # Infinity in a wider type is the model's own. In fp16 it is the overflow itself.
    counted = (wide > _MASK) & (np.isfinite(wide) | (data.dtype == np.float16))
    return float(np.abs(wide[counted]).max(initial=0))


def _infinite(specimen: Specimen, name: str) -> bool:
    data = specimen.value(name)
    return isinstance(data, np.ndarray) and data.dtype.kind == "f" and bool(np.isinf(data).any())
