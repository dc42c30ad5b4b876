"""The health check, which runs a known-good model on a backend."""

import shutil
from pathlib import Path

from bot.backends.emulator.reading import said
from bot.backends.jobs import CaseJob, CaseReport
from bot.core.backends import BACKENDS, Backend
from bot.core.errors import ModelError, SickRunnerError, TriageError
from bot.core.jobs.graph_jobs import WriteKnownGood
from bot.core.system.files import GB, locked
from bot.core.system.own_code import preparing_code_digest
from bot.core.system.seal import seal, unbroken_seal
from bot.core.terms import Stage
from bot.process.fork_server import ForkServer
from bot.process.messages import Outcome
from bot.process.workspace import Workspace
from bot.signatures.extract import extract

# The check runs under our own limits and tolerance, and not the user's.
_SECONDS = 300  # a first compile on a GPU fills the kernel caches
_MEMORY_BYTES = 16 * GB
_TOLERANCES = {"fp32": 1e-2}
_EMULATORS_TOLERANCES = {"fp32": 1e-5, "fp16": 1e-3, "bf16": 1e-2}  # a slight fault must not pass


def check_health(
    workspace: Workspace, backend: Backend, server: ForkServer, until: Stage, kernel_cache: str = ""
) -> CaseReport:
    """Run the known-good model, and return the report, which says what was loaded. Raise if the model fails."""
    has_kernels = BACKENDS[backend].is_emulated and until == "verify"
    folder = _known_good(workspace, of_kernels=has_kernels)
    job = CaseJob(
        model=str(folder / "model.onnx"),
        data=str(folder),
        precision="fp32",
        until=until,
        tolerances=_EMULATORS_TOLERANCES if has_kernels else _TOLERANCES,
        identify=True,
        kernel_cache=kernel_cache,
    )
    outcome: Outcome[CaseReport] = server.run(job, CaseReport, seconds=_SECONDS, memory_bytes=_MEMORY_BYTES)
    report = outcome.report
    wanted = {"match"} if until == "verify" else set()
    is_done = outcome.status == 0 and report is not None and report.ending == "done"
    if is_done and report and {finding.kind for finding in report.findings} == wanted:
        return report
    stage = outcome.stage or "first"
    raise SickRunnerError(f"{backend} fails a known-good model at the {stage} stage: {_cause(outcome)}")


def _cause(outcome: Outcome[CaseReport]) -> str:
    report = outcome.report
    if report and report.detail:
        return report.detail
    for finding in report.findings if report else ():
        if finding.kind != "match":
            return f"wrong output {finding.output!r}: {finding.detail}"
    if refusals := said(outcome.log, "cannot go on"):
        return refusals[0]
    if outcome.limit:
        return f"it went past the {outcome.limit} limit"
    if last_lines := outcome.log.strip().splitlines()[-3:]:
        cause = extract(outcome.log).line
        return "\n".join(line[-300:] for line in dict.fromkeys([cause, *map(str.strip, last_lines)]) if line)
    return f"the worker ended with status {outcome.status}"


def _known_good(workspace: Workspace, *, of_kernels: bool) -> Path:
    folder = workspace.cache / "known-good" / (preparing_code_digest() + "-kernels" * of_kernels)
    with locked(workspace.cache / "known-good.lock"):
        if unbroken_seal(folder):
            return folder
        draft = workspace.scratch.path / "known-good"
        try:
            workspace.graphs.run(WriteKnownGood(folder=draft, of_kernels=of_kernels), memory_bytes=8 * GB)
        except ModelError as error:
            raise TriageError(f"onnx does not work here. Reinstall migraphx-triage.\n{error.detail}") from error
        seal(draft)
        shutil.rmtree(folder, ignore_errors=True)
        folder.parent.mkdir(exist_ok=True)
        draft.rename(folder)
    return folder
