"""What earlier sweeps on this machine worked out, in one SQLite file. Losing it costs only time."""

import hashlib
import sqlite3
import threading
import time
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path

from bot.core.errors import TriageError
from bot.core.records.base import digest
from bot.core.system.files import MB

_FILE = "memo.sqlite"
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
        """Replace a damaged file by an empty one."""
        self._database.close()
        for file in self._path.parent.glob(f"{_FILE}*"):
            file.unlink(missing_ok=True)
        self._open()

    def _open(self) -> None:
        self._database = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        try:
            self._database.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
                "CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB, written REAL);"
                "CREATE INDEX IF NOT EXISTS age ON memo (written);"
                f"DELETE FROM memo WHERE written < {time.time() - _KEEP_SECONDS};"
            )
        except sqlite3.OperationalError as error:
            raise self._cannot_write(error) from error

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
        key = digest("file hash", stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if known := self.get(key):
            return known.decode()
        hashed = hashlib.sha256()
        with path.open("rb") as stream:
            while chunk := stream.read(MB):
                hashed.update(chunk)
        if time.time() - stat.st_ctime > _SETTLED_SECONDS:
            self.put(key, hashed.hexdigest().encode())
        return hashed.hexdigest()

    def close(self) -> None:
        with self._lock:
            self._database.close()


def _with_checksum(key: str, value: bytes) -> bytes:
    """Put a checksum before the value, since SQLite does not notice damage inside one."""
    checksum = zlib.crc32(key.encode() + value)
    return checksum.to_bytes(_CHECKSUM_BYTES, "big") + value
