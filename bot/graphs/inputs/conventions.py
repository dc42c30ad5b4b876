"""What names and a repository's config files suggest, where the graph leaves a dimension free."""

import json
import re
from pathlib import Path
from typing import Any

from bot.core.errors import UsageError
from bot.core.files import MB
from bot.core.text import read_text

PLACEHOLDER = re.compile(r"(?i)|\?|-?\d+|none|unk(?:nown)?|dyn(?:amic)?(?:_axes)?|dim|\*")

# Role, and the dimension names that mean it. The first match wins.
_ROLES = (
    ("batch", r"batch|^[nb]$|^bs$"),
    ("head size", r"head_(dim|size)|per_head|d_kv"),
    ("heads", r"heads"),
    ("past", r"past|cache|kv_"),
    ("channels", r"channel|^c$"),
    ("image", r"height|width|^[hw]$|image_size"),
    ("samples", r"samples|audio|wave"),
    ("features", r"feature_size|mel"),
    ("hidden", r"hidden|embed|d_model"),
    ("context", r"encoder"),
    ("sequence", r"seq|len|token|time|frame|phoneme"),
)
# Small and realistic sizes. No small size is 1, and they differ, so that a swapped axis shows.
DEFAULTS = {
    "batch": (2, 2),
    "sequence": (4, 128),
    "past": (3, 32),
    "context": (6, 64),
    "image": (32, 224),
    "volume": (8, 32),
    "samples": (16, 16000),
    "frames": (16, 128),
    "channels": (3, 3),
    "features": (80, 80),
    "": (4, 64),
}
# Where config files keep each role's size. Roles that the model fixes, whatever sizes are wanted.
_STRUCTURAL = {
    "channels": ("num_channels", "in_channels", "latent_channels"),
    "heads": ("num_key_value_heads", "num_attention_heads", "num_heads", "n_head", "decoder_attention_heads"),
    "head size": ("head_dim", "d_kv"),
    "hidden": ("cross_attention_dim", "hidden_size", "d_model", "n_embd"),
    "features": ("num_mel_bins", "feature_size"),
}
_USUAL = {
    "image": ("image_size", "sample_size", "crop_size", "size", "height", "shortest_edge"),
    "frames": ("nb_max_frames",),
    "samples": ("sampling_rate", "sample_rate"),
}


def role_of_name(name: str) -> str:
    return next((role for role, pattern in _ROLES if re.search(pattern, name.lower())), "")


class Config:
    """The whole numbers in a repository's config files. They are data, and only ever hints."""

    def __init__(self, paths: list[Path]) -> None:
        self.numbers: dict[str, int] = {}
        for path in paths:
            try:
                self._collect(json.loads(read_text(path, "a config file", 4 * MB)), 2)
            except (UsageError, ValueError, RecursionError):
                continue

    def _collect(self, data: Any, depth: int) -> None:
        if isinstance(data, dict) and depth:
            for key, value in sorted(data.items(), key=lambda item: isinstance(item[1], dict)):
                if type(value) is int and 0 < value <= 1_000_000:
                    self.numbers.setdefault(key, value)
                self._collect(value, depth - 1)

    def _first(self, keys: tuple[str, ...]) -> tuple[int, str] | None:
        return next(((self.numbers[key], f"config: {key}") for key in keys if key in self.numbers), None)

    def structural(self, role: str) -> tuple[int, str] | None:
        hidden, heads = self._first(_STRUCTURAL["hidden"]), self._first(_STRUCTURAL["heads"][1:])
        derived = (
            (hidden[0] // heads[0], "config: width over heads") if role == "head size" and hidden and heads else None
        )
        return self._first(_STRUCTURAL.get(role, ())) or derived

    def usual(self, role: str) -> tuple[int, str] | None:
        return self._first(_USUAL.get(role, ()))
