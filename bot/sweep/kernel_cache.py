"""The folders in which the stand-in for the card keeps each build's compiled kernels."""

import shutil
from pathlib import Path

from bot.core.locks import locked
from bot.core.records import Build

_MOST_BUILDS = 4


def open_kernel_cache(cache: Path, build: Build) -> Path:
    """Those of the builds that were used longest ago are removed."""
    folder = cache / "kernels" / build.libraries
    with locked(cache / "kernels.lock"):
        folder.mkdir(parents=True, exist_ok=True)
        folder.touch()
        stalest_first = sorted(folder.parent.iterdir(), key=lambda other: other.stat().st_mtime)
        for stale in stalest_first[:-_MOST_BUILDS]:
            shutil.rmtree(stale, ignore_errors=True)
    return folder
