"""Small models, written in ONNX's text syntax. The defects are real ones of Debian's MIGraphX."""

from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

GOOD = "(float[2,3] x) => (float[2,3] y) { y = Relu(x) }"
UNKNOWN_OPERATOR = "(float[2,3,3] x) => (float[2] y) { y = Det(x) }"
DYNAMIC_RANGE = """(int64 n) => (int64[?] y) <int64 zero = {0}, int64 one = {1}> { y = Range(zero, n, one) }"""


def parse(graph, opset=17, **weights):
    """A weight is an array, or a shape to fill at random."""
    model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}, "com.microsoft": 1]> g {graph}')
    random = np.random.default_rng(1)
    for name, weight in weights.items():
        data = weight if isinstance(weight, np.ndarray) else (random.standard_normal(weight) / 2).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(data, name))
    return model


def save(name, model, **options):
    path = Path(name if name.endswith(".onnx") else f"models/{name}.onnx")
    path.parent.mkdir(parents=True, exist_ok=True)
    onnx.save(parse(model) if isinstance(model, str) else model, path, **options)
    return path


def serialized(graph):
    return parse(graph).SerializeToString()


def ship(model_path, inputs, outputs):
    folder = model_path.parent / "test_data_set_0"
    folder.mkdir()
    for side, arrays in (("input", inputs), ("output", outputs)):
        for index, array in enumerate(arrays):
            (folder / f"{side}_{index}.pb").write_bytes(numpy_helper.from_array(array).SerializeToString())


def with_external_weights(name):
    model = parse("(float[N,8] x) => (float[N,8] y) { y = MatMul(x, w) }", w=(8, 8))
    return save(name, model, save_as_external_data=True, location="weights.bin", size_threshold=0)


def buried(defect, inputs="", shape="1,4,8,8", opset=17, **weights):
    """`defect` reads `a` and writes `b`, with a hundred harmless nodes on either side."""

    def chain(first, last):
        names = [first, *(f"{last}{index}" for index in range(99)), last]
        steps = ("Neg({})", "Add({}, half)", "Neg({})", "Mul({}, scale)")
        return "\n".join(f"{names[at + 1]} = {steps[at % 4].format(names[at])}" for at in range(100))

    graph = f"""(float[{shape}] x {inputs}) => (float[] y) <float half = {{0.01}}, float scale = {{1.001}}>
        {{ {chain("x", "a")}\n{defect}\n{chain("b", "y")} }}"""
    return parse(graph, opset, **weights)


def anonymous(model):
    """The same model as a bare file may be: every input and every dimension has a name that means nothing."""
    names = {item.name: f"in{index}" for index, item in enumerate(model.graph.input)}
    for node in model.graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
    for item in model.graph.input:
        item.name = names[item.name]
        for axis, dim in enumerate(item.type.tensor_type.shape.dim):
            if dim.dim_param:
                dim.dim_param = f"unk__{item.name}{axis}"
    for item in model.graph.output:
        item.type.tensor_type.ClearField("shape")
    return model


def verdicts(results):
    return {name: item.get("title") or item.get("reason") or item["status"] for name, item in results.items()}
