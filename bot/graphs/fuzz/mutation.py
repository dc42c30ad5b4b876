"""Mutating a small model, by building it again node by node with one or two of them changed."""

import re
from collections.abc import Callable, Sequence

import numpy as np
from onnx import NodeProto

from bot.graphs.fuzz.building.builder import JUMPS, SMALL, Form, Generated, GraphBuilder
from bot.graphs.fuzz.building.dice import Dice, require
from bot.graphs.fuzz.building.schemas import NEWEST_OPSET, OLDEST_OPSET
from bot.graphs.fuzz.building.values import Value
from bot.graphs.fuzz.models import GRAPH_TYPES, next_step
from bot.graphs.fuzz.operators.catalog import add_operator
from bot.graphs.fuzz.steps import arithmetic, views
from bot.graphs.model.editing import copy_of, names_of, outputs_of, rename
from bot.graphs.model.graph import all_graphs, all_reads, ancestors, is_float, main_opset, reads, subgraphs, walk
from bot.graphs.references.specimen import Specimen
from bot.tensors.values import Array

_MOST_NODES = 14
_LARGEST_ORDINARY = 100
_SIZED_BY_DATA = {"NonMaxSuppression", "NonZero", "Unique"}
_SIBLINGS = (
    ("Add", "Mul", "Sub"),
    tuple(dict.fromkeys(arithmetic.REDUCTIONS.split())),
    ("Relu", "Neg", "Sigmoid", "Abs"),
)

Operands = list[Value | None]


def mutate(parent: Specimen, seed: int) -> Generated:
    """Make one mutant of a model whose every value is known. Raises UnfitError if the drawn changes do not fit."""
    return _Mutation(parent, seed).run()


class _Mutation:
    def __init__(self, parent: Specimen, seed: int) -> None:
        opset = main_opset(parent.model)
        require(OLDEST_OPSET <= opset <= NEWEST_OPSET and not parent.model.functions)
        require(all(isinstance(data, np.ndarray) for data in parent.values.values()))
        require(_SIZED_BY_DATA.isdisjoint(node.op_type for node in parent.nodes))
        most_elements = max(SMALL, *(2 * data.size for data in parent.values.values()))
        self._parent = parent
        self._dice = Dice(seed)
        self._graph = GraphBuilder(
            seed, self._dice, opset, most_elements=most_elements, first_number=_free_number(parent)
        )
        self._in_fp16 = self._dice.chance(0.08)
        self._values: dict[str, Value] = {}  # by the parent's name
        self._changed: set[str] = set()  # the parent's names of the values that follow from a change
        # These keep their readers, since a compiler may drop the rounding of a pair that feeds no product.
        self._dequantized = {node.output[0] for node in parent.nodes if node.op_type == "DequantizeLinear"}

    def run(self) -> Generated:
        parent, graph, dice = self._parent, self._graph, self._dice
        for name, data in parent.data.inputs.items():
            self._values[name] = graph.input_from(self._retyped(self._ordinary(data)))
        for name in parent.weights:
            self._values[name] = graph.constant(self._retyped(parent.value(name)))
        computing = [node for node in parent.nodes if node.op_type != "Constant"]
        chosen = [dice.pick(*computing).output[0] for _ in range(dice.pick(1, 1, 2))]
        edits = (self._insert, self._insert, self._append, self._append, self._redraw, self._swap, self._bypass)
        for node in parent.nodes:
            require(all(node.output))
            if node.op_type == "Constant":
                self._values[node.output[0]] = graph.constant(self._retyped(parent.value(node.output[0])))
            else:
                self._add(node, dice.choice(edits) if node.output[0] in chosen else None)
        outputs = [self._values[name] for name in names_of(parent.model.graph.output) if self._is_related(name, chosen)]
        graph.outputs += outputs
        require(set(graph.outputs) <= set(graph.results))
        mutant = graph.finish()
        require(mutant.inputs and len(mutant.model.graph.node) <= max(_MOST_NODES, len(computing)))
        return mutant

    def _ordinary(self, data: Array) -> Array:
        """Replace special values. The steps that are added do not know what becomes of them."""
        if is_float(data.dtype) and not np.all(np.abs(data) < _LARGEST_ORDINARY):
            return self._graph.noise.ordinary(data.shape, data.dtype.name)
        return data

    def _retyped(self, data: Array) -> Array:
        if not self._in_fp16 or data.dtype != np.float32:
            return data
        require(np.all(np.abs(data) < _LARGEST_ORDINARY))
        return data.astype(np.float16)

    def _is_related(self, output: str, changed: Sequence[str]) -> bool:
        """Whether an output shares an input with a changed node. The other parts of a model would only cost time."""
        return not self._inputs_of([output]).isdisjoint(self._inputs_of(changed))

    def _inputs_of(self, names: Sequence[str]) -> set[str]:
        nodes = self._parent.nodes
        read = all_reads(nodes[position] for position in ancestors(nodes, names))
        return {*names, *read} & self._parent.data.inputs.keys()

    def _add(self, node: NodeProto, edit: Callable[[NodeProto, Operands], list[Value]] | None) -> None:
        operands = [self._values[name] if name else None for name in node.input]
        if edit or self._changed.intersection(reads(node)):
            self._changed.update(node.output)
        results = (edit or self._copy)(node, operands)
        require(len(results) == len(node.output))
        self._values.update(zip(node.output, results, strict=True))

    def _copy(self, node: NodeProto, operands: Operands, *, must_infer: bool = False) -> list[Value]:
        """Add the node as it is. Its results keep their forms as long as all that it reads does."""
        graph = self._graph
        forms = [self._form(name) for name in node.output]
        read = {name: self._values[name] for name in reads(node)}
        read |= {name: value for name, value in zip(node.input, operands, strict=True) if value}
        if node.output[0] in self._changed:
            jumps = node.op_type in JUMPS or (node.op_type == "Cast" and "float" not in forms[0].dtype)
            require(not jumps or all(value.is_exact for value in read.values()))
            require(node.op_type not in ("Div", "Mod") or "float" in forms[0].dtype)  # the divisor may now be 0
        copied = copy_of(node)
        rename(copied, {name: value.name for name, value in read.items()})
        copied.ClearField("name")
        if must_infer or any(Form(value.shape, value.dtype) != self._form(name) for name, value in read.items()):
            require(not node.domain and not subgraphs(node))
            forms = graph.infer(copied, read.values(), len(forms))
        return graph.add(copied, read.values(), forms)

    def _form(self, name: str) -> Form:
        data = self._parent.value(name)
        return Form(data.shape, data.dtype.name)

    def _data_position(self, node: NodeProto, operands: Operands) -> int:
        """Choose an operand that holds data, and not indices or settings."""
        wanted = self._values[reads(node)[0]].dtype if node.op_type != "Where" else None
        is_data = (
            value and (value.is_float or (value.dtype == wanted and not place)) for place, value in enumerate(operands)
        )
        return self._dice.pick(*(place for place, fits in enumerate(is_data) if fits))

    def _step(self, x: Value) -> Value:
        return next_step(self._graph, x) if x.dtype in GRAPH_TYPES and x.size else views.view(self._graph, x)

    def _insert(self, node: NodeProto, operands: Operands) -> list[Value]:
        position = self._data_position(node, operands)
        x = operands[position]
        assert x
        require(node.input[position] not in self._dequantized)
        operands[position] = views.view_like(self._graph, x) if self._dice.chance(0.25) else self._step(x)
        return self._copy(node, operands)

    def _append(self, node: NodeProto, operands: Operands) -> list[Value]:
        """Give the node's result a further reader, or make it an output too."""
        require(node.output[0] not in self._dequantized)
        results = self._copy(node, operands)
        self._graph.outputs.append(self._step(results[0]) if self._dice.chance(0.85) else results[0])
        if not any(node.output[0] in reads(other) for other in self._parent.nodes):
            results[0] = self._graph.outputs[-1]
        return results

    def _redraw(self, node: NodeProto, operands: Operands) -> list[Value]:
        """Draw the node's attributes and further inputs anew."""
        x = operands[self._data_position(node, operands)]
        assert x
        require(node.op_type not in ("Div", "Mod", "Pow", "QuantizeLinear", "DequantizeLinear") and x.size)
        return [add_operator(self._graph, x, f"{node.domain}.{node.op_type}".lstrip("."))]

    def _swap(self, node: NodeProto, operands: Operands) -> list[Value]:
        siblings = self._dice.pick(*(group for group in _SIBLINGS if node.op_type in group))
        require(operands[0] and operands[0].is_float)
        swapped = copy_of(node)
        swapped.op_type = self._dice.pick(*(name for name in siblings if name != node.op_type))
        return self._copy(swapped, operands, must_infer=True)

    def _bypass(self, node: NodeProto, operands: Operands) -> list[Value]:
        require("Linear" not in node.op_type and self._dequantized.isdisjoint(node.input))
        x = operands[self._data_position(node, operands)]
        assert x
        return [x]


def _free_number(parent: Specimen) -> int:
    """A number above any in the names inside the parent's subgraphs, which are kept."""
    graphs = all_graphs(parent.model.graph)[1:]
    names = [name for graph in graphs for name in names_of([*graph.input, *graph.initializer])]
    names += outputs_of(walk(node for graph in graphs for node in graph.node))
    return 1 + max((int(number) for name in names for number in re.findall(r"\d{1,9}", name)), default=-1)
