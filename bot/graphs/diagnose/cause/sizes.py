"""Finding the special size that a reproducer needs: an empty tensor, an axis of 1, a scalar, or a very large tensor."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np
from onnx import numpy_helper

from bot.core.findings import AXIS_OF_ONE, EMPTY_TENSOR, SCALAR, VERY_LARGE_TENSOR
from bot.core.jobs.graph_jobs import Trial
from bot.graphs.diagnose.reduce.shrink import smaller_forms
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.graph import all_reads
from bot.graphs.references.specimen import Specimen, reevaluate
from bot.tensors.values import Array

_VERY_LARGE = 2**15  # values in one tensor
_PASSES = 2  # a memory bug passes now and then
Shape = tuple[int, ...]


def needed_size(specimen: Specimen, trials: TrialRunner, failure: Trial) -> str:
    """Name the special size without which the specimen passes, or return "" if there is none."""
    name = special_size(_given_tensors(specimen))
    form = next(map(trials.with_rounded_inputs, _forms_without(name, specimen)), None)
    passes = form is not None and all(trials.run(form, like=failure).passed for _ in range(_PASSES))
    return name if passes else ""


def special_size(tensors: Mapping[str, Array]) -> str:
    """Name the most special size among these tensors, which are in the order of reading, or return ""."""
    first = next(iter(tensors.values()), None)
    if first is None:
        return ""
    if any(data.size == 0 for data in tensors.values()):
        return EMPTY_TENSOR
    if first.ndim == 0:
        return SCALAR
    if max(data.size for data in tensors.values()) >= _VERY_LARGE:
        return VERY_LARGE_TENSOR
    return AXIS_OF_ONE if 1 in first.shape else ""


def _forms_without(size: str, specimen: Specimen) -> Iterator[Specimen]:
    if size == EMPTY_TENSOR:
        yield from _reshaped(specimen, _resize(0, to=2))
        yield from _reshaped(specimen, _resize(0, to=1))
    elif size == SCALAR:
        yield from _reshaped(specimen, lambda shape: shape or (2,))
    elif size == VERY_LARGE_TENSOR:
        yield from smaller_forms(specimen)
    elif size == AXIS_OF_ONE:
        yield from _reshaped(specimen, _resize(1, to=2))


def _given_tensors(specimen: Specimen) -> dict[str, Array]:
    """The inputs and weights that are tensors, in the order in which the nodes read them."""
    given = {*specimen.data.inputs, *specimen.weights}
    values = {name: specimen.value(name) for name in all_reads(specimen.nodes) if name in given}
    return {name: data for name, data in values.items() if isinstance(data, np.ndarray)}


def _resize(old: int, *, to: int) -> Callable[[Shape], Shape]:
    return lambda shape: tuple(to if size == old else size for size in shape)


def _reshaped(specimen: Specimen, reshape: Callable[[Shape], Shape]) -> Iterator[Specimen]:
    """Yield the specimen with all its tensors reshaped, and then only those like the first, if that can be run."""
    tensors = _given_tensors(specimen)
    first = next(iter(tensors.values()))
    like_first = {name: data for name, data in tensors.items() if (data.dtype, data.ndim) == (first.dtype, first.ndim)}
    for chosen in (tensors, like_first):
        changed = {name: _filled(data, reshape(data.shape)) for name, data in chosen.items()}
        model = specimen.self_contained()
        for tensor in model.graph.initializer:
            if tensor.name in changed:
                tensor.CopyFrom(numpy_helper.from_array(changed[tensor.name], tensor.name))
        if form := reevaluate(model, {**specimen.data.inputs, **changed}, specimen.folder):
            yield form


def _filled(data: Array, shape: Shape) -> Array:
    """Repeat the values to fill the shape. An empty tensor gets ordinary numbers, or zeros if they may be indices."""
    if data.size:
        return np.resize(data, shape)
    if data.dtype.kind in "iub":
        return np.zeros(shape, data.dtype)
    return np.random.default_rng(0).uniform(0.5, 2, shape).astype(data.dtype)
