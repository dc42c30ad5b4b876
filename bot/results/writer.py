"""Writing a results folder, as cases end."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec
from msgspec.structs import replace

from bot.core.errors import UsageError
from bot.core.records.base import digest
from bot.core.records.results import HiddenDefect, Rest, Result, Workaround
from bot.core.records.run import Run
from bot.core.system.files import Files, try_lock, write_atomically, write_tree
from bot.core.system.secrets import redact, redact_json
from bot.results.folder import RESULTS_FILE, RUN_FILE, UNFINISHED, Folder, holds_results

# Fields that hold their default are left out of a line, except these, which every reader asks for.
_ALWAYS_WRITTEN = ("revision", "inputs", "build", "flaky", "reused")


class DefectWithFiles(NamedTuple):
    defect: HiddenDefect
    log: str
    reproducer: Files


class Amendment(NamedTuple):
    """What was found behind the first defect of a result that has been written."""

    rest: Rest  # without its defects
    defects: Sequence[DefectWithFiles]
    workaround: Workaround | None


class ResultsWriter:
    """Writes a results folder, and locks it against other sweeps. It is not safe for threads."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.count = 0
        self._stream: BinaryIO | None = None
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._held = os.open(path, os.O_RDONLY)
        except OSError as error:
            problem = f"Cannot use {path} as the results folder: {error.strerror}."
            raise UsageError(f"{problem} Give another --out.") from error
        if not try_lock(self._held):
            raise UsageError(f"Another sweep is writing to {path}. Wait for it, or give another --out.")

    def begin(self, run: Run, is_unfinished: Callable[[Result], bool]) -> tuple[Run, list[Result]]:
        """Go on with an unfinished run of the same command, or else replace the results that are there."""
        earlier = Folder.open(self.path) if holds_results(self.path) else None
        kept: list[Result] = []
        if earlier and earlier.run.command == run.command and earlier.run.state != "done":
            kept = [result for result in earlier.results() if result.reason not in UNFINISHED]
            kept = [result for result in kept if not is_unfinished(result)]
            run = replace(run, id=earlier.run.id, started=earlier.run.started)
        else:
            self._clear(is_ours=earlier is not None)
        self._rewrite(kept)
        self.describe(run)
        return run, kept

    def refuse(self, run: Run) -> None:
        """Record a run that could not start, for the dashboard, unless that would replace results."""
        if not holds_results(self.path):
            self._rewrite([])
            self.describe(run)

    def describe(self, run: Run) -> None:
        text = msgspec.json.format(msgspec.json.encode(run))
        write_atomically(self.path / RUN_FILE, redact_json(text) + b"\n")
        if run.state == "sick":  # so that users' scripts too see the results that count for nothing as skips
            self._rewrite(list(Folder(path=self.path, run=run).results()))

    def add(self, result: Result, log: str, reproducer: Files) -> Result:
        """Write a result and its files, and return it with their paths."""
        assert self._stream
        if result.status == "fail":
            log_path, reproducer_path = self._write_files(_file_stem(result), log, reproducer)
            result = replace(result, log=log_path, reproducer=reproducer_path)
        _append_whole(self._stream, _line(result))
        self.count += 1
        return result

    def amend(self, amendments: Mapping[int, Amendment]) -> None:
        """Add to the results at these positions. The file is replaced whole, so each case keeps its one line."""
        lines = (self.path / RESULTS_FILE).read_bytes().splitlines(keepends=True)
        for position, amendment in amendments.items():
            result = msgspec.json.decode(lines[position], type=Result)
            lines[position] = _line(self._amended(result, amendment))
        self._replace_lines(lines)

    def _amended(self, result: Result, amendment: Amendment) -> Result:
        defects = []
        for number, (defect, log, reproducer) in enumerate(amendment.defects, start=2):
            log_path, reproducer_path = self._write_files(f"{_file_stem(result)}.{number}", log, reproducer)
            defects.append(replace(defect, log=log_path, reproducer=reproducer_path))
        return replace(result, rest=replace(amendment.rest, defects=tuple(defects)), workaround=amendment.workaround)

    def close(self) -> None:
        if self._stream:
            self._stream.close()
        os.close(self._held)

    def _clear(self, *, is_ours: bool) -> None:
        for folder in (self.path / "logs", self.path / "reproducers"):
            if folder.exists() and not is_ours:
                raise UsageError(f"{folder} is there already, and is not a sweep's. Give another --out.")
            shutil.rmtree(folder, ignore_errors=True)
        (self.path / "report.html").unlink(missing_ok=True)

    def _rewrite(self, results: list[Result]) -> None:
        self._replace_lines(list(map(_line, results)))

    def _replace_lines(self, lines: list[bytes]) -> None:
        if self._stream:
            self._stream.close()
        file = self.path / RESULTS_FILE
        write_atomically(file, *lines)
        self._stream = file.open("ab", buffering=0)
        self.count = len(lines)

    def _write_files(self, stem: str, log: str, reproducer: Files) -> tuple[str, str]:
        """Write a failure's log and its reproducer, and return their paths. With no reproducer, its path is empty."""
        log_path = f"logs/{stem}.log"
        reproducer_path = f"reproducers/{stem}" if reproducer else ""
        (self.path / "logs").mkdir(exist_ok=True)
        (self.path / log_path).write_bytes(redact(log).encode(errors="replace"))
        if reproducer:
            write_tree(self.path / reproducer_path, reproducer)
        return log_path, reproducer_path


def _append_whole(stream: BinaryIO, line: bytes) -> None:
    """Append a line whole or not at all. A full disk can take part of a write and report no error."""
    size_before = os.fstat(stream.fileno()).st_size
    try:
        while line:
            line = line[stream.write(line) :]
    except OSError:
        stream.truncate(size_before)
        raise


def _file_stem(result: Result) -> str:
    safe_name = re.sub(r"[^A-Za-z0-9_.-]+", "-", redact(result.model))
    readable = safe_name[-80:].strip("-.")
    return ".".join((readable, *result.variant, digest(result.model, result.build.arch)[:8]))


def _line(result: Result) -> bytes:
    fields = msgspec.to_builtins(result)
    for name in _ALWAYS_WRITTEN:
        fields.setdefault(name, getattr(result, name))
    return redact_json(msgspec.json.encode(fields)) + b"\n"
