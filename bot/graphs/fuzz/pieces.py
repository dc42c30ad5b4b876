"""Cutting small pieces out of a real model, for the corpus. They hold the patterns that exporters really write."""

import random
from collections.abc import Callable, Iterator

from bot.core.jobs.graph_jobs import CutPieces
from bot.graphs.diagnose.reduce.shrink import shrunk_to
from bot.graphs.model.editing import outputs_of
from bot.graphs.model.graph import all_reads, ancestors, operator_name, subgraphs
from bot.graphs.model.opening import open_model
from bot.graphs.model.test_data import DataSet, write_set
from bot.graphs.references.bundles import read_bundle
from bot.graphs.references.onnx_runtime import ReferenceRefusedError
from bot.graphs.references.specimen import Specimen, evaluate

_PIECES = 8
_NODES = 5
_BYTES = 8000
_MOST_BYTES_TO_SHRINK = 20_000_000


def cut_pieces(job: CutPieces, checkpoint: Callable[[list[str]], None]) -> list[str]:
    bare = Specimen(model=open_model(job.model), values={}, folder=job.model.parent)
    groups = _groups(bare)
    nodes = [bare.nodes[position] for group in groups.values() for position in group]
    computed = set(outputs_of(bare.nodes))
    names = [name for name in (*all_reads(nodes), *outputs_of(nodes)) if name in computed]
    try:
        whole = evaluate(bare.model, read_bundle(job.data)[0].inputs, bare.folder, only=names)
    except ReferenceRefusedError:
        return []
    written: list[str] = []
    for pattern, piece in _small_pieces(whole, groups):
        folder = job.folder / str(len(written))
        write_set(piece.model.graph, folder, DataSet(inputs=piece.data.inputs, outputs={}))
        (folder / "model.onnx").write_bytes(piece.self_contained().SerializeToString())
        written.append(pattern)
        checkpoint(written)
    return written


def _groups(specimen: Specimen) -> dict[str, list[int]]:
    """Choose a few groups of linked nodes that work at run time, each under the names of its operators."""
    nodes = specimen.nodes
    usable = [place for place, node in enumerate(nodes) if not specimen.constants.issuperset(node.output)]
    usable = [place for place in usable if not subgraphs(nodes[place])]
    is_usable = set(usable).__contains__
    groups: dict[str, list[int]] = {}
    for last in random.Random(0).sample(usable, min(len(usable), 4 * _PIECES)):
        group = sorted(list(filter(is_usable, ancestors(nodes, nodes[last].output)))[:_NODES])
        groups.setdefault(" ".join(operator_name(nodes[position]) for position in group), group)
    return dict(list(groups.items())[:_PIECES])


def _small_pieces(whole: Specimen, groups: dict[str, list[int]]) -> Iterator[tuple[str, Specimen]]:
    for pattern, group in groups.items():
        piece = whole.cut(group)
        if piece.size <= _MOST_BYTES_TO_SHRINK and (small := shrunk_to(piece, _BYTES)):
            yield pattern, small
