"""Finding the one line of a noisy log that names the cause."""

import re
import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from bot.signatures.grammars import GRAMMARS, HARMLESS, Grammar, is_generic

_BEFORE, _AFTER = 1600, 2000  # how much of a line around a needle is looked at
_MOST_LINES = 400  # a grammar gives up after this many lines that have its needle and do not match
_COLOUR = re.compile(r"\x1b(?:\[[0-9;?]{0,40}[ -/]?[@-~]|\][^\x07\x1b]{0,300}(?:\x07|\x1b\\))")
_STAMP = r"\[?\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d[\d.,]{0,12}(?:Z|[+-]\d\d:?\d\d)?\]? ?(?:- )?"
_PREFIX = re.compile(
    rf"\ufeff?(?:[\w.-]{{1,60}} +\| |[^\t\n]{{1,80}}\t[^\t\n]{{1,80}}\t(?=\d{{4}}-))?(?:{_STAMP}){{0,2}}"
    r"(?:##\[error\]|\[ERROR\] (?:\[[^\]\n]{1,300}\] )?)?"
)
_SUSPICIOUS = re.compile(r"(?i)error|fail|fatal|panic|exception|cannot|can't|could not|unable|invalid|unsupported|not ")
_TRAILING = re.compile(
    r"Aborted|Killed|Traceback|make(?:\[\d+\])?: |Process completed with exit code|\s*(?:File \"|at )"
)
_BARE_FUNCTION = re.compile(r"^(?:\w*compute_shape: |(?:[a-z]+_[a-z_]+|parse|has|compute|operator\(\)): (?=\w+: ))")


class Cause(NamedTuple):
    grammar: Grammar | None
    message: str
    line: str
    site: str = ""  # path:line of a throw or assert
    function: str = ""
    symptom: str = ""


def clean(log: str) -> str:
    """Without colour codes, carriage returns, NULs, and the odd spaces that pasting from a web page leaves."""
    if not log.isascii():
        log = unicodedata.normalize("NFC", log).replace("\xa0", " ").replace("\u200b", "")
    if "\0" in log:
        log = log.replace("\0", "")
    if "\x1b" in log:
        log = _COLOUR.sub("", log)
    if "\r" in log:
        log = log.replace("\r\n", "\n").replace("\r", "\n")
    return log


def _bare(line: str) -> str:
    marked = "|" in line or "\t" in line or line[:1] in "\ufeff[#12"
    prefix = _PREFIX.match(line) if marked else None
    return line[prefix.end() :] if prefix else line


def lines_with(log: str, needle: str, last: bool = False) -> Iterator[tuple[str, int]]:
    """Windows of the lines that hold `needle`, each with the offset of its end."""
    at = log.rfind(needle) if last else log.find(needle)
    for _ in range(_MOST_LINES):
        if at < 0:
            return
        floor = max(at - _BEFORE, 0)
        start = log.rfind("\n", floor, at) + 1 or floor
        end = log.find("\n", at, at + _AFTER)
        end = end if end >= 0 else min(len(log), at + _AFTER)
        yield log[start:end], end
        at = log.rfind(needle, 0, start) if last else log.find(needle, end)


def extract(log: str) -> Cause:
    log = clean(log)
    generic: Cause | None = None
    for grammar in GRAMMARS:
        if grammar.needle not in log:
            continue
        if generic and grammar.symptom:
            return generic
        for window, end in lines_with(log, grammar.needle, grammar.last):
            line = _bare(window)
            match = grammar.pattern.search(line)
            if not match or ("[" in line and HARMLESS.search(line)):
                continue
            cause = _cause(grammar, match, line, log, end)
            if cause.symptom != "generic":
                return cause
            generic = generic or cause._replace(symptom="crash")
    return generic or _guess(log)


def _cause(grammar: Grammar, match: re.Match[str], line: str, log: str, end: int) -> Cause:
    groups = match.groupdict()
    message = (match.expand(grammar.message) if grammar.message else groups["message"]).strip()
    function = groups.get("function") or ""
    if message.endswith(":") and grammar.name == "migraphx-throw":  # a hard-wrapped paste goes on below
        rest = _bare(log[end + 1 : end + _AFTER].partition("\n")[0]).strip()
        function, message = (function, f"{message} {rest}") if function else (message[:-1], rest or message)
    site = ""
    if groups.get("site"):
        site = line[line.rfind(" ", 0, match.start("site")) + 1 : match.end("site")]
    symptom = grammar.symptom
    # An assert inside the C++ library's containers says as little as a segfault.
    if not symptom and (groups.get("header") or is_generic(message)):
        symptom = "generic"
    if grammar.name == "assert":
        function = _asserting_function(line, match)
    return Cause(grammar, message, line.strip(), site, function, symptom)


def _asserting_function(line: str, match: re.Match[str]) -> str:
    declaration = line[match.start() : match.start("message")]
    names = re.search(r"(?<![\w:])(?:\w{1,60}::){0,8}?(\w{1,60}::)?(\w{1,80}|operator\(\)|operator\[\])\(", declaration)
    return names[2] if names else ""


def _guess(log: str) -> Cause:
    """No grammar knows this log. Take its last line that sounds like an error, else its last line."""
    lines = [_bare(line[-_AFTER:]).strip() for line in log[-200_000:].splitlines()[-_MOST_LINES:]]
    lines = [line for line in lines if line and not HARMLESS.search(line) and not _TRAILING.match(line)]
    line = next((line for line in reversed(lines) if _SUSPICIOUS.search(line)), lines[-1] if lines else "")
    if not line or is_generic(line):
        return Cause(None, line or "No message", line, symptom="crash")
    return Cause(None, _BARE_FUNCTION.sub("", line), line)
