import subprocess
from pathlib import Path

import pytest

from bot.core.errors import TriageError
from bot.core.settings.schema import BuildSettings
from bot.core.system.files import GB
from bot.fixes.builder import BuildError, CommitBuilder
from bot.fixes.repository import Clone
from tests.rigs.history import BUILD


@pytest.fixture
def build(history, tmp_path):
    def prefix_of(commit, command=BUILD, **settings):
        work = Path(subprocess.check_output(["mktemp", "-d", "-p", tmp_path], text=True).strip())
        repository = Clone(history.checkout, work)
        with CommitBuilder(repository, BuildSettings(command=command, **settings), tmp_path).prefix(commit) as prefix:
            return prefix

    return prefix_of


def test_a_commit_is_built_once_for_each_command(history, build):
    commit = history.commit()
    assert build(commit) == build(commit) != build(commit, f"{BUILD} --release")
    assert history.built == [commit, commit]


def test_the_least_recently_used_build_makes_room(history, build):
    first, second, third = (history.commit() for _ in range(3))
    large = {"command": f'{BUILD}; head -c 1000000 /dev/zero > "$PREFIX/library"', "disk_gb": 2_500_000 / GB}
    prefixes = {commit: build(commit, **large) for commit in (first, second, first, third)}
    assert [prefix.exists() for prefix in prefixes.values()] == [True, False, True]
    with pytest.raises(TriageError, match=r"larger than build\.disk-gb"):
        build(second, **large | {"disk_gb": 1000 / GB})


@pytest.mark.parametrize(
    ("command", "why"),
    [("echo no compiler; false | cat", "no compiler"), ("true", "nothing into"), ("sleep 600", "longer than")],
)
def test_a_failed_build_says_why(history, build, command, why):
    with pytest.raises(BuildError, match=why):
        build(history.commit(), command, minutes=0.01)


def test_a_clone_without_files_is_built_too(history, tmp_path):
    commit = history.commit()
    history.git("config", "uploadpack.allowFilter", "true")
    history.git("clone", "-q", "--no-checkout", "--filter=blob:none", history.checkout.as_uri(), tmp_path / "partial")
    (tmp_path / "work").mkdir()
    repository = Clone(tmp_path / "partial", tmp_path / "work")
    with CommitBuilder(repository, BuildSettings(command=BUILD), tmp_path).prefix(commit) as prefix:
        assert (prefix / "bin/with-migraphx").exists()


def test_the_compiler_s_error_is_quoted_before_make_s():
    assert BuildError("It failed.\na.cpp:1: error: no\nmake: *** [all] Error 2").error_line == "a.cpp:1: error: no"


def test_a_build_gets_no_secret_and_cannot_write_to_the_workflow(history, build, monkeypatch):
    for name in ("GITHUB_TOKEN", "HF_TOKEN", "GITHUB_ENV", "ACTIONS_RUNTIME_TOKEN", "TRIAGE_TOKEN"):
        monkeypatch.setenv(name, "not-for-the-build")
    monkeypatch.setenv("CXX", "amdclang++")
    build(history.commit())
    assert "not-for-the-build" not in history.environment
    assert "CXX=amdclang++" in history.environment
