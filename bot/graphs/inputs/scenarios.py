"""Deriving, from one accepted set of inputs, the further sets that a pass needs in order to prove something."""

import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto

from bot.core.errors import ModelError
from bot.graphs.inputs.branches import BranchInputs, conditions, values_around
from bot.graphs.inputs.search.candidates import InputCandidate, InputMaker
from bot.graphs.inputs.search.search import InputSearch
from bot.graphs.inputs.values.values import LIVELIER_STYLES, Style, element_kind
from bot.graphs.inputs.watching import is_lively
from bot.graphs.model.graph import walk
from bot.graphs.references.onnx_runtime import ReferenceRefusedError, Runner

_MOST_SCENARIOS = 8
_MOST_VARIATIONS = 40
_TRIES_FOR_A_VARIATION = 30
_LARGEST_MEASURE = 4096
_GATES = {"Sigmoid", "Tanh", "LSTM", "GRU", "RNN"}  # Large values saturate them, which hides earlier errors.


class Scenario(NamedTuple):
    candidate: InputCandidate
    outputs: dict[str, Any]


class Scenarios:
    def __init__(self, graph: GraphProto, maker: InputMaker, reference: Runner, deadline: float) -> None:
        self._graph = graph
        self._maker = maker
        self._reference = reference
        self._deadline = deadline
        self._branch_inputs = BranchInputs(graph)

    def around(self, accepted: Scenario) -> list[Scenario]:
        """The scenarios to test: the liveliest form of `accepted`, the other branch of each If, and a decode step.

        A model with gates also gets each of them with small values.
        """
        scenarios = [self._liveliest(accepted)]
        reached = self._branches_taken(scenarios[0])
        for candidate, is_unseen in islice(self._variations(scenarios[0].candidate), _MOST_VARIATIONS):
            if len(scenarios) == _MOST_SCENARIOS - 1 or not (is_unseen or self._lacks_a_branch(reached)):
                continue
            other = self._search_near(candidate)
            if other and (is_unseen or not self._branches_taken(other) <= reached):
                reached |= self._branches_taken(other)
                scenarios.append(other)
        scenarios += islice(self._nested(list(scenarios)), _MOST_SCENARIOS - 1 - len(scenarios))
        # A merged decoder takes its decode step on the side that uses the cache.
        step = self._decode_step(scenarios[-1].candidate)
        if step and (decoded := self._run(step)):
            scenarios.append(decoded)
        if self._maker.dimensions.is_heavy or not any(node.op_type in _GATES for node in walk(self._graph.node)):
            return scenarios
        return [form for scenario in scenarios for form in (scenario, self._in_style(scenario, "quiet")) if form]

    def at_two_sizes(self, accepted: Scenario) -> list[Scenario]:
        """The liveliest form of `accepted`, and a copy with each free dimension a little larger where it can be."""
        first = self._liveliest(accepted)
        larger = first
        for index, size in first.candidate.sizes.items():
            # The GPU target compiles a program for each size of a range, so the range is kept narrow.
            steps = dict.fromkeys((1, self._maker.dimensions.variables[index].stride, size))
            sizes = larger.candidate.sizes
            candidates = [replace(larger.candidate, sizes=sizes | {index: size + step}) for step in steps]
            with suppress(ModelError):  # the settings' values fit only the first size
                larger = next(filter(None, map(self._run, map(self._maker.tied, candidates))), larger)
        return [first, larger]

    def _nested(self, scenarios: list[Scenario]) -> Iterator[Scenario]:
        """Yield scenarios that also flip an inner If, which may lie in the other branch of an outer one."""
        seen = {scenario.candidate.key for scenario in scenarios}
        for scenario in scenarios[1:]:
            for candidate, is_unseen in islice(self._variations(scenario.candidate), _MOST_VARIATIONS):
                turns_one_more = is_unseen and len(candidate.fills) > len(scenario.candidate.fills)
                if turns_one_more and candidate.key not in seen and (other := self._search_near(candidate)):
                    seen.add(candidate.key)
                    yield other

    def _liveliest(self, accepted: Scenario) -> Scenario:
        best = accepted
        for style in LIVELIER_STYLES:
            if self._lively_outputs(best) == len(self._graph.output):
                break
            other = self._in_style(accepted, style)
            if other and self._lively_outputs(other) > self._lively_outputs(best):
                best = other
        return best

    def _in_style(self, scenario: Scenario, style: Style) -> Scenario | None:
        """Run the scenario again with values of this style in place of its normal noise."""
        first = scenario.candidate
        normal = [name for name, present in first.styles.items() if present == "normal"]
        noise = [name for name in normal if self._maker.is_made_up(name, first)]
        if not noise:
            return None
        return self._run(replace(first, styles=first.styles | dict.fromkeys(noise, style)))

    def _lively_outputs(self, scenario: Scenario) -> int:
        return sum(is_lively(scenario.outputs[item.name]) for item in self._graph.output)

    def _branches_taken(self, scenario: Scenario) -> set[tuple[str, bool]]:
        return {(name, bool(np.all(scenario.outputs.get(name)))) for name in conditions(self._graph)}

    def _lacks_a_branch(self, reached: set[tuple[str, bool]]) -> bool:
        return len(reached) < 2 * len(set(conditions(self._graph)))

    def _variations(self, first: InputCandidate) -> Iterator[tuple[InputCandidate, bool]]:
        """Yield candidates that change one input, each with whether it flips an inner If, which cannot be observed."""
        feeds = self._maker.feeds(first)
        for name, compared in self._branch_inputs.switches.items():
            if not self._maker.is_made_up(name, first) or not np.size(feeds[name]):
                continue
            present = np.ravel(feeds[name])[0]
            is_flag = element_kind(self._maker.dimensions.inputs[name]) == "bool"
            values = [int(not present)] if is_flag else [value for value in values_around(compared) if value != present]
            for place, value in enumerate(dict.fromkeys(values)):
                is_unseen = place == 0 and name in self._branch_inputs.inner_switches and np.size(feeds[name]) == 1
                yield replace(first, fills=first.fills | {name: (value,)}), is_unseen
        for name, compared in self._branch_inputs.measured.items():
            yield from ((candidate, False) for candidate in self._resized(first, name, compared))

    def _resized(self, first: InputCandidate, name: str, compared: list[int]) -> Iterator[InputCandidate]:
        dimensions = self._maker.dimensions
        sizes = [size for size in dict.fromkeys(values_around(compared)) if 0 < size <= _LARGEST_MEASURE]
        for size in sizes:
            for axis, index in dimensions.variable_of.items():
                is_free = index in first.sizes and not dimensions.variables[index].locked
                if axis.input == name and is_free and first.sizes[index] != size:
                    yield replace(first, sizes=first.sizes | {index: size})

    def _decode_step(self, prompt: InputCandidate) -> InputCandidate | None:
        """The candidate with one new token beside a cache, or None if the model takes no such step."""
        dimensions = self._maker.dimensions
        if not dimensions.size_of_role("past", prompt.sizes) and not self._maker.attention.has_cache:
            return None
        lengths = [index for index in prompt.sizes if dimensions.variables[index].role == "sequence"]
        for index in self._maker.attention.query_lengths or lengths:
            if prompt.sizes.get(index, 1) > 1 and not dimensions.variables[index].locked:
                return self._maker.tied(replace(prompt, sizes=prompt.sizes | {index: 1}))
        return None

    def _run(self, candidate: InputCandidate) -> Scenario | None:
        if time.monotonic() > self._deadline:
            return None
        try:
            return Scenario(candidate, self._reference.run(self._maker.feeds(candidate)))
        except ReferenceRefusedError:
            return None

    def _search_near(self, candidate: InputCandidate) -> Scenario | None:
        """Search for accepted inputs near this candidate, since the other branch of an If may need other sizes."""
        if time.monotonic() > self._deadline:
            return None
        search = InputSearch(self._graph, self._maker, candidate)
        outputs = search.run(self._reference, self._deadline, _TRIES_FOR_A_VARIATION)
        return None if outputs is None else Scenario(search.best, outputs)
