"""Making tensors smaller, together with the attributes and shape constants that describe them."""

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from onnx import AttributeProto, ModelProto, TensorProto, ValueInfoProto, numpy_helper

from bot.graphs.diagnose.specimen import Specimen, reevaluate
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.inputs.graph import all_graphs, all_nodes, all_tensors, subgraphs
from bot.tensors.values import Array

SMALL_ENOUGH = 2048
_LONGEST_NAME = 20
_SIZED = {"hidden_size", "group", "num_groups", "num_heads", "kv_num_heads", "K", "N", "split", "shape", "output_shape",
          "kernel_shape", "qkv_hidden_sizes", "ends", "block_size"}  # fmt: skip


def shrink(specimen: Specimen, bench: TrialRunner) -> Iterator[Specimen]:
    """Ever smaller specimens that still fail."""
    tried = set()
    while specimen.size > SMALL_ENOUGH:
        for mapping, wrap in _options(specimen):
            if (key := (tuple(mapping.items()), wrap)) not in tried:
                tried.add(key)
                candidate = _resized(specimen, mapping, wrap)
                if candidate and candidate.size < specimen.size and bench.fails(candidate):
                    yield (specimen := candidate)
                    break
        else:
            return


def with_short_names(specimen: Specimen) -> Specimen | None:
    """Exporters' names can be a line long each. Nothing if they are short, or if subgraphs share them."""
    model = ModelProto()
    model.CopyFrom(specimen.model)
    graph = model.graph
    made = [name for node in graph.node for name in node.output if name]
    kinds = {"x": [item.name for item in graph.input], "w": [item.name for item in graph.initializer], "y": made}
    names = {old: f"{letter}{index}" for letter, group in kinds.items() for index, old in enumerate(group)}
    if any(map(subgraphs, graph.node)) or max(map(len, names)) <= _LONGEST_NAME:
        return None
    del graph.value_info[:]
    named: list[ValueInfoProto | TensorProto] = [*graph.input, *graph.initializer, *graph.output]
    for item in named:
        item.name = names.get(item.name, item.name)
    for side in (side for node in graph.node for side in (node.input, node.output)):
        side[:] = [names.get(name, name) for name in side]
    values = {new: specimen.values[old] for old, new in names.items() if old in specimen.values}
    return Specimen(model, values, specimen.folder)


def _options(specimen: Specimen) -> Iterator[tuple[dict[int, int], bool]]:
    """Equal sizes change together. So may multiples, such as an LSTM's four gates."""
    arrays = [data for data in specimen.values.values() if isinstance(data, np.ndarray)]
    shapes = [*(array.shape for array in arrays), *(tuple(tensor.dims) for tensor in all_tensors(specimen.model))]
    sizes = sorted({size for shape in shapes for size in shape if size > 2}, reverse=True)
    for size in sizes:
        multiples = [other for other in sizes if other % size == 0]
        for target in dict.fromkeys(target for target in (2, 4, 16, size // 2) if 1 < target < size):
            for mapping in ({size: target}, {other: other // size * target for other in multiples}):
                yield mapping, False
                yield mapping, True


def _slice(array: Array, mapping: Mapping[int, int], wrap: bool) -> Array:
    """`wrap` takes integers for indices into a table that shrinks. Else short integer lists are shapes."""
    smaller = np.array(array[tuple(slice(mapping.get(size, size)) for size in array.shape)])
    if smaller.dtype in (np.int32, np.int64):
        if wrap:
            return np.asarray(np.where(smaller > 0, smaller % min(mapping.values()), smaller), smaller.dtype)
        if array.ndim <= 1 and array.size <= 8:
            mapped = [mapping.get(value, value) for value in array.ravel().tolist()]
            return np.array(mapped, array.dtype).reshape(array.shape)
    return smaller


def _resized(specimen: Specimen, mapping: Mapping[int, int], wrap: bool) -> Specimen | None:
    model = specimen.self_contained()
    for tensor in all_tensors(model):
        tensor.CopyFrom(numpy_helper.from_array(_slice(numpy_helper.to_array(tensor), mapping, wrap), tensor.name))
    for item in (item for node in all_nodes(model) for item in node.attribute if item.name in _SIZED):
        if item.type == AttributeProto.INT:
            item.i = mapping.get(item.i, item.i)
        item.ints[:] = [mapping.get(value, value) for value in item.ints]
    for graph in all_graphs(model.graph)[1:]:
        for dim in (dim for value in (*graph.input, *graph.output) for dim in value.type.tensor_type.shape.dim):
            if dim.dim_value in mapping:
                dim.dim_value = mapping[dim.dim_value]
    feeds: dict[str, Any] = {
        name: _slice(data, mapping, wrap) if isinstance(data, np.ndarray) else data
        for name, data in specimen.data.inputs.items()
    }
    return reevaluate(model, feeds, specimen.folder)
