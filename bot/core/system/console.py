"""Everything printed goes through here, so that untrusted text can drive neither a terminal nor a workflow."""

import json
import re
import sys
import time
from collections import deque
from collections.abc import Sequence
from typing import TextIO

from bot.core.system.secrets import redact, redact_json

_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_WORKFLOW_COMMAND = re.compile(r"(?m)^([^\S\n]*):(?=:)")
_ROUNDS_TO_TEN = 9.95  # a size from here up is shown without a decimal
_LARGEST_SIZE = 10**18  # another writer's results may state a size that no float holds
_printed_at = deque([0.0], maxlen=1)


def printable(text: str) -> str:
    return _CONTROL_CHARACTER.sub("\ufffd", text)


def _defuse(text: str) -> str:
    """Make text safe to print. The Actions runner obeys `::name::` at a line's start, and `##[name]` anywhere."""
    text = redact(printable(text))
    text = _WORKFLOW_COMMAND.sub(r"\1: ", text)
    return text.replace("##[", "## [")


def json_line(value: object) -> str:
    """Encode one line of JSON, with `##[` escaped, since the Actions runner would obey it even there."""
    return redact_json(json.dumps(value).encode()).decode().replace("##[", "#\\u0023[") + "\n"


def say(text: str = "") -> None:
    _print(text, sys.stdout)


def warn(text: str) -> None:
    _print(text, sys.stderr)


def _print(text: str, stream: TextIO) -> None:
    """Print a line in one write, since several threads print."""
    print(f"{_defuse(text)}\n", end="", file=stream, flush=True)
    _printed_at.append(time.monotonic())


def last_printed() -> float:
    return _printed_at[0]


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Align the columns, with numbers to the right. No line ends in padding, and no cell is cut."""
    columns = [_aligned_column(title, values) for title, *values in zip(header, *rows, strict=True)]
    lines = ["  ".join(cells).rstrip() for cells in zip(*columns, strict=True)]
    return "\n".join(lines)


def _aligned_column(title: object, values: Sequence[object]) -> list[str]:
    cells = [" ".join(str(value).split()) for value in (title, *values)]
    width = max(len(cell) for cell in cells)
    if values and isinstance(values[0], int):
        return [cell.rjust(width) for cell in cells]
    return [cell.ljust(width) for cell in cells]


def plural(count: int, noun: str) -> str:
    if count == 1:
        return f"{count:,} {noun}"
    return f"{count:,} {noun}s"


def human_size(size: float) -> str:
    if size < 1000:
        return f"{size:.0f} B"
    size = min(size, _LARGEST_SIZE)
    for unit in ("KB", "MB", "GB"):
        size /= 1000
        if size < 1000 or unit == "GB":
            break
    if size >= _ROUNDS_TO_TEN:
        return f"{size:.0f} {unit}"
    return f"{size:.1f} {unit}"
