"""Searching, within a bound, for inputs that the reference accepts.

A refusal names a node. The search changes what reaches that node, likeliest change first, and goes on from
whichever candidate got furthest through the graph.
"""

import heapq
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import combinations, count, permutations
from typing import Any

import numpy as np
from onnx import GraphProto
from onnx.shape_inference import InferenceError

from bot.core.records import Input, Override
from bot.graphs.inputs import values
from bot.graphs.inputs.dimensions import Dimensions, Sizes
from bot.graphs.inputs.graph import ancestors, dtype_of, is_float, reads, walk
from bot.graphs.inputs.reference import Reference, RefusedError
from bot.graphs.inputs.trace import Size

MOST_TRIES = 400
MOST_ELEMENTS = 2**28
_LADDERS = {
    "batch": (1,),
    "image": (64, 224, 128, 256, 32, 384, 512, 28, 16, 96, 299, 416, 448, 518, 640, 1024, 48, 112, 160, 192, 227),
    "samples": (512, 1024, 4096, 16000, 256, 32000, 160000, 480000),
    "frames": (64, 128, 256, 3000),
    "past": (1, 4, 0),
    "": (1, 2, 3, 8, 16, 4, 32, 64, 77, 128, 256, 512),
}


@dataclass(frozen=True)
class Candidate:
    sizes: Sizes
    styles: dict[str, str]

    @property
    def key(self) -> object:
        return tuple(sorted(self.sizes.items())), tuple(self.styles.items())


class Search:
    def __init__(self, graph: GraphProto, dimensions: Dimensions, override: Override, given: Mapping[str, Any]) -> None:
        self._dimensions, self._override, self._given = dimensions, override, given
        self._nodes = list(walk(graph.node))
        self._uses = defaultdict(values.Use, values.find_uses(graph, dimensions.demands.shapes))
        sizes = dimensions.first_sizes()
        styles = {
            name: values.first_style(item, dimensions.shape(name, sizes), self._uses[name])
            for name, item in dimensions.inputs.items()
        }
        self.first = self.best = Candidate(sizes, styles)
        self.error = ""

    def elements(self, candidate: Candidate) -> int:
        return sum(math.prod(self._dimensions.shape(name, candidate.sizes)) for name in candidate.styles)

    def _style(self, name: str, candidate: Candidate) -> str:
        if name in self._override.values:
            return "settings"
        shipped = getattr(self._given.get(name), "shape", None) == self._dimensions.shape(name, candidate.sizes)
        return "test data" if shipped else candidate.styles[name]

    def feeds(self, candidate: Candidate) -> dict[str, Any]:
        dimensions, sizes = self._dimensions, candidate.sizes
        shapes = {name: dimensions.shape(name, sizes) for name in dimensions.inputs}
        lengths = [dimensions.length(role, sizes) for role in ("sequence", "samples", "frames", "")]
        lengths += [shape[1] for shape in shapes.values() if len(shape) > 1]
        context = values.Context(
            next(filter(None, lengths), 1), *(dimensions.length(r, sizes) for r in ("past", "image"))
        )
        feeds: dict[str, Any] = {}
        for name, item in dimensions.inputs.items():
            style = self._style(name, candidate)
            if style == "settings":
                data = values.from_settings(item, shapes[name], self._override.values[name])
            elif style == "test data":
                data = self._given[name]
            else:
                data = values.make(item, shapes[name], style, self._uses[name], context)
            feeds[name] = [data, data] if item.type.HasField("sequence_type") else data
        return feeds

    def describe(self, candidate: Candidate) -> list[Input]:
        described = []
        for name, item in self._dimensions.inputs.items():
            style = self._style(name, candidate)
            style += f" below {self._uses[name].table}" if style == "indices" else ""
            shape, origins = (
                self._dimensions.shape(name, candidate.sizes),
                self._dimensions.origins(name, candidate.sizes),
            )
            described.append(Input(name[:1000], dtype_of(item).name, shape, origins, style))
        return described

    def run(self, reference: Reference, deadline: float) -> dict[str, Any] | None:
        """The reference's outputs for `self.best`, or None with the furthest refusal in `self.error`."""
        order, furthest = count(), -2
        queue: list[tuple[int, int, int, Candidate, str]] = [(2, 0, next(order), self.first, "")]
        seen = {self.first.key}
        for _ in range(MOST_TRIES):
            if not queue or (self.error and time.monotonic() > deadline):
                break
            behind, cost, _, candidate, earlier = heapq.heappop(queue)
            feeds = self.feeds(candidate)
            try:
                outputs = reference.run(feeds)
            except RefusedError as refusal:
                error, reached = str(refusal), reference.failed_at(str(refusal))
                if "MatMul dimension mismatch" in error and reached >= 0 and reached >= -behind:
                    with suppress(InferenceError):
                        error += f": {reference.widths_at(reached, feeds)}"
            else:
                self.best = candidate
                return self._prefer_finite(reference, outputs)
            if reached > furthest:
                furthest, self.best, self.error = reached, candidate, error
            # At the same node, only a change that its error asked for is worth building on.
            if reached > -behind or (reached == -behind and cost <= 1 and error != earlier):
                base = 0 if reached > -behind else cost + 1
                for price, move in self._moves(candidate, reached, error):
                    if move.key not in seen and self.elements(move) <= MOST_ELEMENTS:
                        seen.add(move.key)
                        heapq.heappush(queue, (-reached, base + price, next(order), move, error))
        return None

    def _prefer_finite(self, reference: Reference, outputs: dict[str, Any]) -> dict[str, Any]:
        """Log and Sqrt accept negative numbers, and make nothing of them."""

        def finite(results: dict[str, Any]) -> bool:
            arrays = [data for data in results.values() if isinstance(data, np.ndarray) and data.dtype.kind == "f"]
            return all(np.isfinite(array).all() for array in arrays)

        styles = {name: "positive" if style == "normal" else style for name, style in self.best.styles.items()}
        if styles == self.best.styles or finite(outputs):
            return outputs
        try:
            other = reference.run(self.feeds(positive := replace(self.best, styles=styles)))
        except RefusedError:
            return outputs
        if not finite(other):
            return outputs
        self.best = positive
        return other

    def _moves(self, candidate: Candidate, reached: int, error: str) -> Iterator[tuple[int, Candidate]]:
        dimensions, names = self._dimensions, list(candidate.styles)
        if reached >= 0:
            node = self._nodes[reached]
            near = [node, *(self._nodes[index] for index in ancestors(self._nodes, reads(node)))]
            names = (
                list(dict.fromkeys(name for item in near for name in reads(item) if name in candidate.styles)) or names
            )
        message = re.sub(r"\S+\.(?:cc|h):\d+", "", error.rpartition("Status Message:")[2])
        numbers = list(dict.fromkeys(int(number) for number in re.findall(r"(?<![\w.])\d{1,7}(?!\w)", message)))
        for rank, group in enumerate(self._groups(names, candidate.sizes)):
            for price, size in self._sizes(group, candidate.sizes, numbers):
                # Almost any graph accepts a length of 1, by broadcasting, and it hides bugs.
                single = size == 1 or any(chain.output_for(size) == 1 for chain in self._chains(group, patches=True))
                price += 4 * (single and dimensions.variables[group[0]].role != "batch")
                yield price + rank // 8, replace(candidate, sizes=candidate.sizes | dict.fromkeys(group, size))
        about_values = re.search(r"(?i)ind(ex|ices)|out of (data )?(bound|range)|value", message)
        for name in [name for name in names if self._style(name, candidate) == candidate.styles[name]][:12]:
            kind = values.kind_of(dimensions.inputs[name])
            for price, style in enumerate(
                values.ALTERNATIVES.get(kind, ()), 6 if kind == "float" else 0 if about_values else 2
            ):
                yield price, replace(candidate, styles=candidate.styles | {name: style})

    def _groups(self, names: list[str], sizes: Sizes) -> list[tuple[int, ...]]:
        """Variables that may have to change together, then each alone."""
        dimensions = self._dimensions
        together: dict[object, list[int]] = defaultdict(list)
        for (name, axis), index in dimensions.variable_of.items():
            variable, declared = dimensions.variables[index], dimensions.declared[name]
            if not variable.locked:
                pattern = tuple(dim if isinstance(dim, int) else None for dim in declared)
                if variable.role in ("batch", "image", "volume"):
                    together[variable.role].append(index)
                elif is_float(dtype_of(dimensions.inputs[name])) and len(declared) >= 3:
                    together[pattern, axis].append(index)  # the same axis of each layer's cache
                elif variable.role == "sequence":
                    together[variable.role].append(index)
        near = [index for name in names for (owner, _), index in dimensions.variable_of.items() if owner == name]
        near = [index for index in near if not dimensions.variables[index].locked]
        groups = [tuple(dict.fromkeys(group)) for group in together.values() if set(group) & set(near)]
        alone = [(index,) for index in near if dimensions.variables[index].role != "batch" or len(near) <= 8]
        return list(dict.fromkeys(groups + alone))

    def _chains(self, group: tuple[int, ...], *, patches: bool = False) -> list[Size]:
        """The windows that slide over a variable. With `patches`, only a single one that cuts it into pieces."""
        deepest = self._dimensions.demands.deepest
        chains = [deepest[axis] for axis in self._dimensions.variables[group[0]].axes if axis in deepest][:1]
        return [chain for chain in chains if not patches or (len(chain.windows) == 1 and chain.stride > 1)]

    def _sizes(self, group: tuple[int, ...], sizes: Sizes, numbers: list[int]) -> Iterator[tuple[int, int]]:
        """(price, size): what the error's numbers suggest, then sums, the config, and usual sizes."""
        dimensions = self._dimensions
        variable, current = dimensions.variables[group[0]], dimensions.size(group[0], sizes)
        if usual := dimensions.config.usual(variable.role):
            yield 3, usual[0]
        if variable.role == "image":  # a position table has a row for each patch, and perhaps for a class token or two
            for number in numbers:
                for patches in (number, number - 1, number - 2):
                    if patches > 1 and math.isqrt(patches) ** 2 == patches:
                        yield 0, math.isqrt(patches) * variable.stride
        for chain in self._chains(group):  # the error's figures may count what is left after the windows
            for wanted, had in permutations([number for number in numbers if number > 1][:6], 2):
                steps = chain.output_for(current) * (wanted / had) ** (1 / len(group))
                if steps > 1 and abs(steps - round(steps)) < 1e-6:
                    yield 1, chain.best_for(round(steps))
        for number in [number for number in numbers if number not in (0, current)][:8]:
            yield (0 if current in numbers and variable.role != "batch" else 4), number
            if variable.stride > 1:
                yield 2, number * variable.stride
            for other in [other for other in numbers if other and other != number][:4]:
                if current * number % other == 0:  # the error's figures are this size times something
                    yield 3, current * number // other
                if current + number - other > 0:  # or this size and something
                    yield 4, current + number - other
        lengths = {
            sizes[index]: None for index in sizes if dimensions.variables[index].role in ("sequence", "past", "")
        }
        if variable.role in ("sequence", ""):
            for one, other in [*combinations(list(lengths)[:4], 2), (current, current)]:
                yield 1, one + other
            for size in lengths:
                yield 2, size
        for price, size in enumerate(_LADDERS.get(variable.role, _LADDERS[""]), 1):
            yield price, size
