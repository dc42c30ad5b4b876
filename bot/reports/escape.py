"""Keeping untrusted text as text, in Markdown and in a shell."""

import html
import re
import shlex
from collections.abc import Iterable
from functools import lru_cache
from urllib.parse import quote

from markupsafe import Markup

from bot.core.system.console import printable
from bot.core.system.secrets import redact

_ZERO_WIDTH_SPACE = "\u200b"
_AUTOLINK_START = re.compile(r"(?i)@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=//)|\bwww(?=\.)")
_MARKDOWN_SYNTAX = re.compile(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=#]|(?<=\d)[.)](?= |$)")
_LEAVES_A_BACKLINK = re.compile(r"https?://.*/(?:issues|pull|discussions|commit)/")
_LINKABLE = re.compile(r"https?://[\w.:-]+/|/\w")  # a web address or an absolute path
_LONGEST_URL = 1000
_SHORTEST_FENCE = 3
_REPEATED = 200  # texts that are remembered, since most cells of a table and most words of a command recur

_ASCII_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_SHELL_WRAP_COLUMN = 90


def one_line(value: object, limit: int = 300) -> str:
    """Put a value on one printable line. If that is too long, leave out its middle."""
    text = printable(" ".join(redact(str(value)).split()))
    if len(text) <= limit:
        return text
    half = limit // 2
    start = text[:half]
    end = text[-(half - 1) :]
    return f"{start}…{end}"


def prose(value: object) -> Markup:
    return _prose(str(value))


@lru_cache(maxsize=_REPEATED)
def _prose(text: str) -> Markup:
    text = _break_autolinks(one_line(text))
    text = html.escape(text, quote=False)
    text = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", text)
    return Markup(text.replace(_ZERO_WIDTH_SPACE, "&#8203;"))


def code(value: object) -> Markup:
    text = _break_html_comments(one_line(value))
    if not text:
        return Markup("")
    backticks = _enclosing_backticks(text, at_least=1)
    if "`" in text:  # the spaces keep the text's own backticks apart from the enclosing ones
        text = f" {text} "
    return Markup(f"{backticks}{text}{backticks}")


def cell(value: object) -> Markup:
    """Make a code span for a table, where a pipe splits the cell even inside a code span."""
    # A backslash of the text's own, before a pipe, would cancel the one that is added here.
    text = str(value).replace("\\|", f"\\{_ZERO_WIDTH_SPACE}|")
    span = str(code(text))
    return Markup(span.replace("|", "\\|"))


def fence(value: object, language: str = "text") -> Markup:
    text = str(value).replace("\r\n", "\n")
    text = printable(text).strip("\n")
    text = _break_html_comments(text)
    backticks = _enclosing_backticks(text, at_least=_SHORTEST_FENCE)
    return Markup(f"{backticks}{language}\n{text}\n{backticks}")


def link(label: object, url: str) -> Markup:
    """Make a link, or return just the label if `url` is not a safe web address or absolute path."""
    text = label if isinstance(label, Markup) else prose(label)
    if not _is_safe_to_link(url):
        return text
    target = quote(url, safe="/:%#=?.-_~")
    return Markup(f"[{text}]({target})")


def _is_safe_to_link(url: str) -> bool:
    if len(url) > _LONGEST_URL or _LEAVES_A_BACKLINK.match(url):
        return False
    return bool(_LINKABLE.match(url))


def _break_autolinks(text: str) -> str:
    """Break mentions and references with a zero-width space, since GitHub finds them even in escaped text."""
    return _AUTOLINK_START.sub(rf"\g<0>{_ZERO_WIDTH_SPACE}", text)


def _break_html_comments(text: str) -> str:
    """Break the start of each HTML comment, so that untrusted text cannot forge a marker."""
    return text.replace("<!--", f"<{_ZERO_WIDTH_SPACE}!--")


def _enclosing_backticks(text: str, at_least: int) -> str:
    """Return a run of backticks that is longer than any in `text`."""
    runs = re.findall("`+", text)
    longest = max(map(len, runs), default=0)
    return "`" * max(at_least, longest + 1)


class Verbatim(str):
    """Words of our own that the shell is to act on. They are not quoted."""


def shell(commands: Iterable[Iterable[str]]) -> str:
    """Write each command on a line of its own, and break long ones before their flags."""
    return "\n".join(_shell_command(command) for command in commands)


def _shell_command(words: Iterable[str]) -> str:
    lines = [""]
    for word in map(_shell_word, words):
        line = lines[-1]
        if not line:
            lines[-1] = word
        elif word.startswith(("--", "-p")) and len(line) > _SHELL_WRAP_COLUMN:
            lines.append(f"  {word}")
        else:
            lines[-1] = f"{line} {word}"
    return " \\\n".join(lines)


@lru_cache(maxsize=_REPEATED, typed=True)
def _shell_word(word: str) -> str:
    if isinstance(word, Verbatim):
        return word
    has_control_characters = _ASCII_CONTROL.search(word) or printable(word) != word
    if has_control_characters:  # a terminal would act on them as they are pasted
        escapes = "".join(f"\\x{byte:02x}" for byte in word.encode(errors="replace"))
        return f"$'{escapes}'"
    # The empty quotes mean nothing to the shell, and keep the word from forging one of the bot's markers.
    return shlex.quote(word).replace("<!--", "<''!--")
