"""Signing short logs that differ only in their numbers once, as those of many runs of one failure do."""

import re
from collections.abc import Sequence

from bot.core.settings.schema import UserRule
from bot.signatures.every_error import distinct_errors
from bot.signatures.extract import clean
from bot.signatures.fingerprint import Fingerprint, Signer, holds_mask, with_numbers_masked
from bot.signatures.grammars import GRAMMARS, Grammar

_LONGEST_LOG = 1000  # masking a longer one costs more than signing it
_MOST_KEPT = 50_000
_REPEAT_OR_RANGE = re.compile(r"\{[\d,]+\}|0-9")


def _names_a_number(grammar: Grammar) -> bool:
    """Whether it looks for a certain number, such as an HTTP status."""
    texts = grammar.needle + grammar.beside + _REPEAT_OR_RANGE.sub("", grammar.pattern.pattern)
    return any(map(str.isdigit, texts))


_READ_NUMBERS = tuple(filter(_names_a_number, GRAMMARS))


def _has_telling_number(log: str) -> bool:
    return any(grammar.needle in log and grammar.pattern.search(log) for grammar in _READ_NUMBERS)


class LookalikeSigner:
    """Gives the fingerprints that `distinct_errors` gives. They are reused only where masking changes none of them."""

    def __init__(self, rules: Sequence[UserRule]) -> None:
        self._signer = Signer(rules)
        self._longest = 0 if rules else _LONGEST_LOG  # any number may matter to a user's rule
        self._known: dict[str, list[Fingerprint] | None] = {}  # by masked log; None if its numbers matter

    def __call__(self, log: str) -> list[Fingerprint]:
        if len(log) > self._longest or _has_telling_number(clean(log)):
            return self._sign(log)
        masked = with_numbers_masked(log)
        if known := self._known.get(masked):
            return known
        own = self._sign(log)
        if masked not in self._known and len(self._known) < _MOST_KEPT:
            is_blind = not any(map(holds_mask, own)) and self._sign(masked) == own
            self._known[masked] = own if is_blind else None
        return own

    def _sign(self, log: str) -> list[Fingerprint]:
        return [error.fingerprint for error in distinct_errors(log, self._signer)]
