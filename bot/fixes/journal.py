"""What a bisection has learned, kept so that it goes on after a kill."""

from contextlib import suppress
from pathlib import Path
from typing import Literal

import msgspec

from bot.core.system.files import write_atomically

Mark = Literal["good", "bad", "skip"]  # git's own words


class _Entries(msgspec.Struct):
    marks: dict[str, Mark] = {}  # by commit
    flaky: bool = False


class Journal:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._entries = _Entries()
        with suppress(FileNotFoundError, msgspec.DecodeError):
            self._entries = msgspec.json.decode(path.read_bytes(), type=_Entries)

    @property
    def marks(self) -> dict[str, Mark]:
        return self._entries.marks

    @property
    def flaky(self) -> bool:
        return self._entries.flaky

    def add(self, commit: str, mark: Mark) -> None:
        self._entries.marks[commit] = mark
        self._save()

    def note_flaky(self) -> None:
        """Record that the case is flaky, and forget the commits that passed, perhaps by chance."""
        marks: dict[str, Mark] = {commit: mark for commit, mark in self.marks.items() if mark != "good"}
        self._entries = _Entries(marks=marks, flaky=True)
        self._save()

    def end(self) -> None:
        self._path.unlink(missing_ok=True)

    def _save(self) -> None:
        write_atomically(self._path, msgspec.json.encode(self._entries))
