"""Which of a model's operators this build lacks, found by giving the parser one bare node of each."""

from collections.abc import Sequence

from bot.core.errors import ModelError
from bot.core.graph_jobs import WriteProbes
from bot.core.records import digest
from bot.process.workspace import Workspace
from bot.sweep.case import ReadyCase
from bot.sweep.runner import CaseRunner

_MOST_OPERATORS = 500


class Blockers:
    def __init__(self, workspace: Workspace, runner: CaseRunner) -> None:
        self._workspace = workspace
        self._runner = runner
        self._known: dict[tuple[str, str], bool] = {}  # whether it is lacked, by build and operator

    def missing(self, case: ReadyCase) -> tuple[str, ...] | None:
        """None where it cannot be known."""
        operators = case.prepared.operators
        if not case.runtime.traits.is_migraphx or len(operators) > _MOST_OPERATORS:
            return None
        build = case.runtime.build.libraries
        unknown = [operator for operator in operators if self._lacks(build, operator) is None]
        if unknown and not self._probe(case, unknown):
            return None
        return tuple(operator for operator in operators if self._lacks(build, operator))

    def _lacks(self, build: str, operator: str) -> bool | None:
        if (build, operator) not in self._known:
            cached = self._workspace.result_cache.get(digest("lacks", build, operator))
            if cached is None:
                return None
            self._known[build, operator] = cached == b"yes"
        return self._known[build, operator]

    def _remember(self, build: str, operator: str, *, lacks: bool) -> None:
        self._known[build, operator] = lacks
        self._workspace.result_cache.put(digest("lacks", build, operator), b"yes" if lacks else b"no")

    def _probe(self, case: ReadyCase, operators: Sequence[str]) -> bool:
        """Returns whether every probe gave an answer."""
        with self._workspace.scratch.folder() as folder:
            try:
                self._workspace.graphs.run(WriteProbes(folder=folder, operators=list(operators)))
            except ModelError:
                return False
            for number, operator in enumerate(operators):
                probe = folder / str(number)
                job = self._runner.job(case, probe / "model.onnx", probe, "parse")
                outcome = self._runner.submit(case, job)
                if outcome.limit or not outcome.stage:
                    return False
                # A parser that knows the operator fails in some other way, or crashes, for want of inputs.
                self._remember(case.runtime.build.libraries, operator, lacks="Unknown operator" in outcome.log)
        return True
