"""Finding MIGraphX where ROCm 10 and AMD's wheels put it, and using the switches that a build has."""

import shlex
import sys
from pathlib import Path

import pytest

from bot.backends import rocm
from bot.core.backends import BACKENDS
from bot.core.migraphx.switches import switches_for
from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from bot.sweep.machine.runtimes import open_backend
from tests.rigs import tools


def libraries():
    return tools.migraphx() / "usr/lib/x86_64-linux-gnu"


@pytest.fixture
def bare_python(tmp_path, warm_cache):
    """Settings with a Python that can load Debian's build, and that is not told where MIGraphX's own libraries are."""
    others = tmp_path / "system"
    others.mkdir()
    for library in libraries().iterdir():
        if "migraphx" not in library.name:
            (others / library.name).symlink_to(library)
    python = tmp_path / "python"
    loader = shlex.quote(str(libraries() / "ld-linux-x86-64.so.2"))
    python.write_text(f'#!/bin/sh\nexec {loader} --library-path "$LD_LIBRARY_PATH:{others}" {sys.executable} "$@"\n')
    python.chmod(0o755)
    return {"runtimes": {"migraphx-ref": {"python": str(python)}}}


def install(folder):
    folder.mkdir(parents=True)
    for library in libraries().glob("*migraphx*"):
        (folder / library.name).symlink_to(library)


def test_the_extras_folder_of_the_named_rocm_comes_first_with_its_own_core(tmp_path, monkeypatch):
    monkeypatch.delenv("ROCM_PATH", raising=False)
    monkeypatch.setattr(rocm, "_USUAL_ROOT", tmp_path)
    for name in ("extras-9", "extras-10", "core-9.3", "core-10.2", "core-10.10"):
        (tmp_path / name / "lib").mkdir(parents=True)
        (tmp_path / name / "lib/libmigraphx_c.so.3").touch()
    assert [prefix.name for prefix in rocm.migraphx_prefixes()] == ["extras-10", "extras-9"]
    assert rocm.core_libraries(tmp_path / "extras-10") == [tmp_path / "core-10.10/lib"]
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "core-9.3"))
    assert [prefix.name for prefix in rocm.migraphx_prefixes()] == ["extras-9", "extras-10"]


def test_doctor_finds_rocm_10_and_says_what_a_service_would_lack(triage, bare_python, tmp_path, monkeypatch):
    install(tmp_path / "rocm/extras-10/lib")
    (tmp_path / "rocm/core-10.1/lib").mkdir(parents=True)
    triage("doctor", "--backend", "migraphx-ref", settings=bare_python, code=3)
    monkeypatch.setenv("ROCM_PATH", str(tmp_path / "rocm/core-10.1"))
    printed = triage("doctor", "--backend", "migraphx-ref")
    assert "yes  migraphx-ref: MIGraphX 2." in printed
    assert "only through this shell's ROCM_PATH" in printed
    assert "names no commit" in printed


def test_doctor_has_no_remark_on_a_build_that_needs_no_variable(triage, migraphx, monkeypatch):
    monkeypatch.setenv("ROCM_PATH", "nowhere")
    assert triage("doctor", "--backend", "migraphx-ref").splitlines()[-1].startswith("yes  migraphx-ref")


def test_the_libraries_of_amd_s_wheel_are_found(triage, bare_python, tmp_path):
    install(tmp_path / "site/migraphx_libs")
    about = Path("site/migraphx_libs-2.18.0.dist-info")
    about.mkdir()
    (about / "METADATA").write_text("Name: migraphx-libs\nVersion: 2.18.0\n")
    (about / "RECORD").write_text("migraphx_libs/libmigraphx_c.so.3,,\n")
    # The wheel's libraries find each other by their own run paths, and Debian's do not.
    others = tmp_path / "system"
    for library in libraries().glob("migraphx/lib/*.so*"):
        (others / library.name).symlink_to(library)
    triage("doctor", "--backend", "migraphx-ref", settings=bare_python, code=3)
    bare_python["runtimes"]["migraphx-ref"]["env"] = {"PYTHONPATH": str(tmp_path / "site")}
    assert "through its C library" in triage("doctor", "--backend", "migraphx-ref", settings=bare_python)


@pytest.mark.driver
def test_only_the_switches_that_the_build_has_are_tried(tmp_path):
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx(gpu=True))
    with open_workspace(Settings(skip_kernels=True)) as workspace:
        (runtime,) = open_backend(workspace, "migraphx-gpu-compile")
    every = {switch.word for switch in switches_for(runtime.traits, [], lambda _: True)}
    tried = {switch.word for switch in switches_for(runtime.traits, [], runtime.has)}
    assert every - tried == {
        "fuse_horizontal",
        "rewrite_resize",
        "MIGRAPHX_DISABLE_LAYERNORM_FUSION",
        "MIGRAPHX_ENABLE_MIOPEN_POOLING",
    }
    assert "rewrite_resize" in {switch.word for switch in switches_for(BACKENDS["migraphx-opt"], [], lambda _: True)}
