"""What earlier sweeps on this machine worked out, in one SQLite file. Losing it costs only time."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import bot
from bot.core.errors import TriageError
from bot.core.records import digest

ALL_CODE = ("**/*.py",)
PREPARING_CODE = ("graphs/inputs/*.py", "tensors/values.py", "core/prepared.py", "core/records.py")
_KEEP_DAYS = 30
_SETTLED_SECONDS = 2  # a file written this recently could change again under the same time stamp


@cache
def code_digest(*patterns: str) -> str:
    """Of the bot's own source, so that an install from git is a new version whatever its number says."""
    package = Path(bot.__file__).parent
    files = sorted(file for pattern in patterns for file in package.glob(pattern))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()[:12]


class Memo:
    def __init__(self, folder: Path) -> None:
        self._path, self._lock = folder / "memo.sqlite", threading.Lock()
        try:
            self._open()
        except sqlite3.DatabaseError:
            for file in folder.glob("memo.sqlite*"):
                file.unlink()
            self._open()

    def _open(self) -> None:
        self._db = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        try:
            self._db.executescript(
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=OFF;"
                "CREATE TABLE IF NOT EXISTS memo (key TEXT PRIMARY KEY, value BLOB, written REAL);"
                "CREATE INDEX IF NOT EXISTS age ON memo (written);"
                f"DELETE FROM memo WHERE written < {time.time() - _KEEP_DAYS * 86400};"
            )
        except sqlite3.OperationalError as error:
            raise self._trouble(error) from error

    def _trouble(self, error: Exception) -> TriageError:
        return TriageError(f"Cannot write {self._path}: {error}. Free some disk, or set MIGRAPHX_TRIAGE_CACHE.")

    def get(self, key: str) -> bytes | None:
        with self._lock:
            row = self._db.execute("SELECT value FROM memo WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, key: str, value: bytes) -> None:
        self.put_all([(key, value)])

    def put_all(self, items: Iterable[tuple[str, bytes]]) -> None:
        self._write("REPLACE INTO memo VALUES (?, ?, ?)", ((key, value, time.time()) for key, value in items))

    def forget(self, keys: Iterable[str]) -> None:
        self._write("DELETE FROM memo WHERE key = ?", ((key,) for key in keys))

    def _write(self, statement: str, rows: Iterable[Sequence[Any]]) -> None:
        try:
            with self._lock, self._db:
                self._db.executemany(statement, rows)
        except sqlite3.OperationalError as error:
            raise self._trouble(error) from error

    def hash_file(self, path: Path) -> str:
        stat = path.stat()
        key = digest("file", stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        if known := self.get(key):
            return known.decode()
        hashed = hashlib.sha256()
        with path.open("rb") as stream:
            while chunk := stream.read(2**20):
                hashed.update(chunk)
        if time.time() - stat.st_ctime > _SETTLED_SECONDS:
            self.put(key, hashed.hexdigest().encode())
        return hashed.hexdigest()

    def close(self) -> None:
        with self._lock:
            self._db.close()
