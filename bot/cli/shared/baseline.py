"""Finding the build that `--baseline`, or the setting, names."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bot.core.errors import UsageError
from bot.core.settings.schema import RuntimeSettings, Settings
from bot.fixes.builder import earlier_build

_COMMIT = re.compile(r"[0-9a-f]{40}")


@contextmanager
def named_baseline(settings: Settings) -> Iterator[RuntimeSettings | None]:
    """Yield the baseline's prefix and commit, or None if there is none."""
    name = settings.baseline
    folder = Path(name).expanduser()
    if not name:
        yield None
    elif folder.is_dir():
        yield RuntimeSettings(prefix=str(folder.absolute()))
    elif _COMMIT.fullmatch(name.lower()):
        with earlier_build(settings.build, name.lower()) as prefix:
            yield RuntimeSettings(prefix=str(prefix), commit=name.lower())
    else:
        advice = "Give the prefix of a MIGraphX build, or the whole hash of a commit that the bot has built."
        raise UsageError(f"The baseline {name} is no folder. {advice}")
