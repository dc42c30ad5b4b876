"""Models with several defects."""

import numpy as np

from tests.rigs.models import parse

# Each reads `a`, of shape [2,3,3], and writes `b`. They are real defects of Debian's MIGraphX.
LACKS_DET = "d = Det({a})\n e = Unsqueeze(d, last_two)\n {b} = Add({a}, e)"
CROPS = "c = Pad({a}, crop)\n f = Pad(c, grow)\n {b} = Add({a}, f)"
MULTIPLIES_WRONGLY = """q = QuantizeLinear({a}, step, zero)
    m = MatMulInteger(q, w8, zero)
    n = Cast<to = 1>(m)
    {b} = Mul(n, step)"""
DET = "Unknown operator: Det"
WRONG_PRODUCT = "MatMulInteger: wrong values with an input far from its zero point"
WEIGHTS = {
    "last_two": np.array([1, 2]),
    "crop": np.array([0, -1, 0, 0, -1, 0]),
    "grow": np.array([0, 1, 0, 0, 1, 0]),
    "step": np.array(0.005, np.float32),
    "zero": np.array(3, np.uint8),
    "w8": np.arange(-4, 5, dtype=np.int8).reshape(3, 3),
}


def model_of(graph, opset=17, **more):
    weights = {name: data for name, data in WEIGHTS.items() if name in graph}
    return parse(graph, opset, **weights, **more)


def chain(*defects):
    """A model with these defects, one after the other, and a sound node between each two."""
    lines = ["t0 = Tanh(x)"]
    for number, defect in enumerate(defects):
        lines += [defect.format(a=f"t{number}", b=f"u{number}"), f"t{number + 1} = Sin(u{number})"]
    return model_of(f"(float[2,3,3] x) => (float[2,3,3] y) {{ {' '.join(lines)} y = Neg(t{len(defects)}) }}")


def titles(result):
    return [result["title"], *(defect["title"] for defect in result["rest"].get("defects", ()))]
