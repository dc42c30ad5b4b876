"""Reading a results folder, as untrusted input."""

import codecs
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timezone
from functools import partial
from pathlib import Path

import msgspec
from msgspec.structs import replace

from bot.core.errors import NewerFormatError, UsageError
from bot.core.names import is_hub_commit, source_of
from bot.core.records.base import LONG_AGO, digest
from bot.core.records.encoding import NOT_JSON, decode_stored
from bot.core.records.results import Result
from bot.core.records.run import Run
from bot.core.system.console import warn
from bot.core.system.files import MB, Files, inside, read_tree, tree_files
from bot.core.system.secrets import holds_secret, redact, redact_json
from bot.signatures.extract import clean
from bot.signatures.logs import read_log

RESULTS_FILE = "results.jsonl"
RUN_FILE = "run.json"
UNFINISHED = ("not-run", "sick-runner")  # the skips of cases that a resumed run takes up again

_MOST_WARNINGS = 5
_LINE_START = b'{"format":'
_LARGEST_FILE = 1024 * MB
_LONGEST_LINE = 4 * MB
_REPRODUCER_FILE = re.compile(r"model\.onnx|test_data_set_0/(?:in|out)put_\d{1,3}\.pb")
_LARGEST_REPRODUCER = 2 * MB


@dataclass(frozen=True)
class Folder:
    path: Path
    run: Run
    damaged: dict[int, str] = field(default_factory=dict, compare=False)  # by line, once the results have been read

    @classmethod
    def open(cls, path: Path) -> "Folder":
        """Open a results folder, filling in whatever its run.json leaves out."""
        file = path / RESULTS_FILE
        if not file.is_file():
            raise UsageError(f"{path} holds no results.jsonl. Give the folder that `sweep --out` wrote.")
        stat = file.stat()
        if stat.st_size > _LARGEST_FILE:
            raise UsageError(f"{file} is over {_LARGEST_FILE // MB} MB. Sweep in shards.")
        run = Run()
        if (path / RUN_FILE).is_file():
            run = decode_stored(redact_json(_start_of(path / RUN_FILE)), Run, path / RUN_FILE)
        if run.started == LONG_AGO:
            run = replace(run, started=datetime.fromtimestamp(stat.st_mtime, timezone.utc))
        if not run.id:
            run = replace(run, id=digest(run.started, stat.st_size, _start_of(file)))
        return cls(path=path, run=replace(run, sweep=run.sweep or run.id))

    def results(self) -> Iterator[Result]:
        """Yield the results. Those that a sick runner made after its last passed check come as skips."""
        for position, result in self._sound_results():
            if result.time == LONG_AGO:
                result = replace(result, time=self.run.started)
            if self.run.state == "sick" and position > self.run.confirmed_results:
                result = _voided(result)
            yield result

    def _sound_results(self) -> Iterator[tuple[int, Result]]:
        """Yield each result with its position, in which damaged lines count too. A file of only those is refused."""
        sound = 0
        damaged = 0
        with (self.path / RESULTS_FILE).open("rb") as stream:
            lines = iter(partial(stream.readline, _LONGEST_LINE), b"")
            for number, line in enumerate(lines, 1):
                result = self._read_line(line, number) if line.strip() else None
                damaged += number in self.damaged
                if result:
                    sound += 1
                    yield sound + damaged, result
        if damaged and not sound:
            raise UsageError(self.damaged[min(self.damaged)])

    def _read_line(self, line: bytes, number: int) -> Result | None:
        where = f"{self.path / RESULTS_FILE}, line {number},"
        try:
            return _decode(line, where)
        except NewerFormatError:
            raise
        except UsageError as error:
            if self.run.state == "running" and _was_cut_short(line):
                return None
            if number not in self.damaged and len(self.damaged) < _MOST_WARNINGS:
                warn(f"{where} is damaged, and is left out.")
            self.damaged[number] = str(error)
        return _after_the_cut(line)

    def model_results(self) -> Iterator[Result]:
        """Yield the results, without those of stored reproducers."""
        return (result for result in self.results() if result.kind != "reproducer")

    def log(self, result: Result) -> str:
        path = inside(self.path, result.log)
        if path is None or not path.is_file():
            return result.title
        return redact(clean(read_log(path)))

    def reproducer(self, result: Result) -> Files:
        """Read a result's reproducer, or no files if their names or size are wrong, or if it holds a secret."""
        folder = inside(self.path, result.reproducer)
        if folder is None or not (folder / "model.onnx").is_file():
            return {}
        files = tree_files(folder)
        names = [file.relative_to(folder).as_posix() for file in files]
        if not all(map(_REPRODUCER_FILE.fullmatch, names)):
            return {}
        if sum(file.stat().st_size for file in files) > _LARGEST_REPRODUCER:
            return {}
        tree = read_tree(folder)
        return {} if holds_secret(tree["model.onnx"]) else tree


def find_folders(paths: list[Path], *, missing_ok: bool = False) -> list[Folder]:
    """Open results folders, or folders of them, as the download of several artifacts makes."""
    return [Folder.open(path) for path in _results_paths(paths, missing_ok=missing_ok)]


def find_sound_folders(paths: list[Path], *, missing_ok: bool, none_ok: bool) -> list[Folder]:
    """Open the results folders. One that cannot be read at all is left out with a warning, unless no other is left.

    A path with no results is an error, unless `missing_ok`, or unless `none_ok` and no other path has any either.
    """
    found = _results_paths(paths, missing_ok=missing_ok)
    if none_ok and not any(map(holds_results, found)):
        return []
    folders = []
    problems = []
    for path in found:
        try:
            folder = Folder.open(path)
            next(folder.results(), None)
        except UsageError as error:
            if isinstance(error, NewerFormatError) or not holds_results(path):
                raise
            problems.append(error)
        else:
            folders.append(folder)
    if problems and not folders:
        raise problems[0]
    for problem in problems:
        warn(f"Left out a results folder. {problem}")
    return folders


def _results_paths(paths: list[Path], *, missing_ok: bool) -> list[Path]:
    found: list[Path] = []
    for path in paths:
        inner = sorted(file.parent for file in path.glob(f"*/{RESULTS_FILE}"))
        nested = sorted(file.parent for file in path.glob(f"*/*/{RESULTS_FILE}"))  # nights, each of several shards
        inner += [folder for folder in nested if folder.parent not in inner]
        if holds_results(path) or not inner:
            found.append(path)
        else:
            found += inner
    if missing_ok:
        found = list(filter(holds_results, found))
    return list(dict.fromkeys(found))


def holds_results(path: Path) -> bool:
    return (path / RESULTS_FILE).exists()


def _start_of(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(MB)


def _decode(line: bytes, where: str) -> Result:
    """Decode one result. Another writer may use null, and may leave out the source and the blame."""
    line = redact_json(line.removeprefix(codecs.BOM_UTF8))
    if b"null" in line:
        line = _without_nulls(line)
    result = decode_stored(line, Result, where)
    if result.status == "fail" and result.blame is None:
        result = replace(result, blame="compiler")
    if result.source:
        return result
    source = source_of(result.model, may_be_on_hub=is_hub_commit(result.revision))
    return replace(result, source=source)


def _without_nulls(line: bytes) -> bytes:
    try:
        fields = msgspec.json.decode(line, type=dict[str, object])
    except NOT_JSON:
        return line
    return msgspec.json.encode({key: value for key, value in fields.items() if value is not None})


def _was_cut_short(line: bytes) -> bool:
    """Whether it is a last line that a kill left unfinished."""
    if line.endswith(b"\n") or len(line) == _LONGEST_LINE or b"\0" in line:
        return False
    try:
        msgspec.json.decode(line)
    except NOT_JSON:
        return True
    return False


def _after_the_cut(line: bytes) -> Result | None:
    """Recover a result that was written straight after a line that was cut short."""
    start = line.rfind(_LINE_START)
    if start <= 0:
        return None
    try:
        return _decode(line[start:], "")
    except UsageError:
        return None


def _voided(result: Result) -> Result:
    return replace(
        result,
        status="skip",
        stage="fetch",
        reason="sick-runner",
        blame=None,
        title="",
        log="",
        reproducer="",
        notes=("The runner failed its next health check",),
    )
