"""A sweep's second round: each failing model's rest and its workaround, the most used models first."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from functools import partial

import msgspec
from msgspec.structs import replace

from bot.core.errors import ModelError
from bot.core.migraphx.switches import switches_for
from bot.core.patterns import matches
from bot.core.system import activity
from bot.core.terms import DOING
from bot.results.wording import behind_the_first, case_name
from bot.sweep.rest.stepping import Stepper
from bot.sweep.rest.trail import Step, Trail, cache_key, load_trail
from bot.sweep.rest.workarounds import WorkaroundSearch
from bot.sweep.testing.model import FailingCase, ModelTester
from bot.sweep.testing.ready_case import ReadyCase

_MODELS_PER_DEFECT = 3  # how many models are tried for one defect's workaround


class RestTester:
    """Make it once the first round has ended. Its time starts then."""

    def __init__(self, models: ModelTester, *, show: Callable[[str], None], check_health: Callable[[], None]) -> None:
        minutes = models.workspace.settings.limits.rest_minutes
        self._models = models
        self._workspace = models.workspace
        self._show = show
        self._check_health = check_health
        self._deadline = models.deadline.within(minutes)
        self._budget = models.budget.without_total()
        diagnoser = dataclasses.replace(models.cases.diagnoser, budget=self._budget, deadline=self._deadline)
        cases = dataclasses.replace(models.cases, diagnoser=diagnoser)
        self._stepper = Stepper(workspace=self._workspace, cases=cases, deadline=self._deadline)
        self._tries: Counter[str] = Counter()

    def tasks(self) -> list[Callable[[int], None]]:
        """Restate what earlier sweeps have finished, and list the work that is left. Each task takes its urgency."""
        tasks: list[Callable[[int], None]] = []
        for failing in sorted(self._models.failing, key=self._most_used_first):
            trail = load_trail(self._workspace.result_cache, failing.result.case)
            if failing.examination or trail.reuse_key != failing.reuse_key:
                trail = trail.anew(failing.reuse_key)
            if trail.is_finished:
                self._count_search(failing, trail)
                self._models.recorder.amend(failing.line, trail.as_amendment(), {})
            else:
                tasks.append(partial(self._test, failing, trail))
        return tasks

    def _most_used_first(self, failing: FailingCase) -> tuple[bool, int, int, str]:
        result = failing.result
        is_priority = matches(result.model, self._workspace.settings.issues.priority_models)
        return not is_priority, -result.downloads, result.size, str(result.case)

    def _test(self, failing: FailingCase, trail: Trail, urgency: int) -> None:
        case = failing.result.case
        to_cache = {}
        if not self._deadline.passed:
            try:
                with (
                    activity.doing(str(case), DOING["inputs"]),
                    self._models.ready_again(failing.job, case, urgency) as ready,
                ):
                    trail = self._gone_on(ready, failing, trail)
                to_cache[cache_key(case)] = msgspec.msgpack.encode(trail)
            except ModelError as error:
                trail = replace(trail.with_untested(f"The model could not be had again: {error.title}"), is_tested=True)
        amendment = trail.as_amendment()
        self._models.recorder.amend(failing.line, amendment, to_cache)
        self._show(
            f"{case_name(failing.result)}: {behind_the_first(len(amendment.defects), amendment.rest, trail.workaround)}"
        )
        if to_cache:
            self._check_health()  # so that a cancelled sweep keeps this work

    def _gone_on(self, case: ReadyCase, failing: FailingCase, trail: Trail) -> Trail:
        inputs = case.prepared.inputs_digest
        if trail.steps and trail.inputs_digest != inputs:
            trail = trail.anew(failing.reuse_key)
        first = failing.examination if failing.result.inputs_digest == inputs else None
        trail = self._stepper.go_on(case, replace(trail, inputs_digest=inputs), first)
        if not trail.is_tested:
            return trail
        if not self._wants_workaround(failing, trail):
            return replace(trail, is_finished=True)
        search = WorkaroundSearch(
            workspace=self._workspace,
            runner=self._models.cases.runner,
            deadline=self._deadline,
            on_found=self._models.options.on_workaround,
        )
        defects = [self._with_known_cure(case, step) for step in _distinct(trail.steps)]
        workaround = search.run(case, trail.data_set, defects)
        trail = replace(trail, workaround=workaround, is_finished=workaround is not None)
        self._count_search(failing, trail)
        return trail

    def _wants_workaround(self, failing: FailingCase, trail: Trail) -> bool:
        """Whether one of its defects has no workaround yet from a more used model, and has tries left."""
        keys = _keys(failing, trail)
        return self._models.options.until == "verify" and any(self._tries[key] < _MODELS_PER_DEFECT for key in keys)

    def _count_search(self, failing: FailingCase, trail: Trail) -> None:
        if trail.workaround:
            for key in _keys(failing, trail):
                self._tries[key] += _MODELS_PER_DEFECT if trail.workaround.steps else 1

    def _with_known_cure(self, case: ReadyCase, step: Step) -> Step:
        """Add the cure of a defect that was not diagnosed here. It must be a switch: the list of cases is untrusted."""
        cure = self._budget.cures.get(step.message)
        switches = switches_for(case.runtime.traits, self._workspace.settings.switches, case.runtime.has)
        if step.cure or not any(switch.env == cure for switch in switches):
            return step
        return replace(step, cure=cure)


def _keys(failing: FailingCase, trail: Trail) -> list[str]:
    return [f"{failing.result.lane} {step.fingerprint}" for step in trail.defects]


def _distinct(steps: tuple[Step, ...]) -> list[Step]:
    """Make one step of all those that show one defect, with all their places."""
    merged: dict[str, Step] = {}
    for step in steps:
        known = merged.get(step.fingerprint)
        merged[step.fingerprint] = replace(known, places=known.places + step.places) if known else step
    return list(merged.values())
