"""Whether defects of two nodes are told from rounding, in fp16 and quantized models."""

import itertools
import json
import logging
import random
import shutil
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import onnx
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16

from benchmarks.changes import OTHER_OPERATOR
from benchmarks.generated import issues, settings, unoptimized, with_a_verdict
from benchmarks.harness import REF, results, triage
from benchmarks.models import verdicts
from benchmarks.planted import packaged
from bot.core.jobs.graph_jobs import Prepare
from bot.core.records.results import Override
from bot.graphs.fuzz.building.builder import SMALL, Generated
from bot.graphs.fuzz.models import generate
from bot.graphs.inputs.prepare import prepare
from bot.graphs.model.editing import sort_nodes
from bot.graphs.model.graph import is_connected, subgraphs
from bot.graphs.references.bundles import read_bundle

ORT = ("--backend", "ort-cpu")
PAIRS_IN_A_FORM = 6
GENERATED = 1000  # in each form
_NO_EFFECT = 1e-3  # fp32's tolerance, which these models stay within when nothing is planted
_SKIPPABLE = ("Relu", "Clip", "Sigmoid", "HardSigmoid", "Softmax", "Erf", "Tanh", "BatchNormalization", "Sqrt")


class _Calibration(quantization.CalibrationDataReader):
    """The inputs that a sweep gives the model."""

    def __init__(self, path: Path) -> None:
        folder = Path("calibration").absolute()
        shutil.rmtree(folder, ignore_errors=True)
        prepare(Prepare(path.absolute(), (), folder, Override(), False, 300), checkpoint=lambda _: None)
        self._feeds = iter([data.inputs for data in read_bundle(folder)])

    def get_next(self) -> Any:
        return next(self._feeds, None)


def in_fp16(source: Path, target: Path) -> None:
    model = convert_float_to_float16(onnx.load(source), keep_io_types=True)
    sort_nodes(model.graph)
    onnx.save(model, target)


def in_qdq(source: Path, target: Path) -> None:
    quantization.quantize_static(source, target, _Calibration(source), activation_type=quantization.QuantType.QUInt8)


def convert(form: Any, source: Path, target: Path) -> bool:
    """Write a form of the model, unless ONNX Runtime's own tool refuses it."""
    with suppress(Exception):
        form(source, target)
    return target.exists()


def pairs(path: Path) -> list[dict[str, str]]:
    """Every rewrite that can be planted, in a seeded order."""
    nodes = onnx.load(path).graph.node
    producers = {node.output[0]: node for node in nodes if node.input}
    found = []
    for node in nodes:
        first = producers.get(node.input[0]) if node.input else None
        names = {"first": node.input[0], "second": node.output[0]} if first else {}
        if first and first.op_type in _SKIPPABLE:
            found.append(names | {"operator": ""})
        if first and node.op_type in OTHER_OPERATOR:
            found.append(names | {"operator": OTHER_OPERATOR[node.op_type]})
    random.Random(0).shuffle(found)
    return found


def fate(path: Path, pair: dict[str, str]) -> str:
    environment = {"PYTHONPATH": str(Path(__file__).with_name("planted_pair")), "PLANTED_PAIR": json.dumps(pair)}
    triage("sweep", path, *ORT, "--fresh", *settings(runtimes={"ort-cpu": {"env": environment}}), "--out", "planted")
    (result,) = results(Path("planted"))
    shutil.rmtree("planted")
    if result["status"] == "pass":
        if result["error"] < _NO_EFFECT:
            return "no effect"
        is_rounding = any(note.startswith("Rounding") for note in result.get("notes", ()))
        return "passes as rounding" if is_rounding else "within the tolerance"
    return "caught" if result.get("blame") == "compiler" else result.get("reason") or result["blame"]


def real_forms() -> Iterator[Path]:
    for source in packaged():
        for form in (in_fp16, in_qdq):
            target = Path(f"{source.stem}_{form.__name__}.onnx")
            if convert(form, source, target):
                yield target


def planted() -> None:
    total: Counter[str] = Counter()
    for path in real_forms():
        fates = [fate(path, pair) for pair in pairs(path)[:PAIRS_IN_A_FORM]]
        print(f"{path}: {', '.join(fates)}")
        total.update(fates)
    altering = total.total() - total["no effect"]
    print(f"{dict(total)}: {total['caught'] / altering:.1%} of {altering} are caught")


def real_models() -> None:
    """List the verdicts of the forms with nothing planted, on real MIGraphX."""
    forms = sorted(Path().glob("*_in_*.onnx"))
    triage("sweep", *forms, *REF, "--fresh", *settings(), "--out", "real")
    print(verdicts(results(Path("real"))))


def _is_plain(generated: Generated) -> bool:
    """Whether it is a small graph in float32, such as ONNX Runtime's tools are made for."""
    model, inputs, larger_inputs = generated
    is_small = all(data.dtype == "float32" and 0 < data.size <= SMALL for data in inputs.values())
    is_flat = is_connected(model.graph.node) and not any(map(subgraphs, model.graph.node))
    return is_small and is_flat and larger_inputs is None


def false_blame() -> None:
    """List what is filed on a sound backend, and on one that rounds after each node and has real defects."""
    for form in (in_fp16, in_qdq):
        name = form.__name__
        Path(name).mkdir()
        plain = (seed for seed in itertools.count() if _is_plain(generate(seed)))
        for seed in itertools.islice(plain, GENERATED):
            onnx.save(generate(seed).model, "generated.onnx")
            convert(form, Path("generated.onnx"), Path(name, f"{seed}.onnx"))
        for backend in (ORT, REF):
            out = f"{name}_{backend[1]}"
            triage("run", name, *backend, *settings(runtimes=unoptimized()), "--out", out)
            print(f"{name} on {backend[1]}: {with_a_verdict(out)}")
            print("\n".join(f"  {title}" for title in issues(out).values()))


def main() -> None:
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    planted()
    real_models()
    false_blame()
