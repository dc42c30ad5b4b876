"""`hf-top:N`: the models of the most downloaded repositories."""

import re
from collections.abc import Callable, Iterable

from bot.core.errors import ModelError
from bot.core.names import parse_source
from bot.core.patterns import matches
from bot.core.records.results import Model
from bot.core.settings.schema import Settings
from bot.core.system.files import GB
from bot.sources.hub.api import HubApi, HubRepository, empty_listing
from bot.sources.hub.models import file_model, onnx_files

ModelsOf = Callable[[str, Callable[[], list[Model]]], list[Model]]  # lists the named repository, or falls back

# A quantized or optimized copy of another file.
_VARIANT = re.compile(r"(?i)[._-](quantized|quant|q\d\w*|q?u?int\d\w*|fp16|bnb4|O\d)\.onnx$")
_PLAIN, _FP16, _QUANTIZED, _OTHER = range(4)
_USUAL_QUANTIZED = "quantized"  # after it, one of 8 bits is preferred
# Many repositories offer no model that is wanted, so more are listed than are asked for.
_LISTED_PER_WANTED = 5
_LISTED_EXTRA = 100


def most_downloaded(hub: HubApi, settings: Settings, count: int, models_of: ModelsOf) -> list[Model]:
    """List the models of the `count` most downloaded repositories that offer any that the settings want."""

    def offered_by(listed: HubRepository) -> list[Model]:
        # A listing has no sizes, so the Hub is asked again, but only if any name is wanted.
        if not any(_is_wanted(f"{listed.name}/{file}", settings) for file in onnx_files(listed)):
            return []
        return models_of(listed.name, lambda: _all_models(hub, listed))

    return _first_choices(map(offered_by, _candidates(hub, settings, count)), settings, count)


def most_downloaded_of(known: Iterable[Model], settings: Settings, count: int) -> list[Model]:
    """Choose as `most_downloaded` does, among models that are already known."""
    by_repository: dict[str, list[Model]] = {}
    for model in sorted(known, key=lambda model: -model.downloads):
        by_repository.setdefault(parse_source(model.source).target, []).append(model)
    return _first_choices(by_repository.values(), settings, count)


def _first_choices(repositories: Iterable[list[Model]], settings: Settings, count: int) -> list[Model]:
    largest = settings.limits.model_gb * GB
    chosen: dict[str, list[Model]] = {}
    for models in repositories:
        wanted = [model for model in models if model.size <= largest and _is_wanted(model.name, settings)]
        if wanted:
            repository = parse_source(wanted[0].source).target
            chosen[repository] = _most_telling_first(wanted)[: settings.hub.files_per_repository]
        if len(chosen) == count:
            break
    return [model for models in chosen.values() for model in models]


def _candidates(hub: HubApi, settings: Settings, count: int) -> list[HubRepository]:
    """The repositories to choose from, most downloaded first."""
    limit = count * _LISTED_PER_WANTED + _LISTED_EXTRA
    any_task = (None,)
    repositories = []
    for task in settings.hub.tasks or any_task:
        repositories += hub.listing(limit, filter="onnx", gated=False, pipeline_tag=task)
    if not repositories:
        raise empty_listing()
    return sorted(repositories, key=lambda repository: -repository.downloads)


def _all_models(hub: HubApi, listed: HubRepository) -> list[Model]:
    try:
        repository = hub.repository(listed.name, listed.commit)
    except ModelError as error:
        if error.blame:
            raise
        return []  # It is gated, or has gone since it was listed.
    return [file_model(repository, file, downloads=listed.downloads) for file in onnx_files(repository)]


def _most_telling_first(models: list[Model]) -> list[Model]:
    """Sort models: the plain file of each part, then its fp16 one, then one quantized one, then the rest."""
    ranks = {}
    taken = set()
    for model in sorted(models, key=lambda model: (_variant(model) != _USUAL_QUANTIZED, "8" not in _variant(model))):
        part = _VARIANT.sub(".onnx", model.name).rpartition("/")[2].lower()
        kind = _kind(_variant(model))
        ranks[model.name] = _OTHER if (part, kind) in taken else kind
        taken.add((part, kind))
    return sorted(models, key=lambda model: (ranks[model.name], model.name))


def _variant(model: Model) -> str:
    found = _VARIANT.search(model.name)
    return found[1].lower() if found else ""


def _kind(variant: str) -> int:
    if not variant:
        return _PLAIN
    if variant == "fp16":
        return _FP16
    is_only_optimized = variant.startswith("o")
    return _OTHER if is_only_optimized else _QUANTIZED


def _is_wanted(name: str, settings: Settings) -> bool:
    patterns = settings.hub.include or ["*"]
    included = matches(name, patterns)
    return included and not settings.excludes(name)
