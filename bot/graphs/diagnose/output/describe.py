"""The node at fault as text for an issue: its attributes, and the types and shapes of its inputs and outputs."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, helper

from bot.graphs.diagnose.reduce.control_flow import hoist
from bot.graphs.references.specimen import Specimen

_LONGEST_ATTRIBUTE = 80
_MOST_ELEMENTS_SHOWN = 6
_INTEGER_OR_BOOL = "iub"  # NumPy's letters for these kinds of type


def describe_node(specimen: Specimen, node: NodeProto) -> str:
    attributes = ", ".join(map(_describe_attribute, node.attribute))
    lines = [f"{node.op_type}({attributes})"]
    for side, names in (("input", node.input), ("output", node.output)):
        for index, name in enumerate(names):
            if name:
                lines.append(f"  {side} {index}: {_describe_value(specimen, name)}")
    return "\n".join([lines[0], *_describe_subgraphs(specimen, node), *lines[1:]])


def _describe_subgraphs(specimen: Specimen, node: NodeProto) -> Iterator[str]:
    """Say what each branch or body gives, since that is most often why an If or a Loop fails."""
    for attribute in sorted(node.attribute, key=lambda attribute: attribute.name, reverse=True):
        if attribute.type == AttributeProto.GRAPH and (body := hoist(specimen, node, attribute.g)):
            outputs = (_describe_value(body, item.name).removeprefix("constant ") for item in attribute.g.output)
            yield f"  {attribute.name} gives: {', '.join(outputs)}"


def types_of_node(specimen: Specimen, node: NodeProto) -> tuple[str, ...]:
    """Name the types of the node's inputs and outputs, each once."""
    values = [data for name in (*node.input, *node.output) if (data := _value(specimen, name)) is not None]
    return tuple(sorted({data.dtype.name if isinstance(data, np.ndarray) else "sequence" for data in values}))


def _value(specimen: Specimen, name: str) -> Any:
    return specimen.value(name) if name in specimen.values or name in specimen.weights else None


def _describe_attribute(attribute: AttributeProto) -> str:
    if attribute.type in (AttributeProto.GRAPH, AttributeProto.TENSOR):
        return f"{attribute.name}=…"
    value = helper.get_attribute_value(attribute)
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
    elif isinstance(value, float):
        text = f"{value:g}"
    else:
        text = str(value)
    return f"{attribute.name}={text[:_LONGEST_ATTRIBUTE]}"


def _describe_value(specimen: Specimen, name: str) -> str:
    data = _value(specimen, name)
    if data is None:
        return "none"
    if not isinstance(data, np.ndarray):
        return f"a sequence of {len(data)}"
    text = f"{data.dtype.name}{list(data.shape)}"
    if name in specimen.constants:
        text = f"constant {text}"
    if data.size <= _MOST_ELEMENTS_SHOWN and data.dtype.kind in _INTEGER_OR_BOOL:
        text += f" = {data.tolist()}"
    elif data.size == 1 and data.dtype.kind == "f" and name in specimen.constants:
        text += f" = {data.item():g}"
    return text
