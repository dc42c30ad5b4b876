"""A results folder: writing it as cases end, and reading it as untrusted input."""

import os
import re
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime, timezone
from pathlib import Path
from typing import BinaryIO

import msgspec
from msgspec.structs import replace

from bot.core.errors import UsageError
from bot.core.files import MB, decode_stored, inside, read_tree, tree_files, write_atomically, write_tree
from bot.core.names import source_of
from bot.core.records import LONG_AGO, Result, Run, digest
from bot.process.workspace import try_lock
from bot.signatures.logs import read_log

LARGEST_FILE, LONGEST_LINE = 1024 * MB, 4 * MB
_REPRODUCER_FILE = re.compile(r"model\.onnx|test_data_set_0/(?:in|out)put_\d{1,3}\.pb")
_REPRODUCER_BYTES = 2 * MB
UNFINISHED = ("not-run", "sick-runner")


@dataclass(frozen=True)
class Folder:
    path: Path
    run: Run

    @classmethod
    def open(cls, path: Path) -> "Folder":
        if not (path / "results.jsonl").is_file():
            raise UsageError(f"{path} holds no results.jsonl. Give the folder that `sweep --out` wrote.")
        stat = (path / "results.jsonl").stat()
        if stat.st_size > LARGEST_FILE:
            raise UsageError(f"{path}/results.jsonl is over {LARGEST_FILE // MB} MB. Sweep in shards.")
        run = Run()
        if (path / "run.json").is_file():
            with (path / "run.json").open("rb") as stream:
                run = decode_stored(stream.read(MB), Run, path / "run.json")
        started = run.started if run.started != LONG_AGO else datetime.fromtimestamp(stat.st_mtime, timezone.utc)
        with (path / "results.jsonl").open("rb") as stream:
            name = run.id or digest(started, stat.st_size, stream.read(MB))
        return cls(path, replace(run, id=name, sweep=run.sweep or name, started=started))

    def results(self) -> Iterator[Result]:
        """Those that a sick runner made after its last passed check come as skips."""
        file, sound = self.path / "results.jsonl", self.run.health.results if self.run.health else 0
        with file.open("rb") as stream:
            for number, line in enumerate(iter(lambda: stream.readline(LONGEST_LINE), b""), 1):
                if not line.strip():
                    continue
                try:
                    result = _result(line.removeprefix(b"\xef\xbb\xbf"), f"{file}, line {number},")
                except UsageError:
                    if not line.endswith(b"\n") and len(line) < LONGEST_LINE and not _is_json(line):
                        return  # a kill cut the last line short
                    raise
                result = result if result.time != LONG_AGO else replace(result, time=self.run.started)
                yield _void(result) if self.run.state == "sick" and number > sound else result

    def log(self, result: Result) -> str:
        path = inside(self.path, result.log)
        return read_log(path) if path and path.is_file() else result.title

    def reproducer(self, result: Result) -> dict[str, bytes]:
        """Its files, if they are what a reproducer may be."""
        folder = inside(self.path, result.reproducer)
        if folder is None or not (folder / "model.onnx").is_file():
            return {}
        files = tree_files(folder)
        known = all(_REPRODUCER_FILE.fullmatch(file.relative_to(folder).as_posix()) for file in files)
        return read_tree(folder) if known and sum(file.stat().st_size for file in files) <= _REPRODUCER_BYTES else {}


def find_folders(paths: list[Path], *, missing_ok: bool = False) -> list[Folder]:
    """Results folders, or folders of them, as the download of several artifacts makes."""
    found = []
    for path in paths:
        inner = (
            [] if (path / "results.jsonl").exists() else sorted(file.parent for file in path.glob("*/results.jsonl"))
        )
        found += inner or [path]
    return [Folder.open(path) for path in dict.fromkeys(found) if not missing_ok or (path / "results.jsonl").exists()]


def _result(line: bytes, where: str) -> Result:
    """Another writer may put null for what it does not know, and may leave out the source."""
    if b"null" in line and _is_json(line) and isinstance(fields := msgspec.json.decode(line), dict):
        line = msgspec.json.encode({key: value for key, value in fields.items() if value is not None})
    result = decode_stored(line, Result, where)
    return result if result.source else replace(result, source=source_of(result.model, result.revision))


def _void(result: Result) -> Result:
    note = ("The runner failed its next health check",)
    return replace(
        result,
        status="skip",
        stage="fetch",
        reason="sick-runner",
        blame=None,
        title="",
        log="",
        reproducer="",
        notes=note,
    )


class Writer:
    """Not safe for threads. Holds a lock on the folder, so that two sweeps cannot share one."""

    def __init__(self, path: Path) -> None:
        self.path, self.count = path, 0
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._held = os.open(path, os.O_RDONLY)
        except OSError as error:
            raise UsageError(
                f"Cannot use {path} as the results folder: {error.strerror}. Give another --out."
            ) from error
        if not try_lock(self._held):
            raise UsageError(f"Another sweep is writing to {path}. Wait for it, or give another --out.")
        self._stream: BinaryIO | None = None

    def begin(self, run: Run) -> tuple[Run, list[Result]]:
        """Go on with an unfinished run of the same command, or else replace the results that are there."""
        kept: list[Result] = []
        earlier = Folder.open(self.path) if (self.path / "results.jsonl").exists() else None
        if earlier and earlier.run.command == run.command and earlier.run.state != "done":
            kept = [result for result in earlier.results() if result.reason not in UNFINISHED]
            run = replace(run, id=earlier.run.id, started=earlier.run.started)
        else:
            for folder in (self.path / "logs", self.path / "reproducers"):
                if folder.exists() and not earlier:
                    raise UsageError(f"{folder} is there already, and is not a sweep's. Give another --out.")
                shutil.rmtree(folder, ignore_errors=True)
            (self.path / "report.html").unlink(missing_ok=True)
        self._rewrite(kept)
        self.describe(run)
        return run, kept

    def refuse(self, run: Run) -> None:
        """Leave word of a run that could not start, for the dashboard, unless that would replace results."""
        if not (self.path / "results.jsonl").exists():
            self._rewrite([])
            self.describe(run)

    def _rewrite(self, results: list[Result]) -> None:
        if self._stream:
            self._stream.close()
        write_atomically(self.path / "results.jsonl", b"".join(map(_line, results)))
        self._stream, self.count = (self.path / "results.jsonl").open("ab", buffering=0), len(results)

    def describe(self, run: Run) -> None:
        write_atomically(self.path / "run.json", msgspec.json.format(msgspec.json.encode(run)) + b"\n")
        if run.state == "sick":
            self._rewrite(list(Folder(self.path, run).results()))

    def add(self, result: Result, log: str, reproducer: Mapping[str, bytes]) -> Result:
        assert self._stream
        readable = re.sub(r"[^A-Za-z0-9_.-]+", "-", result.model)[-80:].strip("-.")
        stem = f"{readable}.{result.backend}.{result.precision}.{digest(result.model)[:8]}"
        if result.status == "fail":
            result = replace(result, log=f"logs/{stem}.log", reproducer=f"reproducers/{stem}" if reproducer else "")
            (self.path / "logs").mkdir(exist_ok=True)
            (self.path / result.log).write_bytes(log.encode(errors="replace"))
            write_tree(self.path / "reproducers" / stem, dict(reproducer))
        self._stream.write(_line(result))
        self.count += 1
        return result

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        os.close(self._held)


def _line(result: Result) -> bytes:
    """Fields that hold their default are left out, except those that every reader asks for."""
    always = {"revision": result.revision, "inputs": (), "build": result.build, "flaky": False, "reused": False}
    fields = msgspec.to_builtins(result)
    return msgspec.json.encode(fields | {key: value for key, value in always.items() if key not in fields}) + b"\n"


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return False
    return True
