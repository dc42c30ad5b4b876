"""The parts of guidance, each by itself: traces, known defects, picking seeds, mutants, pieces and the corpus."""

import random
from collections import Counter
from contextlib import suppress
from pathlib import Path

import numpy as np
import onnx
import pytest

from bot.core.jobs.graph_jobs import CutPieces, Generate, PickSeeds
from bot.core.migraphx.coverage import reached_in, without_tracing
from bot.core.records.results import KnownDefect
from bot.graphs.diagnose.cause.known import Contents
from bot.graphs.fuzz.building.dice import UnfitError
from bot.graphs.fuzz.models import generate
from bot.graphs.fuzz.mutation import mutate
from bot.graphs.fuzz.pieces import cut_pieces
from bot.graphs.fuzz.steering import contents_of, pick_seeds
from bot.graphs.fuzz.writing import write_generated
from bot.graphs.model.graph import is_connected
from bot.graphs.model.test_data import DataSet, read_sets
from bot.graphs.model.validity import first_flaw
from bot.graphs.references.bundles import write_bundle
from bot.graphs.references.specimen import evaluate
from bot.sweep.guidance.corpus import MOST_ENTRIES, Corpus
from tests.rigs import models

LOG = """\
Matched by: migraphx::version_2_14_0::find_splits
@3 = add(@1,@2) -> float_type, {2, 3}, {3, 1}
Matched by: migraphx::version_2_14_0::find_splits
Matched by: migraphx::rewrite_reshapes<migraphx::(anonymous namespace)::pointwise_reshape>::find_op_reshape_op
Finalize: @4 = gpu::code_object[code_object=8,symbol_name=mul_reduce_sum_kernel,global=640,local=320,](@3) -> float_type
Finalize: @5 = gpu::gemm[alpha=1,beta=0](@4,@2) -> float_type, {2, 3}, {3, 1}
Finalize: @6 = load[offset=0,end=24](@0) -> float_type, {2, 3}, {3, 1}
migraphx_program_compile: Error: add: Dimensions do not match
"""


def test_a_trace_gives_rules_their_pairs_and_kernels_and_leaves_the_log_as_it_was():
    assert reached_in(LOG).features == {
        "rule find_splits",
        "rule rewrite_reshapes",
        "pair find_splits rewrite_reshapes",
        "kernel reduce 256",
        "kernel gpu::gemm",
    }
    assert without_tracing(LOG) == "migraphx_program_compile: Error: add: Dimensions do not match\n"


@pytest.mark.parametrize(
    ("defect", "shows"),
    [
        (KnownDefect(("Pad", "MaxPool")), True),
        (KnownDefect(("Pad", "MaxPool", "Transpose")), True),
        (KnownDefect(("Pad", "Transpose")), False),
        (KnownDefect(("MaxPool", "Pad")), False),
        (KnownDefect(("MaxPool",), ("ceil_mode=1",)), True),
        (KnownDefect(("MaxPool",), ("ceil_mode=1", "dilations")), False),
        (KnownDefect(("Pad",), ("uint8 input", "an axis of 1")), True),
        (KnownDefect(("Pad",), ("an opset before 19",)), True),
        (KnownDefect(("Pad",), ("an opset before 13",)), False),
        (KnownDefect(("Abs",), ("Expand before it",)), True),
        (KnownDefect(("MaxPool",), ("Expand before it",)), False),
        (KnownDefect(("Abs",)), True),
        (KnownDefect(("Det",)), False),
    ],
)
def test_a_known_defect_is_told_by_its_linked_operators_or_its_trigger(defect, shows):
    graph = """(uint8[1,1,4] x) => (uint8[] y) <int64[6] pads = {0, 0, 1, 0, 0, 0}>
        { a = Pad(x, pads)  b = MaxPool<kernel_shape=[2], ceil_mode=1>(a)  c = Transpose(b)  y = Abs(c) }"""
    specimen = evaluate(models.parse(graph), {"x": np.ones((1, 1, 4), np.uint8)}, Path())
    assert Contents(specimen).may_show(defect) is shows


@pytest.mark.parametrize(("second", "is_linked"), [("Neg(a)", True), ("Neg(x)", True), ("Neg(w)", False)])
def test_nodes_are_connected_by_any_tensor_that_they_share(second, is_linked):
    model = models.parse(f"(float[2] x, float[2] w) => (float[2] a, float[2] b) {{ a = Abs(x)  b = {second} }}")
    assert is_connected(model.graph.node) is is_linked


def picked(count=30, seen=None, least_seconds=None, known=()):
    job = PickSeeds(first=0, count=count, seen=seen or {}, least_seconds=least_seconds or {}, known=known)
    return dict(pick_seeds(job))


def with_transpose(traits_by_seed):
    return sum("Transpose" in traits for traits in traits_by_seed.values())


@pytest.mark.slow
def test_picked_seeds_hold_more_that_is_new_than_any_others():
    in_order = {trait for seed in range(30) for trait in contents_of(generate(seed)).traits()}
    assert len({trait for traits in picked().values() for trait in traits}) > 1.3 * len(in_order)


@pytest.mark.slow
@pytest.mark.parametrize("reason", [{"known": (KnownDefect(("Transpose",)),)}, {"least_seconds": {"Transpose": 30}}])
def test_seeds_with_a_known_defect_or_a_slow_operator_become_rare(reason):
    assert with_transpose(picked(**reason)) < with_transpose(picked()) / 2


PARENT = """(float[2,3,4] x, bool c) => (float[2,4] y) <int64[1] axes = {1}> {
    a = Mul(x, w)
    b = If(c) <then_branch = t () => (float[2,3,4] y7) { y7 = Relu(a) },
               else_branch = e () => (float[2,3,4] y8) { y8 = Neg(x) }>
    y = ReduceSum<keepdims = 0>(b, axes) }"""
FEEDS = {"x": np.linspace(-1, 1, 24, dtype=np.float32).reshape(2, 3, 4), "c": np.array(True)}


def test_mutants_are_valid_differ_and_mostly_keep_their_parent_s_operators():
    parent = evaluate(models.parse(PARENT, w=(4,)), FEEDS, Path())
    mutants = []
    for seed in range(200):
        with suppress(UnfitError):
            mutants.append(mutate(parent, seed).model)
    for model in mutants:
        onnx.checker.check_model(model, full_check=True)
    assert len({model.SerializeToString() for model in mutants}) > 60
    kept = Counter(operator for model in mutants for operator in {node.op_type for node in model.graph.node})
    assert min(kept[name] for name in ("Mul", "If", "ReduceSum")) > len(mutants) / 2


@pytest.mark.parametrize("files", [{"model.onnx": b"not a model"}, {"model.onnx": models.serialized(models.GOOD)}])
def test_a_parent_that_cannot_be_read_gives_the_seed_s_own_model(files):
    for folder in ("parent", "mutant", "plain"):
        Path(folder).mkdir()
    Path("parent/model.onnx").write_bytes(files["model.onnx"])
    mutant = write_generated(Generate(seed=1, folder=Path("mutant"), parent=Path("parent")))
    assert mutant.digest == write_generated(Generate(seed=1, folder=Path("plain"))).digest


def test_pieces_of_a_large_model_are_small_and_run():
    graph = """(float[16,256] x) => (float[16,512] y)
        { a = MatMul(x, w)  b = Add(a, bias)  c = Softmax(b)  d = Transpose(c)  y = Transpose(d) }"""
    path = models.save("wide", models.parse(graph, w=(256, 512), bias=(512,)))
    data = DataSet(inputs={"x": np.ones((16, 256), np.float32)}, outputs={})
    write_bundle(Path("data"), onnx.load(path).graph, [data], made_up=True)
    patterns = cut_pieces(CutPieces(model=path, data=Path("data"), folder=Path("pieces")), lambda _: None)
    assert "MatMul Add Softmax Transpose Transpose" in patterns
    for folder in Path("pieces").iterdir():
        model = onnx.load(folder / "model.onnx")
        assert evaluate(model, read_sets(model.graph, folder)[0].inputs, folder).size <= 8000


@pytest.mark.parametrize(("blocks", "is_valid"), [(3, True), (2, False)])
def test_a_scale_must_have_a_value_for_each_block(blocks, is_valid):
    graph = "(float[5] x) => (uint8[5] y) { y = QuantizeLinear<axis = 0, block_size = 2>(x, scale) }"
    assert (first_flaw(models.parse(graph, 21, scale=(blocks,))) == "") is is_valid


def offer(corpus, name, *features, seconds=0.1):
    corpus.count(features)
    if taken := corpus.would_take(features, seconds):
        corpus.add(name, {"name": name.encode()}, taken, seconds)


def test_a_model_is_kept_only_for_a_new_feature_or_for_being_far_quicker():
    corpus = Corpus()
    offer(corpus, "slow", "a", "b", seconds=5)
    offer(corpus, "as slow", "a", seconds=4)
    assert list(corpus.entries) == ["slow"]
    offer(corpus, "quick", "a")
    offer(corpus, "quick too", "a", "b")
    assert corpus.owners == {"a": "quick", "b": "quick too"}
    assert list(corpus.entries) == ["quick", "quick too"]


def test_the_corpus_is_bounded_and_drops_what_is_common_first():
    corpus = Corpus()
    for _ in range(5):
        offer(corpus, "common", "everywhere")
    for number in range(MOST_ENTRIES + 20):
        offer(corpus, str(number), f"feature {number}")
    assert len(corpus.entries) == MOST_ENTRIES
    assert "common" not in corpus.entries
    assert set(corpus.owners.values()) == corpus.entries.keys()


def test_a_rare_feature_gets_more_mutants_and_no_entry_gets_all():
    corpus = Corpus()
    offer(corpus, "rare", "a")
    for _ in range(25):
        offer(corpus, "common", "b")
    dice = random.Random(0)
    parents = Counter(corpus.choose(dice)["name"] for _ in range(200))
    assert parents[b"rare"] > 3 * parents[b"common"] > 0
    assert Corpus().choose(dice) == {}


def test_another_night_forgets_what_was_seen_once_and_has_no_entry():
    corpus = Corpus()
    offer(corpus, "kept", "a")
    corpus.count(["once", "often"])
    for _ in range(7):
        corpus.count(["often"])
    corpus.fade()
    assert corpus.hits == {"a": 1, "often": 4}
