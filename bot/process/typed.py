"""Converting typed jobs and replies to the plain values that messages carry, and back."""

from pathlib import Path
from typing import Any

import msgspec

from bot.process.messages import Json


def to_json(value: object) -> Json:
    return msgspec.to_builtins(value, enc_hook=_path_to_text)


def from_json(value: Json, kind: Any) -> Any:
    return msgspec.convert(value, kind, dec_hook=_text_to_path)


def _path_to_text(value: object) -> str:
    if isinstance(value, Path):
        return str(value)
    raise NotImplementedError


def _text_to_path(kind: type, value: str) -> Path:
    if kind is Path:
        return Path(value)
    raise NotImplementedError
