"""Finding a node that fails on its own."""

from collections.abc import Iterator, Sequence

from bot.core.system.files import MB
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.graph import ancestors
from bot.graphs.references.specimen import Specimen

# One trial takes nodes until it reaches either of these limits.
_BATCH_BYTES = 128 * MB
_BATCH_NODES = 256


class Isolation:
    """Runs nodes side by side, each given the right inputs, to find the first that fails by itself."""

    def __init__(self, specimen: Specimen, trials: TrialRunner, outputs: Sequence[str]) -> None:
        """Suspect the nodes that `outputs` depend on, or every node if there are no outputs."""
        self._specimen = specimen
        self._trials = trials
        nodes = specimen.nodes
        positions: Sequence[int] = range(len(nodes))
        if outputs:
            positions = sorted(ancestors(nodes, outputs))
        self._suspects = [position for position in positions if nodes[position].op_type != "Constant"]

    def first_failing_node(self) -> Specimen | None:
        """The first node that fails alone. If the symptom is a crash, a node that crashes outranks a wrong one."""
        trials = self._trials
        only_wrong = None
        for batch in self._batches():
            for position in self._failing_in(batch):
                alone = trials.with_rounded_inputs(self._specimen.cut([position]))
                trial = trials.run(alone)
                if not trials.shows_failure(trial):
                    continue
                if trials.symptom != "crash" or trial.symptom == "crash":
                    return alone
                if only_wrong is None:
                    only_wrong = alone
        return only_wrong

    def _batches(self) -> Iterator[list[int]]:
        batch: list[int] = []
        size = 0
        for position in self._suspects:
            batch.append(position)
            size += self._specimen.node_size(position)
            if size > _BATCH_BYTES or len(batch) == _BATCH_NODES:
                yield batch
                batch = []
                size = 0
        if batch:
            yield batch

    def _failing_in(self, batch: list[int]) -> Iterator[int]:
        """Yield the positions of the nodes that fail. A batch whose trial does not tell which is halved."""
        side_by_side = self._specimen.side_by_side(batch)
        if not side_by_side.model.graph.output:
            return
        trial = self._trials.run(self._trials.with_rounded_inputs(side_by_side))
        wrong_outputs = {finding.output for finding in trial.wrong}
        every_finding_names_output = "" not in wrong_outputs
        if trial.judged and every_finding_names_output:
            for position in batch:
                if wrong_outputs.intersection(self._specimen.nodes[position].output):
                    yield position
        elif len(batch) > 1:
            middle = len(batch) // 2
            yield from self._failing_in(batch[:middle])
            yield from self._failing_in(batch[middle:])
        elif self._trials.shows_failure(trial):
            yield batch[0]
