"""Everything printed goes through here, so that untrusted text can drive neither a terminal nor a workflow."""

import json
import re
import sys
from collections.abc import Sequence

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_COMMAND = re.compile(r"(?m)^([^\S\n]*):(?=:)")


def printable(text: str) -> str:
    return _CONTROL.sub("\ufffd", text)


def inert(text: str) -> str:
    """The Actions runner obeys `::name::` at the start of a line, and `##[name]` anywhere in it."""
    return _COMMAND.sub(r"\1: ", printable(text)).replace("##[", "## [")


def json_line(value: object) -> str:
    """The runner would obey `##[` even inside JSON, where an escape is the same text."""
    return json.dumps(value).replace("##[", "#\\u0023[") + "\n"


def say(text: str = "") -> None:
    print(inert(text), flush=True)


def warn(text: str) -> None:
    print(inert(text), file=sys.stderr, flush=True)


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Aligned columns, numbers to the right. The last column is never padded or cut."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in (header, *rows)]
    widths = [max(len(row[column]) for row in cells) for column in range(len(header))]
    numeric = [bool(rows) and isinstance(rows[0][column], int) for column in range(len(header))]
    return "\n".join(
        "  ".join(
            cell.rjust(width) if right else cell.ljust(width)
            for cell, width, right in zip(row, widths, numeric, strict=True)
        ).rstrip()
        for row in cells
    )


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def human_size(size: float) -> str:
    for unit in ("B", "KB", "MB", "GB"):
        if size < 1000 or unit == "GB":
            break
        size /= 1000
    return f"{size:.0f} {unit}" if unit == "B" or size >= 9.95 else f"{size:.1f} {unit}"
