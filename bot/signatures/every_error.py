"""Finding every error in a text, which may be one log, several logs, or a pasted list."""

import re
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice, pairwise
from typing import NamedTuple

import msgspec

from bot.core.system.needles import Needles
from bot.core.terms import OWN_LINE
from bot.signatures.extract import (
    NO_KERNEL,
    ErrorLine,
    clean,
    extract,
    grammars_for,
    line_after,
    lines_with,
    parse_line,
    sounds_like_error,
)
from bot.signatures.fingerprint import Fingerprint, Signer
from bot.signatures.grammars import GRAMMARS, NO_CONFIGS, SWALLOWED, Grammar
from bot.signatures.prose import COMPLAINT, is_prose, is_sentence

_MOST_ERRORS = 10_000  # of one text

# MIGraphX's messages as people paste them, without the place of the throw.
PARSER_MESSAGE = re.compile(r"Unknown operator: ?[A-Za-z].*|Prototensor data type \d.*|(?:PARSE|Parse)_\w+ ?: .+")
_NOT_AN_OPERATOR = r"(?i:error|warn(?:ing)?|note|info|debug|hint|tip|todo|edit|update|status|result|expected|actual)"
_OPERATOR_MESSAGE = rf"(?!{_NOT_AN_OPERATOR}:)[A-Za-z]\w{{1,40}}: (?=.*\b(?i:{COMPLAINT})\b).+"
_HIPRTC_FAILS = "HIPRTC_ERROR_COMPILATION"
_BARE_LINE = re.compile(
    r"^[ >*-]{0,8}(?:\d{1,5}[.)] )?"  # a bullet or a number
    rf"(?:(?:[^\s,]{{1,200}}(?:[,\t]\"?|(?::| -| ->)? {{1,40}})){{0,3}}?(?P<parser>{PARSER_MESSAGE.pattern})"
    rf"|(?P<operator>{_OPERATOR_MESSAGE}|{NO_CONFIGS}.*|(?:hiprtc: )?{_HIPRTC_FAILS}.*))"
)
_NEXT_CLAUSE = r" (?:when|whenever|while|after|because|but|I|we) "
# In a sentence, an error stands in quotes or backticks, or starts with the function that checks an operator's shapes.
_IN_A_SENTENCE = re.compile(
    r"""(?<!\w)(?P<mark>[`"'])(?P<quoted>(?:(?!(?P=mark)).){5,2000})(?P=mark)"""
    r"|\u201c(?P<curly>[^\u201d\n]{5,2000})\u201d"
    rf"|(?<=\S )(?P<bare>\w{{0,40}}compute_shape: \w{{1,40}}: (?:(?!{_NEXT_CLAUSE})[^,;.?!\n]){{1,300}})"
)
# These messages name no cause. Each only passes on an error of these grammars, and beside any other is one of its own.
_PASSES_ON = {
    _HIPRTC_FAILS: {"clang", "llvm-fatal", "stand-in", "disk-full"},
    NO_CONFIGS: {"mlir", "swallowed", "clang", "llvm-fatal"},
}
_TABLE_ROW = re.compile(r"(?m)^\| (.{1,5000}) \|\r?$")
_CODE_SPAN = re.compile(r"(?m)^([^`\n]{0,300})`(?=[^`\n]*: )([^`\n]{1,2000})`\r?$")
_LONGEST_LINE = 2000
_QUOTED_SOURCE = re.compile(r"(?m)^[ \d|~]*\^|: note: ")  # clang prints these under each error
_CHAINED = re.compile(r"During handling of the above|was the direct cause of")
_END_OF_COMPILE = re.compile(r" errors? generated|terminate called")
_SWALLOWED_THROW = re.compile(rf"{SWALLOWED}[\w:]+: ")
_NEEDLES = Needles(grammar.needle for grammar in GRAMMARS if not grammar.follows_errors)
_SHORTEST_LIST = 4  # fewer errors than this are taken for one log
_LONGEST_FAILURE = 20_000  # characters between an error and a line that passes it on


class Error(msgspec.Struct, frozen=True):
    text: str  # what was signed
    fingerprint: Fingerprint


class _LocatedError(NamedTuple):
    end: int
    text: str
    grammar: Grammar | None


def error_lines(text: str) -> list[str]:
    """List the line of each error, in order and once each. Signing such a line gives that error's fingerprint."""
    text = _without_markup(clean(text))
    known = _known_lines(text)
    found = [line for line in known.values() if line.text]
    found += _bare_lines(text, known)
    grammars = {line.grammar.name for line in known.values() if line.grammar}
    found = sorted((line for line in found if not _is_passed_on(line.text, grammars)), key=lambda line: line.end)
    kept = found[:1] + [line for previous, line in pairwise(found) if not _belongs_to(previous, line, text)]
    if len({line.text for line in kept}) < _SHORTEST_LIST:
        kept = [line for line in kept if not (line.grammar and line.grammar.repeats_cause)] or kept[:1]
    return list(dict.fromkeys(line.text for line in kept))[:_MOST_ERRORS]


def distinct_errors(log: str, sign: Signer) -> list[Error]:
    """Sign each distinct error of a log, with the main one first. Prose has only those that it quotes."""
    log = _without_markup(log)
    cause = extract(log)
    main = Error(log, sign.of_cause(cause, log))
    is_known = cause.grammar is not None and cause.symptom is None
    if _is_own_log(log) or (is_known and not may_hold_error(log.replace(cause.line, ""))):
        return [main]
    lines = error_lines(log)
    is_list = cause.grammar is None and len(lines) > 1
    errors = {main.fingerprint.id: main}
    if is_list or (not is_known and is_prose(log)):
        errors.clear()
        lines += _in_sentences(log)
    elif cause.grammar is None:
        lines = list(_in_sentences(cause.line))
        if not lines:
            return [main]
        errors.clear()
    for line in lines:
        fingerprint = sign(line)
        errors.setdefault(fingerprint.id, Error(line, fingerprint))
    return list(errors.values())


def holds_error(error: Error) -> bool:
    """Whether it is a known error or sounds like one, and is not just the last line of a log that has none."""
    cause = extract(error.text)
    return cause.grammar is not None or sounds_like_error(cause.line) or bool(error_lines(cause.line))


def _in_sentences(text: str) -> Iterator[str]:
    """Yield the errors that are quoted inside sentences."""
    for found in islice(_IN_A_SENTENCE.finditer(text), _MOST_ERRORS):
        yield from error_lines(found["quoted"] or found["curly"] or found["bare"])


def _is_passed_on(line: str, grammars: set[str]) -> bool:
    return any(message in line and not causes.isdisjoint(grammars) for message, causes in _PASSES_ON.items())


def _without_markup(text: str) -> str:
    """Give each cell of a Markdown table a line, and take an error out of the backticks that end its line."""
    if "| " in text:
        text = _TABLE_ROW.sub(lambda row: row[1].replace(" | ", "\n"), text)
    if "`" in text:
        text = _CODE_SPAN.sub(r"\1\2", text)
    return text


def _is_own_log(text: str) -> bool:
    """Whether the bot wrote this log. Such a log is about one failure, whatever else was printed on the way."""
    return text.startswith(OWN_LINE) or f"\n{OWN_LINE}" in text


def may_hold_error(text: str) -> bool:
    """Whether the text could hold an error. This quick test spares most logs the full search."""
    if _NEEDLES.found_in(text):
        return True
    return any(_could_be_bare(line) and _BARE_LINE.match(line) for line in text.splitlines())


def _could_be_bare(line: str) -> bool:
    if len(line) > _LONGEST_LINE:
        return False
    return ": " in line or "Prototensor" in line or NO_CONFIGS in line or _HIPRTC_FAILS in line


def _known_lines(text: str) -> dict[int, _LocatedError]:
    """Find the lines that a grammar knows, keyed by end offset. One that is no error of its own gets no text."""
    found: dict[int, _LocatedError] = {}
    for grammar in grammars_for(text):
        if grammar.follows_errors:
            continue
        for log_line in lines_with(text, grammar.needle, most=_MOST_ERRORS):
            if log_line.end in found or not (cause := parse_line(grammar, log_line, text)):
                continue
            line = cause.line
            if grammar.may_wrap and line.endswith(":"):
                line += f"\n{line_after(log_line, text)}"
            if grammar.beside not in line:
                line = f"{grammar.beside} {line}"
            is_separate = _stands_alone(cause) and not _is_survived_or_explained(line, text)
            found[log_line.end] = _LocatedError(log_line.end, line if is_separate else "", grammar)
    return found


def _is_survived_or_explained(line: str, text: str) -> bool:
    """Whether the line is a throw that tuning survived, or a lack of kernels that such a throw explains."""
    if _SWALLOWED_THROW.match(line):
        return NO_KERNEL not in text
    return NO_KERNEL in line and SWALLOWED in text


def _stands_alone(cause: ErrorLine) -> bool:
    assert cause.grammar
    if cause.grammar.symptom_only:
        return not is_sentence(cause.line)
    return cause.symptom is None or any(message in cause.message for message in _PASSES_ON)


def _bare_lines(text: str, known: dict[int, _LocatedError]) -> Iterator[_LocatedError]:
    in_prose = cache(partial(is_prose, text))
    end = -1
    wrapped = False
    for line in text.split("\n"):
        end += len(line) + 1
        is_new = end not in known and not wrapped
        wrapped = end in known and "\n" in known[end].text
        if not is_new or not _could_be_bare(line):
            continue
        bare = _BARE_LINE.match(line)
        if bare and not is_prose(line) and (bare["parser"] or not in_prose()):
            yield _LocatedError(end, (bare["parser"] or bare["operator"]).strip(), None)


def _belongs_to(previous: _LocatedError, line: _LocatedError, text: str) -> bool:
    """Whether the line is a part of the failure that the error before it began."""
    if previous.grammar is None or line.end - previous.end > _LONGEST_FAILURE:
        return False
    if _CHAINED.search(text, previous.end, line.end):
        return True
    if line.grammar and line.grammar.name == previous.grammar.name == "clang":
        between = text[previous.end : line.end]
        return bool(_QUOTED_SOURCE.search(between)) and not _END_OF_COMPILE.search(between)
    return False
