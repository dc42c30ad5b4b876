"""Searching, within a bound, for inputs that the reference accepts.

A refusal names a node. The search changes what reaches that node, likeliest change first, and goes on from
whichever candidate got furthest through the graph.
"""

import heapq
import time
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto
from onnx.shape_inference import InferenceError

from bot.graphs.inputs.search.candidates import InputCandidate, InputMaker
from bot.graphs.inputs.search.moves import MoveFinder, Refusal
from bot.graphs.references.onnx_runtime import ReferenceRefusedError, Runner

MOST_ELEMENTS = 2**28
_MOST_TRIES = 400
_HIGHEST_PRICE_OF_A_HINT = 1  # A move this cheap is one that the error itself asked for.
# Every real refusal is further on than this, even one that names no node.
_NO_REFUSAL = Refusal(error="", position=-2)

_Arrays = dict[str, Any]  # feeds or outputs, by name


class _QueueEntry(NamedTuple):
    """A candidate that waits for its turn. The first three fields decide the order."""

    priority: int  # The further its parent got, the lower this is.
    price: int
    arrival: int
    candidate: InputCandidate
    parent_refusal: Refusal


class InputSearch:
    """A search for accepted inputs. `best` is the accepted candidate, or else the one that has got furthest."""

    def __init__(self, graph: GraphProto, maker: InputMaker, start: InputCandidate | None = None) -> None:
        self.maker = maker
        self.best = maker.tied(start) if start else maker.first_candidate()
        self.furthest_refusal = _NO_REFUSAL
        self._move_finder = MoveFinder(graph, maker)
        self._queue: list[_QueueEntry] = []
        self._seen: set[object] = set()
        self._enqueue(self.best, price=0, parent_refusal=_NO_REFUSAL)

    def run(self, reference: Runner, deadline: float, most_tries: int = _MOST_TRIES) -> _Arrays | None:
        """Search, and return the reference's outputs for `self.best`, or None if it accepted no candidate."""
        for _ in range(most_tries):
            is_out_of_time = self.furthest_refusal.error and time.monotonic() > deadline
            if is_out_of_time or not self._queue:
                break
            queued = heapq.heappop(self._queue)
            feeds = self.maker.feeds(queued.candidate)
            try:
                outputs = reference.run(feeds)
            except ReferenceRefusedError as error:
                refusal = _locate(str(error), reference, feeds, queued.parent_refusal)
            else:
                self.best = queued.candidate
                return self._prefer_finite(reference, outputs)
            if refusal.position > self.furthest_refusal.position:
                self.furthest_refusal = refusal
                self.best = queued.candidate
            self._build_on(queued, refusal)
        return None

    def _build_on(self, refused: _QueueEntry, refusal: Refusal) -> None:
        """Queue changed forms of refused inputs, if the reference got further with them than with their parent."""
        parent = refused.parent_refusal
        if refusal.position < parent.position:
            return
        base_price = 0
        if refusal.position == parent.position:
            # At the same node, only a change that its error asked for is worth building on.
            if refused.price > _HIGHEST_PRICE_OF_A_HINT or refusal.error == parent.error:
                return
            base_price = refused.price + 1
        for move in self._move_finder.moves(refused.candidate, refusal):
            candidate = self.maker.tied(move.candidate)
            if candidate.key not in self._seen and self.maker.count_elements(candidate) <= MOST_ELEMENTS:
                self._enqueue(candidate, price=base_price + move.price, parent_refusal=refusal)

    def _enqueue(self, candidate: InputCandidate, *, price: int, parent_refusal: Refusal) -> None:
        self._seen.add(candidate.key)
        queued = _QueueEntry(
            priority=-parent_refusal.position,
            price=price,
            arrival=len(self._seen),
            candidate=candidate,
            parent_refusal=parent_refusal,
        )
        heapq.heappush(self._queue, queued)

    def _prefer_finite(self, reference: Runner, outputs: _Arrays) -> _Arrays:
        """Switch to positive inputs if that makes the outputs finite. Log and Sqrt give NaN for negative ones."""
        noise = [name for name, style in self.best.styles.items() if style == "normal"]
        if not noise or _are_finite(outputs):
            return outputs

        positive = replace(self.best, styles=self.best.styles | dict.fromkeys(noise, "positive"))
        try:
            positive_outputs = reference.run(self.maker.feeds(positive))
        except ReferenceRefusedError:
            return outputs
        if not _are_finite(positive_outputs):
            return outputs
        self.best = positive
        return positive_outputs


def _locate(error: str, reference: Runner, feeds: _Arrays, parent: Refusal) -> Refusal:
    """Find the node that refused. If it is a MatMul that the search may build on, add its widths to the error."""
    position = reference.failed_at(error)
    may_be_built_on = position >= 0 and position >= parent.position
    if may_be_built_on and "MatMul dimension mismatch" in error:
        with suppress(InferenceError):
            error += f": {reference.widths_at(position, feeds)}"
    return Refusal(error=error, position=position)


def _are_finite(outputs: _Arrays) -> bool:
    for data in outputs.values():
        holds_floats = isinstance(data, np.ndarray) and data.dtype.kind == "f"
        if holds_floats and not np.isfinite(data).all():
            return False
    return True
