"""Stepping past each defect of one case: test the next part of its model, and cut out whatever fails there."""

import dataclasses
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import Prepare, WritePart
from bot.core.jobs.prepared import Part
from bot.core.records.results import MOST_HIDDEN_DEFECTS, HiddenDefect, Override
from bot.core.system import activity
from bot.core.system.files import Files, write_tree
from bot.core.terms import is_before
from bot.process.workspace import Workspace
from bot.results.wording import outcome
from bot.sweep.rest.trail import Step, Trail
from bot.sweep.testing.budget import Deadline
from bot.sweep.testing.case import CaseTester, Examination
from bot.sweep.testing.ready_case import ReadyCase

# The reference target does a few million multiplications a second, and a diagnosis must have time to run a part.
_WORK_FOR_A_SECOND_OF_TIMEOUT = 250_000


@dataclass(frozen=True, kw_only=True)
class Stepper:
    workspace: Workspace
    cases: CaseTester
    deadline: Deadline

    def go_on(self, case: ReadyCase, trail: Trail, first: Examination | None) -> Trail:
        """Test as much of the rest as the time allows. `first` is tonight's own run of the case, if it had one."""
        case = dataclasses.replace(case, needs_places=True, suspects=trail.suspects)
        if why := _why_it_cannot_be_cut(case):
            return _ended(trail, why)
        if not trail.steps:
            trail = self._with_first_step(case, trail, first)
        while trail.steps and not trail.is_tested and not self.deadline.passed:
            further = self._after_next_part(case, trail)
            if further is None:
                break
            trail = further
        return trail

    def _with_first_step(self, case: ReadyCase, trail: Trail, first: Examination | None) -> Trail:
        found = first if first and first.diagnosed.places else self.cases.examine(case, {})
        if _was_postponed(found):
            return trail
        if found.verdict.blame != "compiler":
            return _ended(trail, f"The model did not fail in the same way again: {outcome(found.result)}")
        trail = replace(trail, steps=(Step.of(found),), data_set=found.as_run.data_set)
        return trail if found.diagnosed.places else _ended(trail, "No node was found at fault, so none can be cut out.")

    def _after_next_part(self, case: ReadyCase, trail: Trail) -> Trail | None:
        """Test one more part. Returns None if the time ran out before it gave an answer."""
        if len(trail.steps) > MOST_HIDDEN_DEFECTS:
            return _ended(trail, f"It still fails with {len(trail.steps)} places cut out.")
        activity.enter(f"testing the rest, past failure {len(trail.steps)}")
        with self.workspace.scratch.folder() as folder:
            job = WritePart(
                model=case.fetched.path,
                data=case.data,
                out=folder,
                places=trail.places,
                coverage=trail.coverage,
                most_work=self._most_work(case),
            )
            try:
                written = self.workspace.graphs.run(job)
            except ModelError as error:
                return _ended(trail, f"The faulty nodes could not be cut out: {error.title}. {error.detail[-300:]}")
            trail = replace(trail, coverage=written.coverage)
            if written.part is None:
                return self._at_the_end(case, trail)
            found = self.cases.examine(_as_case(case, written.part, folder), {})
        found = self._by_itself(case, found)
        return None if _was_postponed(found) else _after(trail, written.part, found)

    def _most_work(self, case: ReadyCase) -> float:
        if not case.runtime.traits.slow_by_design:
            return math.inf
        return self.workspace.settings.limits.timeout * _WORK_FOR_A_SECOND_OF_TIMEOUT

    def _by_itself(self, case: ReadyCase, in_part: Examination) -> Examination:
        """Examine the reproducer of a silent failure, since the part's crash or outputs may be another defect's."""
        if in_part.as_run.symptom == "error" or not in_part.diagnosed.reproducer:
            return in_part
        try:
            with self._reproducer_as_case(case, in_part.diagnosed.reproducer) as reproducer:
                alone = self.cases.examine(reproducer, {})
        except ModelError:
            return in_part
        if alone.verdict.blame != "compiler" or not alone.diagnosed.reproducer or alone.diagnosed.cut_short:
            return in_part
        diagnosed = dataclasses.replace(in_part.diagnosed, reproducer=alone.diagnosed.reproducer)
        result = replace(alone.result, places=in_part.result.places)
        return dataclasses.replace(in_part, result=result, verdict=alone.verdict, diagnosed=diagnosed)

    @contextmanager
    def _reproducer_as_case(self, case: ReadyCase, files: Files) -> Iterator[ReadyCase]:
        graphs = self.workspace.graphs
        with self.workspace.scratch.folder() as folder, self.workspace.scratch.folder() as data:
            write_tree(folder, files)
            fetched = dataclasses.replace(case.fetched, path=folder / "model.onnx")
            job = Prepare(
                model=fetched.path,
                configs=(),
                data=data,
                override=Override(),
                realistic=False,
                seconds=graphs.usual_seconds,
            )
            prepared = replace(graphs.run(job), basis="accepted")  # its test data is the reference's own
            yield dataclasses.replace(case, fetched=fetched, prepared=prepared, data=data, suspects=())

    def _at_the_end(self, case: ReadyCase, trail: Trail) -> Trail:
        until = self.cases.options.until
        if is_before(until, case.runtime.traits.last_stage):
            return _ended(trail, f"The sweep stopped each case after {until}.")
        return replace(trail, is_tested=True)


def _why_it_cannot_be_cut(case: ReadyCase) -> str:
    if not case.prepared.checked or case.prepared.flaw:
        return "No reference gives trusted values for this model's nodes."
    if case.variant.dynamic:
        return "A dynamic case is not tested past its first defect."
    return ""


def _ended(trail: Trail, why: str) -> Trail:
    return replace(trail.with_untested(why), is_tested=True)


def _was_postponed(found: Examination) -> bool:
    return found.diagnosed.postponed or found.verdict.reason == "not-run"


def _as_case(case: ReadyCase, part: Part, folder: Path) -> ReadyCase:
    model = replace(case.fetched.model, size=part.size)
    fetched = dataclasses.replace(case.fetched, model=model, path=folder / "model.onnx")
    return dataclasses.replace(
        case, fetched=fetched, prepared=part.prepared, data=folder, inner_outputs=part.inner_outputs
    )


def _after(trail: Trail, part: Part, found: Examination) -> Trail:
    """Add what a part has shown. A failure that is not proven by a reproducer of its own is cut out, and not listed."""
    verdict = found.verdict
    has_run = part.is_random and verdict.stage == "verify" and verdict.status == "skip"
    if verdict.status == "pass" or has_run:
        return _done_with(trail, part)
    step = Step.of(found)
    cut_before = {(place.operator, place.outputs) for place in trail.places}
    if cut_before.issuperset((place.operator, place.outputs) for place in step.places):
        return _done_with(trail, part).with_untested(f"One part gave no verdict. It ended in {_ending(found)}")
    is_listed = any(known.fingerprint == step.fingerprint for known in trail.defects)
    is_proven = verdict.blame == "compiler" and (found.diagnosed.is_known or bool(found.diagnosed.reproducer))
    if is_proven and not is_listed:
        step = replace(
            step, hidden=HiddenDefect.of(found.result), log=verdict.log, reproducer=found.diagnosed.reproducer
        )
    elif not is_listed:
        trail = trail.with_untested(
            f"{step.places[-1].operator} was cut out with no proof of a defect: {_ending(found)}"
        )
    return replace(trail, steps=(*trail.steps, step))


def _done_with(trail: Trail, part: Part) -> Trail:
    return replace(trail, coverage=replace(trail.coverage, parts=(*trail.coverage.parts, part.key)))


def _ending(found: Examination) -> str:
    return " ".join([f"{outcome(found.result)}.", *found.result.notes[:1]])
