"""A candidate is one choice of sizes and styles for a model's inputs. This module turns it into arrays."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from onnx import GraphProto

from bot.core.records.results import Input, Override
from bot.graphs.inputs.shapes.attention import AttentionTies
from bot.graphs.inputs.shapes.conventions import Role
from bot.graphs.inputs.shapes.dimensions import Dimensions, Sizes
from bot.graphs.inputs.values import values
from bot.graphs.inputs.values.uses import find_uses
from bot.graphs.inputs.values.values import RelatedSizes, Style
from bot.graphs.model.graph import dtype_of

LONGEST_INPUT_NAME = 1000

# Where an input's values come from.
Source = Literal["settings", "test data", "made up"]

# The roles that an input of lengths may refer to, likeliest first.
_LENGTH_ROLES: tuple[Role, ...] = ("sequence", "samples", "frames", "unknown")


@dataclass(frozen=True, kw_only=True)
class InputCandidate:
    sizes: Sizes
    styles: dict[str, Style]  # by the input's name
    fills: dict[str, tuple[int, ...]] = field(default_factory=dict)  # values for its last axis, in place of its style

    @property
    def key(self) -> Hashable:
        """A key that is the same for candidates that give the same inputs."""
        sizes = tuple(sorted(self.sizes.items()))
        styles = tuple(self.styles.items())
        return sizes, styles, tuple(sorted(self.fills.items()))


class InputMaker:
    """Turns candidates into arrays. `shipped` holds the inputs that came with the model."""

    def __init__(
        self, graph: GraphProto, dimensions: Dimensions, *, override: Override, shipped: Mapping[str, Any]
    ) -> None:
        self.dimensions = dimensions
        self._override = override
        self._shipped = shipped
        self.uses = find_uses(graph, dimensions.demands.shapes)
        self.attention = AttentionTies(graph, dimensions)

    def first_candidate(self) -> InputCandidate:
        sizes = self.dimensions.first_sizes()
        styles = {}
        for name, item in self.dimensions.inputs.items():
            shape = self.dimensions.shape(name, sizes)
            styles[name] = values.first_style(item, shape, self.uses[name])
        return self.tied(InputCandidate(sizes=sizes, styles=styles))

    def tied(self, candidate: InputCandidate) -> InputCandidate:
        """The candidate with its sizes and values made consistent for the model's attention operators."""
        tied = self.attention.apply(candidate.sizes)
        return replace(candidate, sizes=tied.sizes, fills=candidate.fills | tied.fills)

    def count_elements(self, candidate: InputCandidate) -> int:
        return sum(math.prod(self.dimensions.shape(name, candidate.sizes)) for name in self.dimensions.inputs)

    def _source(self, name: str, candidate: InputCandidate) -> Source:
        if name in self._override.values:
            return "settings"
        shipped_shape = getattr(self._shipped.get(name), "shape", None)
        if shipped_shape == self.dimensions.shape(name, candidate.sizes):
            return "test data"
        return "made up"

    def is_made_up(self, name: str, candidate: InputCandidate) -> bool:
        return self._source(name, candidate) == "made up"

    def feeds(self, candidate: InputCandidate) -> dict[str, Any]:
        past = self.attention.apply(candidate.sizes).past
        related = RelatedSizes(
            length=self._main_length(candidate.sizes),
            past=self.dimensions.size_of_role("past", candidate.sizes) if past is None else past,
            image=self.dimensions.size_of_role("image", candidate.sizes),
        )
        feeds: dict[str, Any] = {}
        for name, item in self.dimensions.inputs.items():
            shape = self.dimensions.shape(name, candidate.sizes)
            match self._source(name, candidate):
                case "settings":
                    data = values.from_settings(item, shape, self._override.values[name])
                case "test data":
                    data = self._shipped[name]
                case "made up" if name in candidate.fills:
                    data = values.filled(item, shape, candidate.fills[name])
                case "made up":
                    data = values.make(item, shape, candidate.styles[name], self.uses[name], related)
            if item.type.HasField("sequence_type"):
                feeds[name] = [data, data]
            else:
                feeds[name] = data
        return feeds

    def describe(self, candidate: InputCandidate) -> list[Input]:
        inputs = []
        for name, item in self.dimensions.inputs.items():
            described = Input(
                name=name[:LONGEST_INPUT_NAME],
                type=dtype_of(item).name,
                shape=self.dimensions.shape(name, candidate.sizes),
                origins=self.dimensions.origins(name, candidate.sizes),
                values=self._describe_values(name, candidate),
            )
            inputs.append(described)
        return inputs

    def _describe_values(self, name: str, candidate: InputCandidate) -> str:
        source = self._source(name, candidate)
        if source != "made up":
            return source
        if name in candidate.fills:
            return f"set to {', '.join(map(str, candidate.fills[name]))}"
        style = candidate.styles[name]
        if style == "indices":
            return f"indices below {self.uses[name].table_rows}"
        return style

    def _main_length(self, sizes: Sizes) -> int:
        """The length that an input of lengths most likely refers to."""
        for role in _LENGTH_ROLES:
            if length := self.dimensions.size_of_role(role, sizes):
                return length
        for name in self.dimensions.inputs:
            shape = self.dimensions.shape(name, sizes)
            if len(shape) > 1 and shape[1]:
                return shape[1]
        return 1
