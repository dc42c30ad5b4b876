"""Trying pieces of a model on the backend under test, within a time budget."""

import time
from collections.abc import Callable

import ml_dtypes
import numpy as np
from onnx import numpy_helper

from bot.core.graph_jobs import Diagnose, Trial, TrialRequest
from bot.graphs.diagnose.specimen import Specimen, reevaluate
from bot.graphs.inputs.bundles import write_bundle
from bot.graphs.inputs.graph import all_tensors


class OutOfTimeError(Exception):
    """The diagnosis ends with what it has."""


class TrialRunner:
    def __init__(self, job: Diagnose, ask: Callable[[TrialRequest], Trial]) -> None:
        self._job, self._ask, self._folder = job, ask, job.scratch / "trial"
        self._deadline = time.monotonic() + job.seconds
        self.symptom = job.symptom

    def run(self, specimen: Specimen) -> Trial:
        if (left := self._deadline - time.monotonic()) <= 0:
            raise OutOfTimeError
        write_bundle(self._folder, specimen.model.graph, [specimen.data], self._job.made_up)
        (self._folder / "model.onnx").write_bytes(specimen.model.SerializeToString())
        for name in {
            entry.value for t in all_tensors(specimen.model) for entry in t.external_data if entry.key == "location"
        }:
            if not (link := self._folder / name).exists():
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(specimen.folder / name)
        # A hang uses up whatever time it is given.
        seconds = min(left, self._job.seconds / 16) if self.symptom == "hang" else left
        trial = self._ask(TrialRequest(folder=self._folder, seconds=seconds))
        self._deadline += trial.waited
        return trial

    def shows(self, trial: Trial) -> bool:
        """Whether this is the failure being traced. One memory bug is a crash and a wrong output by turns."""
        if self.symptom == "error":
            return trial.fingerprint == self._job.fingerprint
        return trial.symptom == "hang" if self.symptom == "hang" else trial.symptom in ("crash", "wrong")

    def fails(self, specimen: Specimen | None) -> bool:
        return specimen is not None and bool(specimen.model.graph.output) and self.shows(self.run(specimen))

    def fair(self, specimen: Specimen) -> Specimen:
        """In a 16-bit sweep, round what goes in first, so that the reference starts from what the backend sees."""
        if self._job.precision == "fp32" or self.symptom != "wrong":
            return specimen
        narrow = np.float16 if self._job.precision == "fp16" else ml_dtypes.bfloat16
        limit = 65504.0 if narrow is np.float16 else 3.38e38

        def rounded(data: object) -> object:
            if not isinstance(data, np.ndarray) or data.dtype != np.float32:
                return data
            return np.asarray(np.where(np.isfinite(data), data.clip(-limit, limit), data).astype(narrow), np.float32)

        model = specimen.self_contained()
        for tensor in model.graph.initializer:
            tensor.CopyFrom(numpy_helper.from_array(np.asarray(rounded(numpy_helper.to_array(tensor))), tensor.name))
        feeds = {name: rounded(data) for name, data in specimen.data.inputs.items()}
        return reevaluate(model, feeds, specimen.folder) or specimen
