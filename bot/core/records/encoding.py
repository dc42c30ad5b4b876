"""Encoding and decoding the JSON of the stored files, with checks for damage and for newer formats."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import msgspec

from bot.core.cases import CaseKey, Variant
from bot.core.errors import NewerFormatError, UsageError
from bot.core.terms import FORMAT

T = TypeVar("T")
NOT_JSON = (msgspec.DecodeError, UnicodeError, RecursionError)


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def _to_text(value: object) -> str:
    if isinstance(value, CaseKey):
        return str(value)
    raise NotImplementedError


def _from_stored(kind: type, value: Any) -> CaseKey | Variant:
    if kind is Variant:
        return Variant.parse(" ".join(value))
    if kind is CaseKey:
        return CaseKey.parse(value)
    raise NotImplementedError


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=_to_text)


def decode(data: bytes | str, kind: type[T]) -> T:
    return msgspec.json.decode(data, type=kind, dec_hook=_from_stored)


def decoder(kind: Any) -> "msgspec.json.Decoder[Any]":
    return msgspec.json.Decoder(kind, dec_hook=_from_stored)


@contextmanager
def naming_damage(where: object) -> Iterator[None]:
    try:
        yield
    except NOT_JSON as error:
        raise UsageError(f"{where} is damaged: {error}. Restore it, or make it again.") from error


def stated_format(data: bytes | str, where: object, newest: int = FORMAT) -> int:
    """Return the format that the data states. One that is newer than `newest` is refused."""
    with naming_damage(where):
        version = decode(data, _Versioned).format
    if version > newest:
        raise NewerFormatError(
            f"{where} has format {version}, from a newer migraphx-triage; this one reads up to {newest}. "
            "It was left untouched. Upgrade migraphx-triage."
        )
    return version


def decode_stored(data: bytes | str, kind: type[T], where: object) -> T:
    """Decode something that states its format, which is checked before its fields are looked at."""
    stated_format(data, where)
    with naming_damage(where):
        return decode(data, kind)
