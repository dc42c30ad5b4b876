"""Splitting a model into parts that together hold every node but those of its known defects."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from onnx import GraphProto, NodeProto

from bot.core.jobs.prepared import Place
from bot.core.records.base import digest
from bot.graphs.diagnose.cause.places import may_hold, positions_at
from bot.graphs.diagnose.reduce.control_flow import hoist, with_body_nodes
from bot.graphs.model.editing import names_of, outputs_of
from bot.graphs.model.graph import RANDOM, all_reads, attribute, operator_name, reads, subgraphs
from bot.graphs.references.specimen import Specimen
from bot.graphs.rest.work import stretches

_MOST_OPERATORS_NAMED = 8


@dataclass(kw_only=True)
class Splitter:
    """Splits the model for one data set. A branch that the data does not take is entered only if it is `forced`."""

    places: Sequence[Place]
    most_work: float
    forced: Collection[str] = ()
    entered: list[str] = field(default_factory=list)
    passed_by: list[str] = field(default_factory=list)
    untested: list[str] = field(default_factory=list)

    def parts(self, specimen: Specimen) -> Iterator[Specimen]:
        """Yield the graph without the faulty nodes, its random nodes, and the parts of the subgraphs left out."""
        faulty = positions_at(specimen, self.places)
        holders = self._holders(specimen, faulty)
        # Their outputs are given too, or nothing that follows from them could be compared.
        random = {position for position, node in enumerate(specimen.nodes) if node.op_type in RANDOM} - faulty
        stranded = _stranded(specimen, faulty | holders | random)
        if stranded:
            self.untested.append(f"{_operators(specimen, stranded)}: a sequence cannot be given in a node's place.")
        removed = faulty | holders | random | stranded
        kept = [position for position in range(len(specimen.nodes)) if position not in removed]
        for stretch in stretches(specimen, kept, self.most_work):
            if any(specimen.nodes[position].op_type != "Constant" for position in stretch):
                yield specimen.cut(stretch, also_outputs=_read_outside(specimen, stretch))
        if random:
            yield specimen.side_by_side(sorted(random))
        for position in sorted(removed):
            if position in holders:
                yield from self._without_inner_faults(specimen, position)
            yield from self._parts_of_bodies(specimen, specimen.nodes[position])

    def _holders(self, specimen: Specimen, faulty: set[int]) -> set[int]:
        """The positions of the other nodes that have a faulty node in a subgraph, or may have."""
        return {
            position
            for position, node in enumerate(specimen.nodes)
            if position not in faulty and any(self._holds_fault(specimen, node, body) for body in subgraphs(node))
        }

    def _holds_fault(self, specimen: Specimen, node: NodeProto, body: GraphProto) -> bool:
        if not may_hold(body.node, self.places):
            return False
        hoisted = hoist(specimen, node, body)
        return hoisted is None or bool(self._faulty_or_holding(hoisted))

    def _faulty_or_holding(self, specimen: Specimen) -> set[int]:
        faulty = positions_at(specimen, self.places)
        return faulty | self._holders(specimen, faulty)

    def _without_inner_faults(self, specimen: Specimen, position: int) -> Iterator[Specimen]:
        """Yield an If, a Loop or a Scan by itself, with the faulty nodes of its subgraphs replaced by their values."""
        node = specimen.nodes[position]
        alone: Specimen | None = specimen.cut([position]) if _has_only_tensors(specimen, node) else None
        for index, body in enumerate(subgraphs(node)):
            if alone is not None and may_hold(body.node, self.places):
                alone = self._without_faults_of_body(alone, index, hoist(specimen, node, body))
        if alone is None:
            self.untested.append(f"{operator_name(node)}: the reference cannot run it without its faulty nodes.")
        else:
            yield alone

    def _without_faults_of_body(self, alone: Specimen, index: int, hoisted: Specimen | None) -> Specimen | None:
        if hoisted is None:
            return None
        removed = self._faulty_or_holding(hoisted)
        if _stranded(hoisted, removed):
            return None
        kept = [position for position in range(len(hoisted.nodes)) if position not in removed]
        return with_body_nodes(alone, 0, index, kept, hoisted)

    def _parts_of_bodies(self, specimen: Specimen, node: NodeProto) -> Iterator[Specimen]:
        for body in subgraphs(node):
            branch = digest(outputs_of([node]), outputs_of(body.node), names_of(body.output))
            if not _is_taken(specimen, node, body) and branch not in self.forced:
                if node.input[0] not in specimen.constants:  # else a compiler never sees this branch
                    self.passed_by.append(branch)
                continue
            self.entered.append(branch)
            hoisted = hoist(specimen, node, body)
            if hoisted is None:
                self.untested.append(f"{operator_name(node)}: the reference cannot run a subgraph with these inputs.")
            else:
                yield from self.parts(hoisted)


def _read_outside(specimen: Specimen, positions: Collection[int]) -> Collection[str]:
    inside = set(positions)
    return all_reads(node for position, node in enumerate(specimen.nodes) if position not in inside)


def _is_taken(specimen: Specimen, node: NodeProto, body: GraphProto) -> bool:
    if node.op_type != "If":
        return True
    taken = attribute(node, "then_branch" if np.all(specimen.value(node.input[0])) else "else_branch")
    return bool(body == taken)


def _is_tensor(specimen: Specimen, name: str) -> bool:
    return name in specimen.weights or isinstance(specimen.values.get(name), np.ndarray)


def _has_only_tensors(specimen: Specimen, node: NodeProto) -> bool:
    return all(_is_tensor(specimen, name) for name in (*reads(node), *outputs_of([node])))


def _stranded(specimen: Specimen, removed: set[int]) -> set[int]:
    """Find the further nodes that must go, so that no sequence becomes an input or an output of a part."""
    graph = specimen.model.graph
    others = {
        position: {name for name in (*reads(node), *outputs_of([node])) if not _is_tensor(specimen, name)}
        for position, node in enumerate(specimen.nodes)
    }
    loose = {*names_of(graph.input), *names_of(graph.output)}
    gone = set(removed)
    while True:
        loose.update(*(others[position] for position in gone))
        further = {position for position, names in others.items() if not loose.isdisjoint(names)} - gone
        if not further:
            return gone - removed
        gone |= further


def _operators(specimen: Specimen, positions: Collection[int]) -> str:
    names = sorted({operator_name(specimen.nodes[position]) for position in positions})
    return ", ".join(names[:_MOST_OPERATORS_NAMED])
