"""Model lists: text files that hold one source a line."""

import re
from pathlib import Path

from bot.core.errors import UsageError
from bot.core.names import parse_source, written_source
from bot.core.system.files import MB
from bot.core.system.text import read_text
from bot.sources.local import is_elsewhere, local_models

_SUFFIXES = (".txt", ".list", ".lst")
_LARGEST_LIST = 16 * MB
_INVISIBLE = re.compile("[\ufeff\u200b\x1a]")  # a byte order mark, a zero-width space, and DOS's end of file
_COMMENT = re.compile(r"(^|\s)#.*")
_SEPARATORS = ",;"
_QUOTES = "\"'“”"


def expand_list(source: str) -> list[str]:
    """Return the sources that a model list names. Any other source stands for itself."""
    is_list = source.lower().endswith(_SUFFIXES) and parse_source(source).kind == "path"
    if not is_list:
        return [source]
    path = Path(source).expanduser()
    lines = read_text(path, "a model list", _LARGEST_LIST).split("\n")
    sources = []
    for number, line in enumerate(lines, start=1):
        entry = _entry_in(line)
        if not entry:
            continue
        try:
            sources.append(_source_of(entry, path.parent))
        except UsageError as error:
            raise UsageError(f"{path}, line {number}: {error}") from error
    if not sources:
        raise UsageError(f"The model list {path} names no model. Write one source a line.")
    return sources


def _entry_in(line: str) -> str:
    """Strip a line of its comment, and of what editors and pasting leave around a source."""
    text = _INVISIBLE.sub("", line)
    text = _COMMENT.sub("", text).strip()
    text = text.strip(_SEPARATORS).strip()
    return text.strip(_QUOTES)


def _source_of(entry: str, folder: Path) -> str:
    """Turn an entry into a source. A path starts from the list's folder, and a bare ORG/NAME is on the Hub."""
    source = written_source(entry, folder, bare_repositories=True)
    if parse_source(source).kind != "path":
        return source
    written_path = Path(source.replace("\\", "/")).expanduser()
    path = str(folder / written_path)
    if not is_elsewhere(source):
        local_models(path)  # A path that holds no model is refused here, while its line is known.
    return path
