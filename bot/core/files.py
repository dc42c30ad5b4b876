"""Reading files as people save them, and writing them so that a kill loses nothing."""

import codecs
import os
from pathlib import Path
from typing import TypeVar

import msgspec

from bot.core.errors import UsageError
from bot.core.terms import FORMAT

T = TypeVar("T")
MB = 2**20


def sniff_encoding(head: bytes) -> str:
    """UTF-8, unless a byte-order mark or the pattern of zero bytes says UTF-16 or UTF-32."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd, pairs = head[0:400:2].count(0), head[1:400:2].count(0), len(head[:400]) // 2
    if max(even, odd) > pairs * 0.6 and min(even, odd) < pairs * 0.2:
        return "utf-16-le" if odd > even else "utf-16-be"
    return "utf-8-sig"


def read_text(path: Path, what: str, limit: int) -> str:
    """A small text file in any common encoding, with Unix line ends."""
    try:
        with path.open("rb") as stream:
            data = stream.read(limit + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {what} {path}: {error.strerror}. Check the path.") from error
    if len(data) > limit:
        raise UsageError(f"{path} is over the limit of {limit // MB} MB for {what}. Check the path, or split it.")
    try:
        text = data.decode(sniff_encoding(data))
    except UnicodeError:
        text = data.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


class _Versioned(msgspec.Struct):
    format: int = FORMAT


def decode_stored(data: bytes | str, kind: type[T], where: object) -> T:
    """Decode one of our stored formats. A newer one is refused before its fields are looked at."""
    try:
        version = msgspec.json.decode(data, type=_Versioned).format
        if version > FORMAT:
            raise UsageError(
                f"{where} has format {version}, from a newer migraphx-triage; this one reads up to {FORMAT}. "
                "It was left untouched. Upgrade migraphx-triage."
            )
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise UsageError(f"{where} is damaged: {error}. Restore it, or make it again.") from error


def write_atomically(path: Path, data: bytes) -> None:
    if path.is_dir():
        raise UsageError(f"{path} is a folder, and a file is to be written there. Give a file's name.")
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        draft.write_bytes(data)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_tree(folder: Path, files: dict[str, bytes]) -> None:
    for name, data in files.items():
        target = inside(folder, name)
        if target is None:
            raise UsageError(f"The stored file name {name!r} leaves its folder. Make the file that lists it again.")
        write_atomically(target, data)


def read_tree(folder: Path) -> dict[str, bytes]:
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in tree_files(folder)}


def tree_files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file() and not path.is_symlink())


def tree_size(folder: Path) -> int:
    return sum(path.stat().st_size for path in tree_files(folder))


def inside(folder: Path, relative: str) -> Path | None:
    """`folder/relative`, or None if `..`, an absolute path or a link takes it out of the folder."""
    if not relative or "\0" in relative or relative.startswith("/"):
        return None
    root = os.path.realpath(folder)
    return folder / relative if os.path.realpath(folder / relative).startswith(root.rstrip("/") + "/") else None


def shipped(relative: str) -> Path:
    """A file of the repository that the wheel carries too."""
    package = Path(__file__).parents[1]
    return package / "data" / relative if (package / "data").is_dir() else package.parent / relative


def cache_folder() -> Path:
    if chosen := os.environ.get("MIGRAPHX_TRIAGE_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "migraphx-triage"
