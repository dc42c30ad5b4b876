"""The ONNX Model Zoo. Most models are there twice: in a repository of their own, and in `legacy_models`."""

import re
from collections import defaultdict
from collections.abc import Iterable

from bot.core.errors import UsageError
from bot.core.names import is_archive, parse_source
from bot.core.patterns import matches
from bot.core.records.results import Model
from bot.sources.hub.api import HubApi, empty_listing
from bot.sources.hub.models import ZOO, archive_files, file_model, onnx_files

_LEGACY = f"{ZOO}/legacy_models/"
_SUFFIX = re.compile(r"(?i)\.(onnx|tar\.gz|tgz)$")


def zoo_models(hub: HubApi, pattern: str, most_repositories: int) -> list[Model]:
    repositories = hub.listing(most_repositories, author=ZOO)
    if not repositories:
        raise empty_listing()
    models = []
    for repository in repositories:
        models += [file_model(repository, file) for file in (*onnx_files(repository), *archive_files(repository))]
    chosen = choose(models, pattern)
    if not chosen:
        raise UsageError(f"No model of the Zoo matches {pattern!r}. Its models are at huggingface.co/{ZOO}.")
    return chosen


def is_in_zoo(model: Model) -> bool:
    return model.name.startswith(f"{ZOO}/")


def choose(files: Iterable[Model], pattern: str) -> list[Model]:
    """Choose one file for each model that the pattern matches: its archive, which has test data, if there is one."""
    by_stem: dict[str, list[Model]] = defaultdict(list)
    for model in files:
        by_stem[_SUFFIX.sub("", model.name).rpartition("/")[2].lower()].append(model)
    chosen = []
    for copies in by_stem.values():
        matching = [model for model in copies if _matches(model, pattern)]
        own = _prefer_archives(model for model in matching if not model.name.startswith(_LEGACY))
        legacy = _prefer_archives(model for model in copies if model.name.startswith(_LEGACY))
        if len(own) != 1 or len(legacy) != 1:  # The stem alone does not tell which is a copy of which.
            legacy = _prefer_archives(model for model in matching if model.name.startswith(_LEGACY))
        chosen += max(own, legacy, key=_worth)
    return chosen


def _prefer_archives(files: Iterable[Model]) -> list[Model]:
    """Drop each ONNX file that has an archive of the same name beside it."""
    archives_last = sorted(files, key=lambda model: is_archive(model.name))
    return list({_SUFFIX.sub("", model.name): model for model in archives_last}.values())


def _worth(models: list[Model]) -> tuple[int, int]:
    return len(models), sum(is_archive(model.name) for model in models)


def _matches(model: Model, pattern: str) -> bool:
    """Whether the pattern matches the repository, with or without its owner, or the file, with or without a folder."""
    source = parse_source(model.source)
    file_name = source.file.rpartition("/")[2]
    names = (source.target, source.target.partition("/")[2], source.file, file_name, _SUFFIX.sub("", file_name))
    return not pattern or any(matches(name, [pattern]) for name in names)
