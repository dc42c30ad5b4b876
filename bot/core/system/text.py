"""Turning bytes into text, in the encodings that people save files in."""

from json import detect_encoding
from pathlib import Path

from charset_normalizer import from_bytes

from bot.core.errors import UsageError
from bot.core.system.files import MB


def read_text(path: Path, what: str, limit: int) -> str:
    """Read a small text file in UTF-8, UTF-16, UTF-32 or Windows-1252, and give it Unix line ends."""
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {what} {path}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit // MB} MB for {what}. Check the path, or split it.")
    # With no sample to judge, the first of these that decodes the whole file wins. Given one, the library takes
    # a short line of punctuation for UTF-16, or the base64 in an issue's marker for a sign of a code page.
    candidates = [_unicode_form(data), "cp1252", "latin_1"]
    text = from_bytes(data, cp_isolation=candidates, steps=1, chunk_size=0, preemptive_behaviour=False).best()
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def log_encoding(head: bytes) -> str:
    """Choose the codec for a log from its first bytes. A log may hold stray bytes, or be cut anywhere."""
    whole_units = head[: len(head) // 4 * 4]
    match = from_bytes(whole_units, cp_isolation=[_unicode_form(head), "utf_8"], preemptive_behaviour=False).best()
    if match is None or match.encoding == "utf_8":
        return "utf_8_sig"
    return match.encoding


def _unicode_form(data: bytes) -> str:
    return detect_encoding(data).removesuffix("-sig")
