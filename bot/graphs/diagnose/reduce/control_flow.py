"""Reducing a failure that involves an If, a Loop or a Scan."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from bot.graphs.diagnose.reduce.narrow import minimize
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.editing import copy_of, fixed_value_info, names_of, rename, with_graph
from bot.graphs.model.graph import all_reads, ancestors, attribute, captured, fed_inputs, subgraphs
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate, reevaluate

# In the inputs of a Loop and of its body, a count and a condition come before the carried values.
_LOOP_CONTROL_INPUTS = 2
# In the outputs of its body, only the condition does.
_LOOP_CONTROL_OUTPUTS = 1


def bodies(specimen: Specimen) -> Iterator[Specimen]:
    """Yield each subgraph that the reference can run as a model of its own."""
    for node in specimen.nodes:
        for body in subgraphs(node):
            hoisted = hoist(specimen, node, body)
            if hoisted is not None:
                yield hoisted


def hoist(specimen: Specimen, node: NodeProto, body: GraphProto) -> Specimen | None:
    """Make a subgraph a model of its own, fed what it gets on its first pass."""
    graph = GraphProto(name=body.name, node=body.node, initializer=body.initializer, output=body.output)
    arguments = _first_arguments(specimen, node)
    feeds = dict(zip(names_of(fed_inputs(body)), arguments, strict=False))
    for name in captured(body):
        if name in specimen.weights:
            graph.initializer.append(specimen.weights[name])
        elif name in specimen.constants:
            graph.initializer.append(numpy_helper.from_array(specimen.values[name], name))
        else:
            feeds[name] = specimen.values[name]
    for name, data in feeds.items():
        graph.input.append(fixed_value_info(name, data))
    for output in graph.output:
        output.ClearField("type")
    try:
        hoisted = evaluate(with_graph(specimen.model, graph), feeds, specimen.folder)
    except ReferenceRefusedError:
        return None
    for output in hoisted.model.graph.output:
        output.CopyFrom(fixed_value_info(output.name, hoisted.value(output.name)))
    return hoisted


def _first_arguments(specimen: Specimen, node: NodeProto) -> list[Any]:
    if node.op_type == "Loop":
        iteration = np.array(0, np.int64)
        condition = np.array(True)
        carried = map(specimen.value, node.input[_LOOP_CONTROL_INPUTS:])
        return [iteration, condition, *carried]
    if node.op_type == "Scan":
        values = [specimen.value(name) for name in node.input if name]
        scanned_count = attribute(node, "num_scan_inputs")
        axes = attribute(node, "scan_input_axes", [0] * scanned_count)
        arguments = values[:-scanned_count]
        for data, axis in zip(values[-scanned_count:], axes, strict=True):
            first_slice = data.take(0, axis)
            arguments.append(np.asarray(first_slice))
        return arguments
    return []


def simplify_control_flow(specimen: Specimen, trials: TrialRunner) -> Specimen:
    """Where the failure needs the If or Loop itself, leave it as few outputs and inner nodes as still fail."""
    for position, node in enumerate(specimen.nodes):
        specimen = _with_fewer_outputs(specimen, position, _output_choices(node), trials)
        for body_index in range(len(subgraphs(node))):
            specimen = _with_smaller_body(specimen, position, body_index, trials)
    return specimen


def _output_choices(node: NodeProto) -> list[list[int]]:
    """The outputs to try keeping: each alone, and then each scan output of a Loop with all the carried values."""
    count = len(node.output)
    if node.op_type not in ("If", "Loop") or not subgraphs(node) or count == 1:
        return []
    choices = [[index] for index in range(count)]
    carried_count = len(node.input) - _LOOP_CONTROL_INPUTS
    if node.op_type == "Loop" and carried_count > 0:
        for index in range(carried_count, count):
            choices.append([*range(carried_count), index])
    return choices


def _with_fewer_outputs(specimen: Specimen, position: int, choices: list[list[int]], trials: TrialRunner) -> Specimen:
    for kept in choices:
        candidate = _with_outputs(specimen, position, kept)
        if candidate is not None and trials.fails(candidate):
            return candidate
    return specimen


def _with_outputs(specimen: Specimen, position: int, kept: list[int]) -> Specimen | None:
    """Keep only these outputs of the node at `position`. Returns None if another node reads one of the rest."""
    model = copy_of(specimen.model)
    graph = model.graph
    node = graph.node[position]
    dropped = {name for index, name in enumerate(node.output) if index not in kept}
    if dropped.intersection(all_reads(graph.node)):
        return None
    for body in subgraphs(node):
        if node.op_type == "Loop":
            _keep_loop_values(node, body, kept)
        else:
            _keep_only(body.output, kept)
    _keep_only(node.output, kept)
    remaining = [index for index, output in enumerate(graph.output) if output.name not in dropped]
    _keep_only(graph.output, remaining)
    return _pruned(model, specimen.values, specimen)


def _keep_loop_values(loop: NodeProto, body: GraphProto, kept: list[int]) -> None:
    """Make the body produce only the Loop's `kept` outputs. A value that is no longer carried keeps its first value."""
    kept_inputs = _after_controls(kept, _LOOP_CONTROL_INPUTS)
    _keep_only(body.output, _after_controls(kept, _LOOP_CONTROL_OUTPUTS))
    first_values = {}
    for index, item in enumerate(body.input):
        if index not in kept_inputs:
            first_values[item.name] = loop.input[index]
    for node in body.node:
        rename(node, first_values)
    _keep_only(body.input, kept_inputs)
    _keep_only(loop.input, kept_inputs)


def _after_controls(kept: list[int], control_count: int) -> list[int]:
    """The positions to keep in a list that starts with this many control values, which always stay."""
    shifted = [index + control_count for index in kept]
    return [*range(control_count), *shifted]


def _with_smaller_body(specimen: Specimen, position: int, body_index: int, trials: TrialRunner) -> Specimen:
    node = specimen.nodes[position]
    hoisted = hoist(specimen, node, subgraphs(node)[body_index])
    if hoisted is None:
        return specimen
    smallest = specimen

    def fails(kept: list[int]) -> bool:
        nonlocal smallest
        candidate = with_body_nodes(specimen, position, body_index, kept, hoisted)
        if candidate is None or not trials.fails(candidate):
            return False
        smallest = candidate
        return True

    every_node = list(range(len(hoisted.nodes)))
    minimize(every_node, fails, least=0)
    return smallest


def with_body_nodes(
    specimen: Specimen, position: int, body_index: int, kept: list[int], hoisted: Specimen
) -> Specimen | None:
    """Keep only these nodes of one body. What the rest produced on the first pass is given from outside."""
    model = copy_of(specimen.model)
    body = subgraphs(model.graph.node[position])[body_index]
    lost: set[str] = set()
    for index, node in enumerate(body.node):
        if index not in kept:
            lost.update(name for name in node.output if name in hoisted.values)
    given_names = {name: f"given_{position}_{body_index}_{index}" for index, name in enumerate(sorted(lost))}

    _keep_only(body.node, kept)
    for node in body.node:
        rename(node, given_names)
    for name in names_of(body.output):
        if name in lost:
            body.node.append(helper.make_node("Identity", [given_names[name]], [name]))

    needed = set(captured(body))
    values = dict(specimen.values)
    for old, new in given_names.items():
        if new not in needed:
            continue
        data = hoisted.values[old]
        if old in hoisted.constants:
            model.graph.initializer.append(numpy_helper.from_array(data, new))
        else:
            values[new] = data
            model.graph.input.append(fixed_value_info(new, data))
    return _pruned(model, values, specimen)


def _pruned(model: ModelProto, values: dict[str, Any], origin: Specimen) -> Specimen | None:
    """Remove what no output needs any more, and run the model through the reference again."""
    graph = model.graph
    for node in graph.node:
        for body in subgraphs(node):
            _keep_only(body.node, ancestors(body.node, names_of(body.output)))
            _drop_unread(body.initializer, body)
            del body.value_info[:]
    _drop_unread(graph.initializer, graph)
    _drop_unread(graph.input, graph)
    if not graph.output:
        return None
    return reevaluate(model, values, origin.folder)


def _drop_unread(items: Any, graph: GraphProto) -> None:
    read = {*names_of(graph.output), *all_reads(graph.node)}
    positions = [position for position, item in enumerate(items) if item.name in read]
    _keep_only(items, positions)


def _keep_only(items: Any, positions: list[int]) -> None:
    """Delete all other entries from a repeated field of a message."""
    for position in reversed(range(len(items))):
        if position not in positions:
            del items[position]
