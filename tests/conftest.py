import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import HealthCheck, settings
from jinja2.sandbox import ImmutableSandboxedEnvironment

from bot.cli.main import main
from bot.core.system.files import locked
from tests.rigs import tools
from tests.rigs.github import GitHub
from tests.rigs.hub import Hub
from tests.rigs.story import Story

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
_HUB_ENDPOINT = os.environ.get("HF_ENDPOINT")
_NO_SERVERS = dict.fromkeys(("HF_ENDPOINT", "GITHUB_API_URL", "GITHUB_SERVER_URL"), "http://127.0.0.1:1")
_LEFT_TO_CI = {"driver": "a large download", "hub": "a large download", "slow": "it takes long"}
# The other commands fork, or start programs that print to the real standard output.
_RUN_IN_PROCESS = (
    "check",
    "diff",
    "doctor",
    "explain",
    "publish",
    "reduce",
    "report",
    "repro",
    "run",
    "select",
    "sweep",
)


def pytest_addoption(parser):
    for name in _LEFT_TO_CI:
        parser.addoption(f"--{name}", action="store_true", help=f"run the tests marked {name}, as CI does")
    parser.addoption("--update-snapshots", action="store_true", help="write tests/snapshots again")


def pytest_runtest_setup(item):
    for name, why in _LEFT_TO_CI.items():
        if item.get_closest_marker(name) and not (tools.IN_CI or item.config.getoption(name)):
            pytest.skip(f"{why}: run `make test ARGS=--{name}`")


@pytest.fixture(autouse=True)
def _apart(tmp_path, monkeypatch):
    """Each test has its own folder and cache, and no way to a real GitHub or Hub unless it asks."""
    for name in [name for name in os.environ if name.startswith(("GITHUB_", "MIGRAPHX_", "HF_TOKEN"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MIGRAPHX_TRIAGE_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("MIGRAPHX_TRIAGE_PACE", "0")
    monkeypatch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)  # or every command would compile the bot again
    monkeypatch.setenv("HF_HOME", str(tmp_path / "hf"))
    for name, url in _NO_SERVERS.items():
        monkeypatch.setenv(name, url)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")
    (tmp_path / "cache").mkdir()
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True, scope="session")
def _compiled_templates():
    """A story publishes many times in one process, and compiling the same templates would take most of its time."""
    compile_template = ImmutableSandboxedEnvironment.compile
    compiled = {}

    def compile_once(environment, source, *more):
        if (source, *more) not in compiled:
            compiled[(source, *more)] = compile_template(environment, source, *more)
        return compiled[(source, *more)]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ImmutableSandboxedEnvironment, "compile", compile_once)
        yield


@pytest.fixture
def github(tmp_path, monkeypatch):
    tools.system("git")
    server = GitHub(tmp_path / "git")
    for name, value in server.environment.items():
        monkeypatch.setenv(name, value)
    yield server
    server.close()


@pytest.fixture
def hub(monkeypatch, own_process):
    """huggingface_hub reads its variables once, on import, so each command needs a process of its own."""
    server = Hub()
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    yield server
    server.close()


@pytest.fixture
def tls_hub(tmp_path, monkeypatch, own_process):
    """huggingface_hub reads a 401 as "repository not found" only over https."""
    tools.system("openssl")
    server = Hub(tmp_path / "hub.pem")
    monkeypatch.setenv("HF_ENDPOINT", server.url)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "hub.pem"))
    yield server
    server.close()


@pytest.fixture
def real_hub(monkeypatch, own_process):
    monkeypatch.delenv("HF_ENDPOINT")
    if _HUB_ENDPOINT:
        monkeypatch.setenv("HF_ENDPOINT", _HUB_ENDPOINT)


@pytest.fixture
def story(tmp_path, github):
    return Story(tmp_path, github)


@pytest.fixture
def ask(story):
    """The list of cases that a comment gives, if any."""

    def comment(issue, *words, may_build=False, **more):
        Path("cases.json").unlink(missing_ok=True)
        Path("event.json").write_text(json.dumps(story.github.event(issue, *words, **more)))
        flags = ["--may-build"] if may_build else []
        assert story.command("comment", "--event", "event.json", "--out", "cases.json", *flags) == 0
        return json.loads(Path("cases.json").read_text()) if Path("cases.json").exists() else None

    return comment


@pytest.fixture(scope="session")
def _shared(tmp_path_factory):
    """A folder that all processes of this run of pytest share."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if "PYTEST_XDIST_WORKER" in os.environ else own


def _cache_after(folder, *words):
    """The cache that a command leaves. It runs once, for the first test that asks."""
    cache = folder / "cache"
    with locked(folder / "lock"):
        if not (folder / "done").exists():
            environment = os.environ | _NO_SERVERS | {"MIGRAPHX_TRIAGE_CACHE": str(cache)}
            tools.succeeds("migraphx-triage", *words, cwd=folder, env=environment)
            (folder / "done").touch()
    return cache


@pytest.fixture
def warm_cache(tmp_path, _shared):
    """Each test gets its own copy of the known-good model, and of the hashes of MIGraphX's libraries."""
    link = _shared / "warm/cache/migraphx"
    link.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError):
        link.symlink_to(tools.migraphx())
    cache = _cache_after(_shared / "warm", "doctor", "--backend", "migraphx-ref")
    shutil.copytree(cache / "known-good", tmp_path / "cache/known-good")
    shutil.copy(cache / "memo.sqlite", tmp_path / "cache")


@pytest.fixture
def migraphx(tmp_path, warm_cache):
    """Debian's MIGraphX, where `install-ref` puts it."""
    (tmp_path / "cache/migraphx").symlink_to(tools.migraphx())


@pytest.fixture
def operator_tests(tmp_path, _shared):
    """ONNX's operator tests take a while to build, so all tests share them through hard links."""
    cache = _cache_after(_shared / "operator-tests", "select", "onnx-ops:abs", "--out", "cases.json")
    shutil.copytree(cache / "onnx-ops", tmp_path / "cache/onnx-ops", copy_function=os.link)


@pytest.fixture
def standin(tmp_path, warm_cache):
    """Settings under which both MIGraphX backends go through the stand-in module."""
    (tmp_path / "standin").mkdir()
    env = {"MIGRAPHX_STANDIN": str(tmp_path / "standin")}
    runtime = {"prefix": str(tmp_path / "rocm"), "env": env}
    (tmp_path / "rocm/bin").mkdir(parents=True)
    (tmp_path / "rocm/bin/with-migraphx").symlink_to(tools.migraphx() / "bin/with-migraphx")
    (tmp_path / "rocm/lib").symlink_to(tools.ROOT / "tests/rigs/module")
    return {"runtimes": {"migraphx-ref": runtime, "migraphx-gpu": runtime}}


@pytest.fixture
def own_process():
    """Makes `triage` start the installed program, for a test that must share no state between commands."""


@pytest.fixture
def triage(request):
    """Runs the command line, checks its exit code, and returns what it printed."""

    def run(*words, code=0, settings=None):
        if settings is not None:
            Path(".github").mkdir(exist_ok=True)
            Path(".github/migraphx-triage.yml").write_text(json.dumps(settings))
        words = [str(word) for word in words]
        if words and words[0] in _RUN_IN_PROCESS and "own_process" not in request.fixturenames:
            done = _run_in_process(words)
        else:
            done = subprocess.run(["migraphx-triage", *words], capture_output=True, text=True, timeout=1500)
        assert done.returncode == code, done.stdout[-3000:] + done.stderr
        return done.stdout + done.stderr

    return run


def _run_in_process(words):
    out, err = (io.TextIOWrapper(io.BytesIO(), encoding="utf-8", write_through=True) for _ in range(2))
    with mock.patch.dict(os.environ), redirect_stdout(out), redirect_stderr(err):
        try:
            code = main(words)
        except SystemExit as refusal:  # of argparse
            code = refusal.code
    return subprocess.CompletedProcess(words, code, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


@pytest.fixture
def sweep(triage):
    """Sweeps into out/, and returns the results by the model's short name."""

    def run(*words, backend="migraphx-ref", **more):
        run.output = triage("sweep", *words, "--backend", backend, "--out", "out", **more)
        results = [json.loads(line) for line in Path("out/results.jsonl").read_text().splitlines()]
        return {
            item["model"].removesuffix("/model.onnx").split("/")[-1].removesuffix(".onnx"): item for item in results
        }

    return run
