"""A graph under construction. onnx's own inference gives each node's shapes and types."""

import itertools
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import NodeProto, helper, numpy_helper, shape_inference

from bot.graphs.fuzz.building.dice import Dice, Shape, UnfitError, require
from bot.graphs.fuzz.building.schemas import (
    FIRST_OPSET_WITH_NEGATIVE_AXES,
    AttributeType,
    Schema,
    drawn_attributes,
    schema_of,
)
from bot.graphs.fuzz.building.values import UNKNOWN, Noise, Value
from bot.graphs.model.graph import all_reads, ancestors, walk
from bot.graphs.model.validity import wrong_attributes
from bot.tensors.values import Array

SMALL = 1500  # elements in a tensor
_MOST_AXES = 5
_MOST_IN_A_WEIGHT = 20_000  # A reproducer must hold its weights, and can do without its inputs.
_OLDEST_IR_VERSION = 4  # Before it, every weight had to be an input as well.
_CHANCE_OF_A_RUN_TIME_SETTING = 0.04
# With these, no rounding touches the result.
_KEEPS_VALUES = {
    "Abs", "Cast", "Clip", "Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Max", "MaxPool", "Min",
    "Neg", "Pad", "ReduceMax", "ReduceMin", "Relu", "Reshape", "Slice", "SpaceToDepth", "Split", "Squeeze", "Tile",
    "Transpose", "Unsqueeze", "Where",
}  # fmt: skip
# With these, the least rounding before them can change the result a lot.
JUMPS = {
    "ArgMax", "ArgMin", "Ceil", "DynamicQuantizeLinear", "Equal", "Floor", "Greater", "GreaterOrEqual", "Hardmax",
    "Less", "LessOrEqual", "Mod", "NonZero", "QuantizeLinear", "Round", "Shrink", "Sign", "ThresholdedRelu", "TopK",
    "Unique",
}  # fmt: skip


class Generated(NamedTuple):
    model: onnx.ModelProto
    inputs: dict[str, Array]
    larger_inputs: dict[str, Array] | None = None  # of a model with a free dimension


class Form(NamedTuple):
    """The shape and the type of a result."""

    shape: Shape
    dtype: str


Step = Callable[["GraphBuilder", Value], Value]
Recipe = Callable[["GraphBuilder", Value, str], Value]  # it is also given the name of its operator


class GraphBuilder:
    def __init__(self, seed: int, dice: Dice, opset: int, *, most_elements: int = SMALL, first_number: int = 0) -> None:
        self.dice = dice
        self.opset = opset
        self.noise = Noise(seed, most_elements)
        self.is_thorough = False  # a node gets rare attributes, optional outputs and settings at run time
        self.allows_empty = False
        self.results: list[Value] = []  # the outputs of the current part's nodes
        self.outputs: list[Value] = []
        self._most_elements = most_elements
        self._numbers = itertools.count(first_number)
        self._nodes: list[NodeProto] = []
        self._inputs: dict[Value, Array] = {}
        self._constants: dict[str, onnx.TensorProto] = {}

    def new_value(self, letter: str, form: Form, *, is_exact: bool = True) -> Value:
        return Value(f"{letter}{next(self._numbers)}", form.shape, form.dtype, is_exact)

    def input_from(self, data: Array) -> Value:
        value = self.new_value("x", Form(data.shape, data.dtype.name))
        self._inputs[value] = data
        return value

    def input(self, shape: Shape, dtype: str = "float32") -> Value:
        return self.input_from(self.noise.ordinary(shape, dtype))

    def constant(self, data: Any, dtype: str = "int64") -> Value:
        array = data if isinstance(data, np.ndarray) else np.array(data).astype(dtype)
        require(array.size <= _MOST_IN_A_WEIGHT)
        value = self.new_value("c", Form(array.shape, array.dtype.name))
        self._constants[value.name] = numpy_helper.from_array(array, value.name)
        return value

    def weight(self, shape: Shape, dtype: str = "float32") -> Value:
        return self.constant(self.noise.ordinary(shape, dtype))

    def given(self, data: Array) -> Value:
        """A constant or an input with these values."""
        is_constant = self.dice.chance(0.55) and data.size <= _MOST_IN_A_WEIGHT
        return self.constant(data) if is_constant else self.input_from(data)

    def operand(self, shape: Shape, dtype: str) -> Value:
        """A constant, an input, or an earlier result of this shape."""
        earlier = [value for value in self.results if (value.shape, value.dtype) == (shape, dtype)]
        if earlier and not self.is_thorough and self.dice.chance(0.4):
            return self.dice.choice(earlier)
        return self.given(self.noise.ordinary(shape, dtype))

    def schema(self, operator: str) -> Schema:
        schema = schema_of(operator, self.opset)
        if schema is None:
            raise UnfitError
        return schema

    def node(self, operator: str, *inputs: Value | None, **named: Any) -> Value:
        """Add a node, and return its first output. Any further one becomes an output of the graph.

        Each named argument becomes an attribute or a constant input, whichever this opset has. None is left out.
        """
        schema = self.schema(operator)
        count = schema.least_outputs
        if self.is_thorough and operator != "BatchNormalization":  # whose further outputs are for training
            count = self.dice.between(max(count, 1), schema.most_outputs)
        first, *others = self.node_with_outputs(operator, max(count, 1), *inputs, **named)
        self.outputs += others
        return first

    def node_with_outputs(self, operator: str, count: int, *inputs: Value | None, **named: Any) -> list[Value]:
        schema = self.schema(operator)
        first = next(filter(None, inputs), None)
        if first:
            named |= drawn_attributes(self.dice, schema, first, given=named, all_kinds=self.is_thorough)
        placed = dict(enumerate(inputs))
        attributes = {}
        for name, argument in named.items():
            if argument is None:
                continue
            if name in ("axis", "axes") and self.opset < FIRST_OPSET_WITH_NEGATIVE_AXES:
                require(np.min(argument, initial=0) >= 0)
            if name in schema.attributes:
                attributes[name] = _as_attribute(argument, schema.attributes[name].type)
                continue
            position = schema.position_of(name)
            if position is None or first is None:
                raise UnfitError
            placed[position] = self._as_input(argument, schema.dtype_for(position, first.dtype))
        operands = [placed.get(position) for position in range(max(placed, default=-1) + 1)]
        require(operator not in JUMPS or all(value.is_exact for value in operands if value))
        node = helper.make_node(operator, _names(operands), [], **attributes)
        require(not any(wrong_attributes(node, self.opset)))
        return self.add(node, operands, self.infer(node, operands, count))

    def declared(self, operator: str, inputs: Sequence[Value | None], *forms: Form, **attributes: Any) -> list[Value]:
        """Add a node whose results onnx cannot infer. The operator's name may start with a domain."""
        domain, _, name = operator.rpartition(".")
        return self.add(helper.make_node(name, _names(inputs), [], domain=domain or None, **attributes), inputs, forms)

    def _as_input(self, argument: Any, dtype: str) -> Value:
        if isinstance(argument, Value):
            return argument
        data = argument if isinstance(argument, np.ndarray) else np.array(argument).astype(dtype)
        value = self.constant(data)
        if self.is_thorough and self.dice.chance(_CHANCE_OF_A_RUN_TIME_SETTING):
            self._inputs[value] = data  # it stays among the constants, whose values the inference needs
        return value

    def infer(self, node: NodeProto, inputs: Iterable[Value | None], count: int) -> list[Form]:
        """Infer the forms of the node's outputs. Raises UnfitError if the opset does not allow the node."""
        types = {value.name: value.type for value in inputs if value}
        data = {name: self._constants[name] for name in types if name in self._constants}
        opsets = [helper.make_opsetid("", self.opset)]
        node.output[:] = [f"output {position}" for position in range(count)]
        try:
            native = self.schema(node.op_type).native
            inferred = shape_inference.infer_node_outputs(native, node, types, data, opset_imports=opsets)
        except (onnx.checker.ValidationError, shape_inference.InferenceError, ValueError) as error:
            raise UnfitError from error
        forms = [_form(inferred.get(name)) for name in node.output]
        require(not any(UNKNOWN in form.shape for form in forms))
        return forms

    def add(self, node: NodeProto, inputs: Iterable[Value | None], forms: Sequence[Form]) -> list[Value]:
        """Give the node outputs of these forms, and add it."""
        for shape, _ in forms:
            require(len(shape) <= _MOST_AXES and math.prod(shape) <= self._most_elements)
            require(self.allows_empty or 0 not in shape)
        keeps_exact = node.op_type in _KEEPS_VALUES and all(value.is_exact for value in inputs if value)
        results = [self.new_value("y", form, is_exact=keeps_exact or "float" not in form.dtype) for form in forms]
        node.output[:] = [value.name for value in results]
        self._nodes.append(node)
        self.results += results
        return results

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

    def subgraph(self, inputs: Sequence[Value], make: Callable[[], Sequence[Value]]) -> onnx.GraphProto:
        """Build a branch or a body from the nodes that `make` adds. They may read any earlier value."""
        outer = (self._nodes, self.results, self.outputs)
        outer_constants = set(self._constants)
        self._nodes, self.results, self.outputs = [], list(self.results), []
        try:
            outputs = make()
            nodes = _needed(self._nodes, outputs)
        finally:
            self._nodes, self.results, self.outputs = outer
        own = [name for name in dict.fromkeys(all_reads(nodes)) if name in self._constants.keys() - outer_constants]
        weights = [self._constants.pop(name) for name in own] if self.dice.chance(0.5) else []
        infos = [[value.info for value in side] for side in (inputs, outputs)]
        return helper.make_graph(nodes, f"body{next(self._numbers)}", infos[0], infos[1], weights)

    def finish(self) -> Generated:
        outputs = list(dict.fromkeys(self.outputs))
        nodes = _needed(self._nodes, outputs)
        read = set(all_reads(nodes))
        inputs = {value: data for value, data in self._inputs.items() if value.name in read}
        constants = read - {value.name for value in inputs}
        graph = helper.make_graph(
            nodes=nodes,
            name="generated",
            inputs=[value.info for value in inputs],
            outputs=[value.info for value in outputs],
            initializer=[tensor for name, tensor in self._constants.items() if name in constants],
        )
        standard = [helper.make_opsetid("", self.opset)]
        others = [helper.make_opsetid(domain, 1) for domain in sorted({node.domain for node in walk(nodes)} - {""})]
        version = max(helper.find_min_ir_version_for(standard), _OLDEST_IR_VERSION)
        model = helper.make_model(graph, opset_imports=standard + others, ir_version=version)
        return Generated(model, {value.name: data for value, data in inputs.items()})


def _needed(nodes: Sequence[NodeProto], outputs: Iterable[Value]) -> list[NodeProto]:
    return [nodes[position] for position in sorted(ancestors(nodes, [value.name for value in outputs]))]


def _names(inputs: Sequence[Value | None]) -> list[str]:
    names = [value.name if value else "" for value in inputs]
    while names and not names[-1]:
        names.pop()
    return names


def _as_attribute(argument: Any, attribute_type: AttributeType) -> Any:
    """Convert an argument, which is written as the newest opset's input would be, to an older one's attribute."""
    require(not isinstance(argument, Value))
    converters: Mapping[AttributeType, Callable[[Any], Any]] = {
        AttributeType.INT: lambda number: int(np.ravel(number)[0]),
        AttributeType.FLOAT: float,
        AttributeType.FLOATS: lambda numbers: list(map(float, numbers)),
    }
    require(not isinstance(argument, list | tuple) or argument)
    return converters[attribute_type](argument) if attribute_type in converters else argument


def _form(inferred: onnx.TypeProto | None) -> Form:
    if inferred is None or not inferred.tensor_type.HasField("shape") or not inferred.tensor_type.elem_type:
        raise UnfitError
    tensor = inferred.tensor_type
    shape = tuple(max(dim.dim_value, UNKNOWN) if dim.HasField("dim_value") else UNKNOWN for dim in tensor.shape.dim)
    return Form(shape, helper.tensor_dtype_to_np_dtype(tensor.elem_type).name)
