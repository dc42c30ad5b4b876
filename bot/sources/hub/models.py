"""The models of one repository of the Hub."""

from bot.core.errors import ModelError
from bot.core.names import Source, is_archive
from bot.core.patterns import matches
from bot.core.records.results import Model
from bot.core.settings.reader import did_you_mean
from bot.sources.hub.api import HubApi, HubRepository

ZOO = "onnxmodelzoo"


def pinned(hub: HubApi, source: Source) -> list[Model]:
    """List the models of one repository, with its commit as their revision."""
    repository = hub.repository(source.target, source.revision)
    if source.kind == "hf-export":
        return [_export_model(repository, source.file)]
    return [file_model(repository, file) for file in _chosen_files(repository, source)]


def _export_model(repository: HubRepository, file: str) -> Model:
    """Describe an export as one model, since its files are known only once the sweep has run it."""
    source = Source(kind="hf-export", target=repository.name, file=file)
    return Model(name=source.name, source=source.text, revision=repository.commit, downloads=repository.downloads)


def _chosen_files(repository: HubRepository, source: Source) -> list[str]:
    """The file that the source names, those that its glob matches, or all model files if it names none."""
    if source.file in repository.files:
        return [source.file]
    model_files = _model_files(repository)
    if source.file:
        matching = [file for file in model_files if matches(file, [source.file])]
        if not matching:
            hint = did_you_mean(source.file, model_files)
            raise ModelError(f"The repository has no file {source.file}.{hint}", reason="gone")
        return matching
    if not model_files:
        hint = f"To export it, use hf-export:{source.target}."
        if any(name.lower().endswith(".ort") for name in repository.files):
            raise ModelError("The repository's models are in ONNX Runtime's .ort format", hint, blame="setup")
        raise ModelError("The repository holds no ONNX file", hint, blame="setup")
    return model_files


def _model_files(repository: HubRepository) -> list[str]:
    """The ONNX files in order of name. A repository of the Zoo that has none offers its archives."""
    files = onnx_files(repository)
    if not files and repository.name.startswith(f"{ZOO}/"):
        return archive_files(repository)
    return files


def onnx_files(repository: HubRepository) -> list[str]:
    return [name for name in _nameable_files(repository) if name.lower().endswith(".onnx")]


def archive_files(repository: HubRepository) -> list[str]:
    return [name for name in _nameable_files(repository) if is_archive(name)]


def _nameable_files(repository: HubRepository) -> list[str]:
    """The files that a source can name, in order. In a source, "@" starts the revision."""
    return sorted(name for name in repository.files if "@" not in name)


def file_model(repository: HubRepository, file: str, downloads: int = 0) -> Model:
    """Describe a file as a model. Its size is an estimate, which counts the files that are named like its weights."""
    source = Source(kind="hf", target=repository.name, file=file)
    return Model(
        name=source.name,
        source=source.text,
        revision=repository.commit,
        size=sum(size for name, size in repository.files.items() if name.startswith(file)),
        downloads=downloads or repository.downloads,
    )
