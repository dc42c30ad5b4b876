"""A reproducer as a C++ test, in the manner of MIGraphX's test/onnx/verify. Every name goes through `_string`."""

import math
import re
import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import GraphProto

from bot.graphs.model.graph import fed_inputs, is_float, tensor_type
from bot.graphs.model.test_data import DataSet
from bot.tensors.values import Array

# By NumPy's name: MIGraphX's name, and the C++ type that holds its elements.
_PLAIN_TYPES = {
    "float32": ("float", "float"),
    "float64": ("double", "double"),
    "bool": ("bool", "int8_t"),
    **{
        f"{sign}int{bits}": (f"{sign}int{bits}", f"{sign}int{bits}_t") for sign in ("", "u") for bits in (8, 16, 32, 64)
    },
}
# These are written as floats, which MIGraphX converts. Each has the relative error that its rounding allows.
_NARROW_FLOATS = {
    "float16": ("half", 1e-2),
    "bfloat16": ("bf16", 5e-2),
    "float8_e4m3fn": ("fp8e4m3fn", 0.13),
    "float8_e4m3fnuz": ("fp8e4m3fnuz", 0.13),
    "float8_e5m2": ("fp8e5m2", 0.26),
    "float8_e5m2fnuz": ("fp8e5m2fnuz", 0.26),
}
_USUAL_ERROR = 1e-3
_LEAST_ERROR = 1e-6
_HEADERS = ("migraphx/register_target.hpp", "migraphx/verify.hpp", "onnx_test.hpp", "algorithm", "cmath")
_LEAST_INT64 = -(2**63)
_LINE_LENGTH = 92


def verify_test(name: str, graph: GraphProto, data: DataSet) -> str:
    """Write the test for NAME.onnx. With no test data, or a type that MIGraphX lacks, it only parses and compiles."""
    lines = [*_parsing(name, graph, data), 'p.compile(migraphx::make_target("ref"));']
    if data.outputs and all(map(_can_write, (*data.inputs.values(), *data.outputs.values()))):
        lines += ["", "migraphx::parameter_map pp;"]
        for number, (input_name, array) in enumerate(data.inputs.items()):
            lines += _input(f"input{number}", input_name, array)
        lines += ["", "auto results = p.eval(pp);", f"EXPECT(results.size() == {len(graph.output)});"]
        for number, item in enumerate(graph.output):
            lines += ["", *_check(number, data.outputs[item.name])]
    includes = "\n".join(f"#include <{header}>" for header in _HEADERS)
    body = textwrap.indent("\n".join(lines), "    ")
    return f"{includes}\n\nTEST_CASE({name})\n{{\n{body}\n}}"


def _can_write(data: Any) -> bool:
    return isinstance(data, np.ndarray) and data.dtype.name in _PLAIN_TYPES | _NARROW_FLOATS


def _parsing(name: str, graph: GraphProto, data: DataSet) -> list[str]:
    free = [item.name for item in fed_inputs(graph) if not all(dim.dim_value for dim in tensor_type(item).shape.dim)]
    shapes = {item: data.inputs[item].shape for item in free if isinstance(data.inputs.get(item), np.ndarray)}
    if not shapes:
        return [f'migraphx::program p = read_onnx("{name}.onnx");']
    dims = [f"options.map_input_dims[{_string(item)}] = {_braces(shape)};" for item, shape in shapes.items()]
    return ["migraphx::onnx_options options;", *dims, f'migraphx::program p = read_onnx("{name}.onnx", options);']


def _input(variable: str, name: str, array: Array) -> Iterator[str]:
    is_plain = array.dtype.name in _PLAIN_TYPES
    own_type = (_PLAIN_TYPES if is_plain else _NARROW_FLOATS)[array.dtype.name][0]
    lengths = f", {_braces(array.shape)}" if array.ndim else ""
    yield f"migraphx::shape {variable}_shape{{migraphx::shape::{own_type}_type{lengths}}};"
    yield _vector(variable, array)
    if is_plain:
        yield f"pp[{_string(name)}] = migraphx::argument({variable}_shape, {variable}.data());"
    else:
        yield f"pp[{_string(name)}] = migraphx::literal({variable}_shape, {variable}).get_argument();"


def _check(number: int, gold: Array) -> Iterator[str]:
    result = f"result{number}"
    expected = f"gold{number}"
    lengths = _braces(gold.shape or (1,))  # MIGraphX has no rank 0
    yield f"EXPECT(results[{number}].get_shape().lens() == std::vector<std::size_t>{lengths});"
    if not gold.size:
        return
    yield f"std::vector<{_element_type(gold)}> {result};"
    yield f"results[{number}].visit([&](auto output) {{ {result}.assign(output.begin(), output.end()); }});"
    yield _vector(expected, gold)
    if not is_float(gold.dtype):
        yield f"EXPECT({result} == {expected});"
    elif gold.dtype == np.float32 and np.isfinite(gold).all():
        yield f"EXPECT(migraphx::verify::verify_rms_range({result}, {expected}));"
    else:  # that function refuses NaN and infinity, and allows only for the rounding of its vector's own type
        error = _NARROW_FLOATS[gold.dtype.name][1] if gold.dtype.name in _NARROW_FLOATS else _USUAL_ERROR
        yield f"auto close{number} = [](double got, double gold) {{"
        yield "    if(not std::isfinite(gold))"
        yield "        return got == gold or (std::isnan(got) and std::isnan(gold));"
        yield f"    return std::abs(got - gold) <= {error} * std::abs(gold) + {_LEAST_ERROR};"
        yield "};"
        yield f"EXPECT(std::equal({result}.begin(), {result}.end(), {expected}.begin(), close{number}));"


def _element_type(array: Array) -> str:
    return _PLAIN_TYPES[array.dtype.name][1] if array.dtype.name in _PLAIN_TYPES else "float"


def _vector(variable: str, array: Array) -> str:
    element_type = _element_type(array)
    numbers = array.astype(np.float32) if element_type == "float" else array
    items = ", ".join(_number(item, element_type) for item in numbers.ravel())
    text = f"std::vector<{element_type}> {variable} = {{{items}}};"
    return textwrap.fill(text, _LINE_LENGTH, subsequent_indent="    ", break_long_words=False, break_on_hyphens=False)


def _number(item: Any, element_type: str) -> str:
    if element_type not in ("float", "double"):
        return "INT64_MIN" if int(item) == _LEAST_INT64 else f"{int(item)}{'u' * (element_type == 'uint64_t')}"
    if math.isnan(item):
        return "NAN"
    if math.isinf(item):
        return "INFINITY" if item > 0 else "-INFINITY"
    return f"{item!s}{'f' * (element_type == 'float')}"


def _braces(sizes: tuple[int, ...]) -> str:
    return f"{{{', '.join(map(str, sizes))}}}"


def _string(text: str) -> str:
    """Write a string literal, with an octal escape for all that C++ or the Python around it might act on."""
    escaped = re.sub(rb"[^\w./:-]", lambda found: b"\\%03o" % found[0][0], text.encode())
    return f'"{escaped.decode()}"'
