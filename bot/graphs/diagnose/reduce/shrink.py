"""Making tensors smaller, together with the attributes and shape constants that describe them."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from onnx import AttributeProto, ModelProto, numpy_helper

from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.graph import all_graphs, all_nodes, all_tensors
from bot.graphs.references.specimen import Specimen, reevaluate
from bot.tensors.values import Array

_SMALL_ENOUGH_BYTES = 2048
_SMALLEST_DIMENSION = 2
_LONGEST_SHAPE = 8  # A list of integers that is no longer than this is taken for a shape.
_SIZE_ATTRIBUTES = {
    "K", "N", "block_size", "ends", "group", "hidden_size", "kernel_shape", "kv_num_heads", "num_groups", "num_heads",
    "output_shape", "qkv_hidden_sizes", "shape", "split",
}  # fmt: skip


@dataclass(frozen=True)
class _Resize:
    """One way to make a model smaller."""

    new_sizes: dict[int, int]  # by the old size of a dimension
    # If set, integers are taken for indices into a table that shrinks. If not, short lists of them are shapes.
    wraps_indices: bool
    keeps_outliers: bool = False  # each tensor keeps the part around its most extreme value, and not its first values

    def __hash__(self) -> int:
        return hash((frozenset(self.new_sizes.items()), self.wraps_indices, self.keeps_outliers))

    def size(self, old: int) -> int:
        return self.new_sizes.get(old, old)

    def sizes(self, old: Iterable[int]) -> list[int]:
        return [self.size(size) for size in old]


def shrink(specimen: Specimen, trials: TrialRunner) -> Iterator[Specimen]:
    """Yield ever smaller specimens that still fail, until one is small enough to search for its cause."""
    return _shrink(specimen, trials.fails, _SMALL_ENOUGH_BYTES)


def shrink_to_the_end(specimen: Specimen, has_the_defect: Callable[[Specimen], bool]) -> Iterator[Specimen]:
    return _shrink(specimen, has_the_defect, enough_bytes=0)


def shrunk_to(specimen: Specimen, most_bytes: int) -> Specimen | None:
    """Return the first form that the reference accepts and that is this small, or None if there is none."""
    forms = itertools.chain([specimen], _shrink(specimen, lambda _: True, most_bytes))
    return next((form for form in forms if form.size <= most_bytes), None)


def _shrink(specimen: Specimen, fails: Callable[[Specimen], bool], enough_bytes: int) -> Iterator[Specimen]:
    tried: set[_Resize] = set()
    while specimen.size > enough_bytes:
        smaller = _first_smaller_failure(specimen, fails, tried)
        if smaller is None:
            return
        specimen = smaller
        yield specimen


def smaller_forms(specimen: Specimen) -> Iterator[Specimen]:
    """Yield the smaller forms that the reference accepts, starting with the largest axis at its smallest."""
    candidates = (_resized(specimen, resize) for resize in dict.fromkeys(_resizes(specimen)))
    return (candidate for candidate in candidates if candidate and candidate.size < specimen.size)


def _first_smaller_failure(
    specimen: Specimen, fails: Callable[[Specimen], bool], tried: set[_Resize]
) -> Specimen | None:
    seen = set()  # many ways to resize give the same form
    for resize in _resizes(specimen):
        if resize in tried:
            continue
        tried.add(resize)
        candidate = _resized(specimen, resize)
        if candidate is None or candidate.size >= specimen.size:
            continue
        content = (candidate.size, candidate.model.SerializeToString(), str(candidate.data.inputs))
        if content not in seen and fails(candidate):
            return candidate
        seen.add(content)
    return None


def _resizes(specimen: Specimen) -> Iterator[_Resize]:
    """Yield ways to shrink all dimensions of one size, alone or with its multiples, such as an LSTM's four gates."""
    sizes = _sizes_largest_first(specimen)
    is_quantized = any(isinstance(data, np.ndarray) and data.dtype.itemsize == 1 for data in specimen.values.values())
    for size in sizes:
        multiples = [other for other in sizes if other % size == 0]
        for target in _targets(size):
            alone = {size: target}
            with_multiples = {other: other // size * target for other in multiples}
            for new_sizes in (alone, with_multiples):
                yield _Resize(new_sizes=new_sizes, wraps_indices=False)
                yield _Resize(new_sizes=new_sizes, wraps_indices=True)
                if is_quantized:  # what wraps or saturates in 8 bits is often one value in thousands
                    yield _Resize(new_sizes=new_sizes, wraps_indices=False, keeps_outliers=True)


def _sizes_largest_first(specimen: Specimen) -> list[int]:
    """The sizes of the dimensions that can still shrink."""
    sizes: set[int] = set()
    for data in specimen.values.values():
        if isinstance(data, np.ndarray):
            sizes.update(data.shape)
    for tensor in all_tensors(specimen.model):
        sizes.update(tensor.dims)
    shrinkable = [size for size in sizes if size > _SMALLEST_DIMENSION]
    return sorted(shrinkable, reverse=True)


def _targets(size: int) -> list[int]:
    """The sizes to try in place of `size`: a few small ones, and then its half."""
    targets = []
    for target in (2, 4, 16, size // 2):
        if _SMALLEST_DIMENSION <= target < size and target not in targets:
            targets.append(target)
    return targets


def _resized(specimen: Specimen, resize: _Resize) -> Specimen | None:
    model = specimen.self_contained()
    for tensor in all_tensors(model):
        smaller = _resized_array(numpy_helper.to_array(tensor), resize)
        tensor.CopyFrom(numpy_helper.from_array(smaller, tensor.name))
    _resize_attributes(model, resize)
    _resize_subgraph_declarations(model, resize)
    feeds = {}
    for name, data in specimen.data.inputs.items():
        if isinstance(data, np.ndarray):
            data = _resized_array(data, resize)
        feeds[name] = data
    return reevaluate(model, feeds, specimen.folder)


def _resized_array(array: Array, resize: _Resize) -> Array:
    sizes = resize.sizes(array.shape)
    starts = _starts_around_outlier(array, sizes) if resize.keeps_outliers else [0] * array.ndim
    smaller = np.array(array[tuple(slice(start, start + size) for start, size in zip(starts, sizes, strict=True))])
    if smaller.dtype not in (np.int32, np.int64):
        return smaller
    if resize.wraps_indices:
        table_size = min(resize.new_sizes.values())
        wrapped = np.where(smaller > 0, smaller % table_size, smaller)
        return np.asarray(wrapped, smaller.dtype)
    is_shape = array.ndim <= 1 and array.size <= _LONGEST_SHAPE
    if is_shape:
        sizes = resize.sizes(array.ravel().tolist())
        return np.array(sizes, array.dtype).reshape(array.shape)
    return smaller


def _starts_around_outlier(array: Array, sizes: list[int]) -> list[int]:
    """Where a part of these sizes starts that holds the value furthest from the median."""
    if not array.size or array.dtype.kind not in "iuf":
        return [0] * array.ndim
    wide = array.astype(np.float64)
    outlier = np.unravel_index(np.argmax(np.abs(wide - np.median(wide))), array.shape)
    return [min(int(index), whole - size) for index, whole, size in zip(outlier, array.shape, sizes, strict=True)]


def _resize_attributes(model: ModelProto, resize: _Resize) -> None:
    for node in all_nodes(model):
        for attribute in node.attribute:
            if attribute.name not in _SIZE_ATTRIBUTES:
                continue
            if attribute.type == AttributeProto.INT:
                attribute.i = resize.size(attribute.i)
            attribute.ints[:] = resize.sizes(attribute.ints)


def _resize_subgraph_declarations(model: ModelProto, resize: _Resize) -> None:
    """Resize the inputs and outputs of subgraphs. `reevaluate` declares those of the main graph anew."""
    for graph in all_graphs(model.graph)[1:]:
        for value in (*graph.input, *graph.output):
            for dimension in value.type.tensor_type.shape.dim:
                if dimension.dim_value in resize.new_sizes:
                    dimension.dim_value = resize.size(dimension.dim_value)
