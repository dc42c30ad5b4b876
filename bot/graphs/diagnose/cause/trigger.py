"""Finding the trigger: the features that a node must keep in order to fail."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from bot.core.jobs.graph_jobs import Trial
from bot.graphs.diagnose.cause.features import GEOMETRY, Feature, features_of
from bot.graphs.diagnose.trials import TrialRunner
from bot.graphs.model.graph import is_float
from bot.graphs.references.agreement import TrustedReferences
from bot.graphs.references.draft import Draft
from bot.graphs.references.specimen import Specimen

_MOST_ROUNDS = 3
_FORMS_AT_HAND = 3  # the original, the plainest so far, and one that is being tried


class TriggerFinding(NamedTuple):
    specimen: Specimen  # with no other feature that could be taken away
    features: tuple[str, ...]
    failure: Trial
    also_needs: tuple[str, ...] = ()  # features that must stay too, and that differ between models
    is_in_doubt: bool = False  # nothing shows that this is still the defect of the node as it was


class TriggerSearch:
    """The search for the trigger of `specimen`, which has one node. `failure` is a failed trial of it."""

    def __init__(self, specimen: Specimen, trials: TrialRunner, failure: Trial) -> None:
        self._specimen = specimen
        self._trials = trials
        self._failure = failure
        self._references = TrustedReferences(specimen)
        self._needed: set[str] = set()

    def run(self) -> TriggerFinding:
        """Find the trigger, and check it: what cures the plainest form must cure the node as it was."""
        original = self._specimen
        found = self._plainest()
        if found.specimen is original or self._trials.symptom == "error":  # the message is the control
            return found
        present = [name for name in found.features if name in _features(original)]
        forms = filter(None, (self._without(original, name) for name in present))
        is_cured = any(self._run(form).passed for form in forms)
        return found._replace(is_in_doubt=not is_cured)

    def _plainest(self) -> TriggerFinding:
        """Remove features in several rounds, since one that must stay at first may go once others have."""
        for _ in range(_MOST_ROUNDS):
            before = self._specimen
            tried = set(self._needed)
            while name := next((name for name in _features(self._specimen) if name not in tried), None):
                tried.add(name)
                self._try_without(name)
            if self._specimen is before:
                break
        present = [name for name in _features(self._specimen) if name in self._needed]
        features = [name for name in present if name not in GEOMETRY] or present
        also_needs = tuple(name for name in _without_implied(present) if name not in features)
        return TriggerFinding(self._specimen, _without_implied(features), self._failure, also_needs)

    def _try_without(self, name: str) -> None:
        """Remove a feature, or note that it is needed. A refusal or another kind of failure shows neither."""
        plainer = self._without(self._specimen, name)
        if plainer is None:
            return
        if _features(self._specimen)[name].is_type and self._changes_special_values(plainer):
            self._needed.add(name)
            return
        trial = self._run(plainer)
        if trial.passed and self._run(plainer).passed:  # a memory bug passes now and then
            self._needed.add(name)
        elif self._trials.shows_failure(trial) and not self._has_another_defect(plainer):
            self._specimen = plainer
            self._failure = trial

    def _changes_special_values(self, plainer: Specimen) -> bool:
        """Whether the plainer type changes if the outputs are finite, for a defect that needs special values.

        An infinity that must saturate in one type and stay in another tests two things, which may both be wrong.
        """
        needs_them = not self._needed.isdisjoint(("infinity", "large values"))
        return needs_them and _has_finite_outputs(plainer) != _has_finite_outputs(self._specimen)

    def _has_another_defect(self, plainer: Specimen) -> bool:
        """Whether the plainer node fails even without a feature that the defect needs."""
        if not self._needed.intersection(_features(self._specimen)).issubset(_features(plainer)):
            return True
        for name in sorted(self._needed.intersection(_features(plainer))):
            cured = self._without(plainer, name)
            if cured is not None and self._trials.shows_failure(self._run(cured)):
                return True
        return False

    def _without(self, specimen: Specimen, name: str) -> Specimen | None:
        draft = Draft.of(specimen)
        _features(specimen)[name].remove(draft)
        plainer = self._references.evaluate(draft.model(), draft.feeds())
        return self._trials.with_rounded_inputs(plainer) if plainer else None

    def _run(self, specimen: Specimen) -> Trial:
        return self._trials.run(specimen, like=self._failure)


@lru_cache(maxsize=_FORMS_AT_HAND)
def _features(specimen: Specimen) -> dict[str, Feature]:
    draft = Draft.of(specimen)
    return {feature.name: feature for feature in features_of(draft, specimen.values.get(draft.node.output[0]))}


def _has_finite_outputs(specimen: Specimen) -> bool:
    outputs = (specimen.values[item.name] for item in specimen.model.graph.output)
    floats = (data for data in outputs if isinstance(data, np.ndarray) and is_float(data.dtype))
    return all(np.isfinite(data.astype(np.float64)).all() for data in floats)


def _without_implied(features: list[str]) -> tuple[str, ...]:
    """Drop the features that others imply, as "negative axes" implies "axes"."""
    implied = {name.partition(" ")[2] for name in features if name.startswith(("negative ", "run-time "))}
    return tuple(name for name in features if name not in implied)
