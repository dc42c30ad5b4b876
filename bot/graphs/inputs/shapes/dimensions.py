"""Grouping a model's free axes into variables, and giving each a first size with its origin."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from onnx import GraphProto, ValueInfoProto

from bot.core.records.results import Override
from bot.graphs.inputs.shapes.conventions import PLACEHOLDER, RepositoryConfig, Role, default_size, role_of_names
from bot.graphs.inputs.shapes.sizes import Axis, DeclaredShape, Size, SizeChoice
from bot.graphs.inputs.shapes.trace import trace
from bot.graphs.model.graph import all_initializers, dtype_of, fed_inputs, is_float, tensor_type

_MOST_WEIGHTS_FOR_A_BATCH = 10_000_000  # With more weights, a second sample costs MIGraphX's `ref` many seconds.

# The size of each variable, by its index in `Dimensions.variables`. One that is left out is the sum of others.
Sizes = dict[int, int]


@dataclass(frozen=True, kw_only=True)
class Sum:
    """The sum of some variables and a constant."""

    terms: list[int]  # the variables' indices
    plus: int


@dataclass(kw_only=True)
class Variable:
    """Free axes that must all have one size."""

    axes: list[Axis]
    names: list[str]  # what the model calls these axes, in alphabetical order
    role: Role = "unknown"
    stride: int = 1  # the largest total stride of the windows that slide along it
    first_size: int = 0
    origin: str = ""  # where the first size came from
    locked: bool = False  # The user chose the size, so the search must keep it.
    sum: Sum | None = None


class Dimensions:
    """The free axes of a model's inputs, grouped into variables that each have a first size.

    `shipped` holds the inputs that came with the model. `assumed_rank` is for inputs that declare no shape.
    Without `trusts_names`, what the model calls its dimensions neither joins them nor says what they stand for.
    """

    def __init__(
        self,
        graph: GraphProto,
        *,
        override: Override,
        shipped: Mapping[str, Any],
        config: RepositoryConfig,
        realistic: bool,
        assumed_rank: int,
        trusts_names: bool = True,
    ) -> None:
        self._trusts_names = trusts_names
        self.config = config
        self._override = override
        self._shipped = shipped
        self._realistic = realistic
        weight_count = sum(math.prod(tensor.dims) for tensor in all_initializers(graph))
        self.is_heavy = weight_count > _MOST_WEIGHTS_FOR_A_BATCH

        self.inputs = {item.name: item for item in fed_inputs(graph)}
        self._axis_names: dict[Axis, str] = {}
        self.declared: dict[str, DeclaredShape] = {}
        for name, item in self.inputs.items():
            self.declared[name] = self._declare(item, assumed_rank)
        self.demands = trace(graph, self.declared)

        self.variables = [self._new_variable(axes) for axes in self._group_free_axes()]
        self.variable_of: dict[Axis, int] = {}
        for index, variable in enumerate(self.variables):
            self.variable_of.update(dict.fromkeys(variable.axes, index))
        for variable in self.variables:
            self._choose_first_size(variable)

    def first_sizes(self) -> Sizes:
        return {index: variable.first_size for index, variable in enumerate(self.variables) if variable.sum is None}

    def size(self, index: int, sizes: Sizes) -> int:
        if index in sizes:
            return sizes[index]
        total = self.variables[index].sum
        assert total is not None
        return total.plus + sum(self.size(term, sizes) for term in total.terms)

    def size_of_role(self, role: Role, sizes: Sizes) -> int:
        """The size of the first variable with this role, or 0."""
        for index, variable in enumerate(self.variables):
            if variable.role == role:
                return self.size(index, sizes)
        return 0

    def shape(self, name: str, sizes: Sizes) -> tuple[int, ...]:
        if name in self._override.shapes:
            return tuple(self._override.shapes[name])
        shape = []
        for dim in self.declared[name]:
            if isinstance(dim, int):
                shape.append(dim)
            else:
                index = self.variable_of[dim.axes[0]]
                shape.append(self.size(index, sizes))
        return tuple(shape)

    def origins(self, name: str, sizes: Sizes) -> tuple[str, ...]:
        """Where the size of each of an input's axes came from."""
        origins = []
        for dim in self.declared[name]:
            if isinstance(dim, int):
                origins.append("model")
            else:
                index = self.variable_of[dim.axes[0]]
                origins.append(self._origin(index, sizes))
        return tuple(origins)

    def _origin(self, index: int, sizes: Sizes) -> str:
        variable = self.variables[index]
        size = sizes.get(index, variable.first_size)
        if size == variable.first_size:
            return variable.origin
        usual = self.config.usual_size(variable.role)
        if usual and usual.size == size:
            return usual.origin
        return "search"

    def _declare(self, item: ValueInfoProto, assumed_rank: int) -> DeclaredShape:
        """An input's fixed and free dimensions. This also notes what the model calls them."""
        dims = tensor_type(item).shape.dim
        wanted = self._override.shapes.get(item.name)
        if wanted is not None and len(wanted) != len(dims):
            return _free_shape(item.name, len(wanted))
        if wanted is None and not tensor_type(item).HasField("shape"):
            rank = getattr(self._shipped.get(item.name), "ndim", assumed_rank)
            return _free_shape(item.name, rank)

        shape = _free_shape(item.name, len(dims))
        for position, dim in enumerate(dims):
            axis = Axis(input=item.name, position=position)
            self._axis_names[axis] = dim.dim_param
            is_fixed = dim.HasField("dim_value") and dim.dim_value >= 0
            if wanted is not None:
                is_fixed = dim.HasField("dim_value") and dim.dim_value == wanted[position]
            if is_fixed:
                shape[position] = dim.dim_value
        return shape

    def _group_free_axes(self) -> list[list[Axis]]:
        """Join the axes that the graph or their names make equal, unless the graph fixes them at different sizes."""
        axes = []
        for shape in self.declared.values():
            axes += [dim.axes[0] for dim in shape if isinstance(dim, Size)]
        group_of = {axis: [axis] for axis in axes}
        for one, other in self.demands.equal + self._equal_by_name(axes):
            if group_of[one] is group_of[other]:
                continue
            members = group_of[one] + group_of[other]
            fixed_sizes = {choice.size for choice in self._fixed_sizes(members)}
            if len(fixed_sizes) <= 1:
                members.sort(key=axes.index)
                group_of.update(dict.fromkeys(members, members))
        return [members for axis, members in group_of.items() if axis == members[0]]

    def _equal_by_name(self, axes: list[Axis]) -> list[tuple[Axis, Axis]]:
        """Pair each axis with the first one of the same name."""
        first_with_name: dict[str, Axis] = {}
        pairs = []
        for axis in axes:
            name = self._axis_names.get(axis, "")
            if not self._is_placeholder(name, axis.input, axes):
                first = first_with_name.setdefault(name, axis)
                pairs.append((first, axis))
        return pairs

    def _is_placeholder(self, name: str, input_name: str, axes: list[Axis]) -> bool:
        if PLACEHOLDER.fullmatch(name) or not self._trusts_names:
            return True
        # One name on both a channel axis and a spatial one is an exporter's placeholder, and not a promise.
        are_spatial = []
        for axis in axes:
            if axis.input == input_name and self._axis_names.get(axis) == name:
                are_spatial.append(axis in self.demands.window_ranks)
        return any(are_spatial) and not all(are_spatial)

    def _fixed_sizes(self, axes: list[Axis]) -> list[SizeChoice]:
        fixed = self.demands.fixed
        return [fixed[axis] for axis in axes if axis in fixed]

    def window_chains(self, axes: list[Axis]) -> list[Size]:
        """The longest chain of windows along each of these axes that has any."""
        chains = self.demands.longest_chains
        return [chains[axis] for axis in axes if axis in chains]

    def _new_variable(self, axes: list[Axis]) -> Variable:
        names = sorted({self._axis_names.get(axis, "") for axis in axes} - {""})
        chains = self.demands.longest_chains
        strides = [chains[axis].stride if axis in chains else 1 for axis in axes]
        return Variable(axes=axes, names=names, role=self._role(axes, names), stride=max(strides))

    def _role(self, axes: list[Axis], names: list[str]) -> Role:
        first = axes[0]
        shape = self.declared[first.input]
        holds_floats = is_float(dtype_of(self.inputs[first.input]))
        window_rank = max(self.demands.window_ranks.get(axis, 0) for axis in axes)
        named_role = role_of_names(names if self._trusts_names else ())
        if holds_floats and window_rank:
            return _spatial_role(shape, window_rank)
        if named_role != "unknown":
            return named_role
        if any(axis in self.demands.cached for axis in axes):
            return "past"
        if first.position == 0:
            return "batch"
        if not holds_floats and len(shape) == 2:
            return "sequence"
        return "unknown"

    def _choose_first_size(self, variable: Variable) -> None:
        from_settings = self._sizes_in_settings(variable)
        from_test_data = self._sizes_in_test_data(variable)
        from_graph = self._fixed_sizes(variable.axes)
        if from_settings:
            choice = SizeChoice(size=from_settings[0], origin="settings")
            variable.locked = True
        elif total := self._find_sum(variable):
            choice = SizeChoice(size=0, origin="graph: a sum of other lengths")
            variable.sum = total
        elif from_test_data:
            choice = SizeChoice(size=from_test_data[0], origin="test data")
        elif from_graph:
            choice = from_graph[0]
        else:
            choice = self._size_by_convention(variable)
        variable.first_size = choice.size
        variable.origin = choice.origin

    def _sizes_in_settings(self, variable: Variable) -> list[int]:
        sizes = []
        for axis in variable.axes:
            if axis.input in self._override.shapes:
                sizes.append(self._override.shapes[axis.input][axis.position])
        for name in variable.names:
            if name in self._override.dims:
                sizes.append(self._override.dims[name])
        return sizes

    def _sizes_in_test_data(self, variable: Variable) -> list[int]:
        sizes = []
        for axis in variable.axes:
            shape = getattr(self._shipped.get(axis.input), "shape", None)
            if shape is not None and axis.position < len(shape):  # the settings may give it more axes
                sizes.append(shape[axis.position])
        return sizes

    def _find_sum(self, variable: Variable) -> Sum | None:
        """The other variables that this one must add up to, as the graph or its name says."""
        for total in self._sums_in_graph(variable) + self._sums_in_names(variable):
            terms = [self.variables[index] for index in total.terms]
            if not terms:
                return None
            may_be_circular = any(term is variable or term.sum for term in terms)
            if not may_be_circular:
                return total
        return None

    def _sums_in_graph(self, variable: Variable) -> list[Sum]:
        sums = []
        for axis in variable.axes:
            if size := self.demands.sums.get(axis):
                terms = [self.variable_of[term] for term in size.axes]
                sums.append(Sum(terms=terms, plus=size.plus))
        return sums

    def _sums_in_names(self, variable: Variable) -> list[Sum]:
        """The sums in exporters' names, such as `past_length + 1`, or `total_length` for `past_length + length`."""
        index_of = {name: index for index, other in enumerate(self.variables) for name in other.names}
        sums = []
        for name in variable.names:
            formula = re.sub(r"^total_(.*)", r"past_\1 + \1", name)
            parts = [part.strip() for part in formula.split("+")]
            terms = [index_of[part] for part in parts if part in index_of]
            numbers = [part for part in parts if part not in index_of]
            if len(parts) > 1 and all(number.isdecimal() for number in numbers):
                sums.append(Sum(terms=terms, plus=sum(map(int, numbers))))
        return sums

    def _size_by_convention(self, variable: Variable) -> SizeChoice:
        role = variable.role
        configured = self.config.structural_size(role)
        if configured is None and self._realistic:
            configured = self.config.usual_size(role)
        if configured:
            return configured

        size = default_size(role, realistic=self._realistic)
        if role == "batch" and self.is_heavy and not self._realistic:
            size = 1
        least = 0
        for chain in self.window_chains(variable.axes):
            least = max(least, chain.receptive_field() or chain.stride)
        if least > size:
            return SizeChoice(size=least, origin="graph: receptive field")
        if role == "unknown":
            return SizeChoice(size=size, origin="default")
        return SizeChoice(size=size, origin=f"convention: {role}")


def _free_shape(input_name: str, rank: int) -> DeclaredShape:
    return [Size(axes=(Axis(input=input_name, position=position),)) for position in range(rank)]


def _spatial_role(shape: DeclaredShape, window_rank: int) -> Role:
    """The role of an axis that a window slides along."""
    if window_rank == 1:
        has_one_channel = len(shape) <= 2 or shape[1] == 1
        return "samples" if has_one_channel else "frames"
    if window_rank == 2:
        return "image"
    return "volume"
