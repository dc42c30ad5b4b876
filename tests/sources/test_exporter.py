"""Installing the exporter, with a Python that only notes how it was called."""

import sys
from pathlib import Path

import pytest

from bot.core.settings.schema import Settings
from bot.process.workspace import open_workspace
from bot.sources.export import exporter_python

PYTHON = """#!/bin/sh
echo "$@" >> {folder}/calls
case "$*" in
*"-m venv"*) mkdir -p "$4/bin" && cp "$0" "$4/bin/python" ;;
*"config list"*) echo "{configured}" ;;
*--index-url*) exit {cpu_status} ;;
esac
"""


def installs(monkeypatch, tmp_path, configured="", cpu_status=0):
    python = tmp_path / "python"
    python.write_text(PYTHON.format(folder=tmp_path, configured=configured, cpu_status=cpu_status))
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with open_workspace(Settings()) as workspace:
        exporter_python(workspace)
        exporter_python(workspace)
    return [line for line in Path("calls").read_text().splitlines() if " install " in line]


@pytest.mark.parametrize("cpu_status", [0, 1])
def test_the_cpu_build_is_tried_first_and_the_size_is_said(monkeypatch, tmp_path, capsys, cpu_status):
    cpu, rest = installs(monkeypatch, tmp_path, cpu_status=cpu_status)
    assert "/whl/cpu torch==" in cpu
    assert " torch==" in rest
    assert capsys.readouterr().err.count("several GB") == 1


def test_a_pip_with_an_index_of_its_own_asks_no_other(monkeypatch, tmp_path):
    (only,) = installs(monkeypatch, tmp_path, configured="global.index-url='file:///mirror'")
    assert "--index-url" not in only
