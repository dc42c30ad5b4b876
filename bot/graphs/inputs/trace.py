"""Following each free dimension through the graph, to learn what the graph demands of it."""

import contextlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from onnx import GraphProto, NodeProto, numpy_helper

from bot.graphs.inputs.graph import all_graphs, attribute, walk

Axis = tuple[str, int]  # an input's name, and one of its axes


@dataclass(frozen=True)
class Size:
    """The sum of some free axes and a constant, after some sliding windows of (kernel less padding, stride)."""

    axes: tuple[Axis, ...]
    plus: int = 0
    windows: tuple[tuple[int, int], ...] = ()

    @property
    def stride(self) -> int:
        return math.prod(stride for _, stride in self.windows)

    def output_for(self, size: int) -> int:
        size += self.plus
        for kernel, stride in self.windows:
            size = (size - kernel) // stride + 1
        return size

    def least_for(self, output: int) -> int:
        for kernel, stride in reversed(self.windows):
            output = max((output - 1) * stride + kernel, 1)
        return output - self.plus

    def receptive_field(self) -> int:
        """The least size that leaves two steps after every window, or 0 if padding makes any size do."""
        stages = [replace(self, windows=self.windows[:end]) for end in range(1, len(self.windows) + 1)]
        return max(stage.least_for(2) for stage in stages) if any(stage.least_for(1) > 1 for stage in stages) else 0

    def best_for(self, output: int) -> int:
        """A whole number of strides where that gives `output`, as exporters use; else the least size that does."""
        round_size = output * self.stride - self.plus
        return (
            round_size if self.least_for(output) <= round_size < self.least_for(output + 1) else self.least_for(output)
        )


Dim = int | Size | None
Shape = list[Dim]


@dataclass
class Demands:
    fixed: dict[Axis, tuple[int, str]] = field(default_factory=dict)
    equal: list[tuple[Axis, Axis]] = field(default_factory=list)
    sums: dict[Axis, Size] = field(default_factory=dict)
    spatial: dict[Axis, int] = field(default_factory=dict)  # how many axes the window over it has
    deepest: dict[Axis, Size] = field(default_factory=dict)  # its longest chain of windows
    cached: set[Axis] = field(default_factory=set)  # something is appended along it, as to a key/value cache
    shapes: dict[str, Shape] = field(default_factory=dict)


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


def trace(graph: GraphProto, inputs: Mapping[str, Shape]) -> Demands:
    tracer = _Tracer(graph, inputs)
    for node in walk(graph.node):
        # An odd node only ends the trail here. The reference has the last word on every shape.
        with contextlib.suppress(LookupError, TypeError, ValueError, ZeroDivisionError, AttributeError):
            tracer.visit(node)
    return tracer.found


def small_constants(graph: GraphProto) -> dict[str, list[int]]:
    tensors = [(tensor.name, tensor) for inner in all_graphs(graph) for tensor in inner.initializer]
    tensors += [(node.output[0], attribute(node, "value")) for node in walk(graph.node) if node.op_type == "Constant"]
    return {
        name: numpy_helper.to_array(tensor).ravel().tolist()
        for name, tensor in tensors
        if tensor is not None
        and tensor.data_type in (6, 7)
        and math.prod(tensor.dims) <= 16
        and not tensor.external_data
    }


class _Tracer:
    def __init__(self, graph: GraphProto, inputs: Mapping[str, Shape]) -> None:
        self.found = Demands(shapes=dict(inputs))
        self.shapes, self.constants = self.found.shapes, small_constants(graph)
        self.shapes |= {tensor.name: list(tensor.dims) for inner in all_graphs(graph) for tensor in inner.initializer}
        self.shape_of: dict[str, str] = {}

    def visit(self, node: NodeProto) -> None:
        kind = node.op_type
        rule: Callable[[NodeProto], Shape] | None = getattr(self, f"on_{kind}", None)
        if kind in _SAME_SHAPE:
            self.shapes[node.output[0]] = self.shapes[node.input[0]]
        elif kind in _BROADCASTING:
            self.shapes[node.output[0]] = self.broadcast(node)
        elif rule:
            self.shapes[node.output[0]] = rule(node)

    def demand(self, one: Dim, other: Dim, why: str) -> Dim:
        """Two dimensions must be equal. Returns the better known of them."""
        if isinstance(other, Size) and (not isinstance(one, Size) or len(one.axes) > 1 or one.plus):
            one, other = other, one
        if not isinstance(one, Size):
            return other if one is None else one
        if len(one.axes) == 1 and isinstance(other, int) and one.best_for(other) > 0:
            self.found.fixed.setdefault(one.axes[0], (one.best_for(other), why))
        elif len(one.axes) == 1 and isinstance(other, Size) and one.windows == other.windows and not one.plus:
            if len(other.axes) == 1 and not other.plus:
                self.found.equal.append((one.axes[0], other.axes[0]))
            elif one.axes[0] not in other.axes:
                self.found.sums.setdefault(one.axes[0], other)
        return other if isinstance(other, int) else one

    def broadcast(self, node: NodeProto) -> Shape:
        known = [self.shapes[name] for name in node.input if name in self.shapes]
        result: Shape = [1] * max(map(len, known))
        for shape in known:
            for back, dim in enumerate(reversed(shape), 1):
                if dim != 1:
                    result[-back] = (
                        dim if result[-back] == 1 else self.demand(result[-back], dim, f"{node.op_type} operand")
                    )
        if len(known) < len(node.input):
            raise LookupError("an unknown operand may have any rank")
        return result

    def slide(self, node: NodeProto, shape: Shape, kernel: list[int]) -> Shape:
        count = len(kernel)
        strides, dilations = (attribute(node, name, [1] * count) for name in ("strides", "dilations"))
        pads = attribute(node, "pads", [0] * 2 * count)
        result: Shape = []
        for index, dim in enumerate(shape[2:]):
            reach = (kernel[index] - 1) * dilations[index] + 1 - pads[index] - pads[index + count]
            reach = 1 if attribute(node, "auto_pad", b"").startswith(b"SAME") else reach
            if isinstance(dim, Size):
                dim = replace(
                    dim, windows=dim.windows + ((reach, strides[index]),) * ((reach, strides[index]) != (1, 1))
                )
                self.found.spatial.setdefault(dim.axes[0], count)
                if len(dim.windows) >= len(self.found.deepest.get(dim.axes[0], dim).windows):
                    self.found.deepest[dim.axes[0]] = dim
            elif dim is not None:
                dim = (dim - reach) // strides[index] + 1
            result.append(dim)
        return result

    def on_Conv(self, node: NodeProto) -> Shape:
        shape, weights = self.shapes[node.input[0]], self.shapes[node.input[3 if node.op_type == "QLinearConv" else 1]]
        sizes = [dim for dim in weights if isinstance(dim, int)]
        self.demand(shape[1], sizes[1] * attribute(node, "group", 1), "Conv channels")
        return [shape[0], sizes[0], *self.slide(node, shape, sizes[2:])]

    on_ConvInteger = on_QLinearConv = on_FusedConv = on_Conv

    def on_ConvTranspose(self, node: NodeProto) -> Shape:
        shape = self.shapes[node.input[0]]
        self.demand(shape[1], self.shapes[node.input[1]][0], "Conv channels")
        return [shape[0], *[None] * (len(shape) - 1)]

    def on_MaxPool(self, node: NodeProto) -> Shape:
        shape = self.shapes[node.input[0]]
        return [*shape[:2], *self.slide(node, shape, attribute(node, "kernel_shape"))]

    on_AveragePool = on_LpPool = on_MaxPool

    def on_GlobalAveragePool(self, node: NodeProto) -> Shape:
        shape = self.shapes[node.input[0]]
        return [*shape[:2], *[1] * (len(shape) - 2)]

    def on_BatchNormalization(self, node: NodeProto) -> Shape:
        self.demand(self.shapes[node.input[0]][1], self.shapes[node.input[1]][0], "normalization channels")
        return self.shapes[node.input[0]]

    on_InstanceNormalization = on_BatchNormalization

    def on_LayerNormalization(self, node: NodeProto) -> Shape:
        self.demand(self.shapes[node.input[0]][-1], self.shapes[node.input[1]][-1], "normalization width")
        return self.shapes[node.input[0]]

    on_RMSNormalization = on_SimplifiedLayerNormalization = on_LayerNormalization

    def on_MatMul(self, node: NodeProto) -> Shape:
        left, right = self.shapes[node.input[0]], self.shapes[node.input[3 if node.op_type == "QLinearMatMul" else 1]]
        self.demand(left[-1], right[-min(2, len(right))], "MatMul width")
        for one, other in zip(left[-3::-1], right[-3::-1], strict=False):
            if isinstance(one, Size) and isinstance(other, Size):
                self.demand(one, other, "MatMul batch")
        return [*max(left[:-2], right[:-2], key=len), *left[-2:-1], *right[1:][-1:]]

    on_MatMulInteger = on_QLinearMatMul = on_DynamicQuantizeMatMul = on_MatMul

    def on_MatMulNBits(self, node: NodeProto) -> Shape:
        self.demand(self.shapes[node.input[0]][-1], attribute(node, "K"), "MatMul width")
        return [*self.shapes[node.input[0]][:-1], attribute(node, "N")]

    def on_Gemm(self, node: NodeProto) -> Shape:
        left = self.shapes[node.input[0]][:: -1 if attribute(node, "transA") else 1]
        right = self.shapes[node.input[1]][:: -1 if attribute(node, "transB") else 1]
        self.demand(left[1], right[0], "Gemm width")
        return [left[0], right[1]]

    def on_LSTM(self, node: NodeProto) -> Shape:
        shape, weights, hidden = self.shapes[node.input[0]], self.shapes[node.input[1]], attribute(node, "hidden_size")
        self.demand(shape[2], weights[2], f"{node.op_type} width")
        for state in node.input[5:7]:
            for dim, wanted in zip(self.shapes.get(state, ()), (weights[0], shape[1], hidden), strict=False):
                self.demand(dim, wanted, f"{node.op_type} state")
        return [shape[0], weights[0], shape[1], hidden]

    on_GRU = on_RNN = on_LSTM

    def on_Concat(self, node: NodeProto) -> Shape:
        known = [self.shapes[name] for name in node.input if name in self.shapes]
        result, axis = list(known[0]), attribute(node, "axis") % len(known[0])
        for shape in known[1:]:
            pairs = enumerate(zip(result, shape, strict=True))
            result = [one if index == axis else self.demand(one, other, "Concat") for index, (one, other) in pairs]
        parts = [self.shapes[name][axis] if name in self.shapes else None for name in node.input]
        free = [part for part in parts if isinstance(part, Size)]
        if isinstance(parts[0], Size) and len(result) >= 3 and parts[0].axes[0][0] == node.input[0]:
            self.found.cached.add(parts[0].axes[0])
        plus = sum(part if isinstance(part, int) else part.plus for part in parts if part is not None)
        total = Size(tuple(axis for part in free for axis in part.axes), plus) if free else plus
        result[axis] = None if None in parts or any(part.windows for part in free) else total
        return result

    def on_Constant(self, node: NodeProto) -> Shape:
        return list(attribute(node, "value").dims) if attribute(node, "value") is not None else []

    def on_Shape(self, node: NodeProto) -> Shape:
        if not node.attribute:
            self.shape_of[node.output[0]] = node.input[0]
        return [None]

    def on_Transpose(self, node: NodeProto) -> Shape:
        shape = self.shapes[node.input[0]]
        return [shape[axis] for axis in attribute(node, "perm", range(len(shape))[::-1])]

    def axes(self, node: NodeProto) -> list[int]:
        return list(attribute(node, "axes") or self.constants[node.input[1]])

    def on_Unsqueeze(self, node: NodeProto) -> Shape:
        shape, axes = list(self.shapes[node.input[0]]), self.axes(node)
        for axis in sorted([axis % (len(shape) + len(axes)) for axis in axes]):
            shape.insert(axis, 1)
        return shape

    def on_Squeeze(self, node: NodeProto) -> Shape:
        shape = self.shapes[node.input[0]]
        gone = {axis % len(shape) for axis in self.axes(node)}
        for axis in gone:
            self.demand(shape[axis], 1, "Squeeze")
        return [dim for axis, dim in enumerate(shape) if axis not in gone]

    def on_ReduceMean(self, node: NodeProto) -> Shape:
        shape = self.shapes[node.input[0]]
        gone, keep = {axis % len(shape) for axis in self.axes(node)}, attribute(node, "keepdims", 1)
        return [1 if axis in gone else dim for axis, dim in enumerate(shape) if keep or axis not in gone]

    on_ReduceSum = on_ReduceMax = on_ReduceMean

    def on_Gather(self, node: NodeProto) -> Shape:
        data = self.shapes[node.input[0]]
        axis = attribute(node, "axis", 0) % len(data)
        return [*data[:axis], *self.shapes[node.input[1]], *data[axis + 1 :]]

    def on_Reshape(self, node: NodeProto) -> Shape:
        if node.input[1] in self.shape_of:
            return self.shapes[self.shape_of[node.input[1]]]
        target, shape = self.constants[node.input[1]], self.shapes.get(node.input[0], [])
        return [size if size > 0 else shape[axis] if size == 0 and shape else None for axis, size in enumerate(target)]
