"""Runs one case on one backend. Imports only NumPy and that backend, so any Python 3.10+ can host it."""

import importlib
import sys
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from bot.backends.jobs import CaseJob, CaseReport
from bot.backends.protocol import BackendError, HarnessError, Library, Program, UnavailableError
from bot.core.backends import BACKENDS, Traits
from bot.core.findings import Finding
from bot.core.terms import BUILDING_STAGES
from bot.process.forkserver import Channel, Server
from bot.process.messages import Json
from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Bundle, Tensor, Value


def main(backend: str, prefix: str) -> None:
    server = Server()
    traits = BACKENDS[backend]
    try:
        library = importlib.import_module(traits.module).load(traits.target, prefix)
    except (UnavailableError, BackendError) as error:
        server.refuse(str(error) or "the library does not start")
        return
    server.serve(_Worker(traits, library).handle)


class _Worker:
    def __init__(self, traits: Traits, library: Library) -> None:
        self._traits = traits
        self._library = library

    def handle(self, message: Json, channel: Channel) -> Json:
        job = CaseJob(**message)
        try:
            report = self._run(job, channel)
        except BackendError as error:
            if str(error):
                print(error, file=sys.stderr)
            report = CaseReport(ending="error")
        except UnavailableError as error:
            report = CaseReport(ending="unavailable", detail=str(error))
        except HarnessError as error:
            report = CaseReport(ending="harness", detail=str(error))
        if job.identify:
            report = replace(report, library=self._library.describe(), loaded_files=_loaded_files())
        return asdict(report)

    def _run(self, job: CaseJob, channel: Channel) -> CaseReport:
        bundle = Bundle(Path(job.data))
        program: Program | None = None
        compiled_for = None
        report = CaseReport(ending="done")
        for number, data_set in enumerate(bundle.index["sets"]):
            feeds: dict[str, Value] = {name: bundle.value(entry) for name, entry in data_set["inputs"].items()}
            shapes = _shapes(feeds)
            if program is None or shapes != compiled_for:
                program = self._build(job, shapes, channel)
                compiled_for = shapes
            if job.until in BUILDING_STAGES:
                break
            channel.enter("run")
            outputs = program.run(feeds)
            findings: tuple[Finding, ...] = ()
            if job.until == "verify":
                channel.enter("verify")
                findings = self._verify(bundle, data_set["outputs"], outputs, job)
            report = CaseReport(ending="done", findings=findings, data_set=number, notes=tuple(program.notes()))
            if any(finding.wrong for finding in findings):
                break
        return report

    def _build(self, job: CaseJob, shapes: dict[str, list[int]], channel: Channel) -> Program:
        channel.enter("parse")
        program = self._library.parse(job.model, shapes)
        if job.until == "parse":
            return program
        if job.precision != "fp32":
            channel.enter("quantize")
            if job.precision not in self._traits.precisions:
                raise HarnessError(f"{self._traits.name} has no {job.precision} mode")
            program.quantize(job.precision)
        if job.until == "quantize":
            return program
        channel.enter("compile")
        program.compile()
        return program

    def _verify(self, bundle: Bundle, expected: list[Any], outputs: list[Value], job: CaseJob) -> tuple[Finding, ...]:
        if len(expected) != len(outputs):
            return (Finding("count", f"expected {len(expected)} outputs, got {len(outputs)}"),)
        findings = []
        for entry, actual in zip(expected, outputs, strict=True):
            finding = compare(bundle.value(entry["value"]), actual, self._leeway(bundle, entry, job))
            findings.append(replace(finding, output=entry["name"]))
        return tuple(findings)

    def _leeway(self, bundle: Bundle, entry: Any, job: CaseJob) -> Leeway:
        facts: dict[str, Any] = entry["facts"]
        grades = [job.precision, *facts.get("grades", [])]
        return Leeway(
            tolerance=max(job.tolerances[grade] for grade in grades),
            made_up=bundle.index["made_up"],
            random=facts.get("random", False),
            padded=facts.get("padded", "") if self._traits.pads_outputs else "",
            any_rank=job.any_rank,
            steps=facts.get("steps", False),
            inexact=facts.get("floats", False) and grades != ["fp32"],
            margin=facts.get("margin"),
            scores=bundle.value(entry["scores"]).numbers() if "scores" in entry else None,
            axis=facts.get("axis", 0),
            excuse=facts.get("excuse", ""),
        )


def _shapes(feeds: dict[str, Value]) -> dict[str, list[int]]:
    """Of the feeds that are tensors with at least one axis."""
    shapes = {}
    for name, fed in feeds.items():
        if isinstance(fed, Tensor) and fed.array.ndim:
            shapes[name] = list(fed.array.shape)
    return shapes


def _loaded_files() -> tuple[str, ...]:
    """The shared libraries that this process really has loaded."""
    files = set()
    for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
        if "/" in line and ".so" in line:
            files.add(line[line.index("/") :])
    return tuple(sorted(files))
