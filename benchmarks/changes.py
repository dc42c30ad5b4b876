"""Changes to plant in a model, one at a time: to a weight, an attribute or an operator."""

import random
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from onnx import AttributeProto, ModelProto, NodeProto, TensorProto, numpy_helper

from bot.graphs.model.graph import all_initializers, attribute, walk

Kind = Literal["weight", "attribute", "operator"]
_KINDS: tuple[Kind, ...] = ("weight", "attribute", "operator")
_WEIGHT_TYPES = (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.INT8, TensorProto.UINT8)
OTHER_OPERATOR = {
    "Add": "Sub", "Sub": "Add", "Mul": "Add", "Div": "Mul", "Relu": "Abs", "Sigmoid": "Tanh", "Tanh": "Sigmoid",
    "Erf": "Tanh", "Sqrt": "Abs", "Exp": "Softplus", "Sin": "Cos", "Cos": "Sin", "Max": "Min", "Softmax": "LogSoftmax",
    "ReduceMean": "ReduceMax", "ReduceMax": "ReduceMean", "GlobalAveragePool": "GlobalMaxPool", "HardSwish": "Relu",
}  # fmt: skip
_OTHER_MODE = {b"nearest": b"linear", b"linear": b"nearest", b"reflect": b"edge"}
_EPSILON = 0.1


class Change(NamedTuple):
    kind: Kind
    position: int  # of the node, in `walk` order
    operator: str
    name: str = ""  # of the weight or the attribute

    def __str__(self) -> str:
        return f"{self.kind} {self.name} of {self.operator}, node {self.position}"

    def plant(self, model: ModelProto, folder: Path) -> None:
        node = list(walk(model.graph.node))[self.position]
        if self.kind == "weight":
            tensor = _weights(model)[self.name]
            backwards = np.flip(numpy_helper.to_array(tensor, str(folder)))
            tensor.CopyFrom(numpy_helper.from_array(backwards, tensor.name))
        elif self.kind == "attribute":
            _alter(next(item for item in node.attribute if item.name == self.name))
        else:
            node.op_type = OTHER_OPERATOR[node.op_type]


def some_changes(model: ModelProto) -> Iterator[Change]:
    """The three kinds in turn, each in a seeded order."""
    by_kind: dict[Kind, list[Change]] = {kind: [] for kind in _KINDS}
    for change in _all_changes(model):
        by_kind[change.kind].append(change)
    for changes in by_kind.values():
        random.Random(0).shuffle(changes)
    while any(by_kind.values()):
        yield from (changes.pop() for changes in by_kind.values() if changes)


def _all_changes(model: ModelProto) -> Iterator[Change]:
    weights = _weights(model)
    for position, node in enumerate(walk(model.graph.node)):
        yield from (Change("weight", position, node.op_type, name) for name in node.input if name in weights)
        for item in node.attribute:
            if _may_alter(node, item):
                yield Change("attribute", position, node.op_type, item.name)
        if node.op_type in OTHER_OPERATOR:
            yield Change("operator", position, node.op_type)


def _weights(model: ModelProto) -> dict[str, TensorProto]:
    tensors = {tensor.name: tensor for tensor in all_initializers(model.graph)}
    for node in walk(model.graph.node):
        if node.op_type == "Constant" and isinstance(value := attribute(node, "value"), TensorProto):
            tensors[node.output[0]] = value
    return {name: item for name, item in tensors.items() if item.data_type in _WEIGHT_TYPES and np.prod(item.dims) > 4}


def _may_alter(node: NodeProto, item: AttributeProto) -> bool:
    match item.name:
        case "epsilon" | "alpha" | "beta":
            return True
        case "pads":
            return any(item.ints)
        case "mode":
            return item.s in _OTHER_MODE
    return item.name == "axis" and node.op_type == "Softmax"


def _alter(item: AttributeProto) -> None:
    """No shape changes."""
    match item.name:
        case "epsilon":
            item.f = _EPSILON
        case "alpha" | "beta":
            item.f *= 2
        case "pads":  # all of the padding goes in front
            axes = len(item.ints) // 2
            item.ints[:] = [*np.add(item.ints[:axes], item.ints[axes:]).tolist(), *[0] * axes]
        case "mode":
            item.s = _OTHER_MODE[item.s]
        case "axis":
            item.i -= 1
