"""What the graph uses each input for, which limits the values that the input may hold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from onnx import GraphProto, NodeProto

from bot.graphs.inputs.shapes.sizes import Dim, Shape
from bot.graphs.model.graph import attribute, dtype_of, input_name, small_constants, walk

# Operators whose result may still be used as the indices that went in.
_CARRYING = {
    "Add", "Cast", "Clip", "Concat", "Div", "Expand", "Flatten", "Gather", "Identity", "Max", "Min", "Mul",
    "ReduceMax", "ReduceProd", "Reshape", "Slice", "Split", "Squeeze", "Sub", "Tile", "Transpose", "Unsqueeze", "Where",
}  # fmt: skip
# Those of them whose other inputs only say which elements go where.
_CARRYING_FIRST_INPUT = {"Gather", "Reshape", "Expand", "Slice", "Tile"}
_GATHERING = {"Gather", "GatherElements", "GatherBlockQuantized"}
# Operators that use an integer as a length.
_MEASURING = {"Range", "Less", "LessOrEqual", "Greater", "GreaterOrEqual", "LSTM", "GRU", "RNN", "ReverseSequence"}
# What an operator takes some of its inputs for, by their positions.
Part = Literal["condition", "lengths", "mask", "positions", "trips"]
_PARTS: dict[tuple[str, str], dict[int, Part]] = {
    ("", "Loop"): {0: "trips", 1: "condition"},
    ("", "Attention"): {6: "lengths"},
    ("", "RotaryEmbedding"): {3: "positions"},
    ("com.microsoft", "Attention"): {3: "mask"},
    ("com.microsoft", "QAttention"): {5: "mask"},
    ("com.microsoft", "MultiHeadAttention"): {4: "mask"},
    ("com.microsoft", "EmbedLayerNormalization"): {7: "mask", 8: "positions"},
    ("com.microsoft", "GroupQueryAttention"): {9: "positions"},
    ("com.microsoft", "RotaryEmbedding"): {1: "positions"},
}
# The operators whose inputs from this position on hold sizes, axes or counts.
_FIRST_SIZE_INPUT = {
    "ConstantOfShape": 0, "Range": 0, "Reshape": 1, "Expand": 1, "Tile": 1, "Split": 1, "SplitToSequence": 1,
    "Slice": 1, "Pad": 1, "TopK": 1, "Squeeze": 1, "Unsqueeze": 1, "CumSum": 1, "Trilu": 1, "Resize": 1, "Pow": 1,
    "BitShift": 1, "ReduceSum": 1, "ReduceMean": 1, "ReduceMax": 1, "ReduceMin": 1, "Col2Im": 1, "AffineGrid": 1,
    "GatherND": 1, "ScatterND": 1, "ScatterElements": 1,
}  # fmt: skip
_LEAST_MAP_SIDE = 16  # assumed for a feature map whose size is free
_LEAST_TABLE_ROWS = 2  # assumed for a table whose size is not known


@dataclass
class Use:
    table_rows: int | None = None  # the fewest rows of any table that it indexes
    is_length: bool = False  # It is compared with positions, as a length is.
    box_limit: float = 0  # If it holds boxes, their corners lie below this.
    holds_sizes: bool = False  # It says how large something is, or where, so large values may cost much or be refused.
    part: Part | None = None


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
        self._carried = {item.name: {item.name: 0} for item in graph.input if dtype_of(item).kind in "iub"}

    def visit(self, node: NodeProto) -> None:
        operator = node.op_type
        if operator in _GATHERING:
            self._visit_gather(node)
        elif operator == "OneHot":
            depth = self._constants.get(input_name(node, 1), [None])[0]
            self._note_indices(input_name(node, 0), rows=depth)
        elif operator.endswith("EmbedLayerNormalization"):
            self._visit_embedding(node, ids_position=0, table_position=2)  # the words
            self._visit_embedding(node, ids_position=1, table_position=4)  # the segments
        elif operator == "RoiAlign":
            self._visit_roi_align(node)
        elif operator == "NonMaxSuppression":
            self._note_boxes(input_name(node, 0), limit=1)
        elif operator in _MEASURING:
            self._note_lengths(node)
        self._note_parts(node)
        if operator in _CARRYING:
            self._carry(node)

    def _input_shape(self, node: NodeProto, position: int) -> Shape:
        """An input's shape, or an empty list if it is not known."""
        return self._shapes.get(input_name(node, position), [])

    def _visit_gather(self, node: NodeProto) -> None:
        table = self._input_shape(node, 0)
        if table:
            axis = attribute(node, "axis", 0) % len(table)
            self._note_indices(input_name(node, 1), rows=table[axis])

    def _visit_embedding(self, node: NodeProto, *, ids_position: int, table_position: int) -> None:
        table = self._input_shape(node, table_position)
        rows = table[0] if table else None
        self._note_indices(input_name(node, ids_position), rows=rows)

    def _visit_roi_align(self, node: NodeProto) -> None:
        feature_map = self._input_shape(node, 0)
        batch = 1
        if feature_map and isinstance(feature_map[0], int):
            batch = feature_map[0]
        self._note_indices(input_name(node, 2), rows=batch)

        fixed_sides = [side for side in feature_map[2:] if isinstance(side, int)]
        shortest_side = min(fixed_sides, default=_LEAST_MAP_SIDE)
        scale = attribute(node, "spatial_scale") or 1
        self._note_boxes(input_name(node, 1), limit=shortest_side / scale)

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

    def _note_parts(self, node: NodeProto) -> None:
        for position, part in _PARTS.get((node.domain, node.op_type), {}).items():
            for name in self._carried.get(input_name(node, position), {}):
                self.uses[name].part = self.uses[name].part or part
        for tensor in node.input[_FIRST_SIZE_INPUT.get(node.op_type, len(node.input)) :]:
            for name in self._carried.get(tensor, {}):
                self.uses[name].holds_sizes = True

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
