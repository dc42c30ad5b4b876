"""The changes to a candidate that are worth trying after the reference has refused it.

Each move has a price. The likelier it is to help, the lower its price, and the sooner the search tries it.
"""

import math
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import combinations, permutations
from typing import NamedTuple

from onnx import GraphProto

from bot.graphs.inputs.search.candidates import InputCandidate, InputMaker
from bot.graphs.inputs.search.value_moves import fills_to_try, reshape_ratio
from bot.graphs.inputs.shapes.conventions import Role
from bot.graphs.inputs.shapes.dimensions import Sizes, Variable
from bot.graphs.inputs.shapes.sizes import Axis, Size
from bot.graphs.inputs.values.values import OTHER_STYLES, element_kind
from bot.graphs.model.graph import ancestors, dtype_of, is_float, reads, walk

# Sizes that models often want, likeliest first.
_COMMON_SIZES: dict[Role, tuple[int, ...]] = {
    "batch": (1,),
    "image": (64, 224, 128, 256, 32, 384, 512, 28, 16, 96, 299, 416, 448, 518, 640, 1024, 48, 112, 160, 192, 227),
    "samples": (512, 1024, 4096, 16000, 256, 32000, 160000, 480000),
    "frames": (64, 128, 256, 3000),
    "past": (1, 4, 0),
    "unknown": (1, 2, 3, 8, 16, 4, 32, 64, 77, 128, 256, 512),
}
_SURCHARGE_FOR_ONE = 4  # Almost any graph accepts a length of 1, by broadcasting, and it hides bugs.
_GROUPS_AT_ONE_PRICE = 8  # Prices rise by one after this many groups of variables.

# These bound how many moves one refusal can give.
_MOST_RESTYLED_INPUTS = 12
_MOST_AXES_FOR_A_LONE_BATCH = 8
_MOST_NUMBERS_AS_SIZES = 8
_MOST_NUMBERS_IN_RATIOS = 6
_MOST_NUMBERS_TO_COMPARE_WITH = 4
_MOST_LENGTHS_IN_SUMS = 4

_SOURCE_LOCATION = re.compile(r"\S+\.(?:cc|h):\d+")
_WHOLE_NUMBER = re.compile(r"(?<![\w.])\d{1,7}(?!\w)")
_ABOUT_VALUES = re.compile(r"(?i)ind(ex|ices)|out of (data )?(bound|range)|value")

# The indices of variables that take one new size together.
_Group = tuple[int, ...]


class Refusal(NamedTuple):
    error: str
    position: int  # of the node that refused, in `walk` order, or -1 if the error names none


class Move(NamedTuple):
    price: int
    candidate: InputCandidate


class _Guess(NamedTuple):
    price: int
    size: int


class MoveFinder:
    def __init__(self, graph: GraphProto, maker: InputMaker) -> None:
        self._nodes = list(walk(graph.node))
        self._maker = maker
        self._dimensions = maker.dimensions

    def moves(self, candidate: InputCandidate, refusal: Refusal) -> Iterator[Move]:
        suspects = self._inputs_that_reach(refusal.position)
        message = _bare_message(refusal.error)
        numbers = _numbers_in(message)
        yield from self._fill_moves(candidate, suspects, message, numbers)
        yield from self._reshape_moves(candidate, suspects, message)
        yield from self._size_moves(candidate, suspects, numbers)
        yield from self._broadcast_moves(candidate, refusal.position)
        yield from self._style_moves(candidate, suspects, message)

    def _inputs_that_reach(self, position: int) -> list[str]:
        """The inputs that a node depends on, nearest first. If none is found, any input may be at fault."""
        inputs = self._dimensions.inputs
        names = []
        if position >= 0:
            names = reads(self._nodes[position])
            for index in ancestors(self._nodes, names):
                names += reads(self._nodes[index])
        reaching = [name for name in dict.fromkeys(names) if name in inputs]
        return reaching or list(inputs)

    def _made_up(self, candidate: InputCandidate, names: list[str]) -> list[str]:
        return [name for name in names if self._maker.is_made_up(name, candidate)]

    def _fill_moves(
        self, candidate: InputCandidate, suspects: list[str], message: str, numbers: list[int]
    ) -> Iterator[Move]:
        for name in self._made_up(candidate, suspects):
            shape = self._dimensions.shape(name, candidate.sizes)
            if not self._maker.uses[name].holds_sizes or candidate.styles[name] != "ones":
                continue
            present = candidate.fills.get(name) or (1,) * (shape[-1] if shape else 1)
            for price, fill in fills_to_try(present, message, numbers):
                yield Move(price=price, candidate=replace(candidate, fills=candidate.fills | {name: fill}))

    def _reshape_moves(self, candidate: InputCandidate, suspects: list[str], message: str) -> Iterator[Move]:
        """Grow one axis until a Reshape has as many elements as it asks for."""
        had, asked = reshape_ratio(message) or (1, 1)
        for group in self._groups(suspects) if had != asked else ():
            size, rest = divmod(self._dimensions.size(group[0], candidate.sizes) * asked, had)
            if len(group) == 1 and size > 1 and not rest:
                yield Move(price=1, candidate=replace(candidate, sizes=candidate.sizes | {group[0]: size}))

    def _broadcast_moves(self, candidate: InputCandidate, position: int) -> Iterator[Move]:
        """Set the free axes of a refused Expand's input to 1, as a recurrent state may start with that shape."""
        node = self._nodes[position]
        if position < 0 or node.op_type != "Expand":
            return
        variables = self._dimensions.variables
        own = [
            index
            for index, variable in enumerate(variables)
            if not variable.locked and all(axis.input == node.input[0] for axis in variable.axes)
        ]
        yield Move(price=1, candidate=replace(candidate, sizes=candidate.sizes | dict.fromkeys(own, 1)))

    def _style_moves(self, candidate: InputCandidate, suspects: list[str], message: str) -> Iterator[Move]:
        made_up = [name for name in self._made_up(candidate, suspects) if name not in candidate.fills]
        is_about_values = _ABOUT_VALUES.search(message)
        for name in made_up[:_MOST_RESTYLED_INPUTS]:
            kind = element_kind(self._dimensions.inputs[name])
            if kind == "float":
                lowest_price = 6
            elif is_about_values:
                lowest_price = 0
            else:
                lowest_price = 2
            for price, style in enumerate(OTHER_STYLES[kind], lowest_price):
                restyled = replace(candidate, styles=candidate.styles | {name: style})
                yield Move(price=price, candidate=restyled)

    def _size_moves(self, candidate: InputCandidate, suspects: list[str], numbers: list[int]) -> Iterator[Move]:
        for place, group in enumerate(self._groups(suspects)):
            variable = self._dimensions.variables[group[0]]
            for guess in self._guesses(group, candidate.sizes, numbers):
                price = guess.price + place // _GROUPS_AT_ONE_PRICE
                if variable.role != "batch" and self._leaves_one_element(variable, guess.size):
                    price += _SURCHARGE_FOR_ONE
                sizes = candidate.sizes | dict.fromkeys(group, guess.size)
                resized = replace(candidate, sizes=sizes)
                yield Move(price=price, candidate=resized)

    def _window_chain(self, variable: Variable) -> Size | None:
        chains = self._dimensions.window_chains(variable.axes)
        return chains[0] if chains else None

    def _leaves_one_element(self, variable: Variable, size: int) -> bool:
        """Whether the size is 1, or makes a single patch."""
        if size == 1:
            return True
        chain = self._window_chain(variable)
        if chain is None or not chain.cuts_patches:
            return False
        return chain.output_for(size) == 1

    def _groups(self, suspects: list[str]) -> list[_Group]:
        """The suspects' variables: first with those that may have to change with them, and then each alone."""
        variables = self._dimensions.variables
        families: dict[Hashable, list[int]] = defaultdict(list)
        by_input: dict[str, list[int]] = defaultdict(list)
        for axis, index in self._dimensions.variable_of.items():
            if variables[index].locked:
                continue
            by_input[axis.input].append(index)
            family = self._family(axis, variables[index].role)
            if family is not None:
                families[family].append(index)

        suspected = [index for name in suspects for index in by_input[name]]
        groups: list[_Group] = []
        for members in families.values():
            if not set(members).isdisjoint(suspected):
                groups.append(tuple(dict.fromkeys(members)))
        has_few_axes = len(suspected) <= _MOST_AXES_FOR_A_LONE_BATCH
        for index in suspected:
            if has_few_axes or variables[index].role != "batch":
                groups.append((index,))
        return list(dict.fromkeys(groups))

    def _family(self, axis: Axis, role: Role) -> Hashable | None:
        """A key that is the same for axes that may have to change together."""
        if role in ("batch", "image", "volume"):
            return role
        declared = self._dimensions.declared[axis.input]
        item = self._dimensions.inputs[axis.input]
        if len(declared) >= 3 and is_float(dtype_of(item)):
            # This joins the same axis of each layer's cache.
            outline = tuple(dim if isinstance(dim, int) else None for dim in declared)
            return outline, axis.position
        if role == "sequence":
            return role
        return None

    def _guesses(self, group: _Group, sizes: Sizes, numbers: list[int]) -> Iterator[_Guess]:
        """New sizes for a group, from the config, the numbers in the error, other lengths, and common sizes."""
        variable = self._dimensions.variables[group[0]]
        current = self._dimensions.size(group[0], sizes)
        if usual := self._dimensions.config.usual_size(variable.role):
            yield _Guess(price=3, size=usual.size)
        if variable.role == "image":
            yield from _guesses_from_patch_counts(variable, numbers)
        if chain := self._window_chain(variable):
            yield from _guesses_through_windows(chain, current, numbers, axis_count=len(group))
        yield from _guesses_from_numbers(variable, current, numbers)
        if variable.role in ("sequence", "unknown"):
            yield from self._guesses_from_other_lengths(current, sizes)
        common = _COMMON_SIZES.get(variable.role, _COMMON_SIZES["unknown"])
        for price, size in enumerate(common, 1):
            yield _Guess(price=price, size=size)

    def _guesses_from_other_lengths(self, current: int, sizes: Sizes) -> Iterator[_Guess]:
        """Guess that a length must equal another one, or the sum of two."""
        lengths = []
        for index, size in sizes.items():
            is_length = self._dimensions.variables[index].role in ("sequence", "past", "unknown")
            if is_length and size not in lengths:
                lengths.append(size)
        for one, other in combinations(lengths[:_MOST_LENGTHS_IN_SUMS], 2):
            yield _Guess(price=1, size=one + other)
        yield _Guess(price=1, size=2 * current)
        for length in lengths:
            yield _Guess(price=2, size=length)


def _bare_message(error: str) -> str:
    """The innermost message of an ONNX Runtime error, without places in its source code."""
    innermost = error.rpartition("Status Message:")[2]
    return _SOURCE_LOCATION.sub("", innermost)


def _numbers_in(message: str) -> list[int]:
    numbers = [int(digits) for digits in _WHOLE_NUMBER.findall(message)]
    return list(dict.fromkeys(numbers))


def _guesses_from_patch_counts(variable: Variable, numbers: list[int]) -> Iterator[_Guess]:
    """Guess an image's side from a position table, which has a row for each patch and up to two class tokens."""
    for number in numbers:
        for class_tokens in (0, 1, 2):
            patches = number - class_tokens
            if patches <= 1:
                continue
            side = math.isqrt(patches)
            if side * side == patches:
                yield _Guess(price=0, size=side * variable.stride)


def _guesses_through_windows(chain: Size, current: int, numbers: list[int], *, axis_count: int) -> Iterator[_Guess]:
    """Guess sizes from numbers in the error that count what the windows leave, over all the group's axes."""
    counts = [number for number in numbers if number > 1]
    for wanted, had in permutations(counts[:_MOST_NUMBERS_IN_RATIOS], 2):
        growth = (wanted / had) ** (1 / axis_count)
        steps = chain.output_for(current) * growth
        is_whole = abs(steps - round(steps)) < 1e-6
        if steps > 1 and is_whole:
            yield _Guess(price=1, size=chain.best_for(round(steps)))


def _guesses_from_numbers(variable: Variable, current: int, numbers: list[int]) -> Iterator[_Guess]:
    """Guess that the error names the size that the node wanted, or a number that follows from that size."""
    nonzero = [number for number in numbers if number]
    possibly_wanted = [number for number in nonzero if number != current]
    error_names_this_size = current in numbers and variable.role != "batch"
    for wanted in possibly_wanted[:_MOST_NUMBERS_AS_SIZES]:
        yield _Guess(price=0 if error_names_this_size else 4, size=wanted)
        if variable.stride > 1:
            yield _Guess(price=2, size=wanted * variable.stride)
        others = [number for number in nonzero if number != wanted]
        for had in others[:_MOST_NUMBERS_TO_COMPARE_WITH]:
            # The numbers may be this size times something.
            if current * wanted % had == 0:
                yield _Guess(price=3, size=current * wanted // had)
            # Or they may be this size plus something.
            shifted = current + wanted - had
            if shifted > 0:
                yield _Guess(price=4, size=shifted)
