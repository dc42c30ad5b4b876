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
from bot.core.locks import locked
from bot.process.environment import child_environment
from bot.process.workspace import Workspace
from bot.sources.hub import Repository

# optimum-onnx pins a transformers that needs an older huggingface_hub than ours, and diffusers must suit that.
REQUIREMENTS = ("optimum-onnx[onnxruntime]==0.1.0", "diffusers<0.36", "accelerate", "pillow", "timm", "sentencepiece")
_SECONDS = 3600
_INSTALLER = re.compile(r"PIP_\w+|(?i:(?:https?|no)_proxy)|SSL_CERT_\w+|\w+_CA_BUNDLE")
_PRCTL = ctypes.CDLL(None).prctl


def wanted_files(repository: Repository) -> list[str]:
    """Configs, vocabularies and safetensors. Never code, and never a pickle, which is code."""
    return [
        name
        for name in repository.files
        if name.endswith((".json", ".txt", ".model", ".safetensors", ".spm"))
        and not re.search(r"(?i)^(onnx|openvino|coreml|runs)/|\.(fp16|non_ema)\.|(^|/)\.\.(/|$)", name)
    ]


def _run(command: Sequence[str], env: dict[str, str], cwd: Path) -> str:
    """The end of its output if it failed, else nothing."""
    try:
        done = subprocess.run(
            command,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=_SECONDS,
            preexec_fn=lambda: _PRCTL(1, signal.SIGKILL),  # PR_SET_PDEATHSIG: it dies with us
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    return (done.stdout.decode(errors="replace")[-2500:] or f"exit status {done.returncode}") if done.returncode else ""


def exporter_python(workspace: Workspace) -> str:
    if workspace.settings.export_python:
        return str(Path(workspace.settings.export_python).expanduser().absolute())
    home = workspace.cache / "export-environment"
    python, stamp = str(home / "bin/python"), home / "requirements.txt"
    with locked(workspace.cache / "export-environment.lock"):
        if not (stamp.exists() and stamp.read_text().split() == list(REQUIREMENTS) and Path(python).exists()):
            for command in (
                [sys.executable, "-m", "venv", "--clear", str(home)],
                [python, "-m", "pip", "install", *REQUIREMENTS],
            ):
                if failure := _run(command, child_environment(_INSTALLER), workspace.scratch.path):
                    detail = f"{failure}\nInstall optimum-onnx yourself, and name its Python in export-python."
                    raise ModelError("The exporter could not be installed", detail, blame="infrastructure")
            stamp.write_text("\n".join(REQUIREMENTS))
    return python


def export(workspace: Workspace, repository: Repository, snapshot: Path, out: Path) -> None:
    """Offline, with no token, and without --trust-remote-code."""
    for config in snapshot.rglob("config.json"):
        # A backbone's first weights would be downloaded, only to be replaced by the checkpoint's.
        config.write_bytes(_without_pretrained_backbone(config.read_bytes()))
    command = [
        exporter_python(workspace),
        "-I",
        "-m",
        "optimum.commands.optimum_cli",
        "export",
        "onnx",
        "--model",
        str(snapshot),
    ]
    env = {
        **child_environment(),
        "HF_HUB_OFFLINE": "1",
        "HF_HOME": str(workspace.scratch.path / "hf"),
        "TMPDIR": str(workspace.scratch.path),
    }
    if failure := _run([*command, "--task", _task(repository, snapshot), str(out)], env, workspace.scratch.path):
        raise ModelError("optimum could not export the model", failure, blame="model")


def _without_pretrained_backbone(text: bytes) -> bytes:
    with suppress(ValueError, RecursionError):
        if isinstance(config := json.loads(text), dict) and config.get("backbone"):
            return json.dumps({**config, "use_pretrained_backbone": False}).encode()
    return text


def _task(repository: Repository, snapshot: Path) -> str:
    """optimum asks the Hub for the task, which it cannot do for a folder. Decoders get their key/value cache."""
    config = snapshot / "config.json"
    text = config.read_text(errors="replace") if config.is_file() else ""
    task = {"translation": "text2text-generation", "summarization": "text2text-generation"}.get(
        repository.task, repository.task
    )
    task = (
        task
        if task not in ("", "sentence-similarity", "image-feature-extraction", "text-ranking")
        else "feature-extraction"
    )
    generates = task.endswith("-generation") or re.search(r"ForConditionalGeneration|VisionEncoderDecoder", text)
    return f"{task}-with-past" if generates else task
