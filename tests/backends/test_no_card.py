"""MIGraphX's real GPU compiler and optimizer, over the stand-in for the card."""

import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from bot.backends import c_compiler, debian
from bot.signatures.fingerprint import Signer
from tests.rigs import models, tools
from tests.rigs.filed import issues
from tests.rigs.models import parse, save

pytestmark = pytest.mark.driver
COMPILE = "migraphx-gpu-compile"
SKIP = {"skip-kernels": True}

# Each is right on `ref`.
EMPTY = "(float[2,0] x) => (float[2,0] y) { y = LogSoftmax(x) }"
RUN_TIME_SHAPE = "(float[2,3] x, int64[2] s) => (float[3,2] y) { y = Reshape(x, s) }"
RUN_TIME_AXES = "(float[2,3] x, int64[1] a) => (float[2,1] y) { y = ReduceSum(x, a) }"
DILATED = """(float[1,1,8] x) => (float[1,1,8] y)
    { y = AveragePool<kernel_shape=[2], dilations=[2], auto_pad="SAME_UPPER">(x) }"""
LP_POOL = "(float[1,2,3,3] x) => (float[1,2,1,1] y) { y = GlobalLpPool(x) }"
SCAN = """(float[2] start, float[3,2] x) => (float[2] y) { y = Scan<num_scan_inputs=1,
    body = step (float[2] sum, float[2] next) => (float[2] out) { out = Add(sum, next) }>(start, x) }"""


@pytest.fixture(autouse=True)
def installed(tmp_path, monkeypatch):
    tools.system("cc")
    folder = tools.migraphx(gpu=True)
    (tmp_path / "cache/migraphx").symlink_to(folder)
    monkeypatch.setenv("PATH", f"{folder}/bin", prepend=":")
    return folder


def shipped(name, graph, inputs, output, opset=19):
    path = save(f"models/{name}/model.onnx", parse(graph, opset))
    models.ship(path, inputs, [output])


def pasted_commands(text):
    """Less the one that needs MIGraphX's checkout, and a card."""
    commands = re.findall(r"```sh\n(.*?)\n```", text, re.DOTALL)
    return [command for command in commands if "tools/test_runner.py" not in command]


def check_pasted_commands(text):
    """Each fails, and with the issue's own error if that has a message. The workaround's proves that again."""
    whole_log = re.search(r"(?s)The log, with the lines that the bot added:\n\n```text\n(.*?)\n```", text)
    error = Signer()((whole_log or re.search(r"(?s)```\n\n```text\n(.*?)\n```", text))[1])
    for command in pasted_commands(text):
        done = subprocess.run(["bash", "-ec", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert done.returncode != 0, command
        if "migraphx-triage explain" in command:
            assert "Workaround, proven on the whole model" in done.stdout, command + done.stdout
        else:
            assert Signer()(done.stdout).id in (error.id, *error.refines), command + done.stdout


def test_install_ref_brings_both_backends_without_the_libraries_that_need_a_card(triage, installed):
    assert "migraphx-gpu-compile, migraphx-gpu-emulated and migraphx-opt work too" in triage("install-ref", "--gpu")
    assert debian.installed(installed).gpu
    assert sum(path.lstat().st_size for path in installed.rglob("*")) < 2**30
    said = triage("doctor", "--backend", COMPILE, "--backend", "migraphx-opt", "--arch", "gfx1100", settings=SKIP)
    assert re.findall(r"yes  (\S+): .*?(gfx\d+)?\)", said) == [(COMPILE, "gfx1100"), ("migraphx-opt", "")]


def test_with_no_c_compiler_it_says_what_to_install(triage, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    for name in ("migraphx-triage", "dirname", "readlink", "apt-get", "dpkg-deb"):
        (tmp_path / "bin" / name).symlink_to(tools.system(name))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    assert "apt-get install gcc" in triage("doctor", "--backend", COMPILE, code=3)
    assert "apt-get install gcc" in triage("install-ref", "--gpu", "--force", code=3)


def test_the_gpu_compiler_s_defects_go_from_a_sweep_to_issues_whose_commands_fail_alike(triage, operator_tests):
    x = np.ones((2, 3), np.float32)
    save("good", models.GOOD)
    save("dilated", parse(DILATED, 19))  # ONNX Runtime gives it a wrong shape, so nothing is filed
    shipped("empty", EMPTY, [x[:, :0]], x[:, :0])
    shipped("shape", RUN_TIME_SHAPE, [x, np.array([3, 2])], x.reshape(3, 2))
    shipped("axes", RUN_TIME_AXES, [x, np.array([1])], x.sum(1, keepdims=True))
    sources = ("models", "onnx-ops:averagepool_1d_dilations_same_upper")
    lanes = ("--backend", COMPILE, "--arch", "gfx942", "--arch", "GFX1100")
    said = triage("run", *sources, *lanes, "--out", "out", settings=SKIP)
    assert "dilated.onnx migraphx-gpu-compile fp32 gfx942: skip: inconclusive" in said
    assert "good.onnx migraphx-gpu-compile fp32 gfx1100: compiles" in said
    assert "operator not yet known" not in said
    assert len(issues()) == 4
    for text in issues():
        for words in (
            "part: ",
            "compile, gfx1100 |",
            "compile, gfx942 |",
            "over a stand-in",
            "has no MLIR",
            "no-card --arch",
        ):
            assert words in text
        check_pasted_commands(text)
    assert Path("out/issues/5.md").read_text().count("| 25.0% compiles, with kernels skipped |") == 2


def test_the_optimizer_s_defects_go_from_a_sweep_to_issues_whose_commands_fail_alike(triage, sweep):
    save("pool", parse(LP_POOL))
    save("scan", parse(SCAN))
    save("unknown", models.UNKNOWN_OPERATOR)
    assert [result["status"] for _, result in sorted(sweep("models", "--no-diagnose").items())] == [
        "pass",
        "pass",
        "fail",
    ]
    said = triage("run", "models", "--backend", "migraphx-opt", "--out", "out")
    assert "scan.onnx migraphx-opt fp32: skip: inconclusive" in said
    wrong, unknown = issues()
    for words in (
        "rewrite_pooling breaks GlobalLpPool",
        "part: optimizer",
        "`rewrite_pooling`, `rewrite_gelu`",
        "passes on MIGraphX's reference target",
    ):
        assert words in wrong
    assert "-p optimize_module" in unknown.replace("\\\n  ", "")
    for text in (wrong, unknown):
        check_pasted_commands(text)


def test_a_defect_that_the_reference_target_shows_too_is_not_the_optimizer_s(triage):
    save("product", "(uint8[2,3] x, uint8[3,5] w) => (int32[2,5] y) { y = MatMulInteger(x, w) }")
    triage("run", "models", "--backend", "migraphx-opt", "--out", "out")
    for words in ("with uint8 input", "parse_matmul.cpp", "fails on MIGraphX's reference target too"):
        assert words in issues()[0]
    assert "part: " not in issues()[0]


def test_a_kernel_is_compiled_once_on_a_build(sweep):
    for name in ("one", "two"):
        save(name, models.GOOD)
    assert {result["status"] for result in sweep("models", backend=COMPILE).values()} == {"pass"}
    kept = {path: path.stat().st_mtime_ns for path in Path("cache/kernels").glob("*/*") if path.stat().st_size}
    assert sum(b"relu_kernel" in path.read_bytes() and b"gfx942" in path.read_bytes() for path in kept) >= 1
    damaged = max(kept)
    whole = damaged.read_bytes()
    damaged.write_bytes(whole[:100])
    assert {result["status"] for result in sweep("models", "--fresh", backend=COMPILE).values()} == {"pass"}
    assert [path for path, time in kept.items() if path.stat().st_mtime_ns != time] == [damaged]
    assert damaged.stat().st_size == len(whole)


def test_a_sweep_that_skips_kernels_neither_fixes_nor_regresses_a_kernel(triage):
    graph = """(int8[4] x, int64[2] at, int8[2] new) => (int8[4] y)
        { y = ScatterElements<reduction="max">(x, at, new) }"""
    x = np.arange(4, dtype=np.int8)
    shipped("scatter", graph, [x, np.array([0, 1]), x[:2]], x)
    words = ("sweep", "models", "--backend", COMPILE, "--no-diagnose", "--out")
    assert "Kernel compile error" in triage(*words, "compiled")
    assert "compiles, with kernels skipped" in triage(*words, "skipped", settings=SKIP)
    assert "0 regressed, 0 fixed, 0 fails differently, 1 not run" in triage("diff", "compiled", "skipped")
    assert "0 regressed, 0 fixed, 0 fails differently, 0 not run, 1 new" in triage("diff", "skipped", "compiled")


@pytest.mark.parametrize("skip_kernels", [True, False])
def test_an_architecture_that_the_compiler_does_not_know_is_named(triage, skip_kernels):
    save("good", models.GOOD)
    settings = {"skip-kernels": skip_kernels, "archs": ["GFX924"]}
    said = triage("sweep", "models", "--backend", COMPILE, "--out", "out", settings=settings, code=3)
    assert "gfx942, " in said
    assert "and not gfx924" in said
    assert "install-ref" not in said


def test_what_only_a_card_can_do_is_infrastructure(sweep):
    graph = """(float[4,4] x, float[4,4] w) => (float[4,4] y)
        { a = Cast<to=18>(x)\n b = Cast<to=18>(w)\n p = MatMul(a, b)\n y = Cast<to=1>(p) }"""
    x = np.zeros((4, 4), np.float32)
    shipped("fp8", graph, [x, x], x)
    result = sweep("models", backend=COMPILE, settings=SKIP)["fp8"]
    assert result["blame"] == "infrastructure"
    assert "needs a card" in result["title"]


def test_a_build_s_own_cross_compiling_is_used_unless_it_fails(triage, installed, tmp_path):
    """Debian's build has none, so a library in front of it adds the call."""
    source = """
        #include <stdio.h>
        #include <string.h>
        int migraphx_target_create(void **target, const char *name);
        int migraphx_target_create_with_options(void **target, const char *name, const char *options) {
            return strcmp(options, "{\\"gpu_arch\\": \\"gfx90a\\"}") ? 1 : migraphx_target_create(target, name);
        }"""
    for folder in ("lib", "bin"):
        Path("new", folder).mkdir(parents=True)
    Path("new/bin/with-migraphx").symlink_to(installed / "bin/with-migraphx")
    real = installed / "usr/lib/x86_64-linux-gnu/libmigraphx_c.so.3"
    build = ["cc", "-shared", "-fPIC", "-xc", "-", "-xnone", real, "-o", "new/lib/libmigraphx_c.so.3"]
    tools.succeeds(*build, input=source)
    settings = {**SKIP, "runtimes": {COMPILE: {"prefix": "new"}}}
    said = triage("doctor", "--backend", COMPILE, "--arch", "gfx90a", "--arch", "gfx942", settings=settings)
    assert re.findall(r"(gfx\w+)\).*, (cross|over)", said) == [("gfx90a", "cross"), ("gfx942", "over")]


@pytest.fixture
def on_gpu(installed, tmp_path):
    """Settings under which `migraphx-gpu` itself has the stand-in for its card."""

    def settings(**more):
        env = {"LD_PRELOAD": str(c_compiler.stand_in(tmp_path / "cache")), "MIGRAPHX_SET_GEMM_PROVIDER": "rocblas"}
        return {"runtimes": {"migraphx-gpu": {"prefix": str(installed), "env": env | more}}}

    return settings


def test_migraphx_gpu_s_own_code_runs_as_far_as_compile(sweep, triage, on_gpu, tmp_path):
    x = np.ones((2, 3), np.float32)
    save("good", models.GOOD)
    shipped("axes", RUN_TIME_AXES, [x, np.array([1])], x.sum(1, keepdims=True))
    known = [[{"name": "gemm", "problem": "m"}, "fast"]]
    Path("problems.json").write_text(json.dumps(known))
    settings = on_gpu(MIGRAPHX_TRIAGE_SKIP_KERNELS=1, MIGRAPHX_PROBLEM_CACHE=str(tmp_path / "problems.json"))
    results = sweep("models", "--until", "compile", backend="migraphx-gpu", settings=settings)
    assert results["good"]["status"] == "pass"
    assert "called on" in results["axes"]["title"]
    assert json.loads(Path("problems.json").read_text()) == known
    said = triage("sweep", "models", "--backend", "migraphx-gpu", "--out", "out", code=4)
    assert "needs a card" in said


def test_a_runner_whose_kernel_compiler_is_broken_is_sick(triage, on_gpu):
    save("good", models.GOOD)
    settings = on_gpu(MIGRAPHX_GPU_HIP_FLAGS="-include absent.h")
    words = ("sweep", "models", "--backend", "migraphx-gpu", "--until", "compile", "--out", "out")
    assert "'absent.h' file not found" in triage(*words, code=4, settings=settings)


def test_a_shared_check_that_a_gpu_operator_fails_is_the_gpu_target_s(triage):
    save("conv", parse("(float[1,1,2,2,2,2] x) => (float[] y) { y = Conv(x, w) }", w=(1, 1, 1, 1, 1, 2)))
    triage("run", "models", "--backend", COMPILE, "--out", "out", settings=SKIP)
    assert "part: GPU" in issues()[0]
