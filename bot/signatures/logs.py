"""Reading logs of any size and encoding in bounded memory."""

import codecs
import io
from collections import deque
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import msgspec

from bot.core.errors import UsageError
from bot.core.files import MB
from bot.core.terms import OWN_LINE
from bot.core.text import log_encoding
from bot.signatures.extract import clean, lines_with
from bot.signatures.fingerprint import OPERATOR_LINE, Signer
from bot.signatures.grammars import GRAMMARS

_CHUNK, _OVERLAP = 2 * MB, 4000
_LONGEST_ROW = 64 * MB
_NEEDLES = tuple(dict.fromkeys([*(grammar.needle for grammar in GRAMMARS), OPERATOR_LINE]))


class _Row(msgspec.Struct):
    id: str | int
    log: str


def read_log(path: Path) -> str:
    """A whole log if it is small. Else its start, its end, and the lines between that a grammar may know."""
    with path.open("rb") as stream:
        data = stream.read(_CHUNK)
        decoder = codecs.getincrementaldecoder(log_encoding(data))("replace")
        head = previous = decoder.decode(data, final=len(data) < _CHUNK)
        first: dict[str, list[tuple[int, int, str]]] = {needle: [] for needle in _NEEDLES}
        last: dict[str, deque[tuple[int, int, str]]] = {needle: deque(maxlen=20) for needle in _NEEDLES}
        chunks, tail = 0, ""
        while data := stream.read(_CHUNK):
            chunks += 1
            tail = previous = clean(previous[-_OVERLAP:] + decoder.decode(data))
            for needle in _NEEDLES:
                for line, end in islice(lines_with(tail, needle), 20):
                    if end < len(tail) or len(line) > _OVERLAP // 2:  # else the next chunk has all of the line
                        (first[needle] if len(first[needle]) < 20 else last[needle]).append((chunks, end, line))
    if not chunks:
        return head
    kept = sorted({line for lines in (*first.values(), *last.values()) for line in lines})
    return "\n".join([head[: -_OVERLAP // 2], *(line for _, _, line in kept), tail])


def read_logs(path: Path) -> Iterator[tuple[str, str]]:
    """(id, log) for a text file, each row of a .jsonl file, or each file under a folder."""
    try:
        if (path / "results.jsonl").is_file() and (path / "logs").is_dir():
            path = path / "logs"
        if path.is_dir():
            for file in sorted(path.rglob("*")):
                if file.is_file() and not any(part.startswith(".") for part in file.relative_to(path).parts):
                    yield from read_logs(file)
        elif path.suffix.lower() in (".jsonl", ".ndjson"):
            yield from _rows(path)
        else:
            yield str(path), read_log(path)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Give log files, folders or .jsonl files.") from error


def _rows(path: Path) -> Iterator[tuple[str, str]]:
    decode = msgspec.json.Decoder(_Row).decode
    with path.open("rb") as raw:
        text = io.TextIOWrapper(raw, log_encoding(raw.peek()), errors="replace")
        for number, line in enumerate(iter(lambda: text.readline(_LONGEST_ROW), ""), 1):
            if len(line) == _LONGEST_ROW:
                raise UsageError(f"{path}, line {number}: over {_LONGEST_ROW // MB} MB. Give that log as a file.")
            try:
                row = decode(line)
            except msgspec.DecodeError as error:
                if line.isspace():
                    continue
                raise UsageError(
                    f'{path}, line {number}: {error}. Each line must be {{"id": ..., "log": ...}}.'
                ) from error
            yield str(row.id), row.log


def excerpt(log: str, signer: Signer, limit: int = 2500) -> str:
    """The few lines worth keeping as a sample. They give the fingerprint that the whole log gives."""
    lines = [line.rstrip() for line in clean(log).splitlines() if line.strip()]
    picked = signer.explain(log).cause.line
    at = next((index for index in reversed(range(len(lines))) if picked and picked in lines[index]), len(lines) - 1)
    own = [line[:500] for line in lines[at + 6 :] if line.startswith(OWN_LINE)][-6:]
    before = [line for line in lines[max(at - 1, 0) : max(at, 0)] if line.startswith("terminate called")]
    near = "\n".join([*before, *lines[max(at, 0) : at + 6], *own])
    if len(near) <= limit and signer(near) == signer(log):
        return near
    return "\n".join([picked, *(line[:500] for line in lines[-6:] if line.startswith(OWN_LINE) and line != picked)])
