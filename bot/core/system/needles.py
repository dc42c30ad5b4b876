"""Finding which of many short texts a long one holds, in one pass over it."""

from collections.abc import Iterable

from ahocorasick_rs import AhoCorasick

_WINDOW = 100_000  # characters that are searched at once, so that a text full of needles takes little memory


class Needles:
    def __init__(self, needles: Iterable[str]) -> None:
        distinct = sorted(set(needles))
        self._overlap = max(map(len, distinct))
        self._find = AhoCorasick(distinct, store_patterns=True).find_matches_as_strings

    def found_in(self, text: str) -> set[str]:
        if not text.isascii():
            text = text.encode(errors="replace").decode()  # the library refuses a lone surrogate
        if len(text) <= _WINDOW:
            return set(self._find(text, overlapping=True))
        found: set[str] = set()
        for start in range(0, len(text), _WINDOW):
            found.update(self._find(text[start : start + _WINDOW + self._overlap], overlapping=True))
        return found
