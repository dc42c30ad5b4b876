import json
import subprocess
import sys
from pathlib import Path

import pytest

from bot.backends import c_compiler, debian, no_card
from bot.backends.jobs import LibraryInfo
from bot.backends.machine import find_gpus, identify
from bot.backends.ort import CPU, judge_placement
from bot.backends.ort_plugin import PROVIDER
from bot.backends.protocol import BackendError
from bot.signatures.fingerprint import Signer
from tests.rigs import models, tools
from tests.rigs.models import save

C_LIBRARY = LibraryInfo(name="MIGraphX", binding="C library")


@pytest.mark.slow
def test_the_module_and_the_c_library_give_the_same_verdicts_and_fingerprints(sweep, migraphx, standin):
    save("good", "(float x, float[2,3] z) => (float[3,2] y) { t = Add(x, z)\n y = Transpose(t) }")
    save("unknown", models.UNKNOWN_OPERATOR)
    save("range", models.DYNAMIC_RANGE)

    def outcomes(settings):
        results = sweep("models", "--no-diagnose", "--precision", "fp16", settings=settings)
        return {
            name: r["status"] if "log" not in r else Signer()(Path("out", r["log"]).read_text())
            for name, r in results.items()
        }

    through_c = outcomes({})
    assert "through its C library" in sweep.output
    assert outcomes(standin) == through_c
    assert "(0123abcd), through its Python module" in sweep.output
    assert through_c["good"] == "pass"


def test_with_none_named_the_best_that_works_is_used_and_a_named_one_never_falls_back(triage):
    save("good", models.GOOD)
    said = triage("sweep", "models", "--out", "out")
    assert "install-ref" in said
    assert "Using ort-cpu" in said
    for backend in ("migraphx-gpu", "migraphx-ref", "ort-migraphx"):
        assert f"{backend} is not available" in triage("sweep", "models", "--backend", backend, "--out", "out", code=3)


@pytest.mark.slow
def test_install_ref_verifies_and_records_what_is_there(triage, migraphx):
    assert "passes the known-good model" in triage("install-ref")
    assert debian.installed(Path("cache/migraphx")).tag.startswith("rocm-")
    assert "yes  migraphx-ref: MIGraphX 2." in triage("doctor")


@pytest.mark.driver
def test_real_gpu_libraries_with_no_card_are_a_sick_runner(triage):
    save("good", models.GOOD)
    settings = {"runtimes": {"migraphx-gpu": {"prefix": str(tools.migraphx(driver=True))}}}
    assert "No device" in triage(
        "sweep", "models", "--backend", "migraphx-gpu", "--out", "out", code=4, settings=settings
    )


@pytest.mark.driver
def test_the_real_provider_is_refused_without_hip_and_compiles_over_the_stand_in(triage, sweep, tmp_path):
    """Without HIP, ONNX Runtime falls back to the CPU and carries on. Debian's HIP 6 has all that it takes from 7."""
    subprocess.run([sys.executable, "-m", "venv", "provider"], check=True)
    subprocess.run(["provider/bin/pip", "install", "--quiet", "onnxruntime-migraphx==1.27.1"], check=True)
    runtime = {"python": str(tmp_path / "provider/bin/python")}
    settings = {"runtimes": {"ort-migraphx": runtime}}
    assert "did not load" in triage("doctor", "--backend", "ort-migraphx", code=3, settings=settings)

    libraries = tools.migraphx(gpu=True) / "usr/lib/x86_64-linux-gnu"
    Path("rocm/bin").mkdir(parents=True)
    Path("rocm/libamdhip64.so.7").symlink_to(next(libraries.glob("libamdhip64.so.?")))
    loader = f"{libraries}/ld-linux-x86-64.so.2 --preload {c_compiler.stand_in(tmp_path / 'cache')}"
    launcher = Path("rocm/bin/with-migraphx")
    folders = f"{libraries}:{libraries}/migraphx/lib:{tmp_path}/rocm"
    launcher.write_text(f'#!/bin/sh\nexec {loader} --library-path {folders} "$@"\n')
    launcher.chmod(0o755)
    runtime["prefix"] = str(tmp_path / "rocm")
    runtime["env"] = {no_card.ARCH: "gfx942", no_card.SKIP_KERNELS: 1, **no_card.OVER_STAND_IN}
    save("good", models.GOOD)
    save("too-new", models.parse(models.GOOD, 27))
    results = sweep("models", "--until", "compile", backend="ort-migraphx", settings=settings)
    assert results["good"]["status"] == "pass"
    assert results["too-new"]["reason"] == "inconclusive"


def _trace(**providers):
    return [{"cat": "Node", "args": {"op_name": name, "provider": by}} for name, by in providers.items()]


def test_a_partial_fallback_lists_operators_and_a_total_one_fails():
    assert judge_placement(_trace(MGXKernel=PROVIDER, MemcpyToHost=CPU)) == []
    assert judge_placement(_trace(MGXKernel=PROVIDER, Det=CPU)) == ["The provider left these operators to the CPU: Det"]
    with pytest.raises(BackendError, match="took no node"):
        judge_placement(_trace(Det=CPU))


def test_gpus_come_from_the_kernel_s_list_and_respect_the_runner_s_choice(tmp_path):
    for node, version in enumerate((0, 90402, 90402, 110000)):
        (tmp_path / f"nodes/{node}").mkdir(parents=True)
        (tmp_path / f"nodes/{node}/properties").write_text(f"gfx_target_version {version}\nunique_id {node}\n")
    (tmp_path / "nodes/2/mem_banks/0").mkdir(parents=True)
    (tmp_path / "nodes/2/mem_banks/0/properties").write_text("heap_type 1\nsize_in_bytes 4096\n")
    assert find_gpus(tmp_path / "nodes", {}) == [("0", "gfx942", 0), ("1", "gfx942", 4096)]
    (chosen,) = find_gpus(tmp_path / "nodes", {"HIP_VISIBLE_DEVICES": "2"})
    assert chosen.arch == "gfx1100"
    assert chosen.environment["ROCR_VISIBLE_DEVICES"] == "2"
    hidden_by_rocr = {"ROCR_VISIBLE_DEVICES": "0", "HIP_VISIBLE_DEVICES": f"GPU-{2:016x}"}
    assert find_gpus(tmp_path / "nodes", hidden_by_rocr) == []


def test_a_build_from_source_is_known_by_its_commit_and_contents(tmp_path):
    library, header = tmp_path / "lib/libmigraphx.so.2015000.0", tmp_path / "include/migraphx/version.h"
    for path, text in ((library, "one"), (header, '#define MIGRAPHX_VERSION_TWEAK "20260101-12-g1a2b3c4d5"')):
        path.parent.mkdir(parents=True)
        path.write_text(text)
    first = identify(C_LIBRARY, [str(library)], Path.read_text, "", "gfx942")
    library.write_text("two")
    assert first.label == "MIGraphX 2.15.0 (1a2b3c4d5, gfx942)"
    assert identify(C_LIBRARY, [str(library)], Path.read_text, "", "gfx942").id != first.id


def test_a_worker_and_help_import_nothing_heavy():
    listing = "; import sys, json; print(json.dumps(list(sys.modules)))"
    heavy = {"onnx", "onnxruntime", "msgspec", "github", "huggingface_hub", "jinja2", "rapidfuzz", "yaml"}
    for code, more in (
        ("import bot.backends.worker, bot.backends.migraphx_c", set()),
        ("import bot.cli.main", {"numpy"}),
    ):
        assert not (heavy | more) & set(json.loads(subprocess.check_output([sys.executable, "-c", code + listing])))


@pytest.mark.slow
def test_with_no_debian_sources_as_on_ubuntu_the_mirror_is_mmdebstrap_s(tmp_path):
    tools.system("mmdebstrap")
    tools.migraphx()  # skips where Debian's build cannot be had at all
    for folder in ("apt", "unpacked"):
        Path(folder).mkdir()
    Path("apt/sources.list").write_text("deb http://mirror.example/ubuntu noble main\n")
    record = debian.unpack(tmp_path / "unpacked", driver=False, apt_folder=tmp_path / "apt")
    assert record.tag.startswith("rocm-")
    assert debian.installed(tmp_path / "unpacked") == record
