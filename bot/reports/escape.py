"""Keeping untrusted text as text, in Markdown and in a shell."""

import re
import shlex
from collections.abc import Iterable
from urllib.parse import quote

from markupsafe import Markup

from bot.core.console import printable

_GAP = "\u200b"
_LINKING = re.compile(r"(?i)@(?=\w)|#(?=\d)|\bGH-(?=\d)|:(?=//)|\bwww(?=\.)")
_SPECIAL = re.compile(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])|^[-+=#]|(?<=\d)[.)](?= |$)")
_LEAVES_A_BACKLINK = re.compile(r"/(?:issues|pull|discussions|commit)/")


def one_line(value: object, limit: int = 300) -> str:
    text = " ".join(printable(" ".join(str(value).split())).split())
    return text if len(text) <= limit else f"{text[: limit // 2]}…{text[-(limit // 2 - 1) :]}"


def unlinked(text: str) -> str:
    """GitHub finds mentions and references even in escaped text, but not across a zero-width space."""
    return _LINKING.sub(rf"\g<0>{_GAP}", text)


def prose(value: object) -> Markup:
    text = unlinked(one_line(value)).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return Markup(_SPECIAL.sub(r"\\\g<0>", text).replace(_GAP, "&#8203;"))


def _no_marker(text: str) -> str:
    return text.replace("<!--", f"<{_GAP}!--")


def _ticks(text: str, least: int) -> str:
    return "`" * max(least, 1 + max(map(len, re.findall("`+", text)), default=0))


def code(value: object) -> Markup:
    text = _no_marker(one_line(value))
    ticks, pad = _ticks(text, 1), " " * ("`" in text)
    return Markup(f"{ticks}{pad}{text}{pad}{ticks}" if text else "")


def cell(value: object) -> Markup:
    """A pipe splits a table's cell even inside a code span."""
    return Markup(str(code(re.sub(r"\\(?=\|)", rf"\\{_GAP}", str(value)))).replace("|", "\\|"))


def fence(value: object, language: str = "text") -> Markup:
    text = _no_marker(printable(str(value).replace("\r\n", "\n")).strip("\n"))
    ticks = _ticks(text, 3)
    return Markup(f"{ticks}{language}\n{text}\n{ticks}")


def link(label: object, url: str) -> Markup:
    """Just the label, unless `url` is a web address or an absolute path that is safe to link."""
    text = label if isinstance(label, Markup) else prose(label)
    if not re.match(r"https?://[\w.:-]+/|/\w", url) or _LEAVES_A_BACKLINK.search(url) or len(url) > 1000:
        return text
    return Markup(f"[{text}]({quote(url, safe='/:%#=?.-_~')})")


def shell_word(word: str) -> str:
    if (
        re.search(r"[\x00-\x1f\x7f]", word) or printable(word) != word
    ):  # a terminal would act on these as they are pasted
        return "$'" + "".join(f"\\x{byte:02x}" for byte in word.encode(errors="replace")) + "'"
    return shlex.quote(word).replace("<!--", "<''!--")


def shell(commands: Iterable[Iterable[str]]) -> str:
    """A command a line, with long ones broken before their flags."""
    lines = []
    for command in commands:
        line = ""
        for word in map(shell_word, command):
            wrap = word.startswith("--") and len(line.rpartition("\n")[2]) > 90
            line += (" \\\n  " if wrap else " " if line else "") + word
        lines.append(line)
    return "\n".join(lines)
