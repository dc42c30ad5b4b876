"""What the command line asks of one sweep, beyond the settings."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bot.core.backends import Backend
from bot.core.settings.schema import RuntimeSettings
from bot.core.terms import Precision, Stage
from bot.sources.fetch import Fetched

ShapeModes = Literal["settings", "static", "dynamic", "both"]


@dataclass(frozen=True, kw_only=True)
class CaseOptions:
    """Which cases of each model are run, and how far each is taken."""

    backends: Sequence[Backend] = ()  # empty: the settings'
    precisions: Sequence[Precision] = ()  # empty: the settings'
    shapes: ShapeModes = "settings"
    archs: Sequence[str] = ()  # for a backend that only compiles; empty: the settings'
    until: Stage = "verify"
    diagnose: bool = True
    reduce: bool = True  # if not, only failures whose log names no cause are diagnosed
    tests_rest: bool = False  # a failing model is tested past its first defect, and a workaround is looked for
    on_workaround: Callable[[Path], None] | None = None  # called with the file of a rewritten model that passes
    baseline: RuntimeSettings | None = None  # the prefix and the commit of an earlier build
    on_prepared: Callable[[Fetched, Path], None] | None = None  # called with each model and its prepared inputs


@dataclass(frozen=True, kw_only=True)
class Options(CaseOptions):
    out: Path
    shard: tuple[int, int] = (1, 1)
    fresh: bool = False
    keeps_results: bool = True  # if not, `out` is a scratch folder
