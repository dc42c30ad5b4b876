"""Finding violations of ONNX's specification that one or both references accept."""

import math
import re
from collections.abc import Iterator, Mapping

from onnx import AttributeProto, GraphProto, ModelProto, NodeProto, defs

from bot.graphs.model.graph import (
    STANDARD_DOMAINS,
    all_initializers,
    attribute,
    input_name,
    main_opset,
    tensor_type,
    walk,
)

Shape = list[int | None]  # None for a size that is not fixed
Shapes = Mapping[str, Shape]

# The attributes that take one of a few words. A schema has no list of them, and its text names each.
_CHOICES = {
    "approximate", "auto_pad", "case_change_action", "coordinate_transformation_mode", "direction",
    "keep_aspect_ratio_policy", "mode", "nearest_mode", "padding_mode", "pixel_format", "reduction", "round_mode",
}  # fmt: skip
FLAGS = {
    "align_corners", "allowzero", "antialias", "ceil_mode", "center_point_box", "count_include_pad", "exclude_outside",
    "exclusive", "fmod", "keepdims", "largest", "layout", "noop_with_empty_axes", "reverse", "select_last_index",
    "sorted", "storage_order",
}  # fmt: skip
# Where each convolution has its kernel and its bias.
_KERNEL_AND_BIAS = {"Conv": (1, 2), "ConvTranspose": (1, 2), "QLinearConv": (3, 8)}
_BY_CHANNEL = {"BatchNormalization", "InstanceNormalization"}
_QUANTIZING = {"QuantizeLinear", "DequantizeLinear"}
_BROADCAST_TO_FIRST = {"LayerNormalization", "RMSNormalization", "PRelu"}
_LOSSES = {"SoftmaxCrossEntropyLoss", "NegativeLogLikelihoodLoss"}
_CLASS_WEIGHTS = 2
_AXES_OF_IMAGES = (0, 2, 3)
_FIRST_OPSET_THAT_BROADCASTS = 7
_LONGEST_VALUE = 50


def first_flaw(model: ModelProto) -> str:
    """Describe the model's first violation of the specification. Returns an empty string if none is found."""
    opset = main_opset(model)
    shapes = _known_shapes(model.graph)
    for node in walk(model.graph.node):
        if node.domain in STANDARD_DOMAINS and defs.has(node.op_type, opset):
            for flaw in (*wrong_attributes(node, opset), *_wrong_bias(node, shapes), *_misfits(node, shapes, opset)):
                return f"{node.op_type}: {flaw}"
    return ""


def _known_shapes(graph: GraphProto) -> Shapes:
    """The shapes of the inputs and the weights. Those that an exporter declared for other tensors may be stale."""
    shapes: dict[str, Shape] = {}
    for item in graph.input:
        if tensor_type(item).HasField("shape"):
            shapes[item.name] = [dim.dim_value if dim.dim_value > 0 else None for dim in tensor_type(item).shape.dim]
    return shapes | {tensor.name: list(tensor.dims) for tensor in all_initializers(graph)}


def wrong_attributes(node: NodeProto, opset: int) -> Iterator[str]:
    """Describe each of the node's attributes that has a value which this opset does not allow."""
    if opset > defs.onnx_opset_version():
        return
    for item in node.attribute:
        if item.name in FLAGS and item.type == AttributeProto.INT and item.i not in (0, 1):
            yield f"{item.name}={item.i} is neither 0 nor 1"
        if item.name in _CHOICES and item.type == AttributeProto.STRING:
            value = item.s.decode(errors="replace")
            if value and not _is_listed(value, item.name, defs.get_schema(node.op_type, opset)):
                yield f"{item.name}={value[:_LONGEST_VALUE]!r} is not in opset {opset} of the specification"
    if node.op_type == "Celu" and attribute(node, "alpha") == 0:
        yield "it divides by alpha, which is 0"
    # Some exporters write zeros for the pads that they do not use.
    if attribute(node, "auto_pad", b"") not in (b"", b"NOTSET") and any(attribute(node, "pads", ())):
        yield "pads cannot be used together with auto_pad"


def _is_listed(value: str, name: str, schema: defs.OpSchema) -> bool:
    described = schema.attributes.get(name)
    if described is None:
        return True
    if name == "nearest_mode":  # its text also explains each in plain words
        return value in re.findall(r"round_prefer_\w+|floor|ceil", described.description)
    return value in re.findall(r"\w+", f"{described.description} {schema.doc}")


def _wrong_bias(node: NodeProto, shapes: Shapes) -> Iterator[str]:
    positions = _KERNEL_AND_BIAS.get(node.op_type)
    if positions is None:
        return
    kernel, bias = (shapes.get(input_name(node, position)) for position in positions)
    if kernel is None or bias is None or len(kernel) < 2 or None in (*kernel, *bias):
        return
    channels = kernel[1] * attribute(node, "group", 1) if node.op_type == "ConvTranspose" else kernel[0]
    if bias != [channels]:
        yield f"its bias has the shape {bias}, and it has {channels} output channels"


def _misfits(node: NodeProto, shapes: Shapes, opset: int) -> Iterator[str]:
    """Describe the scales, biases and zero points whose length does not fit the data."""
    data = shapes.get(input_name(node, 0))
    if not data or opset < _FIRST_OPSET_THAT_BROADCASTS:
        return
    for position, name in enumerate(node.input[1:], start=1):
        shape = shapes.get(name)
        if shape and None not in shape and not _fits(node, position, data, shape):
            yield f"input {position} has the shape {shape}, which does not fit {data}"
    if node.op_type == "MeanVarianceNormalization" and max(attribute(node, "axes") or _AXES_OF_IMAGES) >= len(data):
        yield f"its axes do not fit the shape {data}"


def _fits(node: NodeProto, position: int, data: Shape, shape: Shape) -> bool:
    if node.op_type == "GroupNormalization" and len(data) > 1:  # opsets differ on which of the two it is
        return data[1] is None or shape in ([data[1]], [attribute(node, "num_groups")])
    if node.op_type in _LOSSES and position == _CLASS_WEIGHTS and len(data) > 1:
        return data[1] is None or shape == [data[1]]
    if node.op_type in _BROADCAST_TO_FIRST:
        pairs = zip(reversed(shape), reversed(data), strict=False)
        return len(shape) <= len(data) and all(theirs is None or own in (1, theirs) for own, theirs in pairs)
    if node.op_type in _BY_CHANNEL and len(data) > 1 and attribute(node, "spatial", 1):
        return len(shape) == 1 and data[1] in (None, shape[0])
    if node.op_type in _QUANTIZING and shape != [1]:
        return _quantizer_fits(node, data, shape)
    return True


def _quantizer_fits(node: NodeProto, data: Shape, shape: Shape) -> bool:
    """Whether a scale or a zero point has one value for each position along the axis, or for each block."""
    axis = attribute(node, "axis", 1)
    block = attribute(node, "block_size")
    if not block and len(shape) != 1:
        return True
    if not -len(data) <= axis < len(data):
        return False
    length = data[axis]
    if length is None:
        return True
    return len(shape) == len(data) and shape[axis] == math.ceil(length / block) if block else shape == [length]
