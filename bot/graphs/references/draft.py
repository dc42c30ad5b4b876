"""A model of one node, in a form that is easy to change."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, ValueInfoProto, defs, numpy_helper

from bot.graphs.model.editing import copy_of, fixed_value_info, names_of, with_graph
from bot.graphs.model.graph import STANDARD_DOMAINS, main_opset, reads
from bot.graphs.references.specimen import Specimen
from bot.tensors.values import Array


@dataclass(kw_only=True)
class Draft:
    node: NodeProto
    values: dict[str, Any]  # of the node's inputs, by name
    constants: set[str]
    outputs: list[str]
    opset: int
    original: ModelProto

    @classmethod
    def of(cls, specimen: Specimen) -> "Draft":
        model = specimen.self_contained()
        (node,) = model.graph.node
        return cls.of_node(replace(specimen, model=model), node)

    @classmethod
    def of_node(cls, specimen: Specimen, node: NodeProto) -> "Draft":
        model = specimen.model
        return cls(
            node=copy_of(node),
            values={name: specimen.value(name) for name in reads(node)},
            constants=set(specimen.weights),
            outputs=names_of(model.graph.output),
            opset=main_opset(model),
            original=model,
        )

    @property
    def schema(self) -> defs.OpSchema | None:
        is_standard = self.node.domain in STANDARD_DOMAINS and defs.has(self.node.op_type, self.opset)
        return defs.get_schema(self.node.op_type, self.opset) if is_standard else None

    def tensors(self) -> dict[str, Array]:
        return {name: data for name, data in self.values.items() if isinstance(data, np.ndarray)}

    def feeds(self) -> dict[str, Any]:
        return {name: self.values[name] for name in reads(self.node) if name not in self.constants}

    def model(self) -> ModelProto:
        """Build the model, with no declared types for its outputs."""
        declared = {item.name: item for item in self.original.graph.input}
        graph = GraphProto(name="reproducer", node=[self.node])
        for name in reads(self.node):
            if name in self.constants:
                graph.initializer.append(numpy_helper.from_array(self.values[name], name))
            else:
                graph.input.append(fixed_value_info(name, self.values[name], declared.get(name)))
        graph.output.extend(ValueInfoProto(name=name) for name in self.outputs if name in self.node.output)
        model = with_graph(self.original, graph)
        for item in model.opset_import:
            if item.domain in STANDARD_DOMAINS:
                item.version = self.opset
        return model
