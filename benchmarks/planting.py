"""Whether a planted change is caught. The inputs, the worker and the comparison are the product's own."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, Literal
from unittest.mock import Mock

import msgspec
import numpy as np
import onnx

from benchmarks.changes import Change, some_changes
from bot.backends.jobs import CaseJob, LibraryInfo
from bot.backends.protocol import BackendError
from bot.backends.worker import Worker
from bot.core.backends import BACKENDS
from bot.core.jobs.graph_jobs import Prepare
from bot.core.records.results import Override
from bot.core.settings.schema import Tolerances
from bot.graphs.inputs.prepare import prepare
from bot.graphs.model.graph import from_value, to_value
from bot.graphs.references.bundles import read_bundle
from bot.graphs.references.onnx_runtime import Reference, ReferenceRefusedError
from bot.tensors.compare import Leeway, compare
from bot.tensors.values import Array, Value

Fate = Literal["caught", "missed", "harmless", "does not run"]
Feeds = dict[str, Any]

_PREPARING_SECONDS = 300
_STROKES = 60


class _Planted:
    """A backend that is right, but for one change to every model that it is given."""

    def __init__(self, change: Change | None, weights: Path) -> None:
        self._change = change
        self._weights = weights
        self._programs: dict[str, _Program] = {}

    def describe(self) -> LibraryInfo:
        return LibraryInfo(name="planted", binding="Python")

    def parse(self, path: str, shapes: Mapping[str, list[int]]) -> "_Program":
        if path not in self._programs:
            model = onnx.load(path, load_external_data=False)
            if self._change:
                self._change.plant(model, self._weights)
            self._programs[path] = _Program(model, self._weights)
        return self._programs[path]


class _Program:
    def __init__(self, model: onnx.ModelProto, folder: Path) -> None:
        try:
            self._reference = Reference(model, folder)
        except ReferenceRefusedError as error:
            raise BackendError from error

    def run(self, feeds: Mapping[str, Value]) -> list[Value]:
        try:
            outputs = self._reference.run({name: from_value(value) for name, value in feeds.items()})
        except ReferenceRefusedError as error:
            raise BackendError from error
        return [to_value(data) for data in outputs.values()]

    def quantize(self, precision: str, calibration: object) -> None: ...

    def compile(self) -> None: ...

    def close(self) -> None: ...

    def notes(self) -> list[str]:
        return []


class Subject:
    """One model, with the inputs that a sweep on the CPU gives it."""

    def __init__(self, path: Path, configs: Sequence[Path], folder: Path) -> None:
        self._folder = folder
        self._configs = tuple(configs)
        self._path = folder / "model.onnx"
        onnx.save(onnx.load(path), self._path, save_as_external_data=True)  # so that each copy is quick to make
        self._data = self._prepare(realistic=False)

    def _prepare(self, *, realistic: bool) -> Path:
        data = self._folder / ("realistic" if realistic else "small")
        job = Prepare(self._path, self._configs, data, Override(), realistic, _PREPARING_SECONDS)
        prepare(job, checkpoint=lambda _: None)
        return data

    def fates(self) -> Iterator[tuple[Change, Fate]]:
        assert self._fate_in_a_sweep(_Planted(None, self._folder)) == "missed", "it fails with no change"
        for change in some_changes(onnx.load(self._path, load_external_data=False)):
            backend = _Planted(change, self._folder)
            fate = self._fate_in_a_sweep(backend)
            if fate == "missed" and not self._alters_an_output(backend):
                fate = "harmless"
            yield change, fate

    def _fate_in_a_sweep(self, backend: _Planted) -> Fate:
        tolerances = msgspec.structs.asdict(Tolerances())
        job = CaseJob(
            model=str(self._path), data=str(self._data), precision="fp32", until="verify", tolerances=tolerances
        )
        report = Worker(BACKENDS["ort-cpu"], backend).handle(job, channel=Mock())
        if report.ending != "done":
            return "does not run"
        return "caught" if any(finding.wrong for finding in report.findings) else "missed"

    def _alters_an_output(self, backend: _Planted) -> bool:
        """On any of the other inputs, by more than the tolerance of fp32."""
        program = backend.parse(str(self._path), {})
        leeway = Leeway(tolerance=Tolerances().fp32, made_up=True)
        for feeds, expected in self._other_inputs:
            try:
                actual = program.run(feeds)
            except BackendError:
                return True
            if any(compare(right, got, leeway).wrong for right, got in zip(expected, actual, strict=True)):
                return True
        return False

    @cached_property
    def _other_inputs(self) -> list[tuple[Feeds, list[Value]]]:
        """Of a GPU's sizes, with values that no sweep gives. Each comes with its right outputs."""
        program = _Planted(None, self._folder).parse(str(self._path), {})
        found = []
        for data in read_bundle(self._prepare(realistic=True)):
            if data.watched:
                continue
            for feeds in _variations(data.inputs):
                values = {name: to_value(fed) for name, fed in feeds.items()}
                try:
                    found.append((values, program.run(values)))
                except BackendError:
                    continue
        return found


def _variations(feeds: Feeds) -> Iterator[Feeds]:
    """As they are, as pictures, as sounds, and as a batch with padding."""
    random = np.random.default_rng(1)
    floats = {name: data for name, data in feeds.items() if data.dtype.kind == "f" and data.size > 100}
    masks = {name: data.copy() for name, data in feeds.items() if "mask" in name and data.ndim > 1}
    yield feeds
    for draw in (_picture, _sound) if floats else ():
        yield feeds | {name: draw(random, data.shape).astype(data.dtype) for name, data in floats.items()}
    for mask in masks.values():
        mask[-1, ..., -(mask.shape[-1] // 3 or 1) :] = 0
    if masks:
        yield feeds | masks


def _picture(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """Rows of dark strokes on a light page, as of print."""
    page = np.ones(shape if len(shape) > 1 else (1, *shape))
    height, width = page.shape[-2:]
    for top in range(4, height, 32):
        for left in random.integers(0, width, _STROKES * width // 224 + 1):
            down = top + random.integers(0, 10)
            tall, wide = random.permutation([2, 8])
            page[..., down : down + tall, left : left + wide] = -1
    return page.reshape(shape)


def _sound(random: np.random.Generator, shape: tuple[int, ...]) -> Array:
    """A voice's harmonics along the last axis."""
    phase = np.arange(shape[-1]) * random.uniform(0.04, 0.08, (*shape[:-1], 1))
    return np.asarray(sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 12)) / 4)
