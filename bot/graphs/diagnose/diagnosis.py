"""One diagnosis from start to end: the operator at fault, then the smallest model that shows it."""

import itertools
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, NodeProto, helper

from bot.core.graph_jobs import Diagnose, Trial, TrialRequest
from bot.core.prepared import Traced
from bot.core.records import Diagnosis
from bot.graphs.diagnose.control_flow import bodies, hollow
from bot.graphs.diagnose.false_alarms import amplifies_rounding, first_excuse
from bot.graphs.diagnose.narrow import Isolation, narrow
from bot.graphs.diagnose.shrink import shrink, with_short_names
from bot.graphs.diagnose.specimen import Specimen, evaluate
from bot.graphs.diagnose.trials import OutOfTimeError, TrialRunner
from bot.graphs.inputs.bundles import read_bundle
from bot.graphs.inputs.graph import subgraphs, walk
from bot.graphs.inputs.reference import RefusedError
from bot.graphs.inputs.shipped import DataSet, write_set
from bot.graphs.inputs.survey import open_model

LARGEST_REPRODUCER = 2**20
_MOST_NODES = 10  # if more than these are needed to go wrong together, no one of them is at fault
_LONGEST_TEXT = 3000


def diagnose(job: Diagnose, ask: Callable[[TrialRequest], Trial], checkpoint: Callable[[Traced], None]) -> Traced:
    """`checkpoint` is given each better finding, so that running out of time or crashing loses none."""
    doctor = _Diagnosing(job, TrialRunner(job, ask), checkpoint)
    with suppress(OutOfTimeError, RefusedError):
        doctor.run()
    return doctor.best


class _Diagnosing:
    def __init__(self, job: Diagnose, bench: TrialRunner, checkpoint: Callable[[Traced], None]) -> None:
        self._job, self._bench, self._checkpoint = job, bench, checkpoint
        self._folders = (Path(job.scratch, f"reproducer-{number}") for number in itertools.count())
        self.best = Traced()

    def run(self) -> None:
        job, bench, path = self._job, self._bench, self._job.model
        model, data = open_model(path), read_bundle(job.data)[job.data_set]
        specimen = _specimen(model, data, path.parent, job.specification)
        if bench.symptom == "wrong" and not job.made_up and not job.specification:
            trial = bench.run(specimen)
            if trial.judged and not trial.wrong:
                self.best = Traced(false_alarm="stale data")
                return
        found = self._locate(specimen, job.outputs)
        if found is None:
            return
        self._keep(found)
        while inner := self._inside(found):
            self._keep(found := inner)
        if any(map(subgraphs, found.nodes)):
            self._keep(found := hollow(found, bench))
        for smaller in shrink(found, bench):
            self._keep(found := smaller)
        if found.size <= LARGEST_REPRODUCER and (readable := with_short_names(found)) and bench.fails(readable):
            self._keep(readable)

    def _locate(self, specimen: Specimen, outputs: list[str]) -> Specimen | None:
        bench = self._bench
        working = [position for position, node in enumerate(specimen.nodes) if node.op_type != "Constant"]
        if bench.symptom == "error":
            return narrow(specimen, bench, self._job.message)
        if len(specimen.nodes) == 1 and not self._job.may_be_rounding:
            return specimen
        isolation = Isolation(specimen, bench, outputs)
        if alone := isolation.first():
            return alone
        if self._job.may_be_rounding:
            if isolation.unjudged * 10 <= len(working):
                self.best = Traced(false_alarm="rounding")
            return None
        found = narrow(specimen, bench, "")
        few = found if found and len(found.nodes) <= _MOST_NODES else None
        if bench.symptom == "wrong" and (why := first_excuse(found or specimen)):
            self.best = Traced(false_alarm="excused", excuse=why)
        elif bench.symptom == "wrong" and few and amplifies_rounding(few):
            self.best = Traced(false_alarm="rounding")
        return None if self.best.false_alarm else few

    def _inside(self, specimen: Specimen) -> Specimen | None:
        """The failure again, from a subgraph's nodes with no If or Loop around them."""
        for body in bodies(specimen):
            if not body.nodes:
                continue
            if self._bench.symptom == "error":
                found = narrow(body, self._bench, self._job.message)
            else:
                found = Isolation(body, self._bench, []).first()
            if found:
                return found
        return None

    def _keep(self, specimen: Specimen) -> None:
        node = [node for node in specimen.nodes if node.op_type != "Constant" or len(specimen.nodes) == 1][-1]
        facts: dict[str, Any] = {"operator": node.op_type[:100], "node": _describe(specimen, node)[:2000]}
        folder = ""
        if specimen.size <= LARGEST_REPRODUCER:
            model = specimen.self_contained()
            for inner in walk(model.graph.node):
                for field in ("name", "doc_string", "metadata_props"):
                    inner.ClearField(field)
            place = next(self._folders)
            write_set(model.graph, place, specimen.data)
            onnx.save(model, place / "model.onnx")
            text = onnx.printer.to_text(model) if model.ByteSize() <= _LONGEST_TEXT else ""
            size = sum(file.stat().st_size for file in place.rglob("*.*"))
            facts |= {
                "nodes": len(list(walk(model.graph.node))),
                "size": size,
                "text": text * (len(text) <= _LONGEST_TEXT),
            }
            folder = str(place)
        self._report(Traced(Diagnosis(**facts), folder=folder))
        if self._bench.symptom == "wrong" and (wrong := self._bench.run(specimen).wrong):
            self._report(Traced(Diagnosis(**facts, values=wrong[0].description[:2000]), folder=folder))

    def _report(self, traced: Traced) -> None:
        self.best = traced
        self._checkpoint(traced)


def _specimen(model: onnx.ModelProto, data: DataSet, folder: Path, specification: bool) -> Specimen:
    """ONNX's operator tests are the specification: their outputs outrank any reference's, and need none."""
    if specification and len(model.graph.node) == 1:
        return Specimen(model, {**data.inputs, **data.outputs}, folder)
    try:
        specimen = evaluate(model, data.inputs, folder)
    except RefusedError:
        if len(model.graph.node) > 1 or not data.outputs:
            raise
        return Specimen(model, {**data.inputs, **data.outputs}, folder)
    return Specimen(model, specimen.values | data.outputs, folder) if specification else specimen


def _describe(specimen: Specimen, node: NodeProto) -> str:
    def tensor(name: str) -> str:
        data = specimen.value(name) if name in specimen.values or name in specimen.weights else None
        if not isinstance(data, np.ndarray):
            return "none" if data is None else f"a sequence of {len(data)}"
        shown = f" = {data.tolist()}" if data.size <= 6 and data.dtype.kind in "iub" else ""
        return f"{'constant ' * (name in specimen.constants)}{data.dtype.name}{list(data.shape)}{shown}"

    def setting(item: AttributeProto) -> str:
        if item.type in (AttributeProto.GRAPH, AttributeProto.TENSOR):
            return f"{item.name}=…"
        value = helper.get_attribute_value(item)
        shown = (
            value.decode(errors="replace")
            if isinstance(value, bytes)
            else f"{value:g}"
            if isinstance(value, float)
            else value
        )
        return f"{item.name}={str(shown)[:80]}"

    lines = [f"{node.op_type}({', '.join(map(setting, node.attribute))})"]
    lines += [f"  input {index}: {tensor(name)}" for index, name in enumerate(node.input) if name]
    lines += [f"  output {index}: {tensor(name)}" for index, name in enumerate(node.output) if name]
    return "\n".join(lines)
