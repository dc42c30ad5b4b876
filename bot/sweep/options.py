"""What the command line asks of one sweep, beyond the settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bot.core.backends import Backend
from bot.core.terms import Precision, Stage
from bot.sources.fetch import Fetched

ShapeModes = Literal["settings", "static", "dynamic", "both"]


@dataclass(frozen=True, kw_only=True)
class Options:
    out: Path
    backends: Sequence[Backend] = ()  # empty: the settings'
    precisions: Sequence[Precision] = ()  # empty: the settings'
    shapes: ShapeModes = "settings"
    archs: Sequence[str] = ()  # for a backend that only compiles; empty: the settings'
    until: Stage = "verify"
    shard: tuple[int, int] = (1, 1)
    diagnose: bool = True
    reduce: bool = True  # if not, only failures whose log names no cause are diagnosed
    fresh: bool = False
    keeps_results: bool = True  # if not, `out` is a scratch folder
    on_prepared: Callable[[Fetched, Path], None] | None = None  # is shown each model and its data before they go
