import runpy
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from bot.cli.main import main
from bot.graphs.diagnose.output.as_test import as_test
from tests.rigs import models
from tests.rigs.history import (
    BREAKS_RNN,
    BREAKS_RNN_OTHERWISE,
    BREAKS_SOFTMAX,
    DOES_NOT_WORK,
    MENDS_PAD,
    PADDED_CONV,
    RNN,
    SOFTMAX,
)

RUN = ("run", "models", "--backend", "migraphx-ref", "--out", "out", "--fresh")
LEDGER = ("--issues-dir", "issues")


@pytest.fixture
def on(history, triage):
    """Runs a command on a new build that has these passes off."""

    def run(off, *words, code=0):
        history.commit(*off)
        return triage(*words, *LEDGER, settings=history.install() | {"issues": {"clean-sweeps": 1}}, code=code)

    return run


@pytest.mark.slow
def test_repro_s_exit_codes_suit_git_bisect_run(on, triage):
    models.save("rnn", RNN)
    on([BREAKS_RNN], *RUN)
    signature = triage("repro", "#1", *LEDGER, code=1).partition("reproducer/")[2][:12]
    assert "rnn.onnx" in triage("repro", signature.upper(), "--models", *LEDGER, code=1)
    assert "does not show the defect" in on([], "repro", "#1")
    assert "fails in another way" in on([BREAKS_RNN_OTHERWISE], "repro", "#1", code=125)
    on([DOES_NOT_WORK], "repro", "#1", code=125)
    assert "no signature for #7" in triage("repro", "#7", *LEDGER, code=2)


@pytest.mark.slow
def test_git_bisect_run_finds_the_commit_with_repro(on, history, triage):
    models.save("rnn", RNN)
    good = history.commit()
    history.commit(DOES_NOT_WORK)
    history.commit()
    culprit = history.commit(BREAKS_RNN)
    on([BREAKS_RNN], *RUN)
    Path("settings.yml").write_text(f"runtimes: {{migraphx-ref: {{prefix: {Path.cwd()}/prefix}}}}")
    step = "PREFIX=../../prefix; export PREFIX; rm -rf $PREFIX; sh install.sh; migraphx-triage repro"
    flags = "--issues-dir ../../issues --config ../../settings.yml"
    history.git("bisect", "start", "HEAD", good)
    with pytest.raises(subprocess.CalledProcessError):  # a mistyped number stops it, and marks no commit as bad
        history.git("bisect", "run", "sh", "-c", f"{step} '#7' {flags}")
    assert f"{culprit} is the first bad commit" in history.git("bisect", "run", "sh", "-c", f"{step} '#1' {flags}")


@pytest.mark.parametrize(
    "words", [["12"], ["d5b82925161"], ["#1", "--modles"], ["#1", "--config", "none.yml"], ["#1", "--until", "parse"]]
)
def test_a_mistake_stops_git_s_bisection(history, monkeypatch, words):
    good, _, bad = (history.commit() for _ in range(3))
    monkeypatch.chdir(history.checkout)
    history.git("bisect", "start", bad, good)
    assert main(["repro", *words]) == 255


def test_a_bare_number_is_told_how_to_name_an_issue(triage):
    assert "as '#12', in quotes" in triage("repro", "12", code=2)


@pytest.mark.slow
def test_check_says_what_a_build_fixes_and_what_it_brings_back(on):
    models.save("conv", PADDED_CONV)
    models.save("softmax", SOFTMAX)
    models.save("det", models.UNKNOWN_OPERATOR)
    on([BREAKS_SOFTMAX], *RUN)
    on([], *RUN)
    assert " ".join(on([], "check").split()).endswith("fixes 0 still fails 2 stays fixed 1")
    lines = on([MENDS_PAD, BREAKS_SOFTMAX], "check", code=1).splitlines()
    assert [line.split("  ")[0].strip() for line in lines if "Softmax" in line or "Pad" in line] == [
        "brings back",
        "fixes",
    ]


def generated(text, name, folder):
    """Runs the printed functions as gen_onnx.py would, and saves their model and data."""

    def onnx_test(opset_version=None):
        def make(function):
            nodes, inputs, outputs, weights = function()
            opsets = {"opset_imports": [helper.make_opsetid("", opset_version)]} if opset_version else {}
            return lambda: helper.make_model(helper.make_graph(nodes, name, inputs, outputs, weights), **opsets)

        return make

    Path("printed.py").write_text(text)
    imported = {"np": np, "onnx": onnx, "helper": helper, "TensorProto": TensorProto, "onnx_test": onnx_test}
    functions = runpy.run_path("printed.py", imported | {"from_array": numpy_helper.from_array})
    path = models.save(f"{folder}/model.onnx", functions[name]())
    inputs, expected = functions[f"{name}_data"]()
    models.ship(path, inputs.values(), expected.values())
    return path


@pytest.mark.slow
def test_the_printed_test_fails_as_the_issue_does(migraphx, triage, sweep):
    models.save("conv", PADDED_CONV)
    triage(*RUN, *LEDGER)
    issue = next(text for text in map(Path.read_text, Path("issues").glob("*.md")) if "breaks Pad" in text[:200])
    assert "python3 tools/test_runner.py " in issue
    assert "can miss a wrong shape" in issue
    printed = subprocess.check_output(["migraphx-triage", "repro", "#1", "--as-test", *LEDGER], text=True)
    generated(printed, "eliminate_pad_breaks_pad_conv_wrong_shape_test", "again")
    assert f"title: '{sweep('again')['again']['title']}'" in issue


def test_a_type_as_an_attribute_is_printed():
    model = models.parse("() => (bool y) { o = Optional<type=float[2]>()\n y = OptionalHasElement(o) }", 18)
    models.ship(models.save("first/model.onnx", model), [], [np.array(False)])
    again = onnx.load(generated(as_test(Path("first"), "a_test"), "a_test", "again"))
    assert again.graph.node[0].attribute == model.graph.node[0].attribute


def test_the_c_plus_plus_test_feeds_and_checks_each_tensor_in_its_own_type():
    graph = "(float16[2] x, int64 n) => (float16[2] y, int64 m, float[2] z) { y = Neg(x) m = Neg(n) z = Cast<to=1>(x) }"
    model = models.parse(graph)
    model.graph.input[1].name = model.graph.node[1].input[0] = "n\"'''"
    values = np.array([0.5, np.inf], np.float16)
    outputs = [-values, np.array(-3), np.array([0.5, 2], np.float32)]
    models.ship(models.save("first/model.onnx", model), [values, np.array(3)], outputs)
    lines = [line.strip() for line in as_test(Path("first"), "a_test").split("\n'''")[0].splitlines()]
    expected = [
        "# This test runs on the CPU target, so it passes for a defect that only the GPU or the optimizer shows.",
        "TEST_CASE(a_test)",
        'migraphx::program p = read_onnx("a_test.onnx");',
        "migraphx::shape input0_shape{migraphx::shape::half_type, {2}};",
        "std::vector<float> input0 = {0.5f, INFINITY};",
        'pp["x"] = migraphx::literal(input0_shape, input0).get_argument();',
        r'pp["n\042\047\047\047"] = migraphx::argument(input1_shape, input1.data());',
        "EXPECT(std::equal(result0.begin(), result0.end(), gold0.begin(), close0));",
        "EXPECT(results[1].get_shape().lens() == std::vector<std::size_t>{1});",
        "EXPECT(result1 == gold1);",
        "EXPECT(migraphx::verify::verify_rms_range(result2, gold2));",
    ]
    assert [line for line in lines if line in expected] == expected


def branches(model):
    return {item.name: onnx.printer.to_text(item.g) for item in model.graph.node[0].attribute}


def test_a_printed_test_keeps_every_name_and_value_as_data():
    graph = """(float[3] x, bool c) => (float[3] y) { y = If(c) <
        then_branch = a () => (float[3] p) { p = Mul(x, w) },
        else_branch = b () => (float[3] q) { q = Elu<alpha=0.1>(x) }> }"""
    weight = np.array([np.inf, -0.0, 1e-40], np.float32)
    model = models.parse(graph, w=weight)
    hostile = "'); raise SystemExit('\n"
    model.graph.input[1].name = model.graph.node[0].input[0] = hostile
    values = np.array([np.nan, 0.1, 2], np.float32)
    models.ship(models.save("first/model.onnx", model), [values, np.array(True)], [values * weight])
    again = onnx.load(generated(as_test(Path("first"), "a_test"), "a_test", "again"))
    assert again.graph.input[1].name == hostile
    assert again.graph.initializer[0].raw_data == weight.tobytes()
    assert branches(again) == branches(model)
    assert (
        Path("again/test_data_set_0/input_0.pb").read_bytes() == Path("first/test_data_set_0/input_0.pb").read_bytes()
    )
