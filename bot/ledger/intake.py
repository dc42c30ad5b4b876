"""What came of taking results into the ledger, besides the ledger itself."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

from bot.core.files import Files


class Ignored(Enum):
    """Why a result changed nothing."""

    STALE = "stale"  # the ledger has a later result of its case
    OLDER_BUILD = "older-build"
    PUBLISHED = "published"
    UNFINISHED = "unfinished"
    TRIAL = "trial"
    DAMAGED = "damaged"


@dataclass(kw_only=True)
class Intake:
    reproducers: dict[str, Files] = field(default_factory=dict)  # to be stored, by signature
    ignored: Counter[Ignored] = field(default_factory=Counter)
    clamped: int = 0  # results that were dated far in the future
