"""Going inside If, Loop and Scan."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from bot.graphs.diagnose.narrow import minimize
from bot.graphs.diagnose.specimen import Specimen, evaluate, frozen, reevaluate, rename, with_graph
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.inputs.graph import ancestors, attribute, captured, fed_inputs, reads, subgraphs
from bot.graphs.inputs.reference import RefusedError


def hoist(specimen: Specimen, node: NodeProto, body: GraphProto) -> Specimen | None:
    """A subgraph as a model of its own, fed what it gets on its first pass."""
    graph = GraphProto(name=body.name, node=body.node, initializer=body.initializer, output=body.output)
    arguments = _first_arguments(specimen, node)
    feeds = {item.name: data for item, data in zip(fed_inputs(body), arguments, strict=False)}
    for name in captured(body):
        if name in specimen.weights:
            graph.initializer.append(specimen.weights[name])
        elif name in specimen.constants:
            graph.initializer.append(numpy_helper.from_array(specimen.values[name], name))
        else:
            feeds[name] = specimen.values[name]
    graph.input.extend(frozen(name, data) for name, data in feeds.items())
    for item in graph.output:
        item.ClearField("type")
    try:
        inner = evaluate(with_graph(specimen.model, graph), feeds, specimen.folder)
    except RefusedError:
        return None
    for item in inner.model.graph.output:
        item.CopyFrom(frozen(item.name, inner.value(item.name)))
    return inner


def _first_arguments(specimen: Specimen, node: NodeProto) -> list[Any]:
    if node.op_type == "Loop":
        return [np.array(0, np.int64), np.array(True), *map(specimen.value, node.input[2:])]
    if node.op_type == "Scan":
        values, scanned = [specimen.value(name) for name in node.input if name], attribute(node, "num_scan_inputs")
        axes = attribute(node, "scan_input_axes", [0] * scanned)
        return [
            *values[:-scanned],
            *(np.asarray(data.take(0, axis)) for data, axis in zip(values[-scanned:], axes, strict=True)),
        ]
    return []


def bodies(specimen: Specimen) -> Iterator[Specimen]:
    for node in specimen.nodes:
        for body in subgraphs(node):
            if inner := hoist(specimen, node, body):
                yield inner


def hollow(specimen: Specimen, bench: TrialRunner) -> Specimen:
    """Where the failure needs the If or Loop itself: one output if one will do, and as little inside as will do."""
    for position, node in enumerate(specimen.nodes):
        if not subgraphs(node):
            continue
        for keep in _output_choices(node):
            if bench.fails(candidate := _with_outputs(specimen, position, keep)):
                assert candidate
                specimen = candidate
                break
        for which in range(len(subgraphs(node))):
            specimen = _empty_body(specimen, position, which, bench)
    return specimen


def _output_choices(node: NodeProto) -> list[list[int]]:
    count = len(node.output)
    if node.op_type not in ("If", "Loop") or count == 1:
        return []
    singles = [[index] for index in range(count)]
    carried = list(range(len(node.input) - 2)) if node.op_type == "Loop" else []
    return singles + [[*carried, index] for index in range(len(carried), count) if carried]


def _copy(specimen: Specimen, position: int) -> tuple[ModelProto, NodeProto]:
    model = ModelProto()
    model.CopyFrom(specimen.model)
    return model, model.graph.node[position]


def _keep(items: Any, positions: list[int]) -> None:
    for position in reversed(range(len(items))):
        if position not in positions:
            del items[position]


def _with_outputs(specimen: Specimen, position: int, keep: list[int]) -> Specimen | None:
    model, node = _copy(specimen, position)
    dropped = {name for index, name in enumerate(node.output) if index not in keep}
    if any(dropped.intersection(reads(other)) for other in model.graph.node):
        return None
    loop = node.op_type == "Loop"
    for body in subgraphs(node):
        _keep(body.output, [0, *(index + 1 for index in keep)] if loop else keep)
        if loop:  # a value that is no longer carried keeps its first value
            gone = {item.name: node.input[at] for at, item in enumerate(body.input) if at >= 2 and at - 2 not in keep}
            for inner in body.node:
                rename(inner, gone)
            for items in (body.input, node.input):
                _keep(items, [0, 1, *(index + 2 for index in keep)])
    _keep(node.output, keep)
    _keep(model.graph.output, [at for at, item in enumerate(model.graph.output) if item.name not in dropped])
    return _tidied(model, specimen.values, specimen)


def _empty_body(specimen: Specimen, position: int, which: int, bench: TrialRunner) -> Specimen:
    original = specimen.nodes[position]
    inner = hoist(specimen, original, subgraphs(original)[which])
    if inner is None:
        return specimen
    best = specimen

    def fails(kept: list[int]) -> bool:
        nonlocal best
        model, node = _copy(specimen, position)
        body, values = subgraphs(node)[which], dict(specimen.values)
        lost = {
            name for at, item in enumerate(body.node) if at not in kept for name in item.output if name in inner.values
        }
        names = {name: f"given_{position}_{which}_{index}" for index, name in enumerate(sorted(lost))}
        _keep(body.node, kept)
        for item in body.node:
            rename(item, names)
        body.node.extend(helper.make_node("Identity", [names[o.name]], [o.name]) for o in body.output if o.name in lost)
        needed = set(captured(body))
        for old, new in names.items():
            if new in needed and old in inner.constants:
                model.graph.initializer.append(numpy_helper.from_array(inner.values[old], new))
            elif new in needed:
                values[new] = inner.values[old]
                model.graph.input.append(frozen(new, values[new]))
        candidate = _tidied(model, values, specimen)
        if candidate is None or not bench.fails(candidate):
            return False
        best = candidate
        return True

    minimize(list(range(len(inner.nodes))), fails, least=0)
    return best


def _tidied(model: ModelProto, values: dict[str, Any], origin: Specimen) -> Specimen | None:
    """Without what no output needs any more, and run through the reference again."""
    graph = model.graph
    for body in [body for node in graph.node for body in subgraphs(node)]:
        _keep(body.node, ancestors(body.node, [item.name for item in body.output]))
        _drop_unread(body.initializer, body)
        del body.value_info[:]
    _drop_unread(graph.initializer, graph)
    _drop_unread(graph.input, graph)
    return reevaluate(model, values, origin.folder) if graph.output else None


def _drop_unread(items: Any, graph: GraphProto) -> None:
    read = {name for node in graph.node for name in reads(node)} | {item.name for item in graph.output}
    _keep(items, [position for position, item in enumerate(items) if item.name in read])
