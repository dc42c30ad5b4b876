"""Ways of breaking ONNX's specification that both references let pass."""

import re
from collections.abc import Iterator, Mapping

from onnx import AttributeProto, ModelProto, NodeProto, defs

from bot.graphs.inputs.graph import STANDARD_DOMAINS, all_initializers, attribute, main_opset, walk

# The attributes that take one of a few words. A schema has no list of them, and its text names each.
_CHOICES = {
    "approximate", "auto_pad", "case_change_action", "coordinate_transformation_mode", "direction",
    "keep_aspect_ratio_policy", "mode", "nearest_mode", "padding_mode", "pixel_format", "reduction", "round_mode",
}  # fmt: skip
# Where each convolution has its kernel and its bias.
_KERNEL_AND_BIAS = {"Conv": (1, 2), "ConvTranspose": (1, 2), "QLinearConv": (3, 8)}
_LONGEST_VALUE = 50


def first_flaw(model: ModelProto) -> str:
    """Empty if none is found."""
    opset = main_opset(model)
    shapes = {tensor.name: list(tensor.dims) for tensor in all_initializers(model.graph)}
    for node in walk(model.graph.node):
        if node.domain in STANDARD_DOMAINS and defs.has(node.op_type, opset):
            for flaw in (*_unknown_choices(node, opset), *_wrong_lengths(node, shapes)):
                return f"{node.op_type}: {flaw}"
    return ""


def _unknown_choices(node: NodeProto, opset: int) -> Iterator[str]:
    if opset > defs.onnx_opset_version():
        return
    for item in node.attribute:
        if item.name not in _CHOICES or item.type != AttributeProto.STRING:
            continue
        schema = defs.get_schema(node.op_type, opset)
        described = schema.attributes.get(item.name)
        value = item.s.decode(errors="replace")
        if described and value and value not in re.findall(r"\w+", f"{described.description} {schema.doc}"):
            yield f"{item.name}={value[:_LONGEST_VALUE]!r} is not in opset {opset} of the specification"


def _wrong_lengths(node: NodeProto, shapes: Mapping[str, list[int]]) -> Iterator[str]:
    positions = _KERNEL_AND_BIAS.get(node.op_type)
    if positions is None or len(node.input) <= positions[1]:
        return
    kernel, bias = (shapes.get(node.input[position]) for position in positions)
    if kernel is None or bias is None or len(kernel) < 2:
        return
    channels = kernel[1] * attribute(node, "group", 1) if node.op_type == "ConvTranspose" else kernel[0]
    if bias != [channels]:
        yield f"its bias has the shape {bias}, and it has {channels} output channels"
