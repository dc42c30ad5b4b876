"""Making one rewrite of a model, and checking with the reference that it gives the outputs that it gave before."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import onnx

from bot.core.jobs.graph_jobs import Rewrite, RewriteKind
from bot.core.jobs.prepared import Rewritten
from bot.core.system.files import GB
from bot.graphs.inputs.watching import write_watched
from bot.graphs.model.editing import names_of, outputs_of
from bot.graphs.model.opening import open_model
from bot.graphs.model.test_data import DataSet
from bot.graphs.references.agreement import differences
from bot.graphs.references.bundles import read_bundle
from bot.graphs.references.onnx_runtime import Reference, ReferenceRefusedError
from bot.graphs.references.specimen import Specimen
from bot.graphs.rewrites import folding, operators
from bot.graphs.rewrites.change import Change, Original
from bot.tensors.bundle import DATA_FILE, INDEX_FILE, Bundle

_LARGEST_MODEL = 1.9 * GB  # Protobuf's limit is 2 GB, and a rewritten model holds its own weights.
_LONGEST_ERROR = 200
_WHERE_IN_CPP = re.compile(r"^.{0,500}?Assertion `.{0,300}?` failed: ")
_REWRITES: dict[RewriteKind, Callable[[Original], Change | None]] = {
    "functions": operators.inline_functions,
    "branch": folding.keep_taken_branches,
    "definition": operators.expand,
    "fold": folding.fix_shapes_and_fold,
    "float32": partial(operators.change_type, onnx.TensorProto.FLOAT),
    "int32": partial(operators.change_type, onnx.TensorProto.INT32),
    "newer opset": partial(operators.change_opset, step=1),
    "older opset": partial(operators.change_opset, step=-1),
}


def rewrite(job: Rewrite) -> Rewritten | str:
    sets = read_bundle(job.data)
    as_given = Specimen(model=open_model(job.model), values={}, folder=job.model.parent)
    if as_given.model_size > _LARGEST_MODEL:
        return "the model is too large to rewrite"
    original = Original(
        model=as_given.self_contained(), feeds=sets[job.data_set].inputs, places=job.places, scratch=job.out
    )
    try:
        change = _REWRITES[job.kind](original)
    except Exception as error:  # onnx's and ONNX Runtime's tools raise whatever their C++ does.
        return f"the tool refuses the model: {_WHERE_IN_CPP.sub('', str(error))[:_LONGEST_ERROR]}"
    if change is None:
        return ""
    watched_names = [_watched(data, as_given) for data in sets]
    fitting = [number for number, data in enumerate(sets) if _fits(change.model, data, watched_names[number], job.out)]
    needed = [job.data_set] if change.limit else [n for n, names in enumerate(watched_names) if not names]
    if not {job.data_set, *needed}.issubset(fitting):
        return "the reference refuses the rewritten model, or gives other outputs for it"
    path = job.out / "model.onnx"
    path.write_bytes(change.model.SerializeToString())
    for number in fitting:
        if watched_names[number]:
            write_watched(path, change.model, watched_names[number], sets[number].outputs, job.out)
    _share_data(job.data, fitting, job.out)
    return Rewritten(step=change.step, limit=change.limit, data_set=fitting.index(job.data_set))


def _watched(data: DataSet, specimen: Specimen) -> list[str]:
    outputs = names_of(specimen.model.graph.output)
    return [name for name in data.outputs if name not in outputs]


def _fits(model: onnx.ModelProto, data: DataSet, watched: list[str], folder: Path) -> bool:
    """Whether the rewritten model takes these inputs, still has the watched tensors, and gives the right outputs."""
    if watched:
        return set(watched).issubset(outputs_of(model.graph.node)) and _fits(model, data, [], folder)
    try:
        outputs = Reference(model, folder).run(data.inputs)
    except ReferenceRefusedError:
        return False
    expected = Specimen(model=model, values=data.inputs | data.outputs, folder=folder)
    return not any(finding.wrong for finding in differences(expected, outputs, made_up=True))


def _share_data(source: Path, numbers: list[int], folder: Path) -> None:
    """Give `folder` these data sets of the original, so that the proof is against the original's own outputs."""
    index = Bundle(source).index
    kept = replace(index, sets=[index.sets[number] for number in numbers])
    (folder / INDEX_FILE).write_bytes(msgspec.json.encode(kept))
    (folder / DATA_FILE).symlink_to((source / DATA_FILE).resolve())
