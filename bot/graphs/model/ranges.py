"""The ranges of a dynamic case's inputs. A reproducer keeps them in the names of its dimensions."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from msgspec.structs import replace
from onnx import GraphProto, ModelProto

from bot.core.records.results import Input
from bot.core.terms import Ranges
from bot.graphs.model.editing import copy_of
from bot.graphs.model.graph import fed_inputs, tensor_type

_RANGE_NAME = re.compile(r"from_(\d{1,9})_to_(\d{1,9})")


def ranges_between(first: Mapping[str, Any], second: Mapping[str, Any]) -> dict[str, Ranges]:
    """The range of each axis, for the tensors whose shapes differ between two runs."""
    ranges = {}
    for name, one in first.items():
        other = second.get(name)
        if not isinstance(one, np.ndarray) or not isinstance(other, np.ndarray):
            continue
        if one.ndim == other.ndim and one.shape != other.shape:
            ranges[name] = tuple((min(sizes), max(sizes)) for sizes in zip(one.shape, other.shape, strict=True))
    return ranges


def with_ranges(inputs: Iterable[Input], ranges: Mapping[str, Ranges]) -> tuple[Input, ...]:
    return tuple(replace(item, ranges=ranges.get(item.name, ())) for item in inputs)


def with_declared_ranges(model: ModelProto, ranges: Mapping[str, Ranges]) -> ModelProto:
    if not ranges:
        return model
    declared = copy_of(model)
    for item in fed_inputs(declared.graph):
        for dim, (low, high) in zip(tensor_type(item).shape.dim, ranges.get(item.name, ()), strict=False):
            if low < high:
                dim.dim_param = f"from_{low}_to_{high}"
    for item in declared.graph.output:
        for dim in tensor_type(item).shape.dim:
            dim.Clear()
    return declared


def declared_ranges(graph: GraphProto) -> dict[str, Ranges]:
    ranges = {}
    for item in fed_inputs(graph):
        dims = tensor_type(item).shape.dim
        named = [_RANGE_NAME.fullmatch(dim.dim_param) for dim in dims]
        if any(named):
            ranges[item.name] = tuple(
                (int(found[1]), int(found[2])) if found else (dim.dim_value, dim.dim_value)
                for dim, found in zip(dims, named, strict=True)
            )
    return ranges
