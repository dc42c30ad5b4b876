"""Which models a word in a comment means. It only ever chooses among models that are known."""

import re
from collections import defaultdict
from collections.abc import Collection

from rapidfuzz import fuzz, process

from bot.comments.syntax import CommandError
from bot.core.names import hub_page, name_of
from bot.core.patterns import matches

_MOST_CHOICES = 5
_MOST_GUESSES = 3
_LEAST_LIKENESS = 70


def resolve_name(word: str, known: Collection[str]) -> list[str]:
    """Return the known models that a word means: a name, a repository, a Hub address, a glob or a short name."""
    if word in known:
        return [word]
    wanted = name_of(word)
    short = wanted.lower().strip("/")
    patterns = [wanted]
    if hub_page(word):
        patterns.append(f"export/{wanted}")
    found = _matching(known, patterns)
    if not found and re.search(r"[*?\[]", short):
        found = _matching(known, [f"*/{short}", f"*/{short}/*"])
    if not found and not word.startswith(("/", ".", "~")):
        found = _by_short_name(word, short, known)
    if found:
        return sorted(found)
    near = process.extract(
        short, list(known), scorer=_likeness, processor=str.lower, limit=_MOST_GUESSES, score_cutoff=_LEAST_LIKENESS
    )
    raise CommandError("unknown", word=word, choices=[name for name, _, _ in near])


def _matching(known: Collection[str], patterns: list[str]) -> list[str]:
    return [name for name in known if matches(name, patterns)]


def _by_short_name(word: str, short: str, known: Collection[str]) -> list[str]:
    """Find the names that have `short` as whole parts. It is ambiguous unless all that comes before it is the same."""
    spellings = (f"/{short}/", f"/{short}.onnx/", f"/test_{short}/")
    by_prefix: dict[str, list[str]] = defaultdict(list)
    for name in known:
        padded = f"/{name.lower()}/"
        start = max(map(padded.find, spellings))
        if start >= 0:
            by_prefix[padded[:start]].append(name)
    found = sorted(name for names in by_prefix.values() for name in names)
    if len(by_prefix) > 1:
        raise CommandError("ambiguous", word=word, choices=found[:_MOST_CHOICES])
    return found


def _likeness(word: str, name: str, **_: object) -> float:
    """Score how close a word is to the whole name, its repository, or any one part of it."""
    word = word.removesuffix(".onnx")
    name = name.removesuffix(".onnx")
    parts = name.split("/")
    repository = "/".join(parts[:2])
    return max(fuzz.ratio(word, part) for part in (name, repository, *parts))
