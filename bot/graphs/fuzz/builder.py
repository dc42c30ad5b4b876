"""A graph under construction. onnx's own inference gives each node's shapes and types."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper, numpy_helper, shape_inference

from bot.graphs.fuzz.dice import Dice, Shape, UnfitError, require
from bot.graphs.model.graph import ancestors
from bot.tensors.values import Array

_MOST_ELEMENTS = 1500
_MOST_AXES = 5
# Floats are odd multiples of 1/64 below 2. Every float type holds them exactly, and none is a tie when it is rounded.
_GRID = 64
_LARGEST_INTEGER = 7
# With these, the result's values are those of the inputs, so no rounding has touched them.
_MOVES_VALUES = {
    "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice", "SpaceToDepth", "Split",
    "Squeeze", "Tile", "Transpose", "Unsqueeze",
}  # fmt: skip


@dataclass(frozen=True)
class Value:
    name: str
    shape: Shape
    dtype: str
    is_exact: bool = True  # so a comparison or a rounding of it gives one answer on every backend

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def type(self) -> onnx.TypeProto:
        return _type_proto(self.dtype, self.shape)


class Generated(NamedTuple):
    model: onnx.ModelProto
    inputs: dict[str, Array]


Step = Callable[["GraphBuilder", Value], Value]


@cache
def _type_proto(dtype: str, shape: Shape) -> onnx.TypeProto:
    return helper.make_tensor_type_proto(type_number(dtype), shape)


def type_number(dtype: str) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


class GraphBuilder:
    def __init__(self, seed: int, dice: Dice, opset: int) -> None:
        self.dice = dice
        self.opset = opset
        self.results: list[Value] = []  # the outputs of the current part's nodes
        self.outputs: list[Value] = []
        self._values = np.random.RandomState(seed)  # unlike NumPy's newer generators, its stream never changes
        self._numbers = itertools.count()
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: dict[Value, Array] = {}
        self._constants: dict[str, onnx.TensorProto] = {}

    def noise(self, shape: Shape, dtype: str = "float32") -> Array:
        """Random values. No number among them is 0, so any may be a divisor."""
        require(math.prod(shape) <= _MOST_ELEMENTS)
        if dtype == "bool":
            return self.integers(shape, 0, 2).astype(bool)
        if dtype.startswith("float"):
            return np.asarray((2 * self.integers(shape, -_GRID, _GRID) + 1) / _GRID, dtype)
        signs = 1 if dtype.startswith("uint") else 2 * self.integers(shape, 0, 2) - 1
        return np.asarray(signs * self.integers(shape, 1, _LARGEST_INTEGER + 1), dtype)

    def positive_noise(self, shape: Shape, dtype: str = "float32") -> Array:
        least = 0.5 if dtype.startswith("float") else 0
        return np.asarray(np.abs(self.noise(shape, dtype)) + least, dtype)

    def integers(self, shape: Shape, low: int, high: int) -> Array:
        return np.asarray(self._values.randint(low, high, shape, dtype=np.int64))

    def input_from(self, data: Array) -> Value:
        value = Value(f"x{len(self._inputs)}", data.shape, data.dtype.name)
        self._inputs[value] = data
        return value

    def input(self, shape: Shape, dtype: str = "float32") -> Value:
        return self.input_from(self.noise(shape, dtype))

    def constant(self, data: Any, dtype: str = "int64") -> Value:
        array = data if isinstance(data, np.ndarray) else np.array(data, dtype)
        name = f"c{len(self._constants)}"
        self._constants[name] = numpy_helper.from_array(array, name)
        return Value(name, array.shape, array.dtype.name)

    def weight(self, shape: Shape, dtype: str = "float32") -> Value:
        return self.constant(self.noise(shape, dtype))

    def operand(self, shape: Shape, dtype: str) -> Value:
        """A constant, an input, or an earlier result of this shape."""
        earlier = [value for value in self.results if (value.shape, value.dtype) == (shape, dtype)]
        if earlier and self.dice.chance(0.4):
            return self.dice.choice(earlier)
        return self.weight(shape, dtype) if self.dice.chance(0.55) else self.input(shape, dtype)

    def node(self, operator: str, *inputs: Value | None, **attributes: Any) -> Value:
        """Add a node with one output. An input or attribute that is None is left out."""
        return self.multi_output_node(operator, 1, inputs, attributes)[0]

    def with_list(self, operator: str, x: Value, name: str, numbers: Sequence[int], since: int, **more: Any) -> Value:
        """Add a node whose list of numbers is an attribute before the opset `since`, and an input from then on."""
        if self.opset < since:
            return self.node(operator, x, **{name: numbers}, **more)
        return self.node(operator, x, self.constant(numbers), **more)

    def multi_output_node(
        self, operator: str, count: int, inputs: Sequence[Value | None], attributes: dict[str, Any]
    ) -> list[Value]:
        given = [value for value in inputs if value]
        names = [value.name if value else "" for value in inputs]
        while not names[-1]:
            names.pop()
        outputs = [f"y{next(self._numbers)}" for _ in range(count)]
        node = helper.make_node(operator, names, outputs, **attributes)
        types = self._infer(node, given)
        is_exact = operator in _MOVES_VALUES and all(value.is_exact for value in given)
        results = [_result(name, types[name], is_exact=is_exact) for name in outputs]
        self._nodes.append(node)
        self.results += results
        return results

    def _infer(self, node: onnx.NodeProto, inputs: Sequence[Value]) -> dict[str, onnx.TypeProto]:
        """Infer the node's output types. Raises UnfitError if the opset does not allow the node."""
        types = {value.name: value.type for value in inputs}
        data = {value.name: self._constants[value.name] for value in inputs if value.name in self._constants}
        opsets = [helper.make_opsetid("", self.opset)]
        try:
            schema = onnx.defs.get_schema(node.op_type, self.opset)
            return shape_inference.infer_node_outputs(schema, node, types, data, opset_imports=opsets)
        except (onnx.defs.SchemaError, onnx.checker.ValidationError, shape_inference.InferenceError) as error:
            raise UnfitError from error

    def attempt(self, step: Step, x: Value) -> Value | None:
        """Take a step. If it turns out not to fit, remove its nodes and return None."""
        lists: tuple[list[Any], ...] = (self._nodes, self.results, self.outputs)
        lengths = [len(items) for items in lists]
        try:
            return step(self, x)
        except UnfitError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]
            return None

    def apply_to_each(self, step: Step, values: Sequence[Value]) -> list[Value]:
        """Take the step on each value, with the same choices and other weights."""
        dice = self.dice
        seed = dice.getrandbits(32)
        results = []
        try:
            for value in values:
                self.dice = Dice(seed)
                results.append(step(self, value))
        finally:
            self.dice = dice
        return results

    def add_part(self, make: Callable[["GraphBuilder"], Value | None]) -> bool:
        """Add an independent part to the graph, and return whether it could be completed."""
        self.results = []
        last = make(self)
        self.outputs += [last] if last else []
        return last is not None

    def finish(self) -> Generated:
        outputs = list(dict.fromkeys(self.outputs))
        needed = sorted(ancestors(self._nodes, [value.name for value in outputs]))
        nodes = [self._nodes[position] for position in needed]
        read = {name for node in nodes for name in node.input}
        inputs = {value: data for value, data in self._inputs.items() if value.name in read}
        graph = helper.make_graph(
            nodes=nodes,
            name="generated",
            inputs=[helper.make_value_info(value.name, value.type) for value in inputs],
            outputs=[helper.make_value_info(value.name, value.type) for value in outputs],
            initializer=[tensor for name, tensor in self._constants.items() if name in read],
        )
        model = helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", self.opset)])
        return Generated(model, {value.name: data for value, data in inputs.items()})


def _result(name: str, inferred: onnx.TypeProto, *, is_exact: bool) -> Value:
    tensor = inferred.tensor_type
    shape = tuple(dim.dim_value for dim in tensor.shape.dim)
    require(tensor.HasField("shape") and len(shape) <= _MOST_AXES)
    require(min(shape, default=1) > 0 and math.prod(shape) <= _MOST_ELEMENTS)
    dtype = helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return Value(name, shape, dtype, is_exact)
