"""Local models whose files are links, as those of a snapshot in the Hub's own cache are."""

from pathlib import Path

from bot.core.system.files import inside

_HUB_CACHE_FOLDER = "blobs"


def files_to_copy(model: Path, weights: list[str]) -> list[str]:
    """The model's weights and test data, if they must be copied to be read. Else none.

    A link to any other place is left for the check of the weights to refuse: a cloned repository could name a
    secret of the machine as its weights, and a reproducer would publish it.
    """
    folder = model.parent
    test_data = [file.relative_to(folder).as_posix() for file in sorted(folder.glob("test_data_set_*/*.pb"))]
    names = [name for name in (*weights, *test_data) if (folder / name).is_file()]
    linked = [name for name in names if (folder / name).is_symlink() or not inside(folder, name)]
    if linked and all(_may_follow(folder / name, model) for name in linked):
        return names
    return []


def _may_follow(link: Path, model: Path) -> bool:
    target = link.resolve()
    in_hub_cache = _HUB_CACHE_FOLDER in target.parent.parts
    is_with_model = any(target.is_relative_to(home) for home in (model.resolve().parent, model.parent.resolve()))
    return in_hub_cache or is_with_model
