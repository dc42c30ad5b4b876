"""The benchmark of planted changes, on small models."""

from collections import Counter
from pathlib import Path

from benchmarks.planting import Subject
from tests.rigs.families import families
from tests.rigs.models import parse, save

# As in a text detector, noise gives a map that is zero everywhere.
DETECTOR = """(float[N,3,H,W] x) => (float[] y) <float far = {30}> {
    a = Conv<pads = [1, 1, 1, 1]>(x, first)
    b = HardSigmoid<alpha = 0.2, beta = 0.4>(a)
    c = Mul(a, b)
    d = Conv<pads = [1, 1, 1, 1], strides = [2, 2]>(c, second)
    e = Sub(d, far)
    y = Sigmoid(e) }"""


def test_planted_changes_are_caught():
    models = {**families(), "detector": parse(DETECTOR, first=(4, 3, 3, 3), second=(1, 4, 3, 3))}
    counts = {}
    for name, model in models.items():
        Path(name).mkdir()
        counts[name] = Counter(fate for _, fate in Subject(save(name, model), (), Path(name).absolute()).fates())
    total = sum(counts.values(), Counter())
    assert total["caught"] >= 40, counts
    assert total["missed"] == 0, counts
    assert counts["detector"]["caught"] >= 8


def test_a_wrong_layer_shows_through_a_quantized_model_s_tolerance_and_through_a_gate():
    quantized = """(float[4,8] x) => (float[4,8] y) <float step = {0.05}, float faint = {0.01}> {
        s = Softmax<axis = 1>(x)
        q = QuantizeLinear(s, step)
        d = DequantizeLinear(q, step)
        little = Mul(d, faint)
        y = Add(x, little) }"""
    gate = """(float[1,8] x) => (float[1,8] y) { g = Gemm<alpha = 200.0>(x, w)
        open = Tanh(g)
        y = Add(x, open) }"""
    caught = set()
    for name, graph in (("quantized", quantized), ("gate", gate)):
        Path(name).mkdir()
        subject = Subject(save(name, parse(graph, w=(8, 8))), (), Path(name).absolute())
        caught |= {(change.operator, change.name) for change, fate in subject.fates() if fate == "caught"}
    assert {("Softmax", "axis"), ("Gemm", "alpha")} <= caught
