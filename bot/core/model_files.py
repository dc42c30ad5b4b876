"""Where the files that go with a model are."""

from pathlib import Path

_CONFIG_FILES = ("config.json", "preprocessor_config.json")
_MOST_FOLDERS = 3


def config_paths(model: Path, root: Path) -> list[Path]:
    """Where config files may be: beside the model, and up to its repository's root. Nearest first."""
    folders = [folder for folder in model.parents if folder.is_relative_to(root)]
    paths = [model.with_name(model.name + ".json")]
    for folder in folders[:_MOST_FOLDERS]:
        paths += [folder / name for name in _CONFIG_FILES]
    return paths
