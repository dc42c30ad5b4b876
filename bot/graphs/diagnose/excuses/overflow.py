"""Finding the node whose result does not fit in fp16."""

import numpy as np
from onnx import NodeProto

from bot.core.jobs.graph_jobs import FindOverflow
from bot.core.jobs.prepared import Overflow
from bot.graphs.model.graph import ancestors, reads
from bot.graphs.model.opening import open_model
from bot.graphs.references.bundles import read_bundle
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate

FP16_MAX = 65504
_MASK_LEVEL = -1e8  # Attention masks hold numbers below this on purpose, and work the same when clamped.


def find_overflow(job: FindOverflow) -> Overflow | None:
    """Find the first node that overflows, among those that the job's outputs depend on."""
    model = open_model(job.model)
    for data_set in read_bundle(job.data):
        try:
            specimen = evaluate(model, data_set.inputs, job.model.parent)
        except ReferenceRefusedError:
            return None
        for position in sorted(ancestors(specimen.nodes, job.outputs)):
            overflow = _overflow_at(specimen, specimen.nodes[position])
            if overflow is not None:
                return overflow
    return None


def without_overflow(specimen: Specimen) -> Specimen:
    """Cut out the nodes that read or give a value that does not fit in fp16. The rest get the right inputs."""
    too_large = {name for name in specimen.values if _peak(specimen, name) > FP16_MAX}
    tensors = ([*reads(node), *node.output] for node in specimen.nodes)
    return specimen.cut(position for position, names in enumerate(tensors) if too_large.isdisjoint(names))


def _overflow_at(specimen: Specimen, node: NodeProto) -> Overflow | None:
    peak = max(_peak(specimen, name) for name in node.output)
    if peak <= FP16_MAX or node.op_type == "Constant":
        return None
    passes_infinity_on = np.isinf(peak) and any(_holds_infinity(specimen, name) for name in reads(node))
    if passes_infinity_on:
        return None
    detail = f"{node.op_type} {node.name!r} reaches {peak:.6g}, and fp16 ends at {FP16_MAX}."
    return Overflow(operator=node.op_type, detail=detail)


def _peak(specimen: Specimen, name: str) -> float:
    """The largest magnitude in a float tensor, leaving out the values that are large on purpose."""
    data = specimen.values.get(name)
    if not isinstance(data, np.ndarray) or data.dtype.kind != "f":
        return 0
    wide = data.astype(np.float64)
    counted = wide > _MASK_LEVEL
    # Infinity in a wider type is the model's own. In fp16 it is the overflow itself.
    if data.dtype != np.float16:
        counted &= np.isfinite(wide)
    return float(np.abs(wide[counted]).max(initial=0))


def _holds_infinity(specimen: Specimen, name: str) -> bool:
    data = specimen.value(name)
    if not isinstance(data, np.ndarray) or data.dtype.kind != "f":
        return False
    return bool(np.isinf(data).any())
