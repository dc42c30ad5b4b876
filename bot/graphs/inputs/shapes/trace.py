"""Following each free dimension through the graph, to learn what the graph demands of it."""

import contextlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from onnx import GraphProto, NodeProto

from bot.graphs.inputs.shapes.sizes import Axis, DeclaredShape, Dim, Shape, Size, SizeChoice, SlidingWindow
from bot.graphs.model.graph import all_initializers, attribute, small_constants, walk

_SAME_SHAPE = {
    "Abs", "Cast", "CastLike", "Ceil", "Clip", "Cos", "CumSum", "DequantizeLinear", "Dropout", "DynamicQuantizeLinear",
    "Elu", "Erf", "Exp", "Floor", "Gelu", "GroupNormalization", "HardSigmoid", "HardSwish", "Identity", "LRN",
    "LeakyRelu", "Log", "LogSoftmax", "Mish", "Neg", "Not", "QuantizeLinear", "Reciprocal", "Relu", "Round", "Selu",
    "Sigmoid", "Sign", "Sin", "Softmax", "Softplus", "Sqrt", "Tanh", "Trilu",
}  # fmt: skip
_BROADCASTING = {
    "Add", "And", "Div", "Equal", "Greater", "Less", "Max", "Mean", "Min", "Mod", "Mul", "Or", "PRelu", "Pow", "Sub",
    "Sum", "Where", "Xor",
}  # fmt: skip
_QUANTIZED_PRODUCTS = {"QLinearConv", "QLinearMatMul"}
_POINTWISE_WINDOW = SlidingWindow(reach=1, stride=1)


@dataclass
class Demands:
    """What the graph demands of the free axes of its inputs."""

    # Axes that can have only one size.
    fixed: dict[Axis, SizeChoice] = field(default_factory=dict)
    # Pairs of axes that must have the same size.
    equal: list[tuple[Axis, Axis]] = field(default_factory=list)
    # Axes that must be the sum of others.
    sums: dict[Axis, Size] = field(default_factory=dict)
    # For each axis that a window slides along, how many axes that window has.
    window_ranks: dict[Axis, int] = field(default_factory=dict)
    # For each such axis, its size after its longest chain of windows.
    longest_chains: dict[Axis, Size] = field(default_factory=dict)
    # Axes along which something is appended, as to a key/value cache.
    cached: set[Axis] = field(default_factory=set)
    # The shape of every tensor that could be followed, by name.
    shapes: dict[str, Shape] = field(default_factory=dict)


def trace(graph: GraphProto, inputs: Mapping[str, DeclaredShape]) -> Demands:
    tracer = _Tracer(graph, inputs)
    for node in walk(graph.node):
        # An odd node only ends the trail here. The reference has the last word on every shape.
        with contextlib.suppress(LookupError, TypeError, ValueError, ZeroDivisionError, AttributeError):
            tracer.visit(node)
    return tracer.demands


class _Tracer:
    """Follows shapes by a rule for each operator, which notes its demands and returns its first output's shape."""

    def __init__(self, graph: GraphProto, inputs: Mapping[str, DeclaredShape]) -> None:
        self._shapes: dict[str, Shape] = {name: list(shape) for name, shape in inputs.items()}
        for tensor in all_initializers(graph):
            self._shapes[tensor.name] = list(tensor.dims)
        self._constants = small_constants(graph)
        self._measured: dict[str, str] = {}  # for the output of each Shape node, the tensor that it measures
        self.demands = Demands(shapes=self._shapes)
        self._rules: dict[str, Callable[[NodeProto], Shape]] = {
            **dict.fromkeys(_SAME_SHAPE, self._input_shape),
            **dict.fromkeys(_BROADCASTING, self._broadcast),
            "AveragePool": self._pool,
            "BatchNormalization": self._channel_normalization,
            "Concat": self._concat,
            "Constant": self._constant,
            "Conv": self._conv,
            "ConvInteger": self._conv,
            "ConvTranspose": self._conv_transpose,
            "DynamicQuantizeMatMul": self._matmul,
            "FusedConv": self._conv,
            "GRU": self._recurrent,
            "Gather": self._gather,
            "Gemm": self._gemm,
            "GlobalAveragePool": self._global_pool,
            "InstanceNormalization": self._channel_normalization,
            "LSTM": self._recurrent,
            "LayerNormalization": self._layer_normalization,
            "LpPool": self._pool,
            "MatMul": self._matmul,
            "MatMulInteger": self._matmul,
            "MatMulNBits": self._matmul_n_bits,
            "MaxPool": self._pool,
            "QLinearConv": self._conv,
            "QLinearMatMul": self._matmul,
            "RMSNormalization": self._layer_normalization,
            "RNN": self._recurrent,
            "ReduceMax": self._reduce,
            "ReduceMean": self._reduce,
            "ReduceSum": self._reduce,
            "Reshape": self._reshape,
            "Shape": self._shape,
            "SimplifiedLayerNormalization": self._layer_normalization,
            "Squeeze": self._squeeze,
            "Transpose": self._transpose,
            "Unsqueeze": self._unsqueeze,
        }

    def visit(self, node: NodeProto) -> None:
        rule = self._rules.get(node.op_type)
        if rule:
            self._shapes[node.output[0]] = rule(node)

    def _input_shape(self, node: NodeProto, position: int = 0) -> Shape:
        return self._shapes[node.input[position]]

    def _weights_shape(self, node: NodeProto) -> Shape:
        if node.op_type in _QUANTIZED_PRODUCTS:
            return self._input_shape(node, 3)  # The first operand's scale and zero point come before it.
        return self._input_shape(node, 1)

    def _known_input_shapes(self, node: NodeProto) -> list[Shape]:
        return [self._shapes[name] for name in node.input if name in self._shapes]

    def _axes(self, node: NodeProto) -> list[int]:
        """The node's axes, which older opsets give as an attribute and newer ones as the second input."""
        return list(attribute(node, "axes") or self._constants[node.input[1]])

    def _demand_equal(self, one: Dim, other: Dim, why: str) -> Dim:
        """Note that two dimensions must be equal, and return the better known of them."""
        if isinstance(one, Size) and not one.is_sum:
            return self._constrain(one, other, why)
        if isinstance(other, Size):
            return self._constrain(other, one, why)
        if isinstance(one, Size):
            return self._constrain(one, other, why)
        if one is None:
            return other
        return one

    def _constrain(self, free: Size, other: Dim, why: str) -> Dim:
        axis = free.axes[0]
        if isinstance(other, int):
            size = free.best_for(other)
            if len(free.axes) == 1 and size > 0:
                choice = SizeChoice(size=size, origin=f"graph: {why}")
                self.demands.fixed.setdefault(axis, choice)
            return other
        if isinstance(other, Size) and not free.is_sum and free.windows == other.windows:
            if not other.is_sum:
                self.demands.equal.append((axis, other.axes[0]))
            elif axis not in other.axes:
                self.demands.sums.setdefault(axis, other)
        return free

    def _broadcast(self, node: NodeProto) -> Shape:
        known = self._known_input_shapes(node)
        rank = max(len(shape) for shape in known)
        result: Shape = [1] * rank
        for shape in known:
            for from_end, dim in enumerate(reversed(shape), 1):
                if dim == 1:
                    continue
                so_far = result[-from_end]
                if so_far == 1:
                    result[-from_end] = dim
                else:
                    result[-from_end] = self._demand_equal(so_far, dim, f"{node.op_type} operand")
        if len(known) < len(node.input):
            raise LookupError("an unknown operand may have any rank")
        return result

    def _slide(self, node: NodeProto, shape: Shape, kernel: list[int]) -> Shape:
        """The spatial dimensions that are left after the node's window."""
        rank = len(kernel)
        strides = attribute(node, "strides", [1] * rank)
        dilations = attribute(node, "dilations", [1] * rank)
        pads = attribute(node, "pads", [0] * 2 * rank)
        auto_pad = attribute(node, "auto_pad", b"")
        result: Shape = []
        for index, dim in enumerate(shape[2:]):
            extent = (kernel[index] - 1) * dilations[index] + 1
            reach = extent - pads[index] - pads[index + rank]
            if auto_pad.startswith(b"SAME"):
                reach = 1
            if isinstance(dim, Size):
                window = SlidingWindow(reach=reach, stride=strides[index])
                dim = self._slide_along_free_axis(dim, window, rank)
            elif dim is not None:
                dim = (dim - reach) // strides[index] + 1
            result.append(dim)
        return result

    def _slide_along_free_axis(self, size: Size, window: SlidingWindow, window_rank: int) -> Size:
        if window != _POINTWISE_WINDOW:
            size = replace(size, windows=(*size.windows, window))
        axis = size.axes[0]
        self.demands.window_ranks.setdefault(axis, window_rank)
        longest = self.demands.longest_chains.get(axis)
        if longest is None or len(size.windows) >= len(longest.windows):
            self.demands.longest_chains[axis] = size
        return size

    def _conv(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        weights = [dim for dim in self._weights_shape(node) if isinstance(dim, int)]
        channels = weights[1] * attribute(node, "group", 1)
        self._demand_equal(shape[1], channels, "Conv channels")
        spatial = self._slide(node, shape, kernel=weights[2:])
        return [shape[0], weights[0], *spatial]

    def _conv_transpose(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        weights = self._weights_shape(node)
        self._demand_equal(shape[1], weights[0], "Conv channels")
        unknown = [None] * (len(shape) - 1)
        return [shape[0], *unknown]

    def _pool(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        spatial = self._slide(node, shape, kernel=attribute(node, "kernel_shape"))
        return [*shape[:2], *spatial]

    def _global_pool(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        spatial = [1] * (len(shape) - 2)
        return [*shape[:2], *spatial]

    def _channel_normalization(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        scale = self._input_shape(node, 1)
        self._demand_equal(shape[1], scale[0], "normalization channels")
        return shape

    def _layer_normalization(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        scale = self._input_shape(node, 1)
        self._demand_equal(shape[-1], scale[-1], "normalization width")
        return shape

    def _matmul(self, node: NodeProto) -> Shape:
        left = self._input_shape(node)
        right = self._weights_shape(node)
        # A vector has no rows if it is on the left, and no columns if it is on the right.
        rows = left[-2:-1]
        if len(right) == 1:
            width = right[0]
            columns = []
        else:
            width = right[-2]
            columns = right[-1:]
        self._demand_equal(left[-1], width, "MatMul width")

        left_batch = left[:-2]
        right_batch = right[:-2]
        for one, other in zip(reversed(left_batch), reversed(right_batch), strict=False):
            if isinstance(one, Size) and isinstance(other, Size):
                self._demand_equal(one, other, "MatMul batch")
        batch = max(left_batch, right_batch, key=len)
        return [*batch, *rows, *columns]

    def _matmul_n_bits(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        self._demand_equal(shape[-1], attribute(node, "K"), "MatMul width")
        return [*shape[:-1], attribute(node, "N")]

    def _gemm(self, node: NodeProto) -> Shape:
        left = self._input_shape(node)
        if attribute(node, "transA"):
            left = left[::-1]
        right = self._weights_shape(node)
        if attribute(node, "transB"):
            right = right[::-1]
        self._demand_equal(left[1], right[0], "Gemm width")
        return [left[0], right[1]]

    def _recurrent(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        weights = self._weights_shape(node)
        hidden = attribute(node, "hidden_size")
        self._demand_equal(shape[2], weights[2], f"{node.op_type} width")

        steps = shape[0]
        batch = shape[1]
        directions = weights[0]
        state_shape = [directions, batch, hidden]
        initial_states = node.input[5:7]
        for state in initial_states:
            given_shape = self._shapes.get(state, ())
            for dim, wanted in zip(given_shape, state_shape, strict=False):
                self._demand_equal(dim, wanted, f"{node.op_type} state")
        return [steps, *state_shape]

    def _concat(self, node: NodeProto) -> Shape:
        known = self._known_input_shapes(node)
        result = list(known[0])
        axis = attribute(node, "axis") % len(result)
        for shape in known[1:]:
            for index, (so_far, dim) in enumerate(zip(result, shape, strict=True)):
                if index != axis:
                    result[index] = self._demand_equal(so_far, dim, "Concat")

        lengths = [self._shapes[name][axis] if name in self._shapes else None for name in node.input]
        first = lengths[0]
        if isinstance(first, Size):
            appends_to_an_input = first.axes[0].input == node.input[0]
            if appends_to_an_input and len(result) >= 3:
                self.demands.cached.add(first.axes[0])
        result[axis] = _total(lengths)
        return result

    def _constant(self, node: NodeProto) -> Shape:
        value = attribute(node, "value")
        if value is None:
            return []
        return list(value.dims)

    def _shape(self, node: NodeProto) -> Shape:
        gives_the_whole_shape = not node.attribute
        if gives_the_whole_shape:
            self._measured[node.output[0]] = node.input[0]
        return [None]

    def _transpose(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        backwards = reversed(range(len(shape)))
        return [shape[axis] for axis in attribute(node, "perm", backwards)]

    def _unsqueeze(self, node: NodeProto) -> Shape:
        shape = list(self._input_shape(node))
        axes = self._axes(node)
        rank = len(shape) + len(axes)
        for axis in sorted(axis % rank for axis in axes):
            shape.insert(axis, 1)
        return shape

    def _squeeze(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        squeezed = {axis % len(shape) for axis in self._axes(node)}
        for axis in squeezed:
            self._demand_equal(shape[axis], 1, "Squeeze")
        return [dim for axis, dim in enumerate(shape) if axis not in squeezed]

    def _reduce(self, node: NodeProto) -> Shape:
        shape = self._input_shape(node)
        reduced = {axis % len(shape) for axis in self._axes(node)}
        keeps_rank = attribute(node, "keepdims", 1)
        result: Shape = []
        for axis, dim in enumerate(shape):
            if axis not in reduced:
                result.append(dim)
            elif keeps_rank:
                result.append(1)
        return result

    def _gather(self, node: NodeProto) -> Shape:
        table = self._input_shape(node)
        indices = self._input_shape(node, 1)
        axis = attribute(node, "axis", 0) % len(table)
        return [*table[:axis], *indices, *table[axis + 1 :]]

    def _reshape(self, node: NodeProto) -> Shape:
        target = node.input[1]
        if target in self._measured:
            return self._shapes[self._measured[target]]
        shape = self._shapes.get(node.input[0])
        result: Shape = []
        for axis, size in enumerate(self._constants[target]):
            if size > 0:
                result.append(size)
            elif size == 0 and shape:
                result.append(shape[axis])  # Zero means that the axis keeps its size.
            else:
                result.append(None)
        return result


def _total(lengths: list[Dim]) -> Dim:
    """The sum of some dimensions. It is unknown if one of them is, or has been through a window."""
    axes: list[Axis] = []
    plus = 0
    for length in lengths:
        if isinstance(length, int):
            plus += length
        elif length is None or length.windows:
            return None
        else:
            axes.extend(length.axes)
            plus += length.plus
    if not axes:
        return plus
    return Size(axes=tuple(axes), plus=plus)
