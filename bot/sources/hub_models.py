"""The models that the Hub's sources stand for: one repository, the most downloaded ones, or the ONNX Model Zoo."""

import re

from bot.core.config import Settings, matches
from bot.core.config_file import did_you_mean
from bot.core.errors import ModelError, UsageError
from bot.core.files import GB
from bot.core.names import Source, is_archive
from bot.core.records import Model
from bot.sources.hub import Hub, Repository

_ZOO = "onnxmodelzoo"
# A quantized or optimized copy of another file.
_VARIANT = re.compile(r"(?i)[._-](quantized|q\d\w*|u?int\d|fp16|bnb4|O\d|qu?int8\w*)\.onnx$")
# Many repositories offer no model that is wanted, so more are listed than are asked for.
_LISTED_PER_WANTED = 5
_LISTED_EXTRA = 100


def pinned(hub: Hub, source: Source) -> list[Model]:
    """List the models of one repository, with its commit as their revision."""
    repository = hub.repository(source.target, source.revision)
    if source.kind == "hf-export":
        return [_export_model(repository, source.file)]
    return [_file_model(repository, file) for file in _chosen_files(repository, source)]


def _export_model(repository: Repository, file: str) -> Model:
    """An export's files are known only once it has run, so it stays one model until the sweep."""
    source = Source(kind="hf-export", target=repository.name, file=file)
    return Model(
        name=source.name,
        source=source.text,
        revision=repository.commit,
        downloads=repository.downloads,
    )


def _chosen_files(repository: Repository, source: Source) -> list[str]:
    """The file that the source names, those that its glob matches, or all model files if it names none."""
    if source.file in repository.files:
        return [source.file]
    model_files = _model_files(repository)
    if source.file:
        matching = [file for file in model_files if matches(file, source.file)]
        if not matching:
            hint = did_you_mean(source.file, model_files)
            raise ModelError(f"The repository has no file {source.file}.{hint}", reason="gone")
        return matching
    if not model_files:
        hint = f"To export it, use hf-export:{source.target}."
        raise ModelError("The repository holds no ONNX file", hint, blame="setup")
    return model_files


def most_downloaded(hub: Hub, settings: Settings, count: int) -> list[Model]:
    """List the models of the `count` most downloaded repositories that offer any that the settings want."""
    by_repository: dict[str, list[Model]] = {}
    for listed in _candidates(hub, settings, count):
        if len(by_repository) == count:
            break
        offered = _wanted_models(hub, settings, listed)
        if offered:
            by_repository[listed.name] = offered[: settings.hub.files_per_repository]
    models = []
    for offered in by_repository.values():
        models += offered
    return models


def _candidates(hub: Hub, settings: Settings, count: int) -> list[Repository]:
    """The repositories to choose from, most downloaded first."""
    limit = count * _LISTED_PER_WANTED + _LISTED_EXTRA
    any_task = (None,)
    repositories = []
    for task in settings.hub.tasks or any_task:
        repositories += hub.listing(limit, filter="onnx", gated=False, pipeline_tag=task)
    return sorted(repositories, key=lambda repository: -repository.downloads)


def _wanted_models(hub: Hub, settings: Settings, listed: Repository) -> list[Model]:
    """Originals come before their variants. A listing has no sizes, so the Hub is asked if any name is wanted."""
    names = (f"{listed.name}/{file}" for file in _model_files(listed))
    if not any(_is_wanted(name, settings) for name in names):
        return []
    try:
        repository = hub.repository(listed.name, listed.commit)
    except ModelError as error:
        if error.blame:
            raise
        return []  # It is gated, or has gone since it was listed.
    largest = settings.limits.model_gb * GB
    models = []
    for file in sorted(_model_files(repository), key=_is_variant):
        model = _file_model(repository, file, downloads=listed.downloads)
        if model.size <= largest and _is_wanted(model.name, settings):
            models.append(model)
    return models


def _is_variant(file: str) -> bool:
    return bool(_VARIANT.search(file))


def _is_wanted(name: str, settings: Settings) -> bool:
    patterns = settings.hub.include or ["*"]
    included = any(matches(name, pattern) for pattern in patterns)
    return included and not settings.excludes(name)


def in_zoo(hub: Hub, pattern: str, most_repositories: int) -> list[Model]:
    """List the Zoo's models. A pattern may match a repository's name, with or without its owner, or a file's."""
    models = []
    for repository in hub.listing(most_repositories, author=_ZOO):
        short_name = repository.name.partition("/")[2]
        for file in _model_files(repository):
            names = (short_name, repository.name, file)
            if not pattern or any(matches(name, pattern) for name in names):
                models.append(_file_model(repository, file))
    if not models:
        raise UsageError(f"No model of the Zoo matches {pattern!r}. Its models are at huggingface.co/{_ZOO}.")
    return models


def _model_files(repository: Repository) -> list[str]:
    """The ONNX files in order of name. A repository of the Zoo that has none offers its archives."""
    # In a source, "@" starts the revision, so no source could name a file that has one.
    files = [name for name in repository.files if name.lower().endswith(".onnx") and "@" not in name]
    if not files and repository.name.startswith(f"{_ZOO}/"):
        files = [name for name in repository.files if is_archive(name)]
    return sorted(files)


def _file_model(repository: Repository, file: str, downloads: int = 0) -> Model:
    """The size counts the files that are named like its weights. Only the model itself can say for sure."""
    source = Source(kind="hf", target=repository.name, file=file)
    return Model(
        name=source.name,
        source=source.text,
        revision=repository.commit,
        size=sum(size for name, size in repository.files.items() if name.startswith(file)),
        downloads=downloads or repository.downloads,
    )
