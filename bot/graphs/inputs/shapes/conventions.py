"""What names and a repository's config files suggest, where the graph leaves a dimension free."""

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from bot.core.errors import UsageError
from bot.core.system.files import MB
from bot.core.system.text import read_text
from bot.graphs.inputs.shapes.sizes import SizeChoice

# What a free dimension stands for.
Role = Literal[
    "batch", "channels", "context", "features", "frames", "head size", "heads", "hidden", "image", "past", "samples",
    "sequence", "volume", "unknown",
]  # fmt: skip

# Dimension names that say only that the dimension is free. The empty name is one of them.
PLACEHOLDER = re.compile(r"(?i)|\?|-?\d+|none|unk(?:nown)?|dyn(?:amic)?(?:_axes)?|dim|\*")

# The dimension names that mean each role. The first match wins.
_ROLE_PATTERNS: dict[Role, str] = {
    "batch": r"batch|^[nb]$|^bs$",
    "head size": r"head_(dim|size)|per_head|d_kv",
    "heads": r"heads",
    "past": r"past|cache|kv_",
    "channels": r"channel|^c$",
    "image": r"height|width|^[hw]$|image_size",
    "samples": r"samples|audio|wave",
    "features": r"feature_size|mel",
    "hidden": r"hidden|embed|d_model",
    "context": r"encoder",
    "sequence": r"seq|len|token|time|frame|phoneme",
}


@dataclass(frozen=True, kw_only=True)
class _DefaultSizes:
    small: int
    realistic: int


# No small size is 1, and they differ, so that a swapped axis shows.
_DEFAULTS: dict[Role, _DefaultSizes] = {
    "batch": _DefaultSizes(small=2, realistic=2),
    "sequence": _DefaultSizes(small=4, realistic=128),
    "past": _DefaultSizes(small=3, realistic=32),
    "context": _DefaultSizes(small=6, realistic=64),
    "image": _DefaultSizes(small=32, realistic=224),
    "volume": _DefaultSizes(small=8, realistic=32),
    "samples": _DefaultSizes(small=16, realistic=16000),
    "frames": _DefaultSizes(small=16, realistic=128),
    "channels": _DefaultSizes(small=3, realistic=3),
    "features": _DefaultSizes(small=80, realistic=80),
    "unknown": _DefaultSizes(small=4, realistic=64),
}

_QUERY_HEADS_KEYS = ("num_attention_heads", "num_heads", "n_head", "decoder_attention_heads")
# Where config files keep the sizes that the model fixes, whatever sizes are wanted.
_STRUCTURAL_KEYS: dict[Role, tuple[str, ...]] = {
    "channels": ("num_channels", "in_channels", "latent_channels"),
    "heads": ("num_key_value_heads", *_QUERY_HEADS_KEYS),
    "head size": ("head_dim", "d_kv"),
    "hidden": ("cross_attention_dim", "hidden_size", "d_model", "n_embd"),
    "features": ("num_mel_bins", "feature_size"),
}
# Where they keep the sizes that the model is usually run with.
_USUAL_KEYS: dict[Role, tuple[str, ...]] = {
    "image": ("image_size", "sample_size", "crop_size", "size", "height", "shortest_edge"),
    "frames": ("nb_max_frames",),
    "samples": ("sampling_rate", "sample_rate"),
}
_LARGEST_CONFIG_FILE = 4 * MB
_LARGEST_CONFIG_NUMBER = 1_000_000
_CONFIG_DEPTH = 2


def role_of_names(names: Iterable[str]) -> Role:
    """The role suggested by the first name that matches a pattern."""
    for name in names:
        for role, pattern in _ROLE_PATTERNS.items():
            if re.search(pattern, name.lower()):
                return role
    return "unknown"


def default_size(role: Role, *, realistic: bool) -> int:
    sizes = _DEFAULTS.get(role, _DEFAULTS["unknown"])
    return sizes.realistic if realistic else sizes.small


class RepositoryConfig:
    """The whole numbers in a repository's config files. They are data, and only ever hints."""

    def __init__(self, paths: Iterable[Path]) -> None:
        self._numbers: dict[str, int] = {}
        for path in paths:
            try:
                text = read_text(path, "a config file", _LARGEST_CONFIG_FILE)
                self._collect(json.loads(text), _CONFIG_DEPTH)
            except (UsageError, ValueError, RecursionError):
                continue

    def structural_size(self, role: Role) -> SizeChoice | None:
        stated = self._first_of(_STRUCTURAL_KEYS.get(role, ()))
        if stated is None and role == "head size":
            return self._derived_head_size()
        return stated

    def usual_size(self, role: Role) -> SizeChoice | None:
        return self._first_of(_USUAL_KEYS.get(role, ()))

    def _collect(self, section: object, depth: int) -> None:
        """Keep the first number under each key. A section's own numbers come before its subsections'."""
        if not isinstance(section, dict) or not depth:
            return
        for key, value in section.items():
            if type(value) is int and 0 < value <= _LARGEST_CONFIG_NUMBER:
                self._numbers.setdefault(key, value)
        for value in section.values():
            self._collect(value, depth - 1)

    def _first_of(self, keys: tuple[str, ...]) -> SizeChoice | None:
        for key in keys:
            if key in self._numbers:
                return SizeChoice(size=self._numbers[key], origin=f"config: {key}")
        return None

    def _derived_head_size(self) -> SizeChoice | None:
        hidden = self._first_of(_STRUCTURAL_KEYS["hidden"])
        heads = self._first_of(_QUERY_HEADS_KEYS)
        if hidden is None or heads is None:
            return None
        return SizeChoice(size=hidden.size // heads.size, origin="config: width over heads")
