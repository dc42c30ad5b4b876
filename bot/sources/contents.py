"""What a model's files are: their hashes, the names of its external weights, and where its configs may be."""

from pathlib import Path

from bot.core.errors import ModelError
from bot.core.jobs.graph_jobs import ListWeights
from bot.core.records.base import digest
from bot.process.workspace import Workspace

_CONFIG_FILES = ("config.json", "preprocessor_config.json")
_MOST_FOLDERS = 3


def file_hash(workspace: Workspace, path: Path) -> str:
    try:
        return workspace.result_cache.hash_file(path)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise _missing(workspace, path) from error
    except OSError as error:
        raise ModelError("The file cannot be read", f"{path}: {error.strerror}", blame="infrastructure") from error


def _missing(workspace: Workspace, path: Path) -> ModelError:
    if path.is_relative_to(workspace.cache):
        return ModelError("A file was removed from the cache while it was in use", str(path), blame="infrastructure")
    for step in (path, *path.parents):
        if step.is_symlink() and not step.exists():
            detail = f"{step} leads nowhere. Mount what it leads to, or remove it."
            return ModelError("The model is behind a link that leads nowhere", detail, blame="infrastructure")
    nearest = next(folder for folder in path.parents if folder.exists())
    if nearest.is_dir() and not any(nearest.iterdir()):
        detail = f"{nearest} is empty. Mount it, or add its models to `exclude`."
        return ModelError("The model's folder is empty, as a share is when not mounted", detail, blame="infrastructure")
    return ModelError("The file is no longer there", reason="gone")


def weight_names(workspace: Workspace, path: Path, model_hash: str) -> list[str]:
    """List the paths of the model's external weights, relative to its folder. The answer is cached."""
    key = digest("names of weights", model_hash)
    names = workspace.result_cache.load(key, list[str])
    if names is None:
        names = workspace.graphs.run(ListWeights(model=path))
        workspace.result_cache.store(key, names)
    return names


def config_paths(model: Path, root: Path) -> list[Path]:
    """Where config files may be: beside the model, and up to its repository's root. Nearest first."""
    folders = [folder for folder in model.parents if folder.is_relative_to(root)]
    paths = [model.with_name(model.name + ".json")]
    for folder in folders[:_MOST_FOLDERS]:
        paths += [folder / name for name in _CONFIG_FILES]
    return paths
