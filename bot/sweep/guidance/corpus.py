"""The models that are worth mutating, and choosing among them. Pure."""

import random
from collections import defaultdict
from collections.abc import Collection, Iterable

import msgspec

from bot.core.system.files import Files

MOST_ENTRIES = 400
_MOST_FEATURES = 20_000
_MOST_REAL_MODELS = 5000
_LEAST_SECONDS = 0.3  # what a model costs beside its compiles
_TIMES_AS_QUICK = 2  # as a feature's entry, to take its place


class Entry(msgspec.Struct):
    files: Files  # model.onnx and its test data
    seconds: float
    mutants: int = 0


class Corpus(msgspec.Struct):
    """For each feature, such as a rewrite rule, a quick model that reaches it and passes."""

    hits: dict[str, float] = {}  # by feature, how many models have reached it
    owners: dict[str, str] = {}  # by feature, the name of its entry
    entries: dict[str, Entry] = {}
    traits: dict[str, int] = {}  # by trait, such as an operator with an attribute, how many seeds have had it
    least_seconds: dict[str, float] = {}  # by operator, the time of the quickest model that had it
    cut: list[str] = []  # the digests of the last real models that gave pieces

    def note_cut(self, digest: str) -> None:
        self.cut = [*self.cut, digest][-_MOST_REAL_MODELS:]

    def time(self, operators: Iterable[str], seconds: float) -> None:
        for operator in operators:
            self.least_seconds[operator] = min(seconds, self.least_seconds.get(operator, seconds))

    def count_traits(self, traits: Iterable[str]) -> None:
        for trait in traits:
            if trait in self.traits or len(self.traits) < _MOST_FEATURES:
                self.traits[trait] = self.traits.get(trait, 0) + 1

    def count(self, features: Collection[str]) -> None:
        for feature in features:
            if feature in self.hits or len(self.hits) < _MOST_FEATURES:
                self.hits[feature] = self.hits.get(feature, 0) + 1

    def would_take(self, features: Collection[str], seconds: float) -> list[str]:
        """List those of a model's features that have no entry, or only a far slower one."""
        cost = _TIMES_AS_QUICK * (seconds + _LEAST_SECONDS)
        counted = (feature for feature in features if feature in self.hits)
        return [item for item in counted if item not in self.owners or self.entries[self.owners[item]].seconds > cost]

    def add(self, name: str, files: Files, features: Collection[str], seconds: float) -> None:
        """Make the model the entry of these features. Past the limit, the entries that promise least are dropped."""
        self.entries.setdefault(name, Entry(files, seconds + _LEAST_SECONDS))
        self.owners.update(dict.fromkeys(features, name))
        promise = self._promise()
        kept = set(sorted(promise, key=promise.__getitem__, reverse=True)[:MOST_ENTRIES])
        self.entries = {name: entry for name, entry in self.entries.items() if name in kept}
        self.owners = {feature: owner for feature, owner in self.owners.items() if owner in kept}

    def choose(self, dice: random.Random) -> Files:
        """Choose a parent, or return no files if there is none."""
        promise = self._promise()
        if not promise:
            return {}
        (name,) = dice.choices(list(promise), list(promise.values()))
        self.entries[name].mutants += 1
        return self.entries[name].files

    def fade(self) -> None:
        """Halve the counts. Another night has another build, on which what was exhausted may give something again."""
        lasting = (feature for feature, hits in self.hits.items() if hits > 1 or feature in self.owners)
        self.hits = {feature: max(self.hits[feature] / 2, 1) for feature in lasting}
        self.traits = {trait: count // 2 for trait, count in self.traits.items() if count > 1}
        for entry in self.entries.values():
            entry.mutants //= 2

    def _promise(self) -> dict[str, float]:
        """Weigh each entry: more for rare features, and less for its time and for the mutants that it has had."""
        rarity: dict[str, float] = defaultdict(float)
        for feature, name in self.owners.items():
            rarity[name] += 1 / self.hits[feature]
        return {
            name: share / self.entries[name].seconds / (1 + self.entries[name].mutants)
            for name, share in rarity.items()
        }
