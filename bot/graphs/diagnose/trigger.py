"""Finding the trigger: the features that a node must keep in order to fail."""

from collections.abc import Iterator
from typing import NamedTuple

from bot.core.graph_jobs import Trial
from bot.graphs.diagnose.draft import Draft
from bot.graphs.diagnose.features import GEOMETRY, Feature, features_of
from bot.graphs.diagnose.references import References
from bot.graphs.diagnose.specimen import Specimen
from bot.graphs.diagnose.trials import TrialRunner

_MOST_ROUNDS = 5


class Triggered(NamedTuple):
    specimen: Specimen  # with no other feature that could be taken away
    features: tuple[str, ...]
    failure: Trial


class TriggerSearch:
    """`specimen` has one node, and `failure` is a trial of it."""

    def __init__(self, specimen: Specimen, trials: TrialRunner, failure: Trial) -> None:
        self._specimen = specimen
        self._trials = trials
        self._failure = failure
        self._references = References(specimen)

    def run(self) -> Triggered:
        """A memory bug passes now and then, so a feature counts only if taking it away helps in two rounds running."""
        cures: list[str] = []
        for _ in range(_MOST_ROUNDS):
            earlier = cures
            cures = [feature.name for feature in self._each_feature() if self._is_needed(feature)]
            if cures == earlier:
                break
        features = [name for name in cures if name not in GEOMETRY] or cures
        return Triggered(self._specimen, _without_implied(features), self._failure)

    def _each_feature(self) -> Iterator[Feature]:
        """Of the specimen as it then is."""
        seen: set[str] = set()
        while True:
            draft = Draft.of(self._specimen)
            features = features_of(draft, self._specimen.values.get(draft.node.output[0]))
            feature = next((feature for feature in features if feature.name not in seen), None)
            if feature is None:
                return
            seen.add(feature.name)
            yield feature

    def _is_needed(self, feature: Feature) -> bool:
        """One that is not is gone afterwards. A refusal, or a failure of another kind, says nothing about it."""
        draft = Draft.of(self._specimen)
        feature.remove(draft)
        plainer = self._references.evaluate(draft.model(), draft.feeds())
        if plainer is None:
            return False
        plainer = self._trials.with_rounded_inputs(plainer)
        trial = self._trials.run(plainer, like=self._failure)
        if self._trials.shows_failure(trial):
            self._specimen = plainer
            self._failure = trial
        return trial.passed


def _without_implied(features: list[str]) -> tuple[str, ...]:
    """With "negative axes", "axes" says nothing more."""
    implied = {name.partition(" ")[2] for name in features if name.startswith(("negative ", "run-time "))}
    return tuple(name for name in features if name not in implied)
