"""Making the lengths, masks, positions and caches of an attention operator agree.

ONNX Runtime does not check that they do. Given ones that contradict each other, two right backends differ.
"""

from typing import NamedTuple

from onnx import GraphProto, NodeProto

from bot.graphs.inputs.shapes.dimensions import Dimensions, Sizes
from bot.graphs.inputs.shapes.sizes import Size
from bot.graphs.model.graph import dtype_of, input_name, reads, walk

_PAST_TOKENS = 3  # in a cache that is a buffer, at a decode step
_MOST_NODES_BACK = 30


class _InputPositions(NamedTuple):
    """The positions of an operator's inputs."""

    cache: int
    cache_axis: int
    total: int = -1  # the length of the past with the new tokens
    last_index: int = -1  # that, less one, for each sample
    past: int = -1  # the length of the past alone


# These operators write into a buffer, and take from another input how much of it is in use.
_BUFFERED = {
    "GroupQueryAttention": _InputPositions(cache=3, cache_axis=2, total=6, last_index=5),
    "SparseAttention": _InputPositions(cache=3, cache_axis=2, total=7),
    "Attention": _InputPositions(cache=4, cache_axis=3, past=6),
    "MultiHeadAttention": _InputPositions(cache=6, cache_axis=2, past=8),
    "DecoderMaskedMultiHeadAttention": _InputPositions(cache=5, cache_axis=2, past=7),
}


class TiedLengths(NamedTuple):
    sizes: Sizes
    fills: dict[str, tuple[int, ...]]
    past: int | None  # how many tokens come before the new ones, if an operator here says


class AttentionTies:
    def __init__(self, graph: GraphProto, dimensions: Dimensions) -> None:
        self._dimensions = dimensions
        nodes = list(walk(graph.node))
        self._producers = {name: node for node in nodes for name in node.output}
        self._nodes = [node for node in nodes if _uses_buffer(node)]
        self.has_cache = any(input_name(node, _BUFFERED[node.op_type].cache) for node in self._nodes)

    @property
    def query_lengths(self) -> list[int]:
        """The variable that counts the new tokens, if it is known."""
        queries = (self._dimensions.demands.shapes.get(node.input[0], ()) for node in self._nodes[:1])
        lengths = [shape[1] for shape in queries if len(shape) > 1]
        return [self._dimensions.variable_of[length.axes[0]] for length in lengths if isinstance(length, Size)]

    def apply(self, sizes: Sizes) -> TiedLengths:
        """Make the lengths agree. Several new tokens are a prompt with no past, and one is a decode step."""
        sizes = dict(sizes)
        fills: dict[str, tuple[int, ...]] = {}
        past = None
        for node in self._nodes:
            places = _BUFFERED[node.op_type]
            new = self._new_tokens(sizes)
            room = self._make_room(input_name(node, places.cache), places.cache_axis, new + _PAST_TOKENS + 1, sizes)
            past = max(min(_PAST_TOKENS, room - new), 0) if new == 1 else 0
            wanted = {places.total: past + new, places.last_index: past + new - 1, places.past: past}
            for position, value in wanted.items():
                for name in self._integer_sources(input_name(node, position)):
                    if self._is_mask(name):
                        self._resize(self._dimensions.declared[name][1], past + new, sizes)
                    else:
                        fills.setdefault(name, (value,))
        return TiedLengths(sizes=sizes, fills=fills, past=past)

    def _new_tokens(self, sizes: Sizes) -> int:
        if lengths := self.query_lengths:
            return self._dimensions.size(lengths[0], sizes)
        query = self._dimensions.demands.shapes.get(self._nodes[0].input[0], [])
        if len(query) > 1 and isinstance(query[1], int):
            return query[1]
        return self._dimensions.size_of_role("sequence", sizes) or 1

    def _make_room(self, cache: str, axis: int, least: int, sizes: Sizes) -> int:
        """Grow the cache to `least` tokens if its size is free, and return how many it holds."""
        declared = self._dimensions.declared.get(cache, [])
        if len(declared) <= axis:
            return 0
        if self._dimensions.shape(cache, sizes)[axis] < least:
            self._resize(declared[axis], least, sizes)
        return self._dimensions.shape(cache, sizes)[axis]

    def _is_mask(self, name: str) -> bool:
        """Whether the input is an attention mask, from whose sum and shape exporters work the lengths out."""
        declared = self._dimensions.declared[name]
        return len(declared) == 2 and declared[1] != 1

    def _resize(self, dim: int | Size, size: int, sizes: Sizes) -> None:
        if isinstance(dim, int):
            return
        index = self._dimensions.variable_of[dim.axes[0]]
        if not self._dimensions.variables[index].locked and index not in self.query_lengths:
            sizes[index] = size

    def _integer_sources(self, tensor: str) -> list[str]:
        """The integer inputs that a length is worked out from."""
        queue = [tensor]
        for name in queue:
            if name in self._producers and len(queue) < _MOST_NODES_BACK:
                queue += [source for source in reads(self._producers[name]) if source not in queue]
        inputs = self._dimensions.inputs
        return [name for name in queue if name in inputs and dtype_of(inputs[name]).kind in "iu"]


def _uses_buffer(node: NodeProto) -> bool:
    places = _BUFFERED.get(node.op_type)
    if places is None or node.domain != "com.microsoft":
        return False
    return bool(input_name(node, places.total) or input_name(node, places.past))
