"""MIGraphX's real GPU programs over the emulator, from the sweep to the issue and its commands."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from bot.backends import no_card
from bot.backends.emulator import building
from tests.rigs import tools
from tests.rigs.filed import issues
from tests.rigs.models import parse, save
from tests.rigs.story import build, crash

EMULATED = "migraphx-gpu-emulated"
SLICED_PRODUCT = """(float[2,2,4,5] x, float[5,2] w) => (float[2,1,4,2] y) <int64[1] one = {1}, int64[1] two = {2}>
    { part = Slice(x, one, two, one)\n y = MatMul(part, w) }"""
SCATTER_FROM_THE_END = """(float[4,3] x, float[1,3] u) => (float[4,3] y) <int64[1,1] last = {-1}>
    { y = ScatterND(x, last, u) }"""
LAYER = """(float[4,40] x) => (float[4,24] y) { m = MatMul(x, w)\n t = Tanh(m)\n y = Softmax(t) }"""
PRODUCT = "(float[{0},{0}] x, float[{0},{0}] w) => (float[{0},{0}] y) {{ y = MatMul(x, w) }}"
RUN = ("run", "models", "--backend", EMULATED, "--out", "out")


def results():
    return {
        Path(item["model"]).stem: item for item in map(json.loads, Path("out/results.jsonl").read_text().splitlines())
    }


def paste(text, wanted):
    (command,) = (command for command in re.findall(r"```sh\n(.*?)\n```", text, re.DOTALL) if wanted in command)
    return subprocess.run(["bash", "-ec", command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


@pytest.mark.driver
@pytest.mark.usefixtures("installed")
class TestOnMigraphx:
    def test_waves_of_both_sizes_compute_in_each_precision(self, sweep):
        save("layer", parse(LAYER, w=(40, 24)))
        precisions = [word for name in ("fp32", "fp16", "bf16", "int8") for word in ("--precision", name)]
        sweep("models", "--arch", "gfx942", "--arch", "gfx1100", *precisions, backend=EMULATED)
        found = list(map(json.loads, Path("out/results.jsonl").read_text().splitlines()))
        assert [(item["status"], item["stage"], item["build"]["device"]) for item in found] == [
            ("pass", "verify", "emulated")
        ] * 8

    def test_a_wrong_answer_gets_an_issue_whose_commands_show_it(self, triage):
        save("sliced", SLICED_PRODUCT)
        triage(*RUN)
        (issue,) = issues()
        assert "eliminate_contiguous breaks Slice → MatMul: wrong values" in issue
        assert "**Emulated:**" in issue
        assert "The second witness is the pass" in issue
        assert paste(issue, "migraphx-triage repro models/").returncode == 1
        assert "FAILED" in paste(issue, "migraphx-driver verify").stdout

    def test_a_generated_repeat_of_a_known_defect_says_why_it_has_no_witness(self, triage):
        """Both seeds have a Softmax of an opset before 13, which MIGraphX does not flatten first."""
        for seed in (165, 230):
            triage("run", f"fuzz:1@{seed}", "--backend", EMULATED, "--out", "out")
        why, _, likeness = results()["230"]["notes"]
        assert why == "No second witness is sought for a repeat of a known defect."
        assert likeness == "It looks like the known defect of Softmax."

    def test_an_access_out_of_bounds_names_its_kernel_and_migraphx_s_own_check_sees_it_too(self, triage, monkeypatch):
        save("scatter", SCATTER_FROM_THE_END)
        triage(*RUN, settings={"limits": {"rest-minutes": 0}})
        (issue,) = issues()
        assert "ScatterND: access out of bounds with negative indices" in issue
        access = r"the kernel scatternd_kernel writes 4 bytes at byte \d+ of its argument 2, which has 48"
        assert re.search(access, issue)
        driver = ("no-card", "migraphx-driver", "run", "models/scatter.onnx", "--gpu", "--enable-offload-copy")
        assert re.search(access, triage(*driver, code=78))
        monkeypatch.setenv("MIGRAPHX_GPU_DEBUG", "1")
        assert "error: Out of bounds access" in triage(*driver, code=79)

    def test_the_code_for_a_real_card_runs_two_cases_on_one_device(self, sweep, tmp_path, installed):
        save("layer", parse(LAYER, w=(40, 24)))
        save("scatter", SCATTER_FROM_THE_END)
        save("sliced", SLICED_PRODUCT)
        env = {"LD_PRELOAD": str(building.library(tmp_path / "cache"))}
        env |= no_card.OVER_STAND_IN | no_card.OVER_EMULATOR | building.variables(tmp_path / "cache")
        runtime = {"prefix": str(installed), "env": env}
        settings = {"runtimes": {"migraphx-gpu": runtime}, "cases-per-gpu": 2, "gpu-checks": True}
        found = sweep("models", "--no-diagnose", backend="migraphx-gpu", settings=settings)
        assert {name: (item["status"], item["stage"]) for name, item in found.items()} == {
            "layer": ("pass", "verify"),
            "scatter": ("fail", "run"),
            "sliced": ("fail", "verify"),
        }
        assert "error: Out of bounds access" in Path("out", found["scatter"]["log"]).read_text()
        assert found["layer"]["environment"]["MIGRAPHX_GPU_DEBUG"] == "1"

    def test_what_is_not_emulated_or_is_undefined_is_inconclusive(self, sweep):
        save("even", "(float[1,4,3,3] x) => (float[1,4,3,3] y) { y = LRN<size = 2>(x) }")
        save("huge", "(float[4] x) => (int32[4] y) <float far = {1e30}> { m = Mul(x, far)\n y = Cast<to = 6>(m) }")
        found = sweep("models", backend=EMULATED)
        assert found["even"]["status"] == found["huge"]["status"] == "skip"
        assert "converts" in " ".join(found["huge"]["notes"])

    @pytest.mark.parametrize(
        ("file", "right", "wrong"),
        [
            ("runtime/waves.c", "? lane - shift :", "? lane - 1 :"),
            ("runtime/grid.c", "{ return block; }", "{ return block % 2; }"),
            ("runtime/arithmetic.c", "return sqrtf(x);", "return sqrtf(x) * 1.01;"),
            ("libraries/miopen.c", "tap[axis] * window->dilations[axis]", "tap[axis]"),
            ("libraries/rocblas.c", "{batch_stride,", "{0,"),
        ],
    )
    def test_a_planted_fault_fails_the_known_good_kernels(self, triage, monkeypatch, file, right, wrong):
        plant(monkeypatch, file, right, wrong)
        save("layer", parse(LAYER, w=(40, 24)))
        assert "fails a known-good model" in triage(*RUN, code=4)
        assert issues() == []

    def test_those_kernels_need_each_plain_maths_instruction_and_outlive_a_damaged_cache(self, triage, tmp_path):
        (tmp_path / "cache/kernels").unlink()
        triage("doctor", "--backend", EMULATED)
        needed = tools.succeeds("nm", "--dynamic", "--undefined-only", *tmp_path.glob("cache/kernels/*/*.so")).split()
        source = next(path for path in building.sources() if path.name == "arithmetic.c").read_text()
        plain = re.findall(r"emulated_\w+", source.partition("untried(")[0])
        assert len(plain) == 3
        assert [name for name in plain if name not in needed] == []

        damaged = next(tmp_path.glob("cache/kernels/*/*.so"))
        whole = damaged.read_bytes()
        damaged.write_bytes(whole[:3000])
        triage("doctor", "--backend", EMULATED)
        assert len(damaged.read_bytes()) == len(whole)

    def test_the_driver_is_told_of_an_architecture_that_is_not_known(self, triage):
        model = save("layer", parse(LAYER, w=(40, 24)))
        assert "and not gfx9999" in triage(
            "no-card", "--arch", "gfx9999", "migraphx-driver", "run", model, "--gpu", code=77
        )

    def test_planted_faults_that_those_kernels_miss_file_nothing(self, triage, monkeypatch):
        faults = """
            if (d.lengths[ROW] == 11) sum += 1;
            if (d.lengths[ROW] == 13) sum = *(volatile double *)8;
            if (d.lengths[ROW] == 17 && conditions.is_reversed) sum += 1;
            if (d.lengths[ROW] == 19 && index[ROW] == 3) continue;
            store(&d,"""
        plant(monkeypatch, "libraries/rocblas.c", "store(&d,", faults)
        for name, size in {"wrong": 11, "crashes": 13, "races": 17, "forgets": 19}.items():
            save(name, PRODUCT.format(size))
        triage(*RUN)
        found = results()
        assert {item["reason"] for item in found.values()} == {"inconclusive"}
        assert "in the emulator's own code" in found["crashes"]["notes"][0]
        assert "order of the lanes" in found["races"]["notes"][0]
        assert issues() == []
        assert "in the emulator's own code" in Path("out/issues/1.md").read_text()
        section = Path("out/issues/1.md").read_text().partition("### Seen only in the emulator")[2]
        assert "MatMul: wrong values" in section
        assert "MatMul: use of unwritten memory" in section


def plant(monkeypatch, file, right, wrong):
    """Have the emulator built from a copy of its source with one change."""
    backends = building.sources()[0].parents[1]
    copy = Path(shutil.copytree(backends, "planted")).absolute()
    faulty = copy / "emulator" / file
    assert faulty.read_text().count(right) == 1
    faulty.write_text(faulty.read_text().replace(right, wrong))
    planted = [copy / path.relative_to(backends) for path in building.sources()]
    monkeypatch.setattr(building, "sources", lambda: planted)


def test_the_emulator_never_closes_what_a_card_found(story):
    emulated = {"backend": EMULATED}
    story.sweep({"a": crash("Conv")})
    story.sweep({"a": crash("Conv") | emulated}, build(14, device="emulated"))
    story.sweep({"a": {"status": "pass", "stage": "verify"} | emulated}, build(15, device="emulated"))
    (issue,) = story.issues
    assert issue.state == "open"
    story.sweep({"a": {"status": "pass", "stage": "verify"}}, build(15))
    assert story.issues[0].state == "closed"


def test_the_kernels_checks_must_be_on_to_clear_what_they_found_and_may_be_on_for_the_rest(story):
    checks = {"environment": {"MIGRAPHX_GPU_DEBUG": "1"}}
    passes = {"status": "pass", "stage": "verify"}
    story.sweep({"a": crash("Conv"), "b": crash("Gather") | checks})
    story.sweep({"a": passes | checks, "b": passes}, build(15))
    assert {"Conv" in issue.title: issue.state for issue in story.issues} == {True: "closed", False: "open"}
