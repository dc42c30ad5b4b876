"""Dividing nodes into stretches that a slow backend can each run in time."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from onnx import NodeProto

from bot.graphs.model.graph import reads
from bot.graphs.references.specimen import Specimen

_CONVOLUTIONS = frozenset({"Conv", "ConvInteger"})
_PRODUCTS = frozenset({"MatMul", "MatMulInteger", "Gemm"})


def stretches(specimen: Specimen, positions: Sequence[int], most_work: float) -> Iterator[list[int]]:
    """Yield the positions in order, in lists of about `most_work` multiplications at most. No sequence leaves one."""
    last_reader = {name: position for position in positions for name in reads(specimen.nodes[position])}
    stretch: list[int] = []
    work = 0
    held_until = -1  # the position of the last node that reads one of the stretch's sequences
    for position in positions:
        node = specimen.nodes[position]
        more = _work(specimen, node)
        if work and work + more > most_work and position > held_until:
            yield stretch
            stretch = []
            work = 0
        stretch.append(position)
        work += more
        sequences = (name for name in node.output if not isinstance(specimen.values.get(name), np.ndarray))
        held_until = max([held_until, *(last_reader.get(name, -1) for name in sequences)])
    yield stretch


def _work(specimen: Specimen, node: NodeProto) -> int:
    """Estimate a node's multiplications. Those of most operators are too few to count."""
    if node.op_type in _CONVOLUTIONS:
        return math.prod(_shape(specimen, node.output[0]) + _shape(specimen, node.input[1])[1:])
    if node.op_type == "ConvTranspose":
        return math.prod(_shape(specimen, node.input[0]) + _shape(specimen, node.input[1])[1:])
    if node.op_type in _PRODUCTS:
        return math.prod(_shape(specimen, node.output[0]) + _shape(specimen, node.input[0])[-1:])
    return 0


def _shape(specimen: Specimen, name: str) -> tuple[int, ...]:
    return tuple(specimen.weights[name].dims) if name in specimen.weights else np.shape(specimen.values[name])
