"""The rewrites that say the same with other operators, other types or another opset."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial

import onnx
from onnx import ModelProto, NodeProto, TensorProto, defs, helper, inliner, shape_inference, version_converter

from bot.graphs.model.editing import copy_of
from bot.graphs.model.graph import STANDARD_DOMAINS, all_graphs, all_nodes, main_opset, operator_name
from bot.graphs.rewrites.change import Change, Original
from bot.graphs.rewrites.definitions import DEFINITIONS

_OLDEST_OPSET = 7  # that ONNX Runtime runs
_LOOP_LIMIT = "10 values from each {}, which is now a Loop, unless the parser's max_loop_iterations is raised"
_SHAPE_OPERATORS = {"Shape", "Size", "Constant", "Cast"}


def inline_functions(original: Original) -> Change | None:
    if not original.model.functions:
        return None
    return Change(inliner.inline_local_functions(original.model), "inline the model's own functions with onnx.inliner")


def expand(original: Original) -> Change | None:
    """Write out the operator by its definition: ONNX's own function, or else ours."""
    model = original.model
    for operator in sorted(original.operators):
        if definition := DEFINITIONS.get(operator):
            _replace_nodes(model, operator, definition.nodes)
            return Change(model, f"write each {operator} as {definition.words}", definition.limit)
        if _schema(operator, model):
            expanded = inliner.inline_selected_functions(_typed(model), [("", operator)], inline_schema_functions=True)
            if all(node.op_type != operator for node in all_nodes(expanded)):
                limit = _LOOP_LIMIT.format(operator) if _count_loops(expanded) > _count_loops(model) else ""
                return Change(expanded, f"expand each {operator} by ONNX's definition, with onnx.inliner", limit)
    return None


def _count_loops(model: ModelProto) -> int:
    return sum(node.op_type == "Loop" for node in all_nodes(model))


def change_opset(original: Original, *, step: int) -> Change | None:
    """Convert the model to the nearest opset, upward or downward, in which the operator has another version."""
    model = original.model
    present = main_opset(model)
    schemas = [schema for operator in sorted(original.operators) if (schema := _schema(operator, model))]
    end = defs.onnx_opset_version() + 1 if step > 0 else _OLDEST_OPSET - 1
    for opset in range(present + step, end, step):
        others = [(schema, defs.get_schema(schema.name, opset)) for schema in schemas if defs.has(schema.name, opset)]
        if any(schema.since_version != other.since_version for schema, other in others):
            converted = version_converter.convert_version(model, opset)
            return Change(converted, f"convert the model to opset {opset} with onnx.version_converter")
    return None


def change_type(target: int, original: Original) -> Change | None:
    """Cast the operator's inputs to the target type, and its outputs back."""
    model = _typed(original.model)
    types = {
        item.name: item.type.tensor_type.elem_type
        for graph in all_graphs(model.graph)
        for item in (*graph.input, *graph.value_info, *graph.output)
    }
    name = helper.tensor_dtype_to_np_dtype(target).name
    for operator in sorted(original.operators - _SHAPE_OPERATORS):
        schema = _schema(operator, model)
        if schema and _replace_nodes(model, operator, partial(_between_casts, schema, types, target)):
            return Change(model, f"compute each {operator} in {name}, between Casts", f"values that fit in {name}")
    return None


def _between_casts(schema: defs.OpSchema, types: Mapping[str, int], target: int, node: NodeProto) -> list[NodeProto]:
    """The node with its first input, and all else of that type, in the target type. It stays if it cannot be."""
    own = types.get(node.input[0], TensorProto.UNDEFINED) if node.input else TensorProto.UNDEFINED
    takes_target = bool(own) and f"tensor({TensorProto.DataType.Name(target).lower()})" in schema.inputs[0].types
    loses_fractions = bool(own) and target == TensorProto.INT32 and "INT" not in TensorProto.DataType.Name(own)
    if own == target or not takes_target or loses_fractions:
        return [node]
    variable = schema.inputs[0].type_str
    changed = copy_of(node)
    before = []
    after = []
    for position in _of_variable(variable, list(node.input), schema.inputs):
        changed.input[position] = f"{node.output[0]}/cast_{position}"
        before.append(helper.make_node("Cast", [node.input[position]], [changed.input[position]], to=target))
    for position in _of_variable(variable, list(node.output), schema.outputs):
        changed.output[position] = f"{node.output[position]}/uncast"
        after.append(helper.make_node("Cast", [changed.output[position]], [node.output[position]], to=own))
    return [*before, changed, *after]


def _of_variable(variable: str, names: list[str], formals: Sequence[defs.OpSchema.FormalParameter]) -> Iterator[int]:
    """Yield the positions of the names whose type is this variable. The last formal may stand for any number."""
    for position, name in enumerate(names):
        if name and formals[min(position, len(formals) - 1)].type_str == variable:
            yield position


def _replace_nodes(model: ModelProto, operator: str, replacement: Callable[[NodeProto], list[NodeProto]]) -> bool:
    """Replace each node of the operator, in subgraphs too. Returns whether any changed."""
    has_changed = False
    for graph in all_graphs(model.graph):
        for position in reversed(range(len(graph.node))):
            node = graph.node[position]
            nodes = replacement(node) if operator_name(node) == operator else [node]
            if len(nodes) == 1 and nodes[0] is node:
                continue
            has_changed = True
            del graph.node[position]
            for new in reversed(nodes):
                graph.node.insert(position, new)
    return has_changed


def _schema(operator: str, model: ModelProto) -> defs.OpSchema | None:
    is_standard = any(node.op_type == operator and node.domain in STANDARD_DOMAINS for node in all_nodes(model))
    opset = main_opset(model)
    return defs.get_schema(operator, opset) if is_standard and defs.has(operator, opset) else None


def _typed(model: ModelProto) -> ModelProto:
    """Copy the model with a declared type for every tensor. The inliner looks at no weight's own."""
    typed: onnx.ModelProto = shape_inference.infer_shapes(model)
    for graph in all_graphs(typed.graph):
        declared = {item.name for item in (*graph.input, *graph.value_info)}
        weights = [tensor for tensor in graph.initializer if tensor.name not in declared]
        graph.value_info.extend(helper.make_tensor_value_info(item.name, item.data_type, item.dims) for item in weights)
    return typed
