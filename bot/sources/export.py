"""Exporting a Hub repository to ONNX with optimum, which needs an environment of its own."""

import ctypes
import json
import re
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from bot.core.errors import ModelError
from bot.core.system.console import warn
from bot.core.system.files import locked
from bot.process.environment import child_environment
from bot.process.workspace import Workspace
from bot.sources.hub.api import HubRepository

# optimum needs PyTorch's deprecated TorchScript exporter, so that is pinned. optimum-onnx pins a transformers that
# needs an older huggingface_hub than ours, and diffusers must suit that.
_PYTORCH = ("torch==2.14.1", "torchvision==0.29.1")
REQUIREMENTS = (
    *_PYTORCH, "optimum-onnx[onnxruntime]==0.1.0", "diffusers<0.36", "accelerate", "pillow", "timm", "sentencepiece",
)  # fmt: skip
_CPU_INDEX = "https://download.pytorch.org/whl/cpu"  # PyPI's build brings several GB of CUDA
_OWN_SOURCES = re.compile(r"(?m)^\S+\.(?:(?:extra-)?index-url|no-index|find-links)=")
_COMMAND_SECONDS = 3600
_LONGEST_OUTPUT = 2500
_INSTALLER_VARIABLES = re.compile(r"PIP_\w+|(?i:(?:https?|no)_proxy)|SSL_CERT_\w+|\w+_CA_BUNDLE")
_PRCTL = ctypes.CDLL(None).prctl
_PR_SET_PDEATHSIG = 1

_WANTED_SUFFIXES = (".json", ".txt", ".model", ".safetensors", ".spm")
# These are other formats and training logs, second copies of the weights, and paths that leave the folder.
_UNWANTED_FILE = re.compile(r"(?i)^(onnx|openvino|coreml|runs)/|\.(fp16|non_ema)\.|(^|/)\.\.(/|$)")

# The Hub's tasks that optimum knows by another name.
_OPTIMUM_TASKS = {
    "translation": "text2text-generation",
    "summarization": "text2text-generation",
    "": "feature-extraction",
    "sentence-similarity": "feature-extraction",
    "image-feature-extraction": "feature-extraction",
    "text-ranking": "feature-extraction",
}
_GENERATING_ARCHITECTURE = re.compile(r"ForConditionalGeneration|VisionEncoderDecoder")


def wanted_files(repository: HubRepository) -> list[str]:
    """Choose configs, vocabularies and safetensors. Never choose code, or a pickle, which is code."""
    return [name for name in repository.files if name.endswith(_WANTED_SUFFIXES) and not _UNWANTED_FILE.search(name)]


def _die_with_parent() -> None:
    _PRCTL(_PR_SET_PDEATHSIG, signal.SIGKILL)


def _run(command: Sequence[str], env: dict[str, str], cwd: Path) -> str:
    """Run a command. Returns the end of its output if it failed, and nothing if it worked."""
    try:
        done = subprocess.run(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_COMMAND_SECONDS,
            preexec_fn=_die_with_parent,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode == 0:
        return ""
    output = done.stdout.decode(errors="replace")
    return output[-_LONGEST_OUTPUT:] or f"exit status {done.returncode}"


def exporter_python(workspace: Workspace) -> str:
    """Return a Python that has optimum: the one in the settings, or else our own, which is installed on first use."""
    configured = workspace.settings.export_python
    if configured:
        return str(Path(configured).expanduser().absolute())
    home = workspace.cache / "export-environment"
    python = home / "bin/python"
    stamp = home / "requirements.txt"
    with locked(workspace.cache / "export-environment.lock"):
        is_current = stamp.exists() and stamp.read_text(encoding="utf-8").split() == list(REQUIREMENTS)
        if not is_current or not python.exists():
            warn(f"Installing PyTorch and optimum into {home}, once. That takes several GB and some minutes.")
            _install_step(workspace, [sys.executable, "-m", "venv", "--clear", str(home)])
            _try_cpu_build(workspace, python)
            _install_step(workspace, [str(python), "-m", "pip", "install", *REQUIREMENTS])
            stamp.write_text("\n".join(REQUIREMENTS), encoding="utf-8")
    return str(python)


def _try_cpu_build(workspace: Workspace, python: Path) -> None:
    """Install PyTorch's CPU build if its index answers. A pip that was given sources of its own asks only those."""
    environment = child_environment(_INSTALLER_VARIABLES)
    pip = [str(python), "-m", "pip"]
    configured = subprocess.run([*pip, "config", "list"], env=environment, capture_output=True, check=False)
    if not _OWN_SOURCES.search(configured.stdout.decode(errors="replace")):
        command = [*pip, "install", "--no-deps", "--retries", "1", "--index-url", _CPU_INDEX, *_PYTORCH]
        _run(command, environment, workspace.scratch.path)


def _install_step(workspace: Workspace, command: Sequence[str]) -> None:
    failure = _run(command, child_environment(_INSTALLER_VARIABLES), workspace.scratch.path)
    if failure:
        detail = f"{failure}\nInstall optimum-onnx yourself, and name its Python in export-python."
        raise ModelError("The exporter could not be installed", detail, blame="infrastructure")


def export(workspace: Workspace, repository: HubRepository, snapshot: Path, out: Path) -> None:
    """Run the exporter offline, with no token, and without --trust-remote-code."""
    for config in snapshot.rglob("config.json"):
        config.write_bytes(_without_pretrained_backbone(config.read_bytes()))
    optimum = [exporter_python(workspace), "-I", "-m", "optimum.commands.optimum_cli"]
    command = [*optimum, "export", "onnx", "--model", str(snapshot), "--task", _task(repository, snapshot), str(out)]
    scratch = workspace.scratch.path
    env = {**child_environment(), "HF_HUB_OFFLINE": "1", "HF_HOME": str(scratch / "hf"), "TMPDIR": str(scratch)}
    failure = _run(command, env, scratch)
    if failure:
        raise ModelError("optimum could not export the model", failure, blame="model")


def _without_pretrained_backbone(text: bytes) -> bytes:
    """Turn off the download of a backbone's first weights, which the checkpoint's would only replace."""
    with suppress(ValueError, RecursionError):
        config = json.loads(text)
        if isinstance(config, dict) and config.get("backbone"):
            config["use_pretrained_backbone"] = False
            return json.dumps(config).encode()
    return text


def _task(repository: HubRepository, snapshot: Path) -> str:
    """Name the task, which optimum cannot ask the Hub about for a folder. Decoders get their key/value cache."""
    config = snapshot / "config.json"
    config_text = ""
    if config.is_file():
        config_text = config.read_text(encoding="utf-8", errors="replace")
    task = _OPTIMUM_TASKS.get(repository.task, repository.task)
    if task.endswith("-generation") or _GENERATING_ARCHITECTURE.search(config_text):
        return f"{task}-with-past"
    return task
