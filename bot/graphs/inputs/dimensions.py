"""Grouping a model's free axes into variables, and giving each a first size with its origin."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from onnx import GraphProto, ValueInfoProto

from bot.core.records import Override
from bot.graphs.inputs.conventions import DEFAULTS, PLACEHOLDER, Config, role_of_name
from bot.graphs.inputs.graph import all_graphs, dtype_of, fed_inputs, is_float, tensor_type
from bot.graphs.inputs.trace import Axis, Shape, Size, trace

_HEAVY = 10_000_000  # weights. Past this, a second sample costs `ref` many seconds.
Sizes = dict[int, int]  # by the variable's position


@dataclass
class Variable:
    axes: list[Axis]
    names: set[str]
    role: str = ""
    size: int = 0
    origin: str = ""
    locked: bool = False  # the user or the test data chose it
    terms: list[int] = field(default_factory=list)  # it is these variables' sum, and `plus`
    plus: int = 0
    stride: int = 1


class Dimensions:
    def __init__(
        self,
        graph: GraphProto,
        override: Override,
        given: Mapping[str, Any],
        config: Config,
        realistic: bool,
        rank: int,
    ) -> None:
        """`given` holds shipped inputs. `rank` is assumed for inputs that declare none."""
        self.inputs = {item.name: item for item in fed_inputs(graph)}
        self.config, self._realistic, self._override = config, realistic, override
        self._heavy = (
            sum(math.prod(tensor.dims) for inner in all_graphs(graph) for tensor in inner.initializer) > _HEAVY
        )
        self._names: dict[Axis, str] = {}
        self.declared = {name: self._declare(item, given.get(name), rank) for name, item in self.inputs.items()}
        self.demands = trace(graph, self.declared)
        self.variables = self._group()
        self.variable_of = {axis: index for index, variable in enumerate(self.variables) for axis in variable.axes}
        for variable in self.variables:
            variable.role = self._role(variable)
            variable.stride = max(self.demands.deepest.get(axis, Size(())).stride for axis in variable.axes)
        for variable in self.variables:
            self._first_size(variable, given)

    def _declare(self, item: ValueInfoProto, data: Any, rank: int) -> Shape:
        if item.name in self._override.shapes:
            wanted = self._override.shapes[item.name]
            dims = list(tensor_type(item).shape.dim)
            dims = dims if len(dims) == len(wanted) else []
            self._names |= {(item.name, axis): dim.dim_param for axis, dim in enumerate(dims)}
            return [
                size if dims and dims[axis].dim_value == size else Size(((item.name, axis),))
                for axis, size in enumerate(wanted)
            ]
        if not tensor_type(item).HasField("shape"):
            return [Size(((item.name, axis),)) for axis in range(getattr(data, "ndim", rank))]
        dims = list(tensor_type(item).shape.dim)
        self._names |= {(item.name, axis): dim.dim_param for axis, dim in enumerate(dims)}
        return [dim.dim_value if dim.dim_value > 0 else Size(((item.name, axis),)) for axis, dim in enumerate(dims)]

    def _group(self) -> list[Variable]:
        axes = [dim.axes[0] for shape in self.declared.values() for dim in shape if isinstance(dim, Size)]
        group = {axis: [axis] for axis in axes}
        first_named: dict[str, Axis] = {}
        pairs = list(self.demands.equal)
        for axis in axes:
            name = self._names.get(axis, "")
            twins = [other for other in axes if other[0] == axis[0] and self._names.get(other) == name]
            # One name on a channel axis and a spatial one is an exporter's placeholder, not a promise.
            if not PLACEHOLDER.fullmatch(name) and len({other in self.demands.spatial for other in twins}) == 1:
                pairs.append((first_named.setdefault(name, axis), axis))
        for one, other in pairs:
            if group[one] is not group[other]:
                sizes = {
                    self.demands.fixed[axis][0] for axis in group[one] + group[other] if axis in self.demands.fixed
                }
                if len(sizes) <= 1:
                    merged = sorted(group[one] + group[other], key=axes.index)
                    group |= dict.fromkeys(merged, merged)
        return [
            Variable(members, {self._names.get(axis, "") for axis in members} - {""})
            for axis, members in group.items()
            if axis == members[0]
        ]

    def _role(self, variable: Variable) -> str:
        named = next(filter(None, map(role_of_name, sorted(variable.names))), "")
        name, axis = variable.axes[0]
        windows = max(self.demands.spatial.get(axis, 0) for axis in variable.axes)
        rank, floats = len(self.declared[name]), is_float(dtype_of(self.inputs[name]))
        if windows == 1 and floats:
            return "samples" if rank <= 2 or self.declared[name][1] == 1 else "frames"
        if windows > 1 and floats:
            return "image" if windows == 2 else "volume"
        if named:
            return named
        if any(axis in self.demands.cached for axis in variable.axes):
            return "past"
        if axis == 0:
            return "batch"
        return "sequence" if not floats and rank == 2 else ""

    def _first_size(self, variable: Variable, given: Mapping[str, Any]) -> None:
        chosen = [self._override.shapes[name][axis] for name, axis in variable.axes if name in self._override.shapes]
        chosen += [self._override.dims[name] for name in sorted(variable.names) if name in self._override.dims]
        shipped = [given[name].shape[axis] for name, axis in variable.axes if hasattr(given.get(name), "shape")]
        fixed = [self.demands.fixed[axis] for axis in variable.axes if axis in self.demands.fixed]
        if chosen:
            variable.size, variable.origin, variable.locked = chosen[0], "settings", True
        elif self._is_sum(variable):
            variable.origin = "graph: a sum of other lengths"
        elif shipped:
            variable.size, variable.origin = shipped[0], "test data"
        elif fixed:
            variable.size, variable.origin = fixed[0][0], f"graph: {fixed[0][1]}"
        else:
            variable.size, variable.origin = self._by_convention(variable)

    def _is_sum(self, variable: Variable) -> bool:
        by_name = {name: index for index, other in enumerate(self.variables) for name in other.names}
        options = [
            ([self.variable_of[term] for term in total.axes], total.plus)
            for axis in variable.axes
            if (total := self.demands.sums.get(axis))
        ]
        for name in sorted(variable.names):
            parts = [part.strip() for part in re.sub(r"^total_(.*)", r"past_\1 + \1", name).split("+")]
            if len(parts) > 1 and all(part in by_name or part.isdecimal() for part in parts):
                options.append(
                    ([by_name[p] for p in parts if p in by_name], sum(int(p) for p in parts if p not in by_name))
                )
        for terms, plus in options:
            if not any(self.variables[term] is variable or self.variables[term].terms for term in terms):
                variable.terms, variable.plus = terms, plus
                return bool(terms)
        return False

    def _by_convention(self, variable: Variable) -> tuple[int, str]:
        role = variable.role
        if found := self.config.structural(role) or (self.config.usual(role) if self._realistic else None):
            return found
        size = (
            1
            if role == "batch" and self._heavy and not self._realistic
            else DEFAULTS.get(role, DEFAULTS[""])[self._realistic]
        )
        chains = [self.demands.deepest[axis] for axis in variable.axes if axis in self.demands.deepest]
        least = max((chain.receptive_field() or chain.stride for chain in chains), default=0)
        if least > size:
            return least, "graph: receptive field"
        return size, f"convention: {role}" if role else "default"

    def first_sizes(self) -> Sizes:
        return {index: variable.size for index, variable in enumerate(self.variables) if not variable.terms}

    def size(self, index: int, sizes: Sizes) -> int:
        variable = self.variables[index]
        return (
            sizes[index] if index in sizes else sum(self.size(term, sizes) for term in variable.terms) + variable.plus
        )

    def shape(self, name: str, sizes: Sizes) -> tuple[int, ...]:
        if name in self._override.shapes:
            return tuple(self._override.shapes[name])
        return tuple(
            dim if isinstance(dim, int) else self.size(self.variable_of[name, axis], sizes)
            for axis, dim in enumerate(self.declared[name])
        )

    def origins(self, name: str, sizes: Sizes) -> tuple[str, ...]:
        def origin(index: int) -> str:
            variable, usual = self.variables[index], self.config.usual(self.variables[index].role)
            if sizes.get(index, variable.size) == variable.size:
                return variable.origin
            return usual[1] if usual and usual[0] == sizes[index] else "search"

        return tuple(
            "model" if isinstance(dim, int) else origin(self.variable_of[name, axis])
            for axis, dim in enumerate(self.declared[name])
        )

    def length(self, role: str, sizes: Sizes) -> int:
        """The size of the first variable with this role, or 0."""
        return next((self.size(index, sizes) for index, item in enumerate(self.variables) if item.role == role), 0)
