"""Turning bytes into text. The library guesses the encoding, among those that people save files in."""

from pathlib import Path

from charset_normalizer import from_bytes

from bot.core.errors import UsageError
from bot.core.files import MB

_UNICODE = ["utf_8", "utf_16", "utf_32", "utf_16_le", "utf_16_be"]
# All of a file must decode, but only its first bytes are judged for looking like text. Otherwise odd text further
# on, such as the base64 in an issue's marker, could make valid UTF-8 look more like Windows' code page.
_JUDGED_BYTES = 16
# ASCII read as UTF-16 looks like odd Chinese, which passes the library's usual limit of 0.2 now and then.
_MOST_MESS_IN_A_LOG = 0.1


def read_text(path: Path, what: str, limit: int) -> str:
    """A small text file in any common encoding, with Unix line ends."""
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {what} {path}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit // MB} MB for {what}. Check the path, or split it.")
    text = from_bytes(
        data,
        cp_isolation=[*_UNICODE, "cp1252"],
        steps=1,
        chunk_size=_JUDGED_BYTES,
        preemptive_behaviour=False,
    ).best()
    if text is None:
        raise UsageError(f"Cannot read {what} {path}: it is not text. Check the path, or save it as UTF-8.")
    return str(text).replace("\r\n", "\n").replace("\r", "\n")


def log_encoding(head: bytes) -> str:
    """The codec for a log that starts so. A log may hold stray bytes or be cut anywhere, and is then UTF-8."""
    whole_units = head[: len(head) // 4 * 4]
    match = from_bytes(
        whole_units,
        cp_isolation=_UNICODE,
        threshold=_MOST_MESS_IN_A_LOG,
        preemptive_behaviour=False,
    ).best()
    if match is None or match.encoding == "utf_8":
        return "utf_8_sig"
    return match.encoding
