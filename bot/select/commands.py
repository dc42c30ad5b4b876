"""Reading `/retest` and `/split` out of a comment. Its words only ever choose among models that are known."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from markdown_it import MarkdownIt
from rapidfuzz import fuzz, process

from bot.core.config import matches
from bot.core.names import hub_page, public
from bot.core.terms import BACKENDS, PRECISIONS

_COMMAND = re.compile(r"/(retest|split)(?:\s+(.*))?", re.IGNORECASE)
_MOST_WORDS, _LONGEST_WORD, _LARGEST_DIMENSION = 100, 1000, 2**20
_OPTION = re.compile(r"(?:--|[–—])?(backend|precision|dim|shape)s?(?:[=:](.*))?", re.IGNORECASE)  # noqa: RUF001


class CommandError(Exception):
    """`problem` picks the words in the reply's template."""

    def __init__(self, problem: str, **details: Any) -> None:
        super().__init__(problem)
        self.details = {"problem": problem, "word": "", "choices": [], **details}


@dataclass
class Command:
    verb: str
    names: list[str] = field(default_factory=list)
    backends: list[str] = field(default_factory=list)
    precisions: list[str] = field(default_factory=list)
    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)


def find_command(body: str) -> tuple[str, str] | None:
    """The verb and its words, from lines of plain paragraphs: not from quotes, code blocks or hidden comments."""
    tokens = MarkdownIt("commonmark").parse(body[:70_000].lstrip("\ufeff"))
    lines = [
        line for token in tokens if token.type == "inline" and token.level == 1 for line in token.content.splitlines()
    ]
    found = [match for line in lines if (match := _COMMAND.fullmatch(line.strip()))]
    if not found:
        return None
    verb = found[0][1].lower()
    return verb, " ".join(match[2] or "" for match in found if match[1].lower() == verb)


def parse_command(verb: str, text: str) -> Command:
    words = [quoted or plain.strip("`\"'<>,;") for quoted, plain in re.findall(r"`([^`]+)`|(\S+)", text)]
    if len(words) > _MOST_WORDS or any(len(word) > _LONGEST_WORD for word in words):
        raise CommandError("too-long")
    command, rest = Command(verb), iter(filter(None, words))
    for word in rest:
        option = _OPTION.fullmatch(word)
        if option and (option[2] is not None or not word[0].isalpha()):
            _set(command, option[1].lower(), option[2] or next(rest, ""))
        elif word.startswith("-"):
            raise CommandError("option", word=word)
        else:
            command.names.append(word)
    return command


def _set(command: Command, option: str, value: str) -> None:
    if option in ("backend", "precision"):
        choices, chosen = (BACKENDS, command.backends) if option == "backend" else (PRECISIONS, command.precisions)
        for word in value.lower().split(","):
            if word not in choices:
                raise CommandError("value", word=word, choices=list(choices))
            chosen.append(word)
        return
    found = re.fullmatch(r"(.+)=(\d{1,7}(?:[,x]\d{1,7}){0,7})", value)
    sizes = [int(size) for size in re.findall(r"\d+", found[2])] if found else []
    if not found or max(sizes) > _LARGEST_DIMENSION or (option == "dim" and len(sizes) > 1):
        raise CommandError("size", word=value)
    if option == "dim":
        command.dims[found[1]] = sizes[0]
    else:
        command.shapes[found[1]] = sizes


def resolve_name(word: str, known: Collection[str]) -> list[str]:
    """The known models that a word means: a name, a repository, a Hub address, a glob, or a unique short name."""
    page = hub_page(word)
    wanted = (
        page.name
        if page
        else re.sub(
            r"(?i)^(?:hf:|hf-(export):|(onnx-ops):)", lambda m: f"{m[1] or m[2]}/" if m[1] or m[2] else "", public(word)
        )
    )
    if word in known:
        return [word]
    if found := [name for name in known if matches(name, wanted) or (page and matches(name, f"export/{wanted}"))]:
        return sorted(found)
    lower = wanted.lower().strip("/")
    if re.search(r"[*?\[]", lower) and (
        found := [name for name in known if matches(name, f"*/{lower}") or matches(name, f"*/{lower}/*")]
    ):
        return sorted(found)
    # A short name is whole parts of a name. It is unique if all that comes before it is the same.
    owners: dict[str, list[str]] = {}
    for name in known if not word.startswith(("/", ".", "~")) else ():
        padded = f"/{name.lower()}/"
        at = max(padded.find(f"/{lower}/"), padded.find(f"/{lower}.onnx/"), padded.find(f"/test_{lower}/"))
        if at >= 0:
            owners.setdefault(padded[:at], []).append(name)
    if len(owners) == 1:
        return sorted(*owners.values())
    if owners:
        raise CommandError(
            "ambiguous", word=word, choices=sorted(name for names in owners.values() for name in names)[:5]
        )
    near = process.extract(lower, list(known), scorer=_likeness, processor=str.lower, limit=3, score_cutoff=70)
    raise CommandError("unknown", word=word, choices=[name for name, _, _ in near])


def _likeness(word: str, name: str, **_: Any) -> float:
    parts = name.removesuffix(".onnx").split("/")
    return max(fuzz.ratio(word.removesuffix(".onnx"), part) for part in ("/".join(parts), "/".join(parts[:2]), *parts))
