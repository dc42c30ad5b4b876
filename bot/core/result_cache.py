"""What earlier sweeps on this machine worked out, in one SQLite file. Losing it costs only time.

Any release may have written it. So a value that cannot be read counts as absent, and a new meaning needs a new key.
"""

import hashlib
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec

from bot.core.errors import TriageError
from bot.core.records.base import digest
from bot.core.system.files import MB

Value = TypeVar("Value")

_FILE = "memo.sqlite"
_COLUMNS = ["key", "value", "written"]
_CHECKSUM_BYTES = 4
_KEEP_SECONDS = 30 * 86400
_SETTLED_SECONDS = 2  # a file written this recently could change again under the same time stamp


class ResultCache:
    def __init__(self, folder: Path) -> None:
        self._path = folder / _FILE
        self._lock = threading.Lock()
        try:
            self._open()
        except sqlite3.DatabaseError:
            self._start_again()

    def _start_again(self) -> None:
        """Replace a damaged file, or one of another layout, by an empty one."""
        self._database.close()
        for file in self._path.parent.glob(f"{_FILE}*"):
            file.unlink(missing_ok=True)
        self._open()

    def _open(self) -> None:
        self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        try:
            if self._has_other_columns():
                raise sqlite3.DatabaseError("another release wrote it")
            self._database.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
                "CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB, written REAL);"
                "CREATE INDEX IF NOT EXISTS age ON memo (written);"
                f"DELETE FROM memo WHERE written < {time.time() - _KEEP_SECONDS};"
            )
        except sqlite3.OperationalError as error:
            raise self._cannot_write(error) from error

    def _has_other_columns(self) -> bool:
        columns = [row[1] for row in self._database.execute("PRAGMA table_info(memo)")]
        return columns not in ([], _COLUMNS)

    def _cannot_write(self, error: Exception) -> TriageError:
        return TriageError(f"Cannot write {self._path}: {error}. Free some disk, or set MIGRAPHX_TRIAGE_CACHE.")

    def get(self, key: str) -> bytes | None:
        with self._lock:
            try:
                row = self._database.execute("SELECT value FROM memo WHERE key = ?", (key,)).fetchone()
            except sqlite3.DatabaseError:
                self._start_again()
                return None
        if not row or not isinstance(row[0], bytes):
            return None
        value = row[0][_CHECKSUM_BYTES:]
        return value if row[0] == _with_checksum(key, value) else None

    def load(self, key: str, kind: type[Value]) -> Value | None:
        """Return a stored value, or None if there is none that this release can read as a `kind`."""
        try:
            return msgspec.msgpack.decode(self.get(key) or b"", type=kind)
        except msgspec.DecodeError:
            return None

    def store(self, key: str, value: object) -> None:
        self.put(key, msgspec.msgpack.encode(value))

    def put(self, key: str, value: bytes) -> None:
        self.put_all([(key, value)])

    def put_all(self, items: Iterable[tuple[str, bytes]]) -> None:
        rows = ((key, _with_checksum(key, value), time.time()) for key, value in items)
        self._write("REPLACE INTO memo VALUES (?, ?, ?)", rows)

    def forget(self, key: str) -> None:
        self._write("DELETE FROM memo WHERE key = ?", [(key,)])

    def _write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        with self._lock:
            try:
                with self._database:
                    self._database.executemany(statement, rows)
            except sqlite3.OperationalError as error:
                raise self._cannot_write(error) from error
            except sqlite3.DatabaseError:
                self._start_again()

    def hash_file(self, path: Path) -> str:
        stat = path.stat()
        key = digest("hash of file", stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if known := self.load(key, str):
            return known
        hashed = hashlib.sha256()
        with path.open("rb") as stream:
            while chunk := stream.read(MB):
                hashed.update(chunk)
        if time.time() - stat.st_ctime > _SETTLED_SECONDS:
            self.store(key, hashed.hexdigest())
        return hashed.hexdigest()

    def close(self) -> None:
        with self._lock:
            self._database.close()


def _with_checksum(key: str, value: bytes) -> bytes:
    """Put a checksum before the value, since SQLite does not notice damage inside one."""
    checksum = zlib.crc32(key.encode() + value)
    return checksum.to_bytes(_CHECKSUM_BYTES, "big") + value
