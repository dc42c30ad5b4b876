"""The generator, by itself."""

import hashlib
import os
from collections import Counter
from pathlib import Path

import onnx
import pytest

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import PickSeeds
from bot.core.records.results import KnownDefect
from bot.graphs.fuzz.models import generate
from bot.graphs.fuzz.steering import Contents, pick_seeds
from bot.graphs.fuzz.writing import write_generated
from tests.rigs import models, tools

DIGEST = """
import hashlib
from bot.graphs.fuzz.models import generate
hashed = hashlib.sha256()
for model, inputs in map(generate, range(2000)):
    hashed.update(model.SerializeToString() + b"".join(data.tobytes() for data in inputs.values()))
print(hashed.hexdigest())
"""


def operators(seed):
    return [node.op_type for node in generate(seed).model.graph.node]


@pytest.mark.slow
def test_the_models_are_valid_and_varied():
    made = [generate(seed).model for seed in range(1500)]
    for model in made:
        onnx.checker.check_model(model, full_check=True)
    assert len({hashlib.sha256(model.SerializeToString()).digest() for model in made}) > 1490
    seen = Counter(node.op_type for model in made for node in model.graph.node)
    rewritten = "Transpose Reshape Slice Split Concat Expand Conv MatMul ReduceMean QuantizeLinear Softmax Sqrt Erf"
    assert min(seen[name] for name in rewritten.split()) >= 20
    assert len(seen) > 80
    assert len({model.opset_import[0].version for model in made}) == 7
    assert len({item.type.tensor_type.elem_type for model in made for item in model.graph.input}) == 8


@pytest.mark.slow
def test_both_references_agree_on_nearly_all():
    refused = []
    for seed in range(300):
        try:
            write_generated(seed, Path())
        except ModelError as error:
            refused.append(error.reason)
    assert set(refused) <= {"inconclusive"}
    assert len(refused) < 9


@pytest.mark.slow
def test_a_seed_gives_the_same_model_under_another_python_and_another_onnx():
    pythons = {"1": "python", "2": tools.python("3.10")}
    digests = {
        tools.succeeds(python, "-c", DIGEST, env=os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": str(tools.ROOT)})
        for seed, python in pythons.items()
    }
    assert len(digests) == 1


@pytest.mark.parametrize(
    ("defect", "shows"),
    [
        (KnownDefect(("Pad", "MaxPool")), True),
        (KnownDefect(("Pad", "MaxPool", "Relu")), True),
        (KnownDefect(("Pad", "Relu")), False),
        (KnownDefect(("MaxPool", "Pad")), False),
        (KnownDefect(("MaxPool",), ("ceil_mode=1",)), True),
        (KnownDefect(("MaxPool",), ("ceil_mode=1", "dilations")), False),
        (KnownDefect(("Pad",), ("uint8 input",)), True),
        (KnownDefect(("Relu",)), True),
        (KnownDefect(("Det",)), False),
    ],
)
def test_a_known_defect_is_told_by_its_linked_operators_or_its_trigger(defect, shows):
    graph = """(uint8[1,1,4] x, int64[6] pads) => (uint8[] y)
        { a = Pad(x, pads)  b = MaxPool<kernel_shape=[2], ceil_mode=1>(a)  y = Relu(b) }"""
    assert Contents(models.parse(graph).graph).may_show(defect) is shows


@pytest.mark.slow
def test_seeds_with_a_known_defect_become_rare_and_do_not_vanish():
    picked = pick_seeds(PickSeeds(first=0, count=300, known=[KnownDefect(("Transpose",))]))
    assert len(set(picked)) == 300
    unsteered = sum("Transpose" in operators(seed) for seed in range(300))
    assert 0 < sum("Transpose" in operators(seed) for seed in picked) < unsteered / 4
