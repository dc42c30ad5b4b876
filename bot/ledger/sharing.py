"""Keeping one copy of values that a large ledger or sweep repeats, to save memory."""

from collections.abc import Hashable
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

Value = TypeVar("Value", bound=Hashable)
AnyStruct = TypeVar("AnyStruct", bound=Struct)


class Sharer:
    def __init__(self) -> None:
        self._known: dict[Hashable, Hashable] = {}

    def __call__(self, value: Value) -> Value:
        """Return the first value seen that equals this one. The caller must not change it."""
        return cast(Value, self._known.setdefault(value, value))

    def fields(self, record: AnyStruct, *names: str) -> AnyStruct:
        return replace(record, **{name: self(getattr(record, name)) for name in names})
