"""Searching for a way to make a whole failing model pass: turning a pass off, or rewriting the model."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Rewrite, RewriteKind
from bot.core.migraphx.variables import combined
from bot.core.records.results import Workaround
from bot.core.system import activity
from bot.process.workspace import Workspace
from bot.results.wording import variables
from bot.sweep.rest.trail import Step
from bot.sweep.testing.attempt import CaseRunner
from bot.sweep.testing.budget import Deadline
from bot.sweep.testing.ready_case import ReadyCase
from bot.sweep.verdict import Verdict

# In the order of trying, which puts those first that limit the model least.
_REWRITES: dict[RewriteKind, str] = {
    "functions": "inline the model's functions",
    "definition": "expand the operator",
    "newer opset": "convert to a newer opset",
    "older opset": "convert to an older opset",
    "branch": "keep the branch that the inputs take",
    "fold": "fix the shapes and fold constants",
    "float32": "compute the operator in float32",
    "int32": "compute the operator in int32",
}
_UNKNOWN_DEFECT = Step(places=(), fingerprint="", message="")
_MOST_RUNS = 24  # of the whole model
_LONGEST_TEXT = 500


@dataclass(frozen=True, kw_only=True)
class _Candidate:
    """The model after some steps."""

    case: ReadyCase
    data_set: int  # with which it failed at first
    steps: tuple[str, ...] = ()
    limits: tuple[str, ...] = ()


@dataclass(kw_only=True)
class WorkaroundSearch:
    """A depth-first search, with one step for each defect. Only a pass of the whole model ends it."""

    workspace: Workspace
    runner: CaseRunner
    deadline: Deadline
    on_found: Callable[[Path], None] | None  # called with the file, if the model that passes is a rewritten one
    _tried: list[str] = field(default_factory=list)
    _runs: int = 0

    def run(self, case: ReadyCase, data_set: int, defects: Sequence[Step]) -> Workaround | None:
        """Return what works or else what was tried, or None if the time ran out first."""
        activity.enter("looking for a workaround")
        found = self._search(case, _Candidate(case=case, data_set=data_set), defects[0], defects[1:])
        if found is not None:
            limits = tuple(dict.fromkeys(found.limits))
            return Workaround(steps=found.steps, environment=found.case.environment, limits=limits)
        return None if self.deadline.passed else Workaround(tried=tuple(dict.fromkeys(self._tried)))

    def _search(
        self, original: ReadyCase, start: _Candidate, defect: Step, others: Sequence[Step]
    ) -> _Candidate | None:
        for candidate in self._candidates(start, defect):
            self._runs += 1
            verdict = self._verdict(candidate.case)
            if verdict.status == "pass":
                if self.on_found and candidate.case.fetched.path != original.fetched.path:
                    self.on_found(candidate.case.fetched.path)
                return candidate
            self._note(candidate.steps, verdict.title or " ".join((verdict.reason or "", *verdict.notes[:1])))
            following = _next_defect(verdict, defect, others)
            if following is not None:
                left = [other for other in others if other is not following]
                if found := self._search(original, candidate, following, left):
                    return found
        return None

    def _verdict(self, case: ReadyCase) -> Verdict:
        """Run the model. If it passes with far more drift than is usual, a closer look decides."""
        verdict = self.runner.run(case, "verify").verdict
        if stricter := self.runner.stricter_tolerance(case, verdict):
            return self.runner.run(dataclasses.replace(case, fp16_tolerance=stricter), "verify").verdict
        return verdict

    def _candidates(self, start: _Candidate, defect: Step) -> Iterator[_Candidate]:
        """Yield the model after each step that applies to the defect. Its files last until the next is asked for."""
        environment = combined([start.case.environment, defect.cure])
        if defect.cure and self._may_go_on():
            case = dataclasses.replace(start.case, environment=environment)
            yield dataclasses.replace(start, case=case, steps=(*start.steps, f"set {variables(defect.cure)}"))
        for kind in _REWRITES:
            if not self._may_go_on():
                return
            with self.workspace.scratch.folder() as folder:
                if rewritten := self._rewritten(start, kind, defect, folder):
                    yield rewritten

    def _rewritten(self, start: _Candidate, kind: RewriteKind, defect: Step, folder: Path) -> _Candidate | None:
        case = start.case
        job = Rewrite(
            model=case.fetched.path,
            data=case.data,
            data_set=start.data_set,
            out=folder,
            kind=kind,
            places=defect.places,
        )
        try:
            reply = self.workspace.graphs.run(job)
        except ModelError as error:
            reply = f"the tool fails: {error.title}"
        if isinstance(reply, str):
            if reply:
                self._note((*start.steps, _REWRITES[kind]), reply)
            return None
        fetched = dataclasses.replace(case.fetched, path=folder / "model.onnx")
        return _Candidate(
            case=dataclasses.replace(case, fetched=fetched, data=folder),
            data_set=reply.data_set,
            steps=(*start.steps, reply.step[:_LONGEST_TEXT]),
            limits=(*start.limits, *filter(None, [reply.limit[:_LONGEST_TEXT]])),
        )

    def _may_go_on(self) -> bool:
        return self._runs < _MOST_RUNS and not self.deadline.passed

    def _note(self, steps: Sequence[str], ending: str) -> None:
        self._tried.append(f"{', then '.join(steps)[-_LONGEST_TEXT:]}: {ending[:_LONGEST_TEXT]}")


def _next_defect(verdict: Verdict, defect: Step, others: Sequence[Step]) -> Step | None:
    """Choose the defect to work around next, or None if the last step has led nowhere."""
    if verdict.blame != "compiler":
        return None
    message = verdict.fingerprint_id if verdict.symptom == "error" else ""
    known = next((other for other in others if other.message == message), None)
    if known or message == defect.message or defect is _UNKNOWN_DEFECT:
        return known
    return _UNKNOWN_DEFECT
