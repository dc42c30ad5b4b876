"""What the graph uses each input for, which limits the values that the input may hold."""

from collections.abc import Mapping
from dataclasses import dataclass

from onnx import GraphProto, NodeProto

from bot.graphs.inputs.graph import attribute, dtype_of, walk
from bot.graphs.inputs.sizes import Dim, Shape
from bot.graphs.inputs.trace import small_constants

# Operators whose result may still be used as the indices that went in.
_CARRYING = {
    "Add", "Cast", "Clip", "Concat", "Expand", "Flatten", "Gather", "Identity", "Max", "Min", "Mul", "ReduceMax",
    "Reshape", "Slice", "Split", "Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze", "Where",
}  # fmt: skip
# Those of them whose other inputs only say which elements go where.
_CARRYING_FIRST_INPUT = {"Gather", "Reshape", "Expand", "Slice", "Tile"}
_GATHERING = {"Gather", "GatherElements", "GatherBlockQuantized"}
# Operators that use an integer as a length.
_MEASURING = {"Range", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "LSTM", "GRU", "RNN", "ReverseSequence"}
_LEAST_MAP_SIDE = 16  # assumed for a feature map whose size is free
_LEAST_TABLE_ROWS = 2  # assumed for a table whose size is not known


@dataclass
class Use:
    table_rows: int | None = None  # the fewest rows of any table that it indexes
    is_length: bool = False  # It is compared with positions, as a length is.
    box_limit: float = 0  # If it holds boxes, their corners lie below this.


def find_uses(graph: GraphProto, shapes: Mapping[str, Shape]) -> dict[str, Use]:
    """The use of each input, by name. Integer inputs are followed to the tables that they index."""
    finder = _UseFinder(graph, shapes)
    for node in walk(graph.node):
        finder.visit(node)
    return finder.uses


class _UseFinder:
    def __init__(self, graph: GraphProto, shapes: Mapping[str, Shape]) -> None:
        self.uses = {item.name: Use() for item in graph.input}
        self._shapes = shapes
        self._constants = small_constants(graph)
        # For each tensor, the integer inputs whose values it carries, and what was added to each on the way.
        self._carried: dict[str, dict[str, int]] = {}
        for item in graph.input:
            if dtype_of(item).kind in "iu":
                self._carried[item.name] = {item.name: 0}

    def visit(self, node: NodeProto) -> None:
        operator = node.op_type
        if operator in _GATHERING:
            self._visit_gather(node)
        elif operator == "OneHot":
            depth = self._constants.get(_input_name(node, 1), [None])[0]
            self._note_indices(_input_name(node, 0), rows=depth)
        elif operator.endswith("EmbedLayerNormalization"):
            self._visit_embedding(node, ids_position=0, table_position=2)  # the words
            self._visit_embedding(node, ids_position=1, table_position=4)  # the segments
        elif operator == "RoiAlign":
            self._visit_roi_align(node)
        elif operator == "NonMaxSuppression":
            self._note_boxes(_input_name(node, 0), limit=1)
        elif operator in _MEASURING:
            self._note_lengths(node)
        if operator in _CARRYING:
            self._carry(node)

    def _input_shape(self, node: NodeProto, position: int) -> Shape:
        """An input's shape, or an empty list if it is not known."""
        return self._shapes.get(_input_name(node, position), [])

    def _visit_gather(self, node: NodeProto) -> None:
        table = self._input_shape(node, 0)
        if table:
            axis = attribute(node, "axis", 0) % len(table)
            self._note_indices(_input_name(node, 1), rows=table[axis])

    def _visit_embedding(self, node: NodeProto, *, ids_position: int, table_position: int) -> None:
        table = self._input_shape(node, table_position)
        rows = table[0] if table else None
        self._note_indices(_input_name(node, ids_position), rows=rows)

    def _visit_roi_align(self, node: NodeProto) -> None:
        feature_map = self._input_shape(node, 0)
        batch = 1
        if feature_map and isinstance(feature_map[0], int):
            batch = feature_map[0]
        self._note_indices(_input_name(node, 2), rows=batch)

        fixed_sides = [side for side in feature_map[2:] if isinstance(side, int)]
        shortest_side = min(fixed_sides, default=_LEAST_MAP_SIDE)
        scale = attribute(node, "spatial_scale") or 1
        self._note_boxes(_input_name(node, 1), limit=shortest_side / scale)

    def _note_indices(self, tensor: str, *, rows: Dim) -> None:
        for name, offset in self._carried.get(tensor, {}).items():
            limit = _LEAST_TABLE_ROWS
            if isinstance(rows, int):
                limit = max(rows - offset, 1)
            use = self.uses[name]
            if use.table_rows is None or limit < use.table_rows:
                use.table_rows = limit

    def _note_boxes(self, tensor: str, *, limit: float) -> None:
        if tensor in self.uses:
            self.uses[tensor].box_limit = limit

    def _note_lengths(self, node: NodeProto) -> None:
        for tensor in node.input:
            for name in self._carried.get(tensor, {}):
                self.uses[name].is_length = True

    def _carry(self, node: NodeProto) -> None:
        added = 0
        if node.op_type == "Add":
            added = max(self._largest_constant(name) for name in node.input)
        sources = list(node.input)
        if node.op_type in _CARRYING_FIRST_INPUT:
            sources = sources[:1]
        carried = {}
        for source in sources:
            for name, offset in self._carried.get(source, {}).items():
                carried[name] = offset + added
        for output in node.output:
            self._carried[output] = carried

    def _largest_constant(self, tensor: str) -> int:
        return max(self._constants.get(tensor, ()), default=0)


def _input_name(node: NodeProto, position: int) -> str:
    """An input that is left out has the empty name."""
    if position < len(node.input):
        return node.input[position]
    return ""
