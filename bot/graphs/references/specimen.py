"""A model with the right value of every tensor in it, and cutting pieces out of one."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, compose, numpy_helper

from bot.graphs.model.editing import copy_of, fixed_value_info, names_of, outputs_of, rename, with_graph
from bot.graphs.model.graph import RANDOM, all_reads, all_tensors, fed_inputs, reads, with_own_weights
from bot.graphs.model.test_data import DataSet
from bot.graphs.model.validity import first_flaw
from bot.graphs.references.evaluator import Evaluator
from bot.graphs.references.onnx_runtime import Reference, ReferenceRefusedError, is_runtime_limit

GIVEN = "/given"  # ends the name of a result that is also fed as an input
_BESIDE = "as_cut_"
_EXTERNAL_ELEMENT_BYTES = 4  # External weights are counted as if they were float32.
_RUN_SECONDS = 30


@dataclass(frozen=True, eq=False)
class Specimen:
    """A model, or a piece of one, together with the values that its tensors should have."""

    model: ModelProto
    values: dict[str, Any]
    folder: Path  # where its external weights are
    is_dynamic: bool = False

    @property
    def nodes(self) -> Sequence[NodeProto]:
        return self.model.graph.node

    @property
    def data(self) -> DataSet:
        inputs = {item.name: self.values[item.name] for item in fed_inputs(self.model.graph)}
        return DataSet(inputs=inputs, outputs=self.values)

    @cached_property
    def weights(self) -> dict[str, TensorProto]:
        return {tensor.name: tensor for tensor in self.model.graph.initializer}

    @cached_property
    def constants(self) -> set[str]:
        """The names of the values that a compiler can work out beforehand."""
        known = set(self.weights)
        for node in self.nodes:
            foldable = known.issuperset(reads(node)) and node.op_type not in RANDOM
            reads_only_shape = node.op_type in ("Shape", "Size") and not self.is_dynamic
            if foldable or reads_only_shape:
                known.update(node.output)
        return known

    @cached_property
    def _read_names(self) -> set[str]:
        return set(all_reads(self.nodes))

    @property
    def model_size(self) -> int:
        """The size in bytes, with weights."""
        external = (tensor for tensor in all_tensors(self.model) if tensor.external_data)
        return self.model.ByteSize() + sum(int(np.prod(tensor.dims)) * _EXTERNAL_ELEMENT_BYTES for tensor in external)

    @property
    def size(self) -> int:
        """The size in bytes, with weights and test data."""
        graph = self.model.graph
        return self.model_size + sum(_nbytes(self.values[item.name]) for item in (*fed_inputs(graph), *graph.output))

    def node_size(self, position: int) -> int:
        """The size in bytes of all that one node reads and produces."""
        node = self.nodes[position]
        total = 0
        for name in (*reads(node), *node.output):
            if name in self.weights:
                total += self.weights[name].ByteSize()
            else:
                total += _nbytes(self.values.get(name))
        return total

    def value(self, name: str) -> Any:
        """The value of an input, of a node's output or of a weight."""
        if name in self.values:
            return self.values[name]
        weight = copy_of(self.weights[name])
        return numpy_helper.to_array(weight, str(self.folder))

    def cut(self, positions: Iterable[int], also_outputs: Iterable[str] = ()) -> "Specimen":
        """Keep only these nodes. What they read from the rest stays constant if it was, and else becomes an input."""
        nodes = [self.nodes[position] for position in sorted(positions)]
        produced = outputs_of(nodes)
        read = all_reads(nodes)

        produced_inside = set(produced)
        sources = {name: name for name in read if name not in produced_inside}

        read_inside = set(read)
        model_outputs = {*names_of(self.model.graph.output), *also_outputs}
        outputs = []
        for name in produced:
            read_only_outside = name in self._read_names and name not in read_inside
            if name in model_outputs or read_only_outside:
                outputs.append(name)
        return self._assemble(nodes, sources, outputs or produced[-1:])

    def side_by_side(self, positions: Iterable[int]) -> "Specimen":
        """Keep only these nodes, and feed each the right inputs, so that no node's error reaches another."""
        model_outputs = set(names_of(self.model.graph.output))
        nodes = []
        sources = {}
        outputs = []
        for position in positions:
            node = copy_of(self.nodes[position])
            new_names = {name: self._name_when_given(name) for name in reads(node)}
            rename(node, new_names)
            nodes.append(node)
            for old, new in new_names.items():
                sources[new] = old
            for name in node.output:
                if name in self._read_names or name in model_outputs:
                    outputs.append(name)
        return self._assemble(nodes, sources, outputs)

    def beside(self, other: "Specimen") -> "Specimen":
        """Put another specimen's nodes after these, sharing nothing. Both must have the same opsets."""
        model = self.self_contained()
        added = compose.add_prefix_graph(other.self_contained().graph, _BESIDE)
        for field in ("node", "input", "output", "initializer"):
            getattr(model.graph, field).extend(getattr(added, field))
        values = {_BESIDE + name: data for name, data in other.values.items()}
        return replace(self, model=model, values=self.values | values)

    def _name_when_given(self, name: str) -> str:
        if name in self.weights:
            return name
        return name + GIVEN

    def _assemble(self, nodes: list[NodeProto], sources: Mapping[str, str], outputs: list[str]) -> "Specimen":
        """Make a specimen of `nodes`. `sources` maps each name that they read from outside to its name here."""
        graph = GraphProto(name="reproducer", node=nodes)
        values = {name: self.values[name] for node in nodes for name in node.output if name in self.values}
        whole = self.model.graph
        declared = {item.name: item for item in (*whole.input, *whole.output)}
        for name, source in sources.items():
            if source in self.weights:
                graph.initializer.append(self.weights[source])
                continue
            data = self.values[source]
            if source in self.constants and isinstance(data, np.ndarray):
                graph.initializer.append(numpy_helper.from_array(data, name))
            else:
                values[name] = data
                graph.input.append(fixed_value_info(name, data, declared.get(source)))
        for name in outputs:
            graph.output.append(fixed_value_info(name, values[name], declared.get(name)))
        return replace(self, model=with_graph(self.model, graph), values=values)

    def self_contained(self) -> ModelProto:
        """Return a copy of the model that holds its own weights."""
        return with_own_weights(self.model, self.folder)


def _nbytes(data: Any) -> int:
    """The size in bytes of a tensor or a sequence of tensors, or 0 for a missing value."""
    if isinstance(data, list):
        return sum(map(_nbytes, data))
    return int(getattr(data, "nbytes", 0))


def evaluate(model: ModelProto, feeds: Mapping[str, Any], folder: Path, *, only: Sequence[str] = ()) -> Specimen:
    """Run the reference, keeping every tensor or `only` these. Raises ReferenceRefusedError if it will not run."""
    names = only or outputs_of(model.graph.node)
    try:
        values = Reference(model, folder, names).run(feeds, _RUN_SECONDS)
    except ReferenceRefusedError as error:
        if not is_runtime_limit(str(error)):
            raise
        values = Evaluator(model, folder, names).run(feeds, _RUN_SECONDS)
    return Specimen(model=model, values={**values, **feeds}, folder=folder)


def reevaluate(model: ModelProto, feeds: Mapping[str, Any], folder: Path) -> Specimen | None:
    """Evaluate a changed model and declare its inputs and outputs anew. Returns None if it is no longer valid."""
    graph = model.graph
    del graph.value_info[:]
    needed_feeds = {}
    for item in fed_inputs(graph):
        data = feeds[item.name]
        needed_feeds[item.name] = data
        item.CopyFrom(fixed_value_info(item.name, data, declared=item))
    for item in graph.output:
        if item.type.HasField("tensor_type"):
            item.type.tensor_type.ClearField("shape")
    if first_flaw(model):
        return None
    try:
        specimen = evaluate(model, needed_feeds, folder)
    except ReferenceRefusedError:
        return None
    for item in graph.output:
        data = specimen.values[item.name]
        item.CopyFrom(fixed_value_info(item.name, data, declared=item))
    return specimen
