"""Cutting a failing graph down from both ends."""

import re
from collections.abc import Callable, Sequence

from onnx import NodeProto

from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.graph import ancestors, reads
from bot.graphs.references.specimen import Specimen

Fails = Callable[[list[int]], bool]  # whether the failure stays when only the nodes at these positions are kept

_MOST_NAMED_NODES = 4


def minimize(items: list[int], fails: Fails, least: int = 1) -> list[int]:
    """Delta debugging: drop ever shorter runs of items while the failure stays."""
    run_length = len(items)
    while run_length:
        start = 0
        while start < len(items):
            end = start + run_length
            rest = items[:start] + items[end:]
            if len(rest) >= least and fails(rest):
                items = rest
            else:
                start = end
        run_length //= 2
    return items


def narrow(specimen: Specimen, trials: TrialRunner, message: str) -> Specimen | None:
    """Find the fewest nodes that still fail. Returns None if not even all of them do once they are cut out."""

    failed: list[list[int]] = []  # the steps below ask about some cuts again

    def fails(positions: list[int]) -> bool:
        if sorted(positions) not in failed and trials.fails(specimen.cut(positions)):
            failed.append(sorted(positions))
        return sorted(positions) in failed

    for position in _named_in(message, specimen):
        if fails([position]):
            return specimen.cut([position])
    for positions in _starting_sets(specimen):
        if fails(positions):
            kept = _shortest_failing_prefix(positions, fails)
            kept = _nearest_failing_ancestors(specimen.nodes, kept, fails)
            return specimen.cut(minimize(kept, fails))
    return None


def _named_in(message: str, specimen: Specimen) -> list[int]:
    """The positions of the few smallest nodes whose operator the error message names."""
    text = message.lower().replace("parse_", "").replace("_", "")
    words = set(re.findall(r"[a-z\d]+", text))
    named = [position for position, node in enumerate(specimen.nodes) if node.op_type.lower() in words]
    named.sort(key=specimen.node_size)
    return named[:_MOST_NAMED_NODES]


def _starting_sets(specimen: Specimen) -> list[list[int]]:
    """The nodes that work at run time, then also those that can be folded, and then also the Constant nodes."""
    at_run_time = []
    computing = []
    for position, node in enumerate(specimen.nodes):
        if node.op_type == "Constant":
            continue
        computing.append(position)
        if not specimen.constants.issuperset(node.output):
            at_run_time.append(position)
    everything = list(range(len(specimen.nodes)))
    distinct = []
    for positions in (at_run_time, computing, everything):
        if positions and positions not in distinct:
            distinct.append(positions)
    return distinct


def _shortest_failing_prefix(positions: list[int], fails: Fails) -> list[int]:
    passing_length = 0
    failing_length = len(positions)
    while failing_length - passing_length > 1:
        middle = (passing_length + failing_length) // 2
        if fails(positions[:middle]):
            failing_length = middle
        else:
            passing_length = middle
    return positions[:failing_length]


def _nearest_failing_ancestors(nodes: Sequence[NodeProto], positions: list[int], fails: Fails) -> list[int]:
    """Try the last node with its nearest ancestors, twice as many nodes each time. If none fail, keep all."""
    last = positions[-1]
    allowed = set(positions)
    nearest_first = [last]
    nearest_first += [position for position in ancestors(nodes, reads(nodes[last])) if position in allowed]
    for power in range(len(nearest_first).bit_length() + 1):
        nearest = nearest_first[: 2**power]
        if fails(nearest):
            return sorted(nearest)
    return positions
