"""Reading a command out of a comment."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeVar, cast

from markdown_it import MarkdownIt

from bot.core.backends import BACKENDS, Backend
from bot.core.records.case_list import BisectRequest, Job, Probe, RequestedCase, Tie
from bot.core.terms import PRECISIONS, VERBS, Precision, Verb

Choice = TypeVar("Choice", bound=str)
# Why a command is refused. Each has its wording in templates/refused.md.j2.
Problem = Literal[
    "unknown",
    "ambiguous",
    "too-many",
    "too-long",
    "nothing",
    "no-signature",
    "no-name",
    "same-fingerprint",
    "no-number",
    "not-tied",
    "tied-in-settings",
    "value",
    "size",
    "option",
    "trouble",
    "off",
    "old-workflow",
    "no-commits",
    "no-pull-request",
    "moved",
    "only-on-issues",
]

_COMMAND = re.compile(rf"/(?P<verb>{'|'.join(VERBS)})(?:\s+(?P<text>.*))?", re.IGNORECASE)
_WORD = re.compile(r"`([^`]+)`|(\S+)")
_SIZES = re.compile(r"(?P<name>.+)=(?P<sizes>\d{1,7}(?:[,x]\d{1,7}){0,7})")
_LONGEST_COMMENT = 70_000
_MOST_WORDS = 100
_LONGEST_WORD = 1000
_LARGEST_DIMENSION = 2**20


class CommandError(Exception):
    """The command is refused. `variables` are those of the reply's template."""

    def __init__(self, problem: Problem, *, word: str = "", choices: Sequence[str] = (), **counts: int) -> None:
        super().__init__(problem)
        self.problem = problem
        self.variables = {"problem": problem, "word": word, "choices": list(choices), **counts}


class RawCommand(NamedTuple):
    """A command as it was found, before its words are read."""

    verb: Verb
    text: str


@dataclass(kw_only=True)
class Command:
    verb: Verb
    names: list[str] = field(default_factory=list)
    backends: list[Backend] = field(default_factory=list)
    precisions: list[Precision] = field(default_factory=list)
    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    pull_request: int | None = None
    good: str = ""
    bad: str = ""


def find_command(body: str) -> RawCommand | None:
    """Find a comment's first command, with the words of every line that has the same verb."""
    found = [match for line in _plain_lines(body) if (match := _COMMAND.fullmatch(line.strip()))]
    if not found:
        return None
    verb = found[0]["verb"].lower()
    if verb not in VERBS:  # the pattern's case folding is wider than `lower`
        return None
    texts = [match["text"] or "" for match in found if match["verb"].lower() == verb]
    return RawCommand(verb=cast(Verb, verb), text=" ".join(texts))


def _plain_lines(body: str) -> list[str]:
    """The lines of plain paragraphs, without those of quotes, code blocks and hidden comments."""
    tokens = MarkdownIt("commonmark").parse(body[:_LONGEST_COMMENT].lstrip("\ufeff"))
    lines = []
    for token in tokens:
        if token.type == "inline" and token.level == 1:
            lines += token.content.splitlines()
    return lines


def _parse_choices(value: str, choices: Sequence[Choice]) -> list[Choice]:
    words = value.lower().split(",")
    for word in words:
        if word not in choices:
            raise CommandError("value", word=word, choices=choices)
    return cast(list[Choice], words)


def _named_sizes(value: str) -> tuple[str, list[int]]:
    found = _SIZES.fullmatch(value)
    if not found:
        raise CommandError("size", word=value)
    sizes = [int(size) for size in re.findall(r"\d+", found["sizes"])]
    if max(sizes) > _LARGEST_DIMENSION:
        raise CommandError("size", word=value)
    return found["name"], sizes


def _set_backends(command: Command, value: str) -> None:
    command.backends += _parse_choices(value, list(BACKENDS))


def _set_precisions(command: Command, value: str) -> None:
    command.precisions += _parse_choices(value, PRECISIONS)


def _set_dim(command: Command, value: str) -> None:
    name, sizes = _named_sizes(value)
    if len(sizes) > 1:
        raise CommandError("size", word=value)
    command.dims[name] = sizes[0]


def _set_shape(command: Command, value: str) -> None:
    name, sizes = _named_sizes(value)
    command.shapes[name] = sizes


def _set_pull_request(command: Command, value: str) -> None:
    number = re.fullmatch(r"#?([1-9]\d{0,8})", value, re.ASCII)
    if not number:
        raise CommandError("no-pull-request", word=value)
    command.pull_request = int(number[1])


def _set_good(command: Command, value: str) -> None:
    command.good = value


def _set_bad(command: Command, value: str) -> None:
    command.bad = value


_OPTIONS: dict[str, Callable[[Command, str], None]] = {
    "backend": _set_backends,
    "precision": _set_precisions,
    "dim": _set_dim,
    "shape": _set_shape,
    "pr": _set_pull_request,
    "good": _set_good,
    "bad": _set_bad,
}
_ONLY_FOR: dict[str, Verb] = {"pr": "retest", "good": "bisect", "bad": "bisect"}
# Phones and editors turn two hyphens into a dash.
_OPTION = re.compile(
    rf"(?P<dash>--|[\u2013\u2014])?(?P<name>{'|'.join(_OPTIONS)})s?(?:[=:](?P<value>.*))?", re.IGNORECASE | re.ASCII
)


def parse_command(raw: RawCommand) -> Command:
    words = [quoted or plain.strip("`\"'<>,;") for quoted, plain in _WORD.findall(raw.text)]
    if len(words) > _MOST_WORDS or any(len(word) > _LONGEST_WORD for word in words):
        raise CommandError("too-long")
    command = Command(verb=raw.verb)
    rest = filter(None, words)
    for word in rest:
        option = _OPTION.fullmatch(word)
        if option and (option["dash"] or option["value"] is not None):  # a bare `shape` may be a model's name
            name = option["name"].lower()
            if _ONLY_FOR.get(name, command.verb) != command.verb:
                raise CommandError("option", word=word)
            set_option = _OPTIONS[name]
            set_option(command, option["value"] or next(rest, ""))
        elif word.startswith("-"):
            raise CommandError("option", word=word)
        else:
            command.names.append(word)
    return command


@dataclass(frozen=True, kw_only=True)
class Work:
    """What a command asks for: the jobs to run, and what its reply will need."""

    asked: Sequence[RequestedCase] = ()  # the cases that the reply is about
    jobs: Sequence[Job] = ()
    dims: dict[str, int] = field(default_factory=dict)
    shapes: dict[str, list[int]] = field(default_factory=dict)
    tie: Tie | None = None
    searches: Sequence[BisectRequest] = ()
    probes: Sequence[Probe] = ()
    runner_sources: tuple[str, ...] = ()
    unlisted: tuple[str, ...] = ()
