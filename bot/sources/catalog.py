"""From sources to models: listing and pinning, with no model downloaded."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path

from bot.core.errors import ModelError, TriageError, UsageError
from bot.core.names import Source, parse_source
from bot.core.prepared import OperatorTest
from bot.core.records import Model
from bot.process.workspace import Workspace
from bot.sources import hub_models
from bot.sources.hub import Hub
from bot.sources.local import local_models
from bot.sources.model_lists import expand_list
from bot.sources.operator_tests import OperatorTests

MOST_MODELS = 100_000


class Catalog:
    def __init__(self, workspace: Workspace) -> None:
        self._settings = workspace.settings
        self._operator_tests = OperatorTests(workspace)

    @cached_property
    def hub(self) -> Hub:
        return Hub()

    @property
    def tests_folder(self) -> Path:
        return self._operator_tests.folder

    def operator_tests(self) -> dict[str, OperatorTest]:
        return self._operator_tests.index()

    def models(self, sources: Iterable[str]) -> list[Model]:
        """List every model of the sources, once each, in their order."""
        texts = []
        for text in sources:
            texts += expand_list(text)
        # All are parsed first, so that a bad one is refused before any work.
        parsed = [parse_source(text) for text in texts]
        by_name: dict[str, Model] = {}
        for source in parsed:
            for model in self.resolve(source):
                first = by_name.setdefault(model.name, model)
                if source.kind == "path":
                    _check_same_file(first, model)
                if len(by_name) > MOST_MODELS:
                    raise UsageError(f"The sources hold over {MOST_MODELS:,} models. Name fewer.")
        return [model for model in by_name.values() if not self._settings.excludes(model.name)]

    def resolve(self, source: Source) -> list[Model]:
        if source.kind == "onnx-ops":
            return self._operator_tests.models(source.target)
        if source.kind == "url":
            return [_url_model(source)]
        if source.on_hub:
            return self._repository_models(source)
        if source.kind in ("hf-top", "zoo"):
            return self._listed_models(source)
        return local_models(source.target)

    def _repository_models(self, source: Source) -> list[Model]:
        try:
            return hub_models.pinned(self.hub, source)
        except ModelError:
            # The sweep asks again, and reports what the Hub says as this model's result.
            return [Model(name=source.name, source=source.text, revision=source.revision)]

    def _listed_models(self, source: Source) -> list[Model]:
        try:
            if source.kind == "hf-top":
                return hub_models.most_downloaded(self.hub, self._settings, count=int(source.target))
            return hub_models.in_zoo(self.hub, source.target, most_repositories=MOST_MODELS)
        except ModelError as error:
            raise TriageError(f"Cannot list the Hub's models: {error}. {error.detail} Try again later.") from error


def _url_model(source: Source) -> Model:
    from bot.sources import web

    remote = web.peek(source.target)
    return Model(
        name=source.name,
        source=source.target,
        revision=remote.revision,
        size=remote.size,
    )


def _check_same_file(first: Model, second: Model) -> None:
    """Two local models may share a name only if they are one file."""
    if first.source == second.source or Path(first.source).samefile(second.source):
        return
    raise UsageError(
        f"{first.source} and {second.source} would both be named {second.name}. "
        "Give a folder that holds both, or rename one's folder."
    )
