"""The bot's block in an issue's body, and the hidden marker that opens it."""

import re
from collections.abc import Iterator

from msgspec import field

from bot.core.errors import NewerFormatError, UsageError
from bot.core.records.base import Record
from bot.core.records.encoding import decode_stored, encode
from bot.core.terms import FORMAT
from bot.issues.trackers.protocol import _TAG_START

DASHBOARD = "dashboard"
CHECKLIST = "coverage"
END = "<!-- migraphx-triage:end -->"
_BEGIN = re.compile(r"(?m)^<!-- migraphx-triage:begin (\{[^\r\n]*\}) -->")
_OWNER = re.compile(rf"[0-9a-f]{{12}}|{DASHBOARD}|{CHECKLIST}")
REPORT_TAG = f"{_TAG_START}report -->"  # of the bot's one comment in a person's issue


class Marker(Record, frozen=True):
    format: int
    signature: str
    facts: str = ""  # a hash of what the block says, less what may change without being news
    older: str = ""  # a hash of what it says about older builds, which is kept up in a closed issue too
    moved: str = ""  # a hash of the signatures to which a comment has said that cases moved
    identity: str = ""  # a hash of its fingerprints and joins, which is kept up in any closed issue
    title: str = ""  # a hash of the title that the bot last set; any other is a person's
    labels: tuple[str, ...] = ()  # that the bot has added once, and so never adds again
    assignees: tuple[str, ...] = ()  # likewise
    revision: int = field(default=0, name="turn")  # how often the bot has closed or reopened it
    closed: str = ""  # the reason, if the bot's last act was to close it
    snapshot: str = ""


def new_marker(signature: str) -> Marker:
    return Marker(format=FORMAT, signature=signature)


def read(body: str, signature: str = "", *, trusted: bool = False) -> Marker | None:
    """Read this signature's marker, or the first. A marker in a newer format is an error only if `trusted`."""
    for _, marker in _markers(body, trusted=trusted):
        if signature in ("", marker.signature):
            return marker
    return None


def around(body: str, signature: str) -> tuple[str, str]:
    """Return people's text before and after the block. With no whole block, all the text comes before it."""
    for begin, marker in _markers(body):
        if marker.signature != signature:
            continue
        end = body.find(END, begin.end())
        if end >= 0 and not _BEGIN.search(body, begin.end(), end):
            return body[: begin.start()], body[end + len(END) :]
        body = body[: begin.start()] + body[begin.end() :]
        break
    if not body.strip():
        return "", ""
    return f"{body}\n\n", ""


def text_of(body: str, signature: str) -> str:
    """Return the text of the signature's block, without its marker."""
    for begin, marker in _markers(body):
        if marker.signature == signature:
            return body[begin.end() :].partition(END)[0].strip()
    return ""


def block(marker: Marker, text: str) -> str:
    return f"<!-- migraphx-triage:begin {encode(marker).decode()} -->\n{text}\n\n{END}"


def without_blocks(body: str) -> str:
    """Remove the bot's blocks from a text, even ones that a person pasted."""
    first, *rest = _BEGIN.split(body)
    return first + "".join(text.partition(END)[2] for text in rest[1::2])


def _markers(body: str, *, trusted: bool = False) -> Iterator[tuple[re.Match[str], Marker]]:
    for found in _BEGIN.finditer(body):
        try:
            marker = decode_stored(found[1], Marker, "An issue's marker")
        except NewerFormatError:
            if trusted:
                raise
        except UsageError:
            continue
        else:
            if _OWNER.fullmatch(marker.signature):
                yield found, marker
