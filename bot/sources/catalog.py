"""From sources to models: listing and pinning, with no model downloaded."""

from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from bot.core.errors import UsageError
from bot.core.names import OPERATOR_TEST_KINDS, Source, parse_source, public
from bot.core.records.results import Model
from bot.core.settings.schema import Limits
from bot.core.system.console import warn
from bot.process.workspace import Workspace
from bot.sources.generated import generated_models
from bot.sources.hub.api import HubApi
from bot.sources.hub.listing import HubListing
from bot.sources.local import NoModelsError, holds, local_models
from bot.sources.model_lists import expand_list
from bot.sources.operator_tests import OperatorTests

_MOST_MODELS = 100_000
_LONGEST_NOTICE = 400


class Catalog:
    """Lists the models of sources. The ledger's models, in `known`, stand in for a source that cannot be listed."""

    def __init__(self, workspace: Workspace) -> None:
        self.known: Collection[Model] = ()
        self.guided: set[str] = set()  # the names of the generated models for which no seed was given
        self.unlisted: list[str] = []  # what could not be listed, and why
        self.listed: set[str] = set()  # the names of all models listed so far, excluded ones too
        self.operator_tests = OperatorTests(workspace)
        self._workspace = workspace
        self._settings = workspace.settings

    @cached_property
    def hub(self) -> HubApi:
        return HubApi(self._settings.limits)

    @cached_property
    def _hub_listing(self) -> HubListing:
        return HubListing(self.hub, self._settings, self.known, self.report)

    def needs_other_onnx(self, model: Model) -> bool:
        """Whether it is an operator test that another version of onnx listed, and that this one lacks."""
        if model.kind != "operator test" or model.revision in ("", self.operator_tests.revision):
            return False
        source = parse_source(model.source)
        return source.target not in self.operator_tests.index(source.kind)

    def models(self, sources: Iterable[str]) -> list[Model]:
        """List every model of the sources, once each, in their order."""
        entries = [entry for text in sources for entry in expand_list(text)]
        # All are parsed first, so that a bad one is refused before any work.
        parsed = [parse_source(entry) for entry in entries]
        by_name: dict[str, Model] = {}
        for source in parsed:
            for model in self.resolve(source):
                first = by_name.setdefault(model.name, model)
                if source.kind == "path":
                    _check_same_file(first, model)
                if len(by_name) > _MOST_MODELS:
                    raise UsageError(f"The sources hold over {_MOST_MODELS:,} models. Name fewer.")
        self.listed.update(by_name)
        return [model for model in by_name.values() if not self._settings.excludes(model.name)]

    def resolve(self, source: Source) -> list[Model]:
        if source.kind in OPERATOR_TEST_KINDS:
            return self.operator_tests.models(source.kind, source.target)
        if source.kind == "fuzz":
            models = generated_models(source)
            self.guided.update(model.name for model in models if not source.revision)
            return models
        if source.kind == "url":
            return [_url_model(source, self._settings.limits)]
        if source.on_hub or source.kind in ("hf-top", "zoo"):
            return self._hub_listing.models(source)
        return self._local_models(source.target)

    def _local_models(self, text: str) -> list[Model]:
        """List a path. One that has held models before is only reported if empty, as its share may be away."""
        try:
            return local_models(text)
        except NoModelsError:
            if not any(holds(text, model) for model in self.known):
                raise
            self.report(text, "It holds no model now. If it is a share, mount it.")
            return []

    def report(self, source: str, why: str) -> None:
        """Say, here and later on the dashboard, that something could not be listed."""
        notice = " ".join(f"Could not list {public(source)}. {why}".split())[:_LONGEST_NOTICE]
        if notice not in self.unlisted:
            self.unlisted.append(notice)
            warn(notice)


def _url_model(source: Source, limits: Limits) -> Model:
    from bot.sources import web

    remote = web.peek(source.target, limits)
    return Model(name=source.name, source=source.target, revision=remote.revision, size=remote.size)


def _check_same_file(first: Model, second: Model) -> None:
    """Refuse two local models that share a name, unless they are one file."""
    if first.source == second.source or Path(first.source).samefile(second.source):
        return
    raise UsageError(
        f"{first.source} and {second.source} would both be named {second.name}. "
        "Give a folder that holds both, or rename one's folder."
    )
