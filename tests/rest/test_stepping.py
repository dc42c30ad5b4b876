"""Testing a model past each of its defects, on Debian's MIGraphX."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

from bot.graphs.references.specimen import evaluate
from bot.graphs.rest.splitting import Splitter
from tests.rest.models import CROPS, DET, LACKS_DET, MULTIPLIES_WRONGLY, WRONG_PRODUCT, chain, model_of, titles
from tests.rigs.filed import issues
from tests.rigs.models import GOOD, parse, save

pytestmark = pytest.mark.usefixtures("migraphx")
NO_TIME = {"limits": {"rest-minutes": 1e-6}}


def in_branches(then_branch, else_branch, condition="flag"):
    return model_of(
        f"""(float[2,3,3] x, bool flag) => (float[] y) {{
        t = Tanh(x)
        total = ReduceSum<keepdims = 0>(t)
        never = Greater(total, huge)
        y = If({condition}) <
            then_branch = yes () => (float[] one) {{ {then_branch.format(a="t", b="one")} }},
            else_branch = no () => (float[] other) {{ {else_branch.format(a="t", b="other")} }}> }}""",
        huge=np.array(1e9, np.float32),
    )


@pytest.mark.slow
def test_three_defects_of_different_stages_get_three_issues_in_one_sweep(triage):
    save("three", chain(MULTIPLIES_WRONGLY, CROPS, LACKS_DET))
    triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    (line,) = Path("out/results.jsonl").read_text().splitlines()
    result = json.loads(line)
    assert sorted(title.partition(":")[0] for title in titles(result)) == ["MatMulInteger", "Pad", "Unknown operator"]
    assert result["rest"]["complete"]
    assert len(issues()) == 3
    assert sum("blocked behind" in text for text in issues()) == 2
    assert not any("only blocker" in text for text in issues())
    (product,) = (defect for defect in result["rest"]["defects"] if defect["title"] == WRONG_PRODUCT)
    assert product["stage"] == "verify", "the crash of the Pad beside it is not its own"
    for defect in result["rest"]["defects"]:
        assert defect["diagnosis"]["evaluator_agrees"]
        triage("repro", f"out/{defect['reproducer']}", "--backend", "migraphx-ref", "--no-diagnose", code=1)


def test_a_sound_model_and_one_with_a_single_defect_get_no_more_than_one_issue(triage):
    save("sound", GOOD)
    save("single", chain(LACKS_DET))
    triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    (issue,) = issues()
    assert "It is the only blocker of 1 model" in issue
    assert "**This fix unlocks 1 model:** #1." in Path("out/issues/2.md").read_text()


def test_all_nodes_with_the_same_trigger_go_at_once(sweep):
    nodes = "\n".join(f"d{number} = Det(x)" for number in range(60))
    total = ", ".join(f"d{number}" for number in range(60))
    save("many", f"(float[2,3,3] x) => (float[2] y) {{ {nodes}\n y = Sum({total}) }}")
    assert sweep("models")["many"]["rest"] == {"complete": True}


def test_a_rest_that_is_too_slow_in_one_piece_is_tested_in_stretches(tmp_path):
    graph = """(float[4,8] x) => (float[4,8] y) {
        a = MatMul(x, w)
        b = MatMul(a, w)
        pieces = SplitToSequence(b)
        c = MatMul(b, w)
        d = ConcatFromSequence<axis = 0>(pieces)
        e = MatMul(c, w)
        y = Add(d, e) }"""
    whole = evaluate(parse(graph, w=(8, 8)), {"x": np.ones((4, 8), np.float32)}, tmp_path)
    parts = Splitter(places=(), most_work=4 * 8 * 8).parts(whole)
    assert [[item.name for item in part.model.graph.output] for part in parts] == [["a"], ["c", "d"], ["y"]]


@pytest.mark.slow
def test_the_nodes_that_failed_before_are_told_apart_again(sweep):
    """The function's outputs are suspects on the second night, and once it is inlined they are two nodes'."""
    text = """<ir_version: 9, opset_import: ["" : 17, "own" : 1]>
        main (float[2,3,3] x, uint8[8,2] a) => (float[2] y, int32[8,2] z)
            <int8[2,2] w = {88, 34, -50, -118}, uint8 point = {250}> { y, z = own.Both(x, a, w, point) }
        <domain: "own", opset_import: ["" : 17]>
        Both (x, a, w, point) => (y, z) { y = Det(x)\n z = MatMulInteger(a, w, point) }"""
    save("both", onnx.parser.parse_model(text))
    for _ in range(2):
        assert titles(sweep("models", "--fresh")["both"])[1:] == [DET, WRONG_PRODUCT]


def test_right_outputs_from_a_damaged_heap_are_no_pass(sweep):
    """So a reproducer of this defect fails in any process, and not only where the heap happens to be laid out so."""
    graph = "() => (float[1,7,16] y) { y = Pad(w, crop) }"
    save("crops", model_of(graph, w=(1, 9, 16)))
    result = sweep("models", "--no-diagnose")["crops"]
    assert (result["status"], result["stage"], result["how"]) == ("fail", "run", "crash")


def test_what_only_our_cut_shows_is_not_listed(sweep):
    """The parser gives DynamicQuantizeLinear's scale the shape [1]. Only as an output would that be wrong."""
    graph = """(float[2,3,3] x) => (float[] y, float[] z) {
        q, scale, point = DynamicQuantizeLinear(x)
        y = DequantizeLinear(q, scale, point)
        z = com.microsoft.QuickGelu(scale) }"""
    save("scaled", graph)
    assert sweep("models")["scaled"]["rest"] == {"complete": True}


@pytest.mark.slow
@pytest.mark.parametrize("condition", ["flag", "never"])
def test_each_branch_is_entered_whether_or_not_the_inputs_take_it(sweep, condition):
    save("branches", in_branches(MULTIPLIES_WRONGLY, LACKS_DET, condition))
    result = sweep("models")["branches"]
    assert titles(result) == [DET, WRONG_PRODUCT]
    assert result["rest"]["complete"]


@pytest.mark.slow
def test_the_defect_of_an_if_itself_is_found_behind_one_inside_it(sweep):
    save("branches", in_branches(LACKS_DET, "{b} = Concat<axis = 0>({a}, {a})"))
    result = sweep("models")["branches"]
    assert titles(result) == [DET, "If: then and else sub_grahps must have same output shapes"]
    assert result["rest"]["complete"]


@pytest.mark.slow
def test_a_loop_s_body_is_entered(sweep):
    body = f"{LACKS_DET.format(a='value', b='middle')}\n s = Sin(middle)\n {MULTIPLIES_WRONGLY.format(a='s', b='next')}"
    graph = f"""(float[2,3,3] x) => (float[2,3,3] y) <int64 twice = {{2}}, bool yes = {{1}}> {{
        y = Loop(twice, yes, x) <body = once (int64 i, bool on, float[2,3,3] value) => (bool still, float[2,3,3] next)
            {{ still = Identity(on)\n {body} }}> }}"""
    save("loop", model_of(graph))
    assert titles(sweep("models")["loop"]) == [DET, WRONG_PRODUCT]


def test_the_nodes_inside_a_function_are_tested(sweep):
    text = """<ir_version: 8, opset_import: ["": 17, "own": 1]>
        g (float[2,3,3] x) => (float[2] y) { y = own.Volume(x) }
        <domain: "own", opset_import: ["": 17]> Volume (a) => (b) { d = Det(a) b = Abs(d) }"""
    save("function", onnx.parser.parse_model(text))
    assert titles(sweep("models")["function"]) == ["Model-local functions are not supported", DET]


def test_what_follows_from_random_numbers_is_compared_too(sweep):
    noisy = "r = RandomNormalLike({a})\n {b} = Add({a}, r)"
    save("noisy", chain(LACKS_DET, noisy, MULTIPLIES_WRONGLY))
    result = sweep("models")["noisy"]
    assert titles(result) == [DET, WRONG_PRODUCT]
    assert result["rest"]["complete"]


def test_a_sequence_is_never_made_an_input_and_the_list_says_that_it_is_not_whole(sweep):
    graph = """(float[2,3] x) => (float[] y) <int64 first = {0}> {
        a = Tanh(x)
        rows = SplitToSequence(a)
        row = SequenceAt(rows, first)
        y = Neg(row) }"""
    save("rows", graph)
    rest = sweep("models")["rows"]["rest"]
    assert rest == {"untested": ["SequenceAt: a sequence cannot be given in a node's place."]}


def test_a_known_defect_is_listed_without_a_new_diagnosis(triage):
    save("first", chain(LACKS_DET))
    triage("run", "models", "--backend", "migraphx-ref", "--out", "out")
    save("other/second.onnx", chain("{b} = com.microsoft.QuickGelu({a})", LACKS_DET))
    triage("run", "other", "--backend", "migraphx-ref", "--out", "out")
    results = map(json.loads, Path("out/results.jsonl").read_text().splitlines())
    (defect,) = next(result for result in results if "second" in result["model"])["rest"]["defects"]
    assert defect["title"] == DET
    assert "diagnosis" not in defect
    assert "second.onnx" in next(text for text in issues() if f"title: '{DET}" in text)


@pytest.mark.slow
def test_the_next_sweep_goes_on_where_the_time_ended_and_a_third_does_nothing(sweep):
    save("two", chain(LACKS_DET, MULTIPLIES_WRONGLY))
    (why,) = sweep("models", settings=NO_TIME)["two"]["rest"]["untested"]
    assert "The next sweep goes on" in why
    second = sweep("models", settings={})["two"]
    assert second["reused"]
    assert titles(second) == [DET, WRONG_PRODUCT]
    third = sweep("models", settings=NO_TIME)["two"]
    assert third["rest"] == second["rest"]
    assert Path("out", third["rest"]["defects"][0]["reproducer"], "model.onnx").is_file()


def test_the_models_that_people_use_come_first(sweep):
    for name in ("aaa", "wanted", "zzz"):
        save(name, chain(LACKS_DET))
    sweep("models", settings={"issues": {"priority-models": ["*wanted*"]}, **NO_TIME})
    assert "wanted" in next(line for line in sweep.output.splitlines() if "not tested past" in line)


@pytest.mark.parametrize(("words", "settings"), [(["--no-diagnose"], {}), ([], {"limits": {"rest-minutes": 0}})])
def test_it_can_be_turned_off(sweep, words, settings):
    save("single", chain(LACKS_DET))
    assert "rest" not in sweep("models", *words, settings=settings)["single"]


def test_a_sweep_that_stops_early_does_not_say_that_the_rest_passes(sweep):
    save("two", chain(LACKS_DET, MULTIPLIES_WRONGLY))
    rest = sweep("models", "--until", "compile")["two"]["rest"]
    assert rest == {"untested": ["The sweep stopped each case after compile."]}


def test_a_model_with_external_weights_is_cut_too(sweep):
    model = parse("(float[2,3,3] x) => (float[2] y) { a = MatMul(x, w)\n y = Det(a) }", w=(3, 3))
    save("models/big/model.onnx", model, save_as_external_data=True, location="weights.bin", size_threshold=0)
    assert sweep("models")["big"]["rest"] == {"complete": True}
