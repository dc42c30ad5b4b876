"""The features that set a node apart from its operator's simplest use, and how to remove each.

A feature's name becomes part of a fingerprint. So it holds no size, axis or other value that differs between models.
"""

from collections.abc import Callable, Iterator, MutableSequence, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from onnx import AttributeProto, TensorProto, defs, helper

from bot.graphs.model.graph import attribute, is_float
from bot.graphs.references.draft import Draft
from bot.tensors.values import Array

Formal = defs.OpSchema.FormalParameter


class Feature(NamedTuple):
    name: str
    remove: Callable[[Draft], None]
    is_type: bool = False


# Many defects need some of these to show at all, depending on the shapes. So they count only if no other feature does.
GEOMETRY = {"strides", "pads", "axis", "axes"}
_NUMERIC_ATTRIBUTES = {
    "axis",
    "batch_axis",
    "batch_dims",
    "block_size",
    "group",
    "p",
    "start",
    "time_axis",
}  # not flags, even at 0
_TYPE_ATTRIBUTES = {"to", "dtype", "output_dtype"}
_AXES = {"axis", "axes"}
_LARGE = 30
_SPECIAL_VALUES: dict[str, Callable[[Array], Array]] = {
    "infinity": np.isinf,
    "NaN": np.isnan,
    "large values": lambda data: np.isfinite(data) & (np.abs(data) > _LARGE),
    "zeros": lambda data: data == 0,
}
_INT8_MAX = 127
_UINT8_MIDDLE = 128
_LONGEST_WORD = 30


def features_of(draft: Draft, result: Any) -> Iterator[Feature]:
    """Yield the node's features, in the order in which to remove them. `result` is its first output."""
    yield from _optional_outputs(draft)
    yield from _special_values(draft)  # before the types, as another type may have another defect with these values
    yield from _far_from_zero_points(draft)
    yield from _negative_pads(draft)
    yield from _optional_inputs(draft)
    yield from _attributes(draft)
    yield from _input_types(draft)
    yield from _negative_numbers(draft, result)
    yield from _run_time_inputs(draft)
    yield from _old_opset(draft)


def _formal(formals: Sequence[Formal], position: int) -> Formal:
    return formals[min(position, len(formals) - 1)]  # the last may stand for any number


def _input_name(draft: Draft, position: int) -> str:
    schema = draft.schema
    return _formal(schema.inputs, position).name if schema and schema.inputs else f"input {position}"


def _optional_positions(names: Sequence[str], formals: Sequence[Formal] | None) -> list[int]:
    """The positions of the optional names, last first. With no schema, all but the first: the reference decides."""
    given = [position for position, name in enumerate(names) if name and position]
    if not formals:
        return given[::-1]
    optional = defs.OpSchema.FormalParameterOption.Optional
    return [position for position in reversed(given) if _formal(formals, position).option == optional]


def _leave_out(names: MutableSequence[str], position: int) -> None:
    names[position] = ""
    while names and not names[-1]:
        del names[-1]


def _optional_outputs(draft: Draft) -> Iterator[Feature]:
    formals = draft.schema.outputs if draft.schema else None
    for position in _optional_positions(draft.node.output, formals):
        name = f"the {_formal(formals, position).name} output" if formals else f"output {position}"
        yield Feature(name, partial(_drop_output, position))


def _drop_output(position: int, draft: Draft) -> None:
    _leave_out(draft.node.output, position)
    if set(draft.outputs).isdisjoint(draft.node.output):
        draft.outputs = list(draft.node.output[:1])


def _optional_inputs(draft: Draft) -> Iterator[Feature]:
    formals = draft.schema.inputs if draft.schema else None
    for position in _optional_positions(draft.node.input, formals):
        yield Feature(_input_name(draft, position), partial(_drop_input, position))


def _drop_input(position: int, draft: Draft) -> None:
    _leave_out(draft.node.input, position)


def _attributes(draft: Draft) -> Iterator[Feature]:
    described = draft.schema.attributes if draft.schema else {}
    for item in sorted(draft.node.attribute, key=lambda item: item.name):
        if item.name in _TYPE_ATTRIBUTES and item.i not in (TensorProto.FLOAT, TensorProto.UNDEFINED):
            kind = type_class(np.dtype(helper.tensor_dtype_to_np_dtype(item.i)))
            yield Feature(f"{kind} output", partial(_set_attribute, item.name, TensorProto.FLOAT), is_type=True)
        elif (draft.node.op_type, item.name) == ("Resize", "axes"):
            yield Feature(item.name, _resize_every_axis)
        elif item.name not in described or not described[item.name].required:
            yield Feature(attribute_feature(item), partial(_drop_attribute, item.name))


def _resize_every_axis(draft: Draft) -> None:
    """Drop Resize's `axes`, and write out its other inputs for the axes that it left alone."""
    tensors = draft.tensors()
    axes = list(attribute(draft.node, "axes"))
    shape = np.array(tensors[draft.node.input[0]].shape)
    ones = np.ones_like(shape)
    unchanged = (np.stack([0 * ones, ones]), ones[None], shape[None])  # roi, scales and sizes
    for name, whole in zip(draft.node.input[1:], unchanged, strict=False):
        if name in tensors and tensors[name].size == len(whole) * len(axes):
            filled = whole.astype(tensors[name].dtype)
            filled[:, axes] = tensors[name].reshape(len(whole), -1)
            draft.values[name] = filled.ravel()
    _drop_attribute("axes", draft)


def attribute_feature(item: AttributeProto) -> str:
    if item.type == AttributeProto.STRING:
        word = item.s.decode(errors="replace")[:_LONGEST_WORD]
        return f"{item.name}={'SAME' if word.startswith('SAME_') else word}"
    is_flag = item.type == AttributeProto.INT and item.i in (0, 1) and item.name not in _NUMERIC_ATTRIBUTES
    is_index = item.name.endswith("_index") and not item.name.startswith("select")
    return f"{item.name}={item.i}" if is_flag and not is_index else item.name


def _drop_attribute(name: str, draft: Draft) -> None:
    kept = [item for item in draft.node.attribute if item.name != name]
    del draft.node.attribute[:]
    draft.node.attribute.extend(kept)
    if name == "training_mode":  # the further outputs go with it
        del draft.node.output[1:]


def _set_attribute(name: str, value: Any, draft: Draft) -> None:
    _drop_attribute(name, draft)
    draft.node.attribute.append(helper.make_attribute(name, value))


def type_class(dtype: np.dtype[Any]) -> str:
    if dtype.name.startswith("float8"):
        return "fp8"
    return "4-bit integer" if dtype.name.endswith("int4") else dtype.name


def _input_types(draft: Draft) -> Iterator[Feature]:
    by_class: dict[str, dict[str, type[np.generic]]] = {}
    tensors = draft.tensors()
    for position, name in enumerate(draft.node.input):
        if name in tensors and (plain := _plain_type(draft, position, tensors[name].dtype)):
            by_class.setdefault(type_class(tensors[name].dtype), {})[name] = plain
    for kind, plain_types in sorted(by_class.items()):
        yield Feature(f"{kind} input", partial(_convert, plain_types), is_type=True)


def _plain_type(draft: Draft, position: int, dtype: np.dtype[Any]) -> type[np.generic] | None:
    """The first of float32, int8 and int64 that the input may have. None if it has that already."""
    allowed = {"tensor(float)"} if is_float(dtype) else set()
    if (schema := draft.schema) and schema.inputs:
        allowed = set(_formal(schema.inputs, position).types)
    choices: dict[str, type[np.generic]] = {"tensor(float)": np.float32}
    if "int" in dtype.name:
        choices |= {"tensor(int8)": np.int8} if dtype.itemsize == 1 else {"tensor(int64)": np.int64}
    plain = next((choice for name, choice in choices.items() if name in allowed), None)
    return None if plain == dtype or dtype.kind in "OUc" else plain


def _convert(plain_types: dict[str, type[np.generic]], draft: Draft) -> None:
    for name, plain in plain_types.items():
        data = draft.values[name]
        if data.dtype == np.uint8 and plain is np.int8:
            data = data.astype(np.int16) - _UINT8_MIDDLE
        with np.errstate(all="ignore"):
            draft.values[name] = np.asarray(data).astype(plain)


def _negative_numbers(draft: Draft, result: Any) -> Iterator[Feature]:
    """Axes that count from the end, and sizes that are left to be worked out."""
    tensors = draft.tensors()
    first = tensors.get(draft.node.input[0]) if draft.node.input else None
    if first is None or not isinstance(result, np.ndarray):
        return
    rank = result.ndim if draft.node.op_type in ("Unsqueeze", "OneHot") else first.ndim
    for name in sorted(_AXES):
        axes = np.array(attribute(draft.node, name, 0))
        if (axes < 0).any():
            from_the_start = np.where(axes < 0, axes + rank, axes).tolist()
            yield Feature(f"negative {name}", partial(_set_attribute, name, from_the_start))
    for position, name in enumerate(draft.node.input):
        data = tensors.get(name)
        role = _input_name(draft, position)
        if data is None or data.dtype.kind != "i" or not (data < 0).any():
            continue
        if role in _AXES:
            yield Feature(f"negative {role}", partial(_set_value, name, np.where(data < 0, data + rank, data)))
        elif role == "shape":
            yield Feature("-1 in the shape", partial(_set_value, name, np.array(result.shape)))
        elif role == "indices":
            yield Feature("negative indices", partial(_set_value, name, np.maximum(data, 0)))


def _far_from_zero_points(draft: Draft) -> Iterator[Feature]:
    """Quantized values whose distance from their zero point does not fit in int8."""
    tensors = draft.tensors()
    by_role = {_input_name(draft, position).lower(): name for position, name in enumerate(draft.node.input)}
    nearer = {}
    for role, name in by_role.items():
        data = tensors.get(name)
        zero_point = tensors.get(by_role.get(f"{role}_zero_point", ""))
        if data is None or zero_point is None or not zero_point.size or data.dtype not in (np.uint8, np.int8):
            continue
        lowest = int(zero_point.max()) - _INT8_MAX
        highest = int(zero_point.min()) + _INT8_MAX
        clipped = np.clip(data.astype(np.int16), lowest, highest).astype(data.dtype)
        if (clipped != data).any():
            nearer[name] = clipped
    if nearer:
        yield Feature("an input far from its zero point", lambda changed: changed.values.update(nearer))


def _negative_pads(draft: Draft) -> Iterator[Feature]:
    """Pads that crop."""
    pads = np.array(attribute(draft.node, "pads", 0))
    if (pads < 0).any():
        yield Feature("negative pads", partial(_set_attribute, "pads", np.abs(pads).tolist()))
    for position, name in enumerate(draft.node.input):
        data = draft.tensors().get(name)
        if data is not None and _input_name(draft, position) == "pads" and (data < 0).any():
            yield Feature("negative pads", partial(_set_value, name, np.abs(data)))


def _set_value(name: str, data: Array, draft: Draft) -> None:
    draft.values[name] = np.asarray(data).astype(draft.values[name].dtype)


def _run_time_inputs(draft: Draft) -> Iterator[Feature]:
    """Yield the fed inputs that could be constants. The first stays fed, or a compiler would fold the node."""
    fed = [name for name in draft.node.input if name in draft.tensors() and name not in draft.constants]
    by_role: dict[str, set[str]] = {}
    for position, name in enumerate(draft.node.input):
        if name in fed and name != fed[0]:
            by_role.setdefault(_input_name(draft, position), set()).add(name)
    for role, names in by_role.items():
        yield Feature(f"run-time {role}", partial(_freeze, names))


def _freeze(names: set[str], draft: Draft) -> None:
    draft.constants |= names


def _floats(draft: Draft) -> dict[str, Array]:
    return {name: data.astype(np.float64) for name, data in draft.tensors().items() if is_float(data.dtype)}


def _special_values(draft: Draft) -> Iterator[Feature]:
    for name, is_special in _SPECIAL_VALUES.items():
        if any(is_special(data).any() for data in _floats(draft).values()):
            yield Feature(name, partial(_make_ordinary, is_special))


def _make_ordinary(is_special: Callable[[Array], Array], draft: Draft) -> None:
    random = np.random.default_rng(0)
    for name, data in _floats(draft).items():
        ordinary = np.copysign(random.uniform(0.5, 2, data.shape), data)
        _set_value(name, np.where(is_special(data), ordinary, data), draft)


def _old_opset(draft: Draft) -> Iterator[Feature]:
    """Yield the move to the operator's next version. If that fails too, the one after it is a feature in turn."""
    if draft.schema is None:
        return
    for opset in range(draft.opset + 1, defs.onnx_opset_version() + 1):
        if defs.get_schema(draft.node.op_type, opset).since_version == opset:
            yield Feature(opset_feature(opset), partial(_set_opset, opset))
            return


def opset_feature(opset: int) -> str:
    return f"an opset before {opset}"


def _set_opset(opset: int, draft: Draft) -> None:
    """Move the node to a newer opset, and write out each default that the opset changes."""
    assert draft.schema
    given = {item.name for item in draft.node.attribute}
    newer = defs.get_schema(draft.node.op_type, opset).attributes
    for name, described in draft.schema.attributes.items():
        default = described.default_value
        if default.name and name not in given and name in newer and newer[name].default_value != default:
            draft.node.attribute.append(default)
    draft.opset = opset
