"""A model with the right value of every tensor in it, and cutting pieces out of one."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper
from onnx.external_data_helper import load_external_data_for_tensor

from bot.graphs.inputs.graph import RANDOM, all_tensors, fed_inputs, reads, subgraphs, walk
from bot.graphs.inputs.reference import Reference, RefusedError
from bot.graphs.inputs.shipped import DataSet

_EVALUATOR_BYTES = 2**22  # ONNX's own evaluator is plain Python, and fit for small models only
_RUN_SECONDS = 30


@dataclass(frozen=True)
class Specimen:
    model: ModelProto
    values: dict[str, Any]
    folder: Path  # where its external weights are

    @property
    def nodes(self) -> Sequence[NodeProto]:
        return self.model.graph.node

    @property
    def data(self) -> DataSet:
        return DataSet({item.name: self.values[item.name] for item in fed_inputs(self.model.graph)}, self.values)

    @cached_property
    def weights(self) -> dict[str, onnx.TensorProto]:
        return {tensor.name: tensor for tensor in self.model.graph.initializer}

    @cached_property
    def constants(self) -> set[str]:
        """What a compiler can work out beforehand, once shapes are frozen."""
        known = set(self.weights)
        for node in self.nodes:
            foldable = all(name in known for name in reads(node)) and node.op_type not in RANDOM
            if foldable or node.op_type in ("Shape", "Size"):
                known.update(node.output)
        return known

    @cached_property
    def _used(self) -> set[str]:
        return {name for node in self.nodes for name in reads(node)}

    @property
    def size(self) -> int:
        """In bytes, with weights and test data."""
        graph = self.model.graph
        outside = [np.prod(tensor.dims) * 4 for tensor in all_tensors(self.model) if tensor.external_data]
        data = [nbytes(self.values[item.name]) for item in (*fed_inputs(graph), *graph.output)]
        return int(self.model.ByteSize() + sum(outside) + sum(data))

    def value(self, name: str) -> Any:
        if name in self.values:
            return self.values[name]
        copy = onnx.TensorProto()
        copy.CopyFrom(self.weights[name])
        return numpy_helper.to_array(copy, str(self.folder))

    def cut(self, positions: Iterable[int]) -> "Specimen":
        """These nodes alone. What they read from the rest stays constant if it was, and else becomes an input."""
        nodes = [self.nodes[position] for position in sorted(positions)]
        made = [name for node in nodes for name in node.output if name]
        read = list(dict.fromkeys(name for node in nodes for name in reads(node)))
        outputs, consumed, inner = {item.name for item in self.model.graph.output}, set(read), set(made)
        ends = [name for name in made if name in outputs or (name not in consumed and name in self._used)]
        return self._assemble(nodes, {name: name for name in read if name not in inner}, ends or made[-1:])

    def apart(self, positions: Iterable[int]) -> "Specimen":
        """These nodes side by side, each fed the right inputs, so that no node's error reaches another."""
        nodes, sources, ends = [], dict[str, str](), []
        outputs = {item.name for item in self.model.graph.output}
        for position in positions:
            node = NodeProto()
            node.CopyFrom(self.nodes[position])
            names = {name: name if name in self.weights else f"{name}/given" for name in reads(node)}
            rename(node, names)
            nodes.append(node)
            sources |= {new: old for old, new in names.items()}
            ends += [name for name in node.output if name in self._used or name in outputs]
        return self._assemble(nodes, sources, ends)

    def _assemble(self, nodes: list[NodeProto], sources: Mapping[str, str], ends: list[str]) -> "Specimen":
        graph = GraphProto(name="reproducer", node=nodes)
        values = {name: self.values[name] for node in nodes for name in node.output if name in self.values}
        declared = {item.name: item for item in (*self.model.graph.input, *self.model.graph.output)}
        for name, source in sources.items():
            if source in self.weights:
                graph.initializer.append(self.weights[source])
            elif source in self.constants and isinstance(self.values[source], np.ndarray):
                graph.initializer.append(numpy_helper.from_array(self.values[source], name))
            else:
                values[name] = self.values[source]
                graph.input.append(frozen(name, values[name], declared.get(source)))
        graph.output.extend(frozen(name, values[name], declared.get(name)) for name in ends)
        return Specimen(with_graph(self.model, graph), values, self.folder)

    def self_contained(self) -> ModelProto:
        """A copy of the model that holds its own weights."""
        model = ModelProto()
        model.CopyFrom(self.model)
        for tensor in all_tensors(model):
            if tensor.external_data:
                load_external_data_for_tensor(tensor, str(self.folder))
                tensor.ClearField("external_data")
                tensor.ClearField("data_location")
        return model


def nbytes(data: Any) -> int:
    return sum(map(nbytes, data)) if isinstance(data, list) else int(getattr(data, "nbytes", 0))


def rename(node: NodeProto, names: Mapping[str, str]) -> None:
    for inner in walk([node]):
        inner.input[:] = [names.get(name, name) for name in inner.input]
        for item in (item for graph in subgraphs(inner) for item in graph.output):
            item.name = names.get(item.name, item.name)


def frozen(name: str, data: Any, declared: ValueInfoProto | None = None) -> ValueInfoProto:
    """The type of a value, with its shape fixed."""
    if declared is not None and not declared.type.HasField("tensor_type"):
        return helper.make_value_info(name, declared.type)
    if isinstance(data, list):
        return helper.make_tensor_sequence_value_info(
            name, helper.np_dtype_to_tensor_dtype(data[0].dtype) if data else 1, None
        )
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)


def with_graph(model: ModelProto, graph: GraphProto) -> ModelProto:
    """A model of `graph`, with only the functions and opsets that it uses."""
    nodes = list(walk(graph.node))
    functions = {(function.domain, function.name): function for function in model.functions}
    kept = []
    for node in nodes:
        if function := functions.pop((node.domain, node.op_type), None):
            kept.append(function)
            nodes += walk(function.node)
    domains = {node.domain for node in nodes} | {"", "ai.onnx"}
    opsets = [opset for opset in model.opset_import if opset.domain in domains]
    # Before IR version 4, every weight had to be an input as well.
    return ModelProto(ir_version=max(model.ir_version, 4), opset_import=opsets, graph=graph, functions=kept)


def evaluate(model: ModelProto, feeds: Mapping[str, Any], folder: Path) -> Specimen:
    """Run the reference, keeping every tensor. Raises RefusedError if it will not."""
    names = [name for node in model.graph.node for name in node.output if name]
    try:
        values = Reference(model, folder, names).run(feeds, _RUN_SECONDS)
    except RefusedError as error:
        # ONNX's operator tests use opsets and types that ONNX Runtime does not have yet.
        lacking = any(word in str(error) for word in ("NOT_IMPLEMENTED", "pset", "Python API", "INVALID_GRAPH"))
        if not lacking or model.ByteSize() > _EVALUATOR_BYTES or any(item.external_data for item in all_tensors(model)):
            raise
        values = _evaluate_in_python(model, feeds)
    return Specimen(model, {**values, **feeds}, folder)


def _evaluate_in_python(model: ModelProto, feeds: Mapping[str, Any]) -> dict[str, Any]:
    from onnx.reference import ReferenceEvaluator

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            values = ReferenceEvaluator(model).run(None, dict(feeds), intermediate=True)
    except Exception as error:  # it raises whatever NumPy does
        raise RefusedError(str(error)) from error
    assert isinstance(values, dict)
    weights = {tensor.name for tensor in model.graph.initializer}
    return {
        name: data if isinstance(data, list) else np.asarray(data)
        for name, data in values.items()
        if name and name not in weights and data is not None
    }


def reevaluate(model: ModelProto, feeds: Mapping[str, Any], folder: Path) -> Specimen | None:
    """A changed model, with its inputs and outputs declared as they now are, or None if the reference refuses it."""
    graph = model.graph
    del graph.value_info[:]
    feeds = {item.name: feeds[item.name] for item in fed_inputs(graph)}
    for item in fed_inputs(graph):
        item.CopyFrom(frozen(item.name, feeds[item.name], item))
    for item in graph.output:
        if item.type.HasField("tensor_type"):
            item.type.tensor_type.ClearField("shape")
    try:
        specimen = evaluate(model, feeds, folder)
    except RefusedError:
        return None
    for item in graph.output:
        item.CopyFrom(frozen(item.name, specimen.values[item.name], item))
    return specimen
