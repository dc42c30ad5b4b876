"""Which of a model's operators this build lacks, found by giving the parser one bare node of each."""

from collections.abc import Sequence

from bot.backends.jobs import CaseReport
from bot.core.errors import ModelError
from bot.core.graph_jobs import WriteProbes
from bot.core.namesakes import PLAINEST, namesake_of
from bot.core.records import digest
from bot.process.messages import Outcome
from bot.process.workspace import Workspace
from bot.sweep.case import ReadyCase
from bot.sweep.runner import CaseRunner

_MOST_OPERATORS = 500
_UNKNOWN = b"unknown"
_REFUSED = b"refused"
_PARSED = b"parsed"


class Blockers:
    def __init__(self, workspace: Workspace, runner: CaseRunner) -> None:
        self._workspace = workspace
        self._runner = runner
        self._known: dict[tuple[str, str], bytes] = {}  # the parser's answer, by build and operator

    def missing(self, case: ReadyCase) -> tuple[str, ...] | None:
        """None where it cannot be known."""
        operators = case.prepared.operators
        if not case.runtime.traits.is_migraphx or len(operators) > _MOST_OPERATORS:
            return None
        build = case.runtime.build.libraries
        wanted = {*operators, *(namesake_of(operator) for operator in operators if operator in PLAINEST)}
        unknown = [operator for operator in sorted(wanted) if self._answer(build, operator) is None]
        if unknown and not self._probe(case, unknown):
            return None
        return tuple(operator for operator in operators if self._lacks(build, operator))

    def _lacks(self, build: str, operator: str) -> bool:
        """A parser that refuses an operator's plainest use, and takes its namesake's, has only the namesake."""
        answer = self._answer(build, operator)
        if answer == _REFUSED and operator in PLAINEST:
            return self._answer(build, namesake_of(operator)) == _PARSED
        return answer == _UNKNOWN

    def _answer(self, build: str, operator: str) -> bytes | None:
        if (build, operator) not in self._known:
            cached = self._workspace.result_cache.get(digest("probe", build, operator))
            if cached is None:
                return None
            self._known[build, operator] = cached
        return self._known[build, operator]

    def _remember(self, build: str, operator: str, answer: bytes) -> None:
        self._known[build, operator] = answer
        self._workspace.result_cache.put(digest("probe", build, operator), answer)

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
                self._remember(case.runtime.build.libraries, operator, _answer_in(outcome))
        return True


def _answer_in(outcome: Outcome[CaseReport]) -> bytes:
    """A parser that knows a bare node's operator fails in some other way, or crashes, for want of inputs."""
    if "Unknown operator" in outcome.log:
        return _UNKNOWN
    is_parsed = not outcome.status and outcome.report is not None and outcome.report.ending == "done"
    return _PARSED if is_parsed else _REFUSED
