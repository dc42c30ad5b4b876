"""Cutting a failing graph down from both ends, and finding a node that fails on its own."""

import re
from collections.abc import Callable, Iterator, Sequence

from bot.graphs.diagnose.specimen import Specimen, nbytes
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.inputs.graph import ancestors, reads

_CHUNK_BYTES, _CHUNK_NODES = 2**27, 256


def minimize(items: list[int], fails: Callable[[list[int]], bool], least: int = 1) -> list[int]:
    """Delta debugging: drop ever smaller runs of items while the failure stays."""
    run = len(items)
    while run:
        start = 0
        while start < len(items):
            rest = items[:start] + items[start + run :]
            if len(rest) >= least and fails(rest):
                items = rest
            else:
                start += run
        run = run // 2 if run > 1 else 0
    return items


def narrow(specimen: Specimen, bench: TrialRunner, message: str) -> Specimen | None:
    """The fewest nodes that still fail, or None if not even all of them do once cut loose."""
    nodes = specimen.nodes

    def fails(positions: Sequence[int]) -> bool:
        return bench.fails(specimen.cut(positions))

    words = set(re.findall(r"[a-z\d]+", message.lower().replace("parse_", "").replace("_", "")))
    named = [position for position, node in enumerate(nodes) if node.op_type.lower() in words]
    for position in sorted(named, key=lambda position: _weight(specimen, position))[:4]:
        if fails([position]):
            return specimen.cut([position])
    everything = [position for position, node in enumerate(nodes) if node.op_type != "Constant"]
    live = [position for position in everything if not specimen.constants.issuperset(nodes[position].output)]
    pools = {tuple(pool): None for pool in (live, everything, range(len(nodes))) if pool}
    pool = next((list(pool) for pool in pools if fails(pool)), None)
    if pool is None:
        return None
    low, high = 0, len(pool)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if fails(pool[:middle]) else (middle, high)
    kept = pool[:high]
    before = set(kept)
    cone = [kept[-1], *(position for position in ancestors(nodes, reads(nodes[kept[-1]])) if position in before)]
    for power in range(len(cone).bit_length() + 1):
        if fails(cone[: 2**power]):
            kept = sorted(cone[: 2**power])
            break
    return specimen.cut(minimize(kept, fails))


def _weight(specimen: Specimen, position: int) -> int:
    node = specimen.nodes[position]
    return sum(
        specimen.weights[name].ByteSize() if name in specimen.weights else nbytes(specimen.values.get(name))
        for name in (*reads(node), *node.output)
    )


class Isolation:
    """Runs nodes side by side, each given the right inputs, to find the first that fails by itself."""

    def __init__(self, specimen: Specimen, bench: TrialRunner, outputs: Sequence[str]) -> None:
        self._specimen, self._bench = specimen, bench
        nodes = specimen.nodes
        suspects = sorted(ancestors(nodes, outputs)) if outputs else range(len(nodes))
        self._suspects = [position for position in suspects if nodes[position].op_type != "Constant"]
        self.unjudged = 0  # nodes that could not be run on their own

    def first(self) -> Specimen | None:
        """For a crash, a node that crashes outranks an earlier one that is only wrong."""
        fallback = None
        for chunk in self._chunks():
            for position in self._failing(chunk):
                alone = self._bench.fair(self._specimen.cut([position]))
                trial = self._bench.run(alone)
                if self._bench.shows(trial):
                    if self._bench.symptom != "crash" or trial.symptom == "crash":
                        return alone
                    fallback = fallback or alone
        return fallback

    def _chunks(self) -> Iterator[list[int]]:
        chunk: list[int] = []
        total = 0
        for position in self._suspects:
            chunk.append(position)
            total += _weight(self._specimen, position)
            if total > _CHUNK_BYTES or len(chunk) == _CHUNK_NODES:
                yield chunk
                chunk, total = [], 0
        if chunk:
            yield chunk

    def _failing(self, chunk: list[int]) -> Iterator[int]:
        apart = self._specimen.apart(chunk)
        if not apart.model.graph.output:
            return
        trial = self._bench.run(self._bench.fair(apart))
        wrong = {finding.output for finding in trial.wrong}
        if trial.judged and "" not in wrong:
            yield from (position for position in chunk if wrong & set(self._specimen.nodes[position].output))
        elif len(chunk) > 1:
            yield from self._failing(chunk[: len(chunk) // 2])
            yield from self._failing(chunk[len(chunk) // 2 :])
        elif self._bench.shows(trial):
            yield chunk[0]
        else:
            self.unjudged += 1
