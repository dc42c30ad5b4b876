"""Runs one case on one backend. It imports only NumPy and that backend, so any Python 3.10+ can host it."""

import importlib
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from bot.backends import no_card, problem_cache
from bot.backends.jobs import CaseJob, CaseReport
from bot.backends.loaded import loaded_files
from bot.backends.protocol import (
    BackendError,
    Feeds,
    HarnessError,
    HoldsOutputs,
    Library,
    Program,
    Shapes,
    UnavailableError,
    is_dynamic,
)
from bot.core.backends import BACKENDS, GPU_TARGET_VARIABLES, Traits
from bot.core.findings import Finding
from bot.core.migraphx.variables import combined
from bot.core.terms import BUILDING_STAGES, CALIBRATED, COMPILED_LINE
from bot.process.messages import Json, Message, Topic
from bot.process.server_loop import Channel, ServerLoop
from bot.tensors.bundle import Bundle, StoredOutput, StoredSet, leeway_of
from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Tensor, Value

_WARM_UP_ROUNDS = 8


def main(backend: str, prefix: str) -> None:
    server = ServerLoop()
    traits = BACKENDS[backend]
    if traits.compiles_for_gpu:
        os.environ.update(GPU_TARGET_VARIABLES | dict(os.environ))
    try:
        worker = Worker(traits, _load(traits, prefix))
    except (UnavailableError, BackendError, HarnessError) as error:
        server.refuse(str(error) or "the library does not start")
        return
    _warm_up()
    server.serve(partial(_handle, worker, prefix))


def _load(traits: Traits, prefix: str) -> Library:
    library: Library = importlib.import_module(traits.module).load(traits.target, prefix)
    return library


def _handle(worker: "Worker", prefix: str, message: Json, channel: Channel) -> Json:
    """Run one job. It has a process of its own, so the variables that it sets here end with it."""
    job = CaseJob(**message)
    os.environ.update(combined([os.environ, job.environment]) if job.environment else {})
    if job.kernel_cache:
        os.environ[no_card.KERNEL_CACHE] = job.kernel_cache
    if other := BACKENDS.get(job.other_backend):
        try:
            worker = Worker(other, _load(other, prefix))
        except UnavailableError as error:
            return CaseReport(ending="unavailable", detail=str(error))
    return worker.handle(job, channel)


def _warm_up() -> None:
    """Run a few comparisons in the fork server, so that no child pays for NumPy's and Python's set-up on first use."""
    for dtype in ("float32", "int64") * _WARM_UP_ROUNDS:
        expected = Tensor.of(np.arange(4, dtype=dtype))
        for actual in (expected, Tensor.of(expected.array + 1)):
            finding = compare(expected, actual, Leeway(tolerance=0))
            Message(Topic.REPORT, CaseReport(ending="done", findings=(replace(finding, output=""),))).encode()


class Worker:
    def __init__(self, traits: Traits, library: Library) -> None:
        self._traits = traits
        self._library = library
        self._program: Program | None = None
        self._built_for: tuple[str, Shapes] | None = None  # the program's file and shapes
        self._data_set = 0  # the one that is being run

    def handle(self, job: CaseJob, channel: Channel) -> CaseReport:
        try:
            report = self._run_and_keep_tuning(job, channel)
        except BackendError as error:
            if str(error):
                print(error, file=sys.stderr)
            report = CaseReport(ending="error", data_set=self._data_set)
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
            report = self._run(job, channel)
            if has_cache:  # destroying a program takes time and can crash, so it is done only to save tuning
                self._close_program()
        return report

    def _close_program(self) -> None:
        if self._program:
            self._program.close()
        self._program = None

    def _run(self, job: CaseJob, channel: Channel) -> CaseReport:
        """Run the data sets in turn, up to the first that gives a wrong output."""
        bundle = Bundle(Path(job.data))
        findings: list[Finding] = []
        notes: list[str] = []
        for number, data_set in enumerate(bundle.index.sets):
            self._data_set = number
            if data_set.watched_model and job.until != "verify":
                continue
            if number:  # if the child now crashes, this report names the data set
                channel.report(CaseReport(ending="error", data_set=number))
            try:
                found = self._run_set(job, bundle, data_set, channel)
            except (BackendError, HarnessError):
                if not data_set.watched_model:
                    raise
                notes.append("The tensors before its outputs were not compared: with them as outputs, it does not run.")
                channel.enter("verify")
                break
            if self._program and job.until not in BUILDING_STAGES:
                notes += self._program.notes()
            if any(finding.wrong for finding in found):
                return CaseReport(ending="done", findings=found, data_set=number, notes=tuple(notes))
            if isinstance(self._program, HoldsOutputs):  # only now, so that a wrong output is reported as one
                self._program.free_outputs()
            findings += found
        return CaseReport(ending="done", findings=tuple(findings), notes=tuple(dict.fromkeys(notes)))

    def _run_set(self, job: CaseJob, bundle: Bundle, data_set: StoredSet, channel: Channel) -> tuple[Finding, ...]:
        if data_set.watched_model:
            job = replace(job, model=str(Path(job.data, data_set.watched_model)))
        feeds = bundle.inputs(data_set)
        shapes = _shapes(feeds, bundle)
        if self._program is None or self._built_for != (job.model, shapes):
            self._close_program()
            self._program = self._build(job, bundle, shapes, channel)
            self._built_for = (job.model, shapes)
        if job.until in BUILDING_STAGES:
            return ()
        channel.enter("run")
        outputs = self._program.run(feeds)
        if job.until != "verify":
            return ()
        channel.enter("verify")
        return self._verify(bundle, data_set, outputs, job)

    def _build(self, job: CaseJob, bundle: Bundle, shapes: Shapes, channel: Channel) -> Program:
        channel.enter("parse")
        if is_dynamic(shapes) and not self._traits.takes_ranges:
            raise HarnessError(f"{self._traits.name} has no dynamic mode")
        if is_dynamic(shapes) and job.precision in CALIBRATED:
            raise HarnessError(f"MIGraphX calibrates {job.precision} only on static shapes")
        program = self._library.parse(job.model, shapes)
        if job.until == "parse":
            return program
        if job.precision != "fp32":
            channel.enter("quantize")
            if job.precision not in self._traits.precisions:
                raise HarnessError(f"{self._traits.name} has no {job.precision} mode")
            program.quantize(job.precision, _calibration(bundle, shapes) if job.precision in CALIBRATED else [])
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
        leeway = leeway_of(output.facts, job.tolerances, precision=job.precision, made_up=bundle.index.made_up)
        return replace(
            leeway,
            padded=output.facts.padded if self._traits.pads_outputs else "",
            any_rank=job.any_rank or output.name in job.inner_outputs,
            same_type=job.same_type,
            scores=None if output.scores is None else bundle.tensor(output.scores).numbers(),
        )


def _calibration(bundle: Bundle, shapes: Shapes) -> list[Feeds]:
    """Collect all the inputs that this program will be given, so that no value lies outside its scale."""
    all_feeds = map(bundle.inputs, bundle.index.sets)
    fitting: list[Feeds] = [feeds for feeds in all_feeds if _shapes(feeds, bundle) == shapes]
    arrays = (fed.array for feeds in fitting for fed in feeds.values() if isinstance(fed, Tensor))
    if not all(np.isfinite(array).all() for array in arrays if array.dtype.kind == "f"):
        raise HarnessError("its inputs hold infinity or NaN, from which no scale follows")
    return fitting


def _shapes(feeds: Feeds, bundle: Bundle) -> Shapes:
    """The shapes of those feeds that are tensors with at least one axis."""
    shapes: dict[str, Sequence[int | tuple[int, int]]] = {}
    for name, fed in feeds.items():
        if name in bundle.index.ranges:
            shapes[name] = bundle.index.ranges[name]
        elif isinstance(fed, Tensor) and fed.array.ndim:
            shapes[name] = list(fed.array.shape)
    return shapes
