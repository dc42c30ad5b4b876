"""Finding the outputs that prove little, and the earlier tensors to compare in their place."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, helper

from bot.core.system.files import MB
from bot.graphs.model.graph import ancestors, fed_inputs, is_float, reads
from bot.graphs.model.opening import link_weights
from bot.graphs.model.test_data import DataSet
from bot.graphs.references.bundles import watched_file
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.tolerances import GraphFacts
from bot.tensors.values import Array

# Errors are measured against a tensor's largest magnitude, above an absolute floor. These are shares of that magnitude.
_LEAST_MAGNITUDE = 1e-3
_LEAST_SPREAD = 0.02
_NEAR_AN_END = 0.01
_MOST_AT_THE_ENDS = 0.9
_NEAR_TIE = 0.02

_MOVING = {"Identity", "Cast", "Reshape", "Transpose", "Squeeze", "Unsqueeze", "Flatten"}
_MOST_CANDIDATES = 64
_MOST_WATCHED = 16
# The tolerance of a quantized or 16-bit model can hide a wrong layer, so what these operators read is compared too.
_LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul", "MatMulNBits", "DynamicQuantizeLinear", "QuantizeLinear"}
_MOST_LAYER_INPUTS = 128
_MOST_LAYER_BYTES = 128 * MB


def is_lively(data: Any) -> bool:
    """Whether an error upstream would show in this value. A tensor that is tiny, flat or saturated hides one."""
    if isinstance(data, list):
        return any(map(is_lively, data))
    if not isinstance(data, np.ndarray) or not data.size:
        return False
    if not is_float(data.dtype):
        return bool(data.size == 1 or (data != data.flat[0]).any())
    values = data.astype(np.float64)
    values = values[np.isfinite(values)]
    magnitude = np.abs(values).max(initial=0)
    if magnitude < _LEAST_MAGNITUDE:
        return False
    if data.size == 1:
        return bool(abs(magnitude - 1) > _NEAR_AN_END)  # Sigmoid, Tanh and Softmax all end at 1.
    if np.ptp(values) < _LEAST_SPREAD * magnitude:
        return False
    from_an_end = np.minimum(values - values.min(), values.max() - values)
    return bool(np.mean(from_an_end < _NEAR_AN_END * magnitude) <= _MOST_AT_THE_ENDS)


class Watcher:
    """Chooses the intermediate tensors to compare beside the outputs. `known` holds one run's feeds and outputs."""

    def __init__(self, graph: GraphProto, known: Mapping[str, Any]) -> None:
        self._graph = graph
        self._facts = GraphFacts(graph, known)
        self._producers = {name: node for node in graph.node for name in node.output}
        self._computed = _computed_from_inputs(graph)
        self._weak = [item.name for item in graph.output if self._is_weak(item.name, known.get(item.name))]
        for item in graph.output:
            self._weak += self._dwarfed_parts(item.name, known.get(item.name))
        self._layer_inputs = self._find_layer_inputs()

    def candidates(self) -> list[str]:
        """The tensors that may be worth comparing: the nearest before weak outputs, and the inputs of layers."""
        names = [name for name in self._weak if self._is_comparable(name)]
        for position in ancestors(self._graph.node, self._weak):
            names += [name for name in reads(self._graph.node[position]) if self._is_comparable(name)]
        nearest = list(dict.fromkeys(names))[:_MOST_CANDIDATES]
        return list(dict.fromkeys(nearest + self._layer_inputs))

    def chosen(self, values: Mapping[str, Any]) -> list[str]:
        """The candidates to compare, given their values."""
        layers = [name for name in self._layer_inputs if _holds_floats(values.get(name)) and is_lively(values[name])]
        size = sum(values[name].nbytes for name in layers)
        names = self._before_weak_outputs(values) + layers[:: size // _MOST_LAYER_BYTES + 1]
        outputs = {item.name for item in self._graph.output}
        return [name for name in dict.fromkeys(names) if name not in outputs]

    def _find_layer_inputs(self) -> list[str]:
        if not any(self._facts.of_output(item).grades for item in self._graph.output):
            return []
        read = [name for node in self._graph.node if node.op_type in _LAYERS for name in node.input[:2]]
        names = [name for name in dict.fromkeys(read) if self._is_comparable(name)]
        return names[:: len(names) // _MOST_LAYER_INPUTS + 1]

    def _before_weak_outputs(self, values: Mapping[str, Any]) -> list[str]:
        """The first lively tensor on each path back from a weak output."""
        chosen = []
        queue = list(self._weak)
        seen = set(queue)
        for name in queue:
            data = values.get(name)
            if self._is_comparable(name) and _holds_floats(data) and is_lively(data):
                chosen.append(name)
            elif name in self._producers:
                sources = [source for source in reads(self._producers[name]) if source not in seen]
                seen.update(sources)
                queue += sources
        return chosen[:_MOST_WATCHED]

    def _dwarfed_parts(self, name: str, data: Any) -> list[str]:
        """The parts of an output that joins small values to large ones, whose size sets the tolerance for both.

        A detector joins its scores to its boxes in this way.
        """
        node = self._producers.get(name)
        while node is not None and node.op_type in _MOVING:
            node = self._producers.get(node.input[0])
        if node is None or node.op_type != "Concat" or not _holds_floats(data) or not _is_uneven(data):
            return []
        return [part for part in node.input if part in self._computed]

    def _is_weak(self, name: str, data: Any) -> bool:
        if name not in self._computed:
            return False
        is_rounded = not _holds_floats(data) and self._facts.of_tensor(name).floats  # as by ArgMax or a threshold
        return is_rounded or not is_lively(data) or not self._is_comparable(name)

    def _is_comparable(self, name: str) -> bool:
        """Whether a node computes the tensor from the inputs, unaffected by padding, ties, chance or an excuse."""
        if name not in self._computed or name not in self._producers:
            return False
        facts = self._facts.of_tensor(name)
        follows_a_tie = facts.margin is not None and facts.margin < _NEAR_TIE
        return not (facts.padded or facts.random or facts.excuse or follows_a_tie)


def _holds_floats(data: Any) -> bool:
    return isinstance(data, np.ndarray) and is_float(data.dtype)


def _is_uneven(data: Array) -> bool:
    """Whether some slice along some axis is far smaller than the tensor's largest value."""
    sizes = np.abs(np.nan_to_num(data.astype(np.float64), posinf=0, neginf=0))
    if not sizes.size:
        return False
    by_slice = (np.moveaxis(sizes, axis, 0).reshape(length, -1).max(axis=1) for axis, length in enumerate(sizes.shape))
    return any(largest.min() < _LEAST_SPREAD * sizes.max() for largest in by_slice)


def _computed_from_inputs(graph: GraphProto) -> set[str]:
    """The tensors that depend on the values of an input, and not only on its shape."""
    names = {item.name for item in fed_inputs(graph)}
    for node in graph.node:
        if node.op_type not in ("Shape", "Size") and not names.isdisjoint(reads(node)):
            names.update(node.output)
    return names


def watched_set(
    path: Path, model: ModelProto, data: DataSet, folder: Path, values_of: Callable[[Sequence[str]], Mapping[str, Any]]
) -> DataSet | None:
    """Add to the data set the intermediate tensors that prove more than its outputs, or return None if none do."""
    watcher = Watcher(model.graph, data.inputs | data.outputs)
    candidates = watcher.candidates()
    if not candidates:
        return None
    try:
        values = values_of(candidates)
    except ReferenceRefusedError:
        return None
    names = watcher.chosen(values)
    if not names:
        return None
    write_watched(path, model, names, values, folder)
    outputs = data.outputs | {name: values[name] for name in names}
    return DataSet(inputs=data.inputs, outputs=outputs, watched=tuple(names))


def write_watched(path: Path, model: ModelProto, names: Sequence[str], values: Mapping[str, Any], folder: Path) -> None:
    """Copy the model's file, with these tensors as further outputs. Protobuf merges what is appended to a message."""
    outputs = []
    for name in names:
        outputs.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(values[name].dtype), None))
    folder.mkdir(parents=True, exist_ok=True)
    copy = shutil.copyfile(path, folder / watched_file(names))
    with copy.open("ab") as stream:
        stream.write(ModelProto(graph=GraphProto(output=outputs)).SerializeToString())
    link_weights(model, path.parent, folder)
