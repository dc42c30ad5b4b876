"""Reading logs of any size and encoding in bounded memory."""

import codecs
import gzip
import io
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from bot.core.errors import UsageError
from bot.core.system.files import MB
from bot.core.system.needles import Needles
from bot.core.system.text import log_encoding
from bot.core.terms import OWN_LINE
from bot.signatures.extract import clean, lines_with
from bot.signatures.fingerprint import Signer
from bot.signatures.grammars import GRAMMARS
from bot.signatures.traces import CAUSE_LINE, NOTICED_LINE, OPERATOR_LINE, PASS_LINE, RULE_LINE, TRIGGER_LINE

_CHUNK_BYTES = 2 * MB
_SHORT_LOG = 2000  # bytes
_SHORT_LOGS_KEPT = 5000
_OVERLAP = 4000  # Each chunk is searched with this many characters of the one before, so that no line is missed.
_OPENERS: dict[str, Callable[[Path, str], Any]] = {".gz": gzip.open}
_LINES_PER_NEEDLE = 20
_LONGEST_ROW = 64 * MB
_GRAMMAR_NEEDLES = [text for grammar in GRAMMARS for text in (grammar.needle, grammar.beside) if text]
_NEEDLES = tuple(dict.fromkeys([*_GRAMMAR_NEEDLES, OPERATOR_LINE, TRIGGER_LINE, PASS_LINE, RULE_LINE, NOTICED_LINE]))
_SEARCH = Needles(_NEEDLES)

_EXCERPT_LINES = 6  # from the line that names the cause
_MOST_OWN_LINES = 8
_LONGEST_OWN_LINE = 500


class _JsonLog(msgspec.Struct):
    id: str | int
    log: str


class _NotableLine(NamedTuple):
    """A line of a large log, with its position. These sort in the order of the log."""

    chunk_number: int
    end: int
    text: str


class _NotableLines:
    """The first few and the last few lines that hold each needle, which is a text that a grammar looks for."""

    def __init__(self) -> None:
        self._first: dict[str, list[_NotableLine]] = {needle: [] for needle in _NEEDLES}
        self._last: dict[str, deque[_NotableLine]] = {needle: deque(maxlen=_LINES_PER_NEEDLE) for needle in _NEEDLES}

    def search(self, chunk: str, chunk_number: int) -> None:
        for needle in _SEARCH.found_in(chunk):
            for line in islice(lines_with(chunk, needle), _LINES_PER_NEEDLE):
                next_chunk_has_all_of_it = line.end >= len(chunk) and len(line.text) <= _OVERLAP // 2
                if not next_chunk_has_all_of_it:
                    self._add(needle, _NotableLine(chunk_number=chunk_number, end=line.end, text=line.text))

    def _add(self, needle: str, line: _NotableLine) -> None:
        if len(self._first[needle]) < _LINES_PER_NEEDLE:
            self._first[needle].append(line)
        else:
            self._last[needle].append(line)

    def in_order(self) -> list[str]:
        lines: set[_NotableLine] = set()
        for needle in _NEEDLES:
            lines.update(self._first[needle])
            lines.update(self._last[needle])
        return [line.text for line in sorted(lines)]


def read_log(path: Path) -> str:
    """Read all of a small log. Of a large one, read its start, its end, and the lines that a grammar may know."""
    with _OPENERS.get(path.suffix.lower(), open)(path, "rb") as stream:
        data = stream.read(_SHORT_LOG)
        if len(data) < _SHORT_LOG:
            return _short_log(data)
        data += stream.read(_CHUNK_BYTES - _SHORT_LOG)
        decoder = codecs.getincrementaldecoder(log_encoding(data))("replace")
        head = decoder.decode(data, final=len(data) < _CHUNK_BYTES)
        notable = _NotableLines()
        chunk = head
        chunk_number = 0
        while data := stream.read(_CHUNK_BYTES):
            chunk_number += 1
            chunk = clean(chunk[-_OVERLAP:] + decoder.decode(data))
            notable.search(chunk, chunk_number)
    if chunk_number == 0:
        return head
    start = head[: -_OVERLAP // 2]
    return "\n".join([start, *notable.in_order(), chunk])


@lru_cache(maxsize=_SHORT_LOGS_KEPT)  # many cases print the very same
def _short_log(data: bytes) -> str:
    return data.decode(log_encoding(data), "replace")


def read_logs(path: Path) -> Iterator[tuple[str, str]]:
    """Yield an id and a log for a text file, for each row of a .jsonl file, or for each file under a folder."""
    try:
        is_results_folder = (path / "results.jsonl").is_file() and (path / "logs").is_dir()
        if is_results_folder:
            path = path / "logs"
        if path.is_dir():
            for file in _visible_files(path):
                yield from read_logs(file)
        elif path.suffix.lower() in (".jsonl", ".ndjson"):
            for row in _json_logs(path):
                yield str(row.id), row.log
        else:
            yield str(path), read_log(path)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"Cannot read {path}: {error}. Get the compressed log again.") from error
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give log files, folders or .jsonl files.") from error


def _visible_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        is_hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if not is_hidden and path.is_file():
            yield path


def _json_logs(path: Path) -> Iterator[_JsonLog]:
    decoder = msgspec.json.Decoder(_JsonLog)
    with path.open("rb") as raw:
        text = io.TextIOWrapper(raw, log_encoding(raw.peek()), errors="replace")
        number = 0
        while line := text.readline(_LONGEST_ROW):
            number += 1
            if len(line) == _LONGEST_ROW:
                raise UsageError(f"{path}, line {number}: over {_LONGEST_ROW // MB} MB. Give that log as a file.")
            if line.isspace():
                continue
            try:
                row = decoder.decode(line)
            except msgspec.DecodeError as error:
                advice = 'Each line must be {"id": ..., "log": ...}.'
                raise UsageError(f"{path}, line {number}: {error}. {advice}") from error
            yield row


def excerpt(log: str, signer: Signer, limit: int = 2500) -> str:
    """Pick the few lines worth keeping as a sample. They give the fingerprint that the whole log gives."""
    lines = [line.rstrip() for line in clean(log).splitlines() if line.strip()]
    found = signer.explain(log).cause
    cause = found.line
    if cause.startswith(CAUSE_LINE):  # the error that it explains is worth keeping too
        printed = "\n".join(line for line in lines if not line.startswith(CAUSE_LINE))
        return f"{excerpt(printed, signer, limit)}\n{cause}".lstrip()
    with_context = "\n".join(_lines_around(cause, lines))
    if len(with_context) <= limit and signer(with_context) == signer(log):
        return with_context
    last_lines = [line for line in lines[-_MOST_OWN_LINES:] if line != cause]
    beside = [found.grammar.beside] if found.grammar and found.grammar.beside else []
    return "\n".join([*beside, cause, *_own_lines(last_lines)])


def _lines_around(cause: str, lines: list[str]) -> list[str]:
    """The cause with the lines that follow it, and the last lines that the bot itself wrote after those."""
    start = _position_of(cause, lines)
    end = start + _EXCERPT_LINES
    # For an uncaught C++ exception, the line before names its type.
    if start > 0 and lines[start - 1].startswith("terminate called"):
        start -= 1
    own_lines = _own_lines(lines[end:])
    return lines[start:end] + own_lines[-_MOST_OWN_LINES:]


def _position_of(cause: str, lines: list[str]) -> int:
    """Return the index of the last line that holds the cause, or else that of the last line."""
    if cause:
        for position in reversed(range(len(lines))):
            if cause in lines[position]:
                return position
    return max(len(lines) - 1, 0)


def _own_lines(lines: list[str]) -> list[str]:
    return [line[:_LONGEST_OWN_LINE] for line in lines if line.startswith(OWN_LINE)]
