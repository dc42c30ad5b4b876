"""Finding each backend on this machine, and proving it on a known-good model."""

import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from bot.backends import debian
from bot.backends.machine import Gpu, find_gpus, identify
from bot.core.config import Runtime as RuntimeSettings
from bot.core.errors import ModelError, SickRunnerError, TriageError
from bot.core.records import Build
from bot.core.result_cache import PREPARING_CODE, code_digest
from bot.core.terms import GPU_BACKENDS, Backend
from bot.process.children import Child, Launch, Message, Outcome, StartError
from bot.process.workspace import Workshop, locked

BEST_FIRST: tuple[Backend, ...] = ("migraphx-gpu", "migraphx-ref", "ort-cpu")
_HEALTH_SECONDS = 300  # a first compile on a GPU fills the kernel caches
MENDING = {
    "migraphx-gpu": "Install ROCm's MIGraphX (`apt install migraphx`), and give this user /dev/kfd and /dev/dri "
    "through the groups video and render. With no AMD GPU, use --backend migraphx-ref.",
    "migraphx-ref": "Run `migraphx-triage install-ref`, or set runtimes.migraphx-ref.prefix.",
    "ort-migraphx": "Install onnxruntime-migraphx, for this ROCm release, in an environment of its own, "
    "and set runtimes.ort-migraphx.python.",
    "ort-cpu": "Install onnxruntime for the worker's Python.",
}


@dataclass(frozen=True)
class Runtime:
    backend: Backend
    build: Build
    binding: str
    launch: Launch
    gpus: tuple[Gpu, ...]
    child: Child  # the one that passed the first check, on the first GPU


def on_gpu(launch: Launch, gpu: Gpu | None) -> Launch:
    return replace(launch, env={**launch.env, **gpu.environment}) if gpu else launch


def case_job(workshop: Workshop, backend: Backend, model: Path, data: Path, precision: str, until: str) -> Message:
    return {
        "model": str(model),
        "data": str(data),
        "precision": precision,
        "until": until,
        "tolerances": msgspec.structs.asdict(workshop.settings.tolerances),
        "pads": backend != "ort-cpu",
    }


def _known_good(workshop: Workshop) -> Path:
    folder = workshop.cache / "known-good" / code_digest(*PREPARING_CODE)
    with locked(workshop.cache / "known-good.lock"):
        if not folder.exists():
            try:
                workshop.lab("known-good", type(None), folder=workshop.scratch / "known-good", memory_bytes=2**33)
            except ModelError as error:
                raise TriageError(f"onnx does not work here. Reinstall migraphx-triage.\n{error.detail}") from error
            folder.parent.mkdir(exist_ok=True)
            (workshop.scratch / "known-good").rename(folder)
    return folder


def check_health(workshop: Workshop, backend: Backend, child: Child) -> Outcome:
    """Run the known-good model, under our own limits and tolerances and not the user's."""
    folder = _known_good(workshop)
    job = case_job(workshop, backend, folder / "model.onnx", folder, "fp32", "verify")
    job |= {"describe": True, "timeout": _HEALTH_SECONDS, "memory_bytes": 2**34, "tolerances": {"fp32": 1e-2}}
    outcome = child.run(job)
    report = outcome.report or {}
    if outcome.status == 0 and [finding["kind"] for finding in report.get("findings", ())] == ["match"]:
        return outcome
    causes = [
        report.get("detail"),
        *(f"wrong output: {finding['detail']}" for finding in report.get("findings", ())),
        outcome.limit and f"it went past the {outcome.limit} limit",
        "\n".join(outcome.log.strip().splitlines()[-3:])[-600:],
        f"the worker ended with status {outcome.status}",
    ]
    cause = next(cause for cause in causes if cause)
    raise SickRunnerError(f"{backend} fails a known-good model at the {outcome.stage or 'first'} stage: {cause}")


def _launches(workshop: Workshop, backend: Backend) -> Iterator[tuple[Launch, str]]:
    """Ways to start the backend, best first, each with its commit where that is known from outside."""
    chosen = workshop.settings.runtimes.get(backend, RuntimeSettings())
    prefix = chosen.prefix or (os.environ.get("MIGRAPHX_TRIAGE_PREFIX", "") if backend.startswith("migraphx-") else "")
    python = os.path.expanduser(chosen.python) or sys.executable  # noqa: PTH111  (a bare name is looked up on PATH)
    env = {name: str(value) for name, value in chosen.env.items()}
    debian_folder = workshop.cache / "migraphx"
    if prefix:
        debian_folder = Path(prefix).expanduser().absolute()
        folders = [f"{debian_folder}/lib", f"{debian_folder}/lib/migraphx/lib", os.environ.get("LD_LIBRARY_PATH")]
        env = {"LD_LIBRARY_PATH": ":".join(filter(None, folders)), **env}
    launcher = debian_folder / "bin/with-migraphx"
    if not (prefix and launcher.exists()):
        yield Launch("bot.backends.worker", (backend, prefix and str(debian_folder)), (python,), env), chosen.commit
    if launcher.exists() and (backend == "migraphx-ref" or prefix):
        record = debian.installed(debian_folder)
        launch = Launch("bot.backends.worker", (backend, prefix and str(debian_folder)), (str(launcher), python), env)
        yield launch, chosen.commit or (record.tag if record else "")


def open_runtime(workshop: Workshop, backend: Backend) -> Runtime:
    gpus = tuple(find_gpus()) if backend in GPU_BACKENDS else ()
    failure: TriageError = TriageError("nothing to start")
    for launch, commit in _launches(workshop, backend):
        child = workshop.child(on_gpu(launch, gpus[0] if gpus else None))
        try:
            child.start()
            report = check_health(workshop, backend, child).report or {}
        except (StartError, SickRunnerError) as error:
            child.close()
            # A library that is there and fails is worth more words than one that is absent.
            failure = failure if isinstance(failure, SickRunnerError) else error
            continue
        build = identify(
            report["library"], report["files"], workshop.memo.hash_file, commit, gpus[0].arch if gpus else ""
        )
        return Runtime(backend, build, report["library"]["binding"], launch, gpus, child)
    if isinstance(failure, SickRunnerError):
        raise SickRunnerError(f"{failure}\n{MENDING[backend]}")
    raise TriageError(f"{backend} is not available: {failure}\n{MENDING[backend]}")


def open_runtimes(workshop: Workshop, named: Sequence[Backend]) -> tuple[list[Runtime], list[str]]:
    """The named backends, all of which must work, or else the best that does, with why the better ones do not."""
    if named:
        return [open_runtime(workshop, backend) for backend in dict.fromkeys(named)], []
    passed_over: list[str] = []
    for backend in BEST_FIRST:
        try:
            return [open_runtime(workshop, backend)], passed_over
        except TriageError as error:
            passed_over.append(str(error))
    raise TriageError("No backend works here.\n" + "\n".join(passed_over))
