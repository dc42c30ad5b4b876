"""A pass must prove something. The defect in these models is real: MIGraphX gives an old Softmax its new meaning."""

import numpy as np
import pytest

from tests.rigs.models import parse, save, verdicts

pytestmark = pytest.mark.usefixtures("migraphx")

OLD_OPSET = 11
WRONG = "Softmax<axis = 1>"
RIGHT = "Softmax<axis = 2>"
# Each reads `s`, which has the shape [2, 6, 4].
ENDINGS = {
    "tiny": "y = Mul(s, tiny)",
    "saturated": "far = Sub(s, large)\n y = Sigmoid(far)",
    "threshold": "over = Greater(s, large)\n y = Cast<to = 1>(over)",
    "flat": "y = Add(s, huge)",
    "dwarfed": "wide = Mul(x, huge)\n y = Concat<axis = 1>(wide, s)",
    "tie": "level = Floor(s)\n y, i = TopK(level, two)",
    "detector": """scores = Reshape(s, one_class)
        chosen = NonMaxSuppression(boxes, scores, two, half, large)
        y = Cast<to = 1>(chosen)""",
}
CONSTANTS = """<float tiny = {1e-9}, float large = {40}, float huge = {1e5}, float half = {0.5}, int64[1] two = {2},
    int64[3] one_class = {1, 1, 48}, int64 rate = {16000}, int64 one = {1}, int64 three = {3}>"""


@pytest.mark.slow
def test_a_defect_shows_before_an_output_that_hides_it(sweep):
    boxes = np.arange(48 * 4, dtype=np.float32).reshape(1, 48, 4)
    for name, ending in ENDINGS.items():
        for form, softmax in (("wrong", WRONG), ("right", RIGHT)):
            graph = f"(float[2,6,4] x) => (float[] y) {CONSTANTS} {{ s = {softmax}(x)\n {ending} }}"
            save(f"{form}-{name}", parse(graph, OLD_OPSET, boxes=boxes))
    found = verdicts(sweep("models"))
    assert {found[f"right-{name}"] for name in ENDINGS} == {"pass"}
    assert [name for name in ENDINGS if "Softmax" not in found[f"wrong-{name}"]] == []


@pytest.mark.slow
def test_each_side_of_an_if_that_an_input_chooses_is_reached(sweep):
    switches = {
        "flag": ("bool[1] k", "c = Identity(k)"),
        "negated": ("bool k", "c = Not(k)"),
        "rate": ("int64 k", "c = Equal(k, rate)"),
        "threshold": ("float k", "c = Greater(k, large)"),
        "limit": ("int64 k", "c = Greater(k, three)"),
    }
    for name, (switch, condition) in switches.items():
        for side, (then, otherwise) in {"then": (WRONG, RIGHT), "else": (RIGHT, WRONG)}.items():
            graph = f"""(float[2,6,4] x, {switch}) => (float[] y) {CONSTANTS} {{ {condition}
                y = If(c) <then_branch = a () => (float[2,6,4] t) {{ t = {then}(x) }},
                           else_branch = b () => (float[2,6,4] e) {{ e = {otherwise}(x) }}> }}"""
            save(f"{name}-{side}", parse(graph, OLD_OPSET))
    assert [name for name, title in verdicts(sweep("models")).items() if "Softmax" not in title] == []


def test_an_inner_if_is_reached_on_the_other_side_of_an_outer_one(sweep):
    def either(condition, then, otherwise):
        return f"""If({condition}) <then_branch = a () => (float[2,6,4] {condition}_t) {{ {condition}_t = {then} }},
                           else_branch = b () => (float[2,6,4] {condition}_e) {{ {condition}_e = {otherwise} }}>"""

    nested = either("outer", either("inner", f"{WRONG}(x)", "Neg(x)"), "Abs(x)")
    save("nested", parse(f"(float[2,6,4] x, bool outer, bool inner) => (float[] y) {{ y = {nested} }}", OLD_OPSET))
    assert "Softmax" in sweep("models")["nested"]["title"]


def test_a_decode_step_is_run_as_well_as_a_prompt(sweep):
    graph = f"""(float[batch,sequence,4] x, float[batch,past_length,4] past) => (float[] y) {CONSTANTS} {{
        seen = Concat<axis = 1>(past, x)
        shape = Shape(x)
        new = Gather(shape, one)
        single = Equal(new, one)
        y = If(single) <then_branch = a () => (float[] t) {{ t = {WRONG}(seen) }},
                        else_branch = b () => (float[] e) {{ e = {RIGHT}(seen) }}> }}"""
    save("decoder", parse(graph, OLD_OPSET))
    result = sweep("models")["decoder"]
    assert "Softmax" in result["title"]
    assert result["inputs"][0]["shape"] == [2, 1, 4]


def test_a_loop_makes_enough_trips_and_integers_that_are_data_vary(sweep):
    loop = f"""(float[2,6,4] x, int64 trips, bool go) => (float[] y) {CONSTANTS} {{
        y = Loop(trips, go, x) <body = step (int64 i, bool more, float[2,6,4] s) => (bool again, float[2,6,4] out) {{
            again = Identity(more)
            late = Greater(i, one)
            changed = {WRONG}(s)
            out = Where(late, changed, s) }}> }}"""
    save("loop", parse(loop, OLD_OPSET))
    save("counts", "(int32[2,9] counts) => (int32[2,9] y) { y = Mul(counts, counts) }")
    results = sweep("models")
    assert "Softmax" in results["loop"]["title"]
    assert results["counts"]["status"] == "pass"
    assert results["counts"]["inputs"][0]["values"] == "varied"


@pytest.mark.slow
def test_padding_is_a_fault_only_where_it_changes_a_value(sweep):
    found = "r = Relu(x)\n at = NonZero(r)\n kept = Gather(x, at)"
    save("rows", f"(float[9] x) => (float[] y) {{ {found}\n y = Neg(kept) }}")
    save("mean", f"(float[9] x) => (float[] y) {{ {found}\n y = ReduceMean(kept) }}")
    scanned = """(float[4] x) => (float[] y) <int64 most = {8}, int64 two = {2}, bool go = {1}> {
        last, y = Loop(most, go, x) <body = step (int64 i, bool more, float[4] s)
            => (bool again, float[4] next, float[4] each) { again = Less(i, two)
                                                            next = Tanh(s)
                                                            each = Neg(s) }> }"""
    save("scanned", scanned)
    save(
        "summed", scanned.replace("last, y = Loop", "last, rows = Loop").replace("}> }", "}>\n y = ReduceMean(rows) }")
    )
    results = sweep("models")
    assert results["mean"]["diagnosis"]["operator"] == "NonZero"
    assert results["mean"]["diagnosis"]["evaluator_agrees"]  # at its smallest, it would be the mean of no values
    assert results["summed"]["title"] == "Loop: wrong values with a padded result"
    for name in ("rows", "scanned"):
        assert results[name]["status"] == "pass"
        assert "leading rows are right" in results[name]["notes"][0]
