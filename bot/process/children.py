"""The coordinator's side of a fork server: starting it with a clean environment, and giving it jobs."""

import contextlib
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

import bot
from bot.core.config import Limits
from bot.core.errors import TriageError

Message = dict[str, Any]

# Loads our package alone: our site-packages must not leak into another Python, nor the working folder into any.
_BOOTSTRAP = """
import sys
sys.path[:] = [entry for entry in sys.path if entry]
import importlib, importlib.util
spec = importlib.util.spec_from_file_location("bot", sys.argv[1])
sys.modules["bot"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["bot"])
importlib.import_module(sys.argv[2]).main(*sys.argv[3:])
"""
_PASSED = re.compile(
    r"PATH|HOME|USER|LANG|LC_\w+|TZ|LD_LIBRARY_PATH|LD_PRELOAD|PYTHON(?:PATH|HOME|USERBASE)|XDG_CACHE_HOME"
    r"|(?:ROCM|ROCR|ROCBLAS|HIP|HIPBLASLT|HSA|AMD|GPU|MIGRAPHX|MIOPEN|ORT|OMP|OPENBLAS|MALLOC|ASAN|UBSAN)_\w+"
)
_SECRET = re.compile(r"TOKEN|SECRET|PASSWORD|CREDENTIAL|_KEY\b")


def child_environment(also: re.Pattern[str] | None = None) -> dict[str, str]:
    """An allow-list, so that no token reaches a process that opens a model."""
    passed = {
        name: value
        for name, value in os.environ.items()
        if (_PASSED.fullmatch(name) or (also and also.fullmatch(name))) and not _SECRET.search(name)
    }
    return {**passed, "ORT_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "OPENBLAS_NUM_THREADS": "1"}


@dataclass(frozen=True)
class Launch:
    module: str
    arguments: tuple[str, ...] = ()
    python: tuple[str, ...] = (sys.executable,)  # with its launcher, if it needs one
    env: Mapping[str, str] = field(default_factory=dict)


class Outcome(msgspec.Struct, frozen=True):
    """How a child ended. `limit` is `time` or `memory` if we killed it. A negative `status` is a signal."""

    stage: str = ""
    seconds: dict[str, float] = {}
    report: Message | None = None
    limit: str = ""
    status: int = 0
    log: str = ""


class StartError(TriageError):
    """A fork server did not come up, or went away."""


class Child:
    """One fork server, for use by one thread at a time. It starts with its first job, unless started before."""

    def __init__(self, launch: Launch, limits: Limits, scratch: Path) -> None:
        self.launch, self._scratch = launch, scratch
        memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") * 0.8
        self._limits = {
            "timeout": limits.timeout,
            "memory_bytes": int(limits.memory_gb * 2**30 if limits.memory_gb else memory),
            "log_bytes": limits.log_kb * 1024,
        }
        self._process: subprocess.Popen[bytes] | None = None
        self._ready = self._closed = False

    def start(self) -> None:
        if self._closed:
            raise StartError("The sweep is stopping.")
        if self._process is not None:
            return
        launch = self.launch
        self._errors = tempfile.TemporaryFile(dir=self._scratch)  # noqa: SIM115  (lives as long as the process)
        try:
            self._process = subprocess.Popen(
                [*launch.python, "-c", _BOOTSTRAP, bot.__file__, launch.module, *launch.arguments],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=self._errors,
                env={**child_environment(), "TMPDIR": str(self._scratch), **launch.env},
                start_new_session=True,
            )
        except OSError as error:
            raise StartError(f"{launch.python[0]} does not start: {error.strerror}") from error

    def run(self, job: Message, answer: Callable[[Message], Message] | None = None) -> Outcome:
        """Run one job. `answer` serves the questions that it asks on the way."""
        self.start()
        if not self._ready:
            if unavailable := self._exchange(None).get("unavailable"):
                raise StartError(unavailable)
            self._ready = True
        reply = self._exchange({**self._limits, **job})
        while "ask" in reply:
            assert answer is not None
            reply = self._exchange(answer(reply["ask"]))
        return msgspec.convert(reply, Outcome)

    def _exchange(self, message: Message | None) -> Message:
        process = self._process
        assert process and process.stdin and process.stdout
        with contextlib.suppress(OSError, ValueError):  # a closed pipe shows as no reply
            if message is not None:
                process.stdin.write(msgspec.json.encode(message) + b"\n")
                process.stdin.flush()
            return msgspec.json.decode(process.stdout.readline(), type=Message)
        with contextlib.suppress(OSError, ValueError):
            self._errors.seek(0)
            if lines := self._errors.read().decode(errors="replace").strip().splitlines():
                raise StartError(f"The worker's parent process ended: {lines[-1][:500]}")
        raise StartError("The worker's parent process was killed. Check the machine's memory, and run again to resume.")

    def stop(self) -> None:
        """Closing its input makes the server kill its child and leave. Safe to call from any thread."""
        self._closed = True
        if self._process and self._process.stdin:
            with contextlib.suppress(OSError):
                self._process.stdin.close()

    def close(self) -> None:
        self.stop()
        if self._process:
            try:
                self._process.wait(2 if self._ready else 0)
            except subprocess.TimeoutExpired:
                self._process.kill()
                self._process.wait()
            self._errors.close()
