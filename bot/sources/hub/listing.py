"""Listing the Hub's sources. What the Hub fails to list is taken from the models that are already known."""

from collections.abc import Callable, Iterable

from bot.core.errors import ModelError, UsageError
from bot.core.names import Source, parse_source
from bot.core.patterns import matches
from bot.core.records.results import Model
from bot.core.settings.schema import Settings
from bot.sources.hub import models, top, zoo
from bot.sources.hub.api import HubApi

_Lister = Callable[[], list[Model]]

_MOST_FAILURES_IN_A_ROW = 5  # past these the Hub is down, and each further request would only cost its time-outs
_MOST_REPOSITORIES = 100_000


class HubListing:
    """Lists the Hub's sources. `report` is told what could not be listed, and why."""

    def __init__(
        self, hub: HubApi, settings: Settings, known: Iterable[Model], report: Callable[[str, str], None]
    ) -> None:
        self._hub = hub
        self._settings = settings
        self._known = [model for model in known if _is_hub_file(model)]
        self._report = report
        self._failures: list[ModelError] = []  # the errors since the Hub last answered
        self._failed: set[str] = set()  # the sources that are not asked for again

    def models(self, source: Source) -> list[Model]:
        if source.kind == "hf-top":
            return self._top(source)
        if source.kind == "zoo":
            return self._zoo(source)
        return self._repository(source)

    def _top(self, source: Source) -> list[Model]:
        count = int(source.target)
        outside_zoo = (model for model in self._known if not zoo.is_in_zoo(model))
        return self._ask(
            source.text,
            lambda: top.most_downloaded(self._hub, self._settings, count, self._of_top_repository),
            lambda: top.most_downloaded_of(outside_zoo, self._settings, count),
        )

    def _of_top_repository(self, name: str, listed: _Lister) -> list[Model]:
        source = Source(kind="hf", target=name)
        return self._ask(source.text, listed, lambda: self._known_in(source), is_repository=True)

    def _zoo(self, source: Source) -> list[Model]:
        return self._ask(
            source.text.rstrip(":"),
            lambda: zoo.zoo_models(self._hub, source.target, _MOST_REPOSITORIES),
            lambda: zoo.choose(filter(zoo.is_in_zoo, self._known), source.target),
        )

    def _repository(self, source: Source) -> list[Model]:
        # With no revision pinned, the sweep asks again, and reports what the Hub says as this model's result.
        unpinned = [Model(name=source.name, source=source.text, revision=source.revision)]
        try:
            return self._ask(
                f"{source.kind}:{source.target}",
                lambda: models.pinned(self._hub, source),
                lambda: self._known_in(source) or unpinned,
                is_repository=True,
            )
        except ModelError:
            return unpinned

    def _known_in(self, source: Source) -> list[Model]:
        if source.revision or source.kind != "hf":
            return []
        prefix = f"{source.target}/".lower()
        files = [model for model in self._known if model.name.lower().startswith(prefix)]
        return [model for model in files if not source.file or matches(model.name[len(prefix) :], [source.file])]

    def _ask(self, what: str, listed: _Lister, known: _Lister, *, is_repository: bool = False) -> list[Model]:
        """Return what the Hub lists, or else report that and return the known models.

        A repository that is gone, gated or unusable raises instead, since that is no failure of the Hub.
        """
        if what in self._failed:
            return known()
        if len(self._failures) >= _MOST_FAILURES_IN_A_ROW:
            self._report("the rest of the Hub", f"{self._failures[-1].title}.")
            return known()
        try:
            models = listed()
        except ModelError as error:
            if error.blame != "infrastructure" and is_repository:
                raise
            self._failures.append(error)
            self._failed.add(what)
            self._report(what, f"{error.title}. {error.detail}")
            return known()
        self._failures.clear()
        return models


def _is_hub_file(model: Model) -> bool:
    try:
        source = parse_source(model.source)
    except UsageError:
        return False
    return source.kind == "hf" and bool(source.file)
