"""The errors that a person quoted in Markdown. Pure."""

import html
import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token

from bot.core.system.secrets import redact
from bot.issues.markers import marker as markers
from bot.ledger.theirs import Quotes
from bot.signatures.every_error import PARSER_MESSAGE, error_lines, may_hold_error
from bot.signatures.extract import clean, extract
from bot.signatures.fingerprint import Signer

_LONGEST_TEXT = 300_000
_MOST_ERRORS = 200
_LONGEST_LINE = 1000  # its end is kept, which has the message

_SIGNER = Signer()
_MARKDOWN = MarkdownIt("commonmark").enable("table").disable("inline")
_HIDDEN = re.compile(r"<!--.*?(?:-->|\Z)|~~[^~\n]{1,1000}~~", re.DOTALL)  # a template's hint, or struck-out text
_TAG = re.compile(r"</?(?:pre|code|details|summary|p|b|div|span|blockquote|ul|li)\b[^<>]{0,200}>")
_LINE_BREAK = re.compile(r"<br ?/?>")
_CODE_SPAN = re.compile(r"(?<!`)(`{1,3})(?!`)(?P<code>.{1,2000}?)(?<!`)\1(?!`)")
_ASIDE = re.compile(r"(?i)\b(?:unrelated|off.topic|by the way|btw)\b")
# A line that names more operators than one, or that comes from the parser for TensorFlow.
_DOUBTFUL = re.compile(r"Unknown operator: ?\w+(?:(?:[,;/]| and) ?[A-Z]|.*Unknown operator)|\bsrc/tf/")
_TASK = re.compile(r"^\[[ xX]\] ")


def quotes_in(text: str, title: str = "") -> Quotes:
    text = redact(markers.without_blocks(clean(text[:_LONGEST_TEXT])))
    errors: list[str] = []
    mentions = [*error_lines(title), *_parser_messages(title)]
    could_quote = may_hold_error(text) or "`" in text or PARSER_MESSAGE.search(text)
    for token in _MARKDOWN.parse(text) if could_quote else ():
        if token.type in ("fence", "code_block"):
            errors += error_lines(token.content)
        elif token.type in ("inline", "html_block"):
            pasted, mentioned = _in_paragraph(_visible(token))
            errors += pasted
            mentions += mentioned
    is_aside = _ASIDE.search(text)
    mentions += [line for line in errors if is_aside or _DOUBTFUL.search(line)]
    errors = [line for line in errors if not is_aside and not _DOUBTFUL.search(line)]
    return Quotes(errors=_to_keep(errors, title), mentions=_to_keep(mentions, title))


def _visible(token: Token) -> str:
    text = _LINE_BREAK.sub("\n", _HIDDEN.sub("", token.content))
    if token.type == "html_block":
        text = html.unescape(_TAG.sub("\n", text))
    return _TASK.sub("", text)


def _in_paragraph(text: str) -> tuple[list[str], list[str]]:
    """Return the errors that were pasted into a paragraph, and those that it only mentions."""
    lines = []
    mentions = []
    for line in text.splitlines():
        line = _TAG.sub("", line).strip().strip("*")
        span = _CODE_SPAN.fullmatch(line)
        if span:
            lines.append(span["code"])
            continue
        quoted = [found for span in _CODE_SPAN.finditer(line) for found in error_lines(span["code"])]
        lines += filter(_has_grammar, quoted)
        mentions += [*quoted, *_parser_messages(line)]
        if not quoted:
            lines.append(line)
    found = error_lines("\n".join(lines))
    errors = [line for line in found if PARSER_MESSAGE.match(line) or _has_grammar(line)]
    return errors, [*mentions, *found]


def _has_grammar(line: str) -> bool:
    return extract(line).grammar is not None


def _parser_messages(line: str) -> Iterator[str]:
    for found in PARSER_MESSAGE.finditer(line):
        yield found[0].partition("`")[0]


def _to_keep(lines: list[str], title: str) -> tuple[str, ...]:
    distinct = list(dict.fromkeys(redact(line)[-_LONGEST_LINE:] for line in lines))[:_MOST_ERRORS]
    return tuple(dict.fromkeys(_needed_part(line, title) for line in distinct))


def _needed_part(line: str, title: str) -> str:
    """The least of a line that gives its fingerprint. What stands before an error may name a user or a machine."""
    message = extract(line).message
    from_the_source_file = line[max(line.rfind("src/"), 0) :]
    for part in (message, from_the_source_file):
        # A line that the title holds would be taken for the title's own.
        if part not in title and _SIGNER(part) == _SIGNER(line):
            return part
    return line
