"""Runs one case on one backend. It imports only NumPy and that backend, so any Python 3.10+ can host it."""

import importlib
import os
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from bot.backends import no_card, problem_cache
from bot.backends.jobs import CaseJob, CaseReport
from bot.backends.loaded import loaded_files
from bot.backends.protocol import BackendError, HarnessError, Library, Program, UnavailableError
from bot.core.backends import BACKENDS, GPU_TARGET_VARIABLES, Traits
from bot.core.findings import Finding
from bot.core.terms import BUILDING_STAGES, COMPILED_LINE
from bot.process.forkserver import Channel, Server
from bot.process.messages import Json, Message, Topic
from bot.tensors.bundle import Bundle, StoredOutput, StoredSet
from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Tensor, Value

_WARM_UP_ROUNDS = 8


def main(backend: str, prefix: str) -> None:
    server = Server()
    traits = BACKENDS[backend]
    if traits.compiles_for_gpu:
        os.environ.update(GPU_TARGET_VARIABLES | dict(os.environ))
    try:
        module = importlib.import_module(traits.module)
        library = module.load(traits.target, prefix)
    except (UnavailableError, BackendError) as error:
        server.refuse(str(error) or "the library does not start")
        return
    _warm_up()
    server.serve(_Worker(traits, library).handle)


def _warm_up() -> None:
    """NumPy and Python set up each operation on its first uses. Done here, that is not done again in every child."""
    for dtype in ("float32", "int64") * _WARM_UP_ROUNDS:
        expected = Tensor.of(np.arange(4, dtype=dtype))
        for actual in (expected, Tensor.of(expected.array + 1)):
            finding = compare(expected, actual, Leeway(tolerance=0))
            Message(Topic.REPORT, CaseReport(ending="done", findings=(replace(finding, output=""),))).encode()


class _Worker:
    def __init__(self, traits: Traits, library: Library) -> None:
        self._traits = traits
        self._library = library
        self._program: Program | None = None
        self._closes_programs = False  # that takes time and can crash, so it is done only where it saves something

    def handle(self, message: Json, channel: Channel) -> Json:
        job = CaseJob(**message)
        if job.kernel_cache:
            os.environ[no_card.KERNEL_CACHE] = job.kernel_cache
        try:
            report = self._run_and_keep_tuning(job, channel)
        except BackendError as error:
            if str(error):
                print(error, file=sys.stderr)
            report = CaseReport(ending="error")
        except UnavailableError as error:
            report = CaseReport(ending="unavailable", detail=str(error))
        except HarnessError as error:
            report = CaseReport(ending="harness", detail=str(error))
        if job.identify:
            report = replace(report, library=self._library.describe(), loaded_files=loaded_files())
        return report

    def _run_and_keep_tuning(self, job: CaseJob, channel: Channel) -> CaseReport:
        if not self._traits.needs_gpu:
            return self._run(job, channel)
        with problem_cache.private_copy() as has_cache:
            self._closes_programs = has_cache
            report = self._run(job, channel)
            self._close_program()
        return report

    def _close_program(self) -> None:
        if self._program and self._closes_programs:
            self._program.close()

    def _run(self, job: CaseJob, channel: Channel) -> CaseReport:
        """Run the data sets in turn, up to the first that gives a wrong output."""
        bundle = Bundle(Path(job.data))
        built_for_shapes = None
        report = CaseReport(ending="done")
        for number, data_set in enumerate(bundle.index.sets):
            feeds = bundle.inputs(data_set)
            shapes = _shapes(feeds)
            if self._program is None or shapes != built_for_shapes:
                self._close_program()
                self._program = self._build(job, shapes, channel)
                built_for_shapes = shapes
            if job.until in BUILDING_STAGES:
                break
            channel.enter("run")
            outputs = self._program.run(feeds)
            findings: tuple[Finding, ...] = ()
            if job.until == "verify":
                channel.enter("verify")
                findings = self._verify(bundle, data_set, outputs, job)
            report = CaseReport(
                ending="done",
                findings=findings,
                data_set=number,
                notes=tuple(self._program.notes()),
            )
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
        if self._traits.compiles_for_gpu:
            print(f"\n{COMPILED_LINE}", file=sys.stderr, flush=True)
        return program

    def _verify(self, bundle: Bundle, data_set: StoredSet, outputs: list[Value], job: CaseJob) -> tuple[Finding, ...]:
        if len(data_set.outputs) != len(outputs):
            detail = f"expected {len(data_set.outputs)} outputs, got {len(outputs)}"
            return (Finding("count", detail),)
        findings = []
        for stored, actual in zip(data_set.outputs, outputs, strict=True):
            expected = bundle.value(stored.value)
            leeway = self._leeway(bundle, stored, job)
            finding = compare(expected, actual, leeway)
            findings.append(replace(finding, output=stored.name))
        return tuple(findings)

    def _leeway(self, bundle: Bundle, output: StoredOutput, job: CaseJob) -> Leeway:
        facts = output.facts
        tolerance = max(job.tolerances[rounding] for rounding in (job.precision, *facts.grades))
        has_less_precision = job.precision != "fp32" or bool(facts.grades)
        scores = None
        if output.scores is not None:
            scores = bundle.tensor(output.scores).numbers()
        return Leeway(
            tolerance=tolerance,
            made_up=bundle.index.made_up,
            random=facts.random,
            padded=facts.padded if self._traits.pads_outputs else "",
            any_rank=job.any_rank,
            steps=facts.steps,
            inexact=facts.floats and has_less_precision,
            margin=facts.margin,
            scores=scores,
            axis=facts.axis,
            excuse=facts.excuse,
        )


def _shapes(feeds: dict[str, Value]) -> dict[str, list[int]]:
    """The shapes of those feeds that are tensors with at least one axis."""
    shapes = {}
    for name, fed in feeds.items():
        if isinstance(fed, Tensor) and fed.array.ndim:
            shapes[name] = list(fed.array.shape)
    return shapes
