"""The operators that a build lacks: probing its parser for them, and naming them where its own message is wrong."""

from collections.abc import Callable, Sequence

from bot.backends.jobs import CaseReport
from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import WriteProbes
from bot.core.jobs.prepared import Prepared
from bot.core.migraphx.namesakes import PLAINEST, namesake_of, without_domain
from bot.core.records.base import digest
from bot.process.messages import Outcome
from bot.process.workspace import Workspace
from bot.signatures.extract import extract
from bot.signatures.fingerprint import LOCAL_FUNCTIONS
from bot.sweep.testing.attempt import CaseRunner
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.verdict import Verdict

_MOST_OPERATORS = 500
_UNKNOWN = b"unknown"
_REFUSED = b"refused"
_PARSED = b"parsed"
_CONTROL = "NoSuchOperator"  # what the parser says of this is what it says of any that it lacks, whatever the words


class OperatorProber:
    """Finds which operators a build lacks, by giving its parser one bare node of each."""

    def __init__(self, workspace: Workspace, runner: CaseRunner) -> None:
        self._workspace = workspace
        self._runner = runner
        self._known: dict[tuple[str, str], bytes] = {}  # the parser's answer, by build and operator

    def missing(self, case: ReadyCase) -> tuple[str, ...] | None:
        """List the model's operators that the build lacks, or return None if that cannot be found out."""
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
        """Whether the parser does not know the operator, or refuses its plainest use and takes its namesake's."""
        answer = self._answer(build, operator)
        if answer == _REFUSED and operator in PLAINEST:
            return self._answer(build, namesake_of(operator)) == _PARSED
        return answer == _UNKNOWN

    def _answer(self, build: str, operator: str) -> bytes | None:
        if (build, operator) not in self._known:
            cached = self._workspace.result_cache.get(digest("probe", build, operator))
            if cached not in (_UNKNOWN, _REFUSED, _PARSED):
                return None
            self._known[build, operator] = cached
        return self._known[build, operator]

    def _remember(self, build: str, operator: str, answer: bytes) -> None:
        self._known[build, operator] = answer
        self._workspace.result_cache.put(digest("probe", build, operator), answer)

    def _probe(self, case: ReadyCase, operators: Sequence[str]) -> bool:
        """Parse one node of each operator, remember the answers, and return whether every probe gave one."""
        operators = [_CONTROL, *operators]
        refusal = ""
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
                message = extract(outcome.log).message.replace(operator, "").replace(without_domain(operator), "")
                refusal = message if operator == _CONTROL else refusal
                is_unknown = bool(refusal) and message == refusal
                self._remember(case.runtime.build.libraries, operator, _UNKNOWN if is_unknown else _answer_in(outcome))
        return True


def _answer_in(outcome: Outcome[CaseReport]) -> bytes:
    """Read a probe's outcome. A parser that knows the operator may still fail or crash, for want of inputs."""
    if "Unknown operator" in outcome.log:
        return _UNKNOWN
    is_parsed = not outcome.status and outcome.report is not None and outcome.report.ending == "done"
    return _PARSED if is_parsed else _REFUSED


def what_is_missing(
    verdict: Verdict, prepared: Prepared, at_fault: str, lacked: Callable[[], Sequence[str] | None]
) -> str:
    """Name the missing feature where the parser's message misleads, or else return the empty string.

    `lacked` gives those of the model's operators that the build lacks.
    """
    assert verdict.fingerprint
    unknown = verdict.fingerprint.unknown_operator
    if unknown in prepared.functions:  # they have any names, and not knowing them is one defect
        return LOCAL_FUNCTIONS
    if unknown:
        meant = [name for name in prepared.operators if without_domain(name) == unknown]
        return f"Unknown operator: {meant[0]}" if meant and unknown not in meant else ""
    for name in sorted(PLAINEST.keys() & prepared.operators):
        is_at_fault = at_fault == name if at_fault else verdict.title.startswith(f"{without_domain(name)}:")
        if is_at_fault and name in (lacked() or ()):
            whose = "" if "." in name else " of the ONNX standard"
            return f"`{name}`{whose} is not implemented, and is parsed as `{namesake_of(name)}`"
    return ""
