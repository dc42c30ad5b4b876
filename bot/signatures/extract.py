"""Finding the one line of a noisy log that names the cause."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

import msgspec

from bot.core.system.needles import Needles
from bot.core.terms import COMPILED_LINE
from bot.signatures.grammars import GRAMMARS, HARMLESS, SWALLOWED, WARNING, Grammar, is_generic

Symptom = Literal["crash", "hang", "wrong"]

# Only this much of a line is looked at, so that one huge line costs no more than a short one.
_CHARACTERS_BEFORE = 1600
_CHARACTERS_AFTER = 2000
_MOST_LINES = 400  # a grammar gives up after this many lines that have its needle and do not match
_GUESSING_CHARACTERS = 200_000  # how much of a log's end is read when no grammar knows it

NO_KERNEL = "No valid tuned compilation"
_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[ -/]?[@-~]|\][^\x07\x1b]{0,300}(?:\x07|\x1b\\))")
_TIMESTAMP = r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]{0,12}(?:Z|[+-]\d\d:?\d\d)?\]? ?(?:- )?"
_LINE_PREFIX = re.compile(
    r"\ufeff?"  # a byte order mark
    r"(?:[\w.-]{1,60} +\| |[^\t\n]{1,80}\t[^\t\n]{1,80}\t(?=\d{4}-))?"  # a container's name, or a job and its step
    rf"(?:{_TIMESTAMP}){{0,2}}"
    r"(?:##\[error\]|\[ERROR\] (?:\[[^\]\n]{1,300}\] )?)?"  # a log level
)
_SOUNDS_LIKE_ERROR = re.compile(
    r"(?i)error|fail|fatal|panic|exception|cannot|can't|could not|unable|invalid|unsupported|not "
)
# Shells, make and Python print these lines around any error.
_BOILERPLATE = re.compile(
    r"Aborted|Killed|Traceback|make(?:\[\d+\])?: |Process completed with exit code|\s*(?:File \"|at )"
)
_LEADING_FUNCTION = re.compile(r"^(?:\w*compute_shape: |(?:[a-z]+_[a-z_]+|parse|has|compute|operator\(\)): (?=\w+: ))")
_NEEDLES = Needles(text for grammar in GRAMMARS for text in (grammar.needle, grammar.beside) if text)


class ErrorLine(msgspec.Struct, frozen=True):
    """The line of a log that says most about the failure, taken apart."""

    grammar: Grammar | None  # None if no grammar knows the log, and the line is a guess
    message: str
    line: str
    site: str = ""  # the path and line number of a throw or an assert
    function: str = ""
    symptom: Symptom | None = None  # set only if the message says what happened, and not why


class LogLine(msgspec.Struct, frozen=True):
    """A line of a log, or the part of a very long line that surrounds a needle."""

    text: str
    end: int  # the offset in the log at which the text ends


def clean(log: str) -> str:
    """Remove colour codes, carriage returns, NULs, and the odd spaces that pasting from a web page leaves."""
    if not log.isascii():
        log = unicodedata.normalize("NFC", log)
        log = log.replace("\xa0", " ").replace("\u200b", "")
    if "\0" in log:
        log = log.replace("\0", "")
    if "\x1b" in log:
        log = _COLOUR.sub("", log)
    if "\r" in log:
        log = log.replace("\r\n", "\n").replace("\r", "\n")
    return log


def lines_with(log: str, needle: str, last: bool = False, most: int = _MOST_LINES) -> Iterator[LogLine]:
    """Yield the lines that hold `needle`. With `last`, go from the end of the log to its start."""
    position = log.rfind(needle) if last else log.find(needle)
    for _ in range(most):
        if position < 0:
            return
        earliest = max(position - _CHARACTERS_BEFORE, 0)
        start = log.rfind("\n", earliest, position) + 1
        if start == 0:
            start = earliest
        latest = position + _CHARACTERS_AFTER
        end = log.find("\n", position, latest)
        if end < 0:
            end = min(len(log), latest)
        yield LogLine(log[start:end], end)
        position = log.rfind(needle, 0, start) if last else log.find(needle, end)


def extract(log: str) -> ErrorLine:
    log = clean(log)
    if COMPILED_LINE in log:
        log = log.rpartition(COMPILED_LINE)[2]
    cause = _best_line(log)
    # Tuning survives some throws. One of them is the cause only if the compile then fails for want of a kernel.
    if cause.message.startswith(NO_KERNEL) and (swallowed := list(lines_with(log, SWALLOWED))):
        return _best_line(swallowed[-1].text)
    return cause


def grammars_for(log: str) -> tuple[Grammar, ...]:
    """Select the grammars whose needles the log holds, in their order."""
    return _grammars_with(frozenset(_NEEDLES.found_in(log)))


@lru_cache(maxsize=1000)
def _grammars_with(needles: frozenset[str]) -> tuple[Grammar, ...]:
    return tuple(grammar for grammar in GRAMMARS if needles >= {grammar.needle, grammar.beside or grammar.needle})


def _best_line(log: str) -> ErrorLine:
    """Take the first grammar's line that names a cause. Failing that, take a generic message, then a symptom."""
    first_generic: ErrorLine | None = None
    for grammar in grammars_for(log):
        if first_generic and grammar.symptom_only:
            return first_generic
        for log_line in lines_with(log, grammar.needle, grammar.last):
            cause = parse_line(grammar, log_line, log)
            if cause is None:
                continue
            if cause.symptom is None or grammar.symptom_only:
                return cause
            if first_generic is None:
                first_generic = cause
    return first_generic or _guess(log)


def parse_line(grammar: Grammar, log_line: LogLine, log: str) -> ErrorLine | None:
    line = without_prefix(log_line.text)
    match = grammar.pattern.search(line)
    if not match:
        return None
    if "[" in line and HARMLESS.search(line):
        return None

    groups = match.groupdict()
    message = grammar.message_of(match)
    function = groups.get("function") or ""
    if grammar.may_wrap and message.endswith(":"):
        continuation = line_after(log_line, log)
        if function:
            message = f"{message} {continuation}"
        else:  # the line broke right after the function's name, which was taken for the message
            function = message.removesuffix(":")
            message = continuation or message

    site = ""
    if groups.get("site"):
        path_start = line.rfind(" ", 0, match.start("site")) + 1
        site = line[path_start : match.end("site")]

    symptom = None
    # An assert inside the C++ library's containers says as little as a segfault.
    if grammar.symptom_only or groups.get("cpp_library") or is_generic(message):
        symptom = _parse_symptom(message)

    return ErrorLine(grammar=grammar, message=message, line=line.strip(), site=site, function=function, symptom=symptom)


def without_prefix(line: str) -> str:
    """Remove what CI systems and loggers put before a line. Most lines are ruled out without the pattern."""
    may_have_prefix = "|" in line or "\t" in line or line[:1] in "\ufeff[#12"
    if not may_have_prefix:
        return line
    if prefix := _LINE_PREFIX.match(line):
        return line[prefix.end() :]
    return line


def line_after(log_line: LogLine, log: str) -> str:
    following = log[log_line.end + 1 : log_line.end + _CHARACTERS_AFTER]
    line = following.partition("\n")[0]
    return without_prefix(line).strip()


def _parse_symptom(message: str) -> Symptom:
    if message.startswith("Time-out"):
        return "hang"
    if message.startswith("Wrong output"):
        return "wrong"
    return "crash"


def _guess(log: str) -> ErrorLine:
    """Guess the cause in a log that no grammar knows."""
    line = _likeliest_line(log)
    if not line:
        return ErrorLine(grammar=None, message="No message", line="", symptom="crash")
    if is_generic(line):
        return ErrorLine(grammar=None, message=line, line=line, symptom=_parse_symptom(line))
    return ErrorLine(grammar=None, message=_LEADING_FUNCTION.sub("", line), line=line)


def sounds_like_error(line: str) -> bool:
    return bool(_SOUNDS_LIKE_ERROR.search(line))


def _likeliest_line(log: str) -> str:
    """Return the last line that sounds like an error, or else the last line that says anything."""
    lines = log[-_GUESSING_CHARACTERS:].splitlines()
    last_line = ""
    for whole_line in reversed(lines[-_MOST_LINES:]):
        line = without_prefix(whole_line[-_CHARACTERS_AFTER:]).strip()
        if not line or HARMLESS.search(line) or WARNING.search(line) or _BOILERPLATE.match(line):
            continue
        if sounds_like_error(line):
            return line
        if not last_line:
            last_line = line
    return last_line
