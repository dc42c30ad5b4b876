"""Fuzzy matching of fingerprints into signatures.

Two messages are compared only if their identifying words agree. They then match if they differ by wording
alone: spelling, word order, filler, a few added words or an added clause. One word in place of another
(`start` for `limit`) is never wording, however long the message: a wrong merge hides a bug.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from bot.signatures.fingerprint import Fingerprint

THRESHOLD = 80
_TOKEN = re.compile(r"`[^`]*`|<\w+>|\w+(?:::\w+)*|[<>=!]=|[<>]")
_CLAUSE = re.compile(r"[:;,.] | \(| - ")
_SUBJECT = re.compile(r"(?:(?:Kernel compile error|MLIR): )?(\w+(?:::\w+)*)(?: op_builder)? ?:(?!:)")
_TYPE = r"(?:u?int|float|fp|bf|[iuf])\d\w*|\w+_type|half|float|double|bool|string"
_IDENTIFYING = re.compile(rf"`.*|\w+::.*|.*\d.*|[a-z_]*[A-Z]\w*[A-Z]\w*|[a-z]+[A-Z]\w*|{_TYPE}")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Plain words that choose between defects: modes, and the pairs that messages differ by.
_DECISIVE = _words(
    "nearest linear bilinear cubic bicubic reflect edge wrap constant dynamic static min max mean sum forward reverse "
    "backward backwards bidirectional input output start end first second last inner outer upper lower left right "
    "zero negative positive scalar packed broadcasted transposed standard tuple least most less greater number "
    "from count attribute runtime trailing leading event "
    "bias weight scale rank not non no without only < > <= >= == !="
)
_FILLER = _words(
    "a an the is are was were be been being of for to in on at as by with that this these it its do does did has "
    "have had currently yet now please sorry and or but arg argument value given provided"
)
_REWORDINGS = (
    (r"\b(?:can't|cannot|can not|could not|couldn't|unable to|failed to|fails to|failure to)\b", "not can"),
    (r"n't\b", " not"),
    (r"\b(?:unsupported|unimplemented|not implemented|not handled|not can handle)\b", "not support"),
    (r"\b(?:should|needs? to|has to|have to|required to)\b", "must"),
    (r"\b(?:identical|equal|matching)\b", "same"),
    (r"\b(?:mismatch(?:ed|es)?|differs?)\b", "not match"),
    (r"\b(?:incorrect|bad|illegal|wrong)\b", "invalid"),
    (r"\bdims?\b", "dimension"),
    (r"\b(?:unrecogni[sz]ed)\b", "unknown"),
)
_COMPILED = [(re.compile(pattern, re.IGNORECASE), words) for pattern, words in _REWORDINGS]


class Match(NamedTuple):
    """`score` is None where the fingerprint is the signature's own, or founded it."""

    signature: str
    score: float | None = None


class _Wording(NamedTuple):
    identity: tuple[str, ...]
    words: tuple[str, ...]

    @property
    def text(self) -> str:
        return " ".join(sorted(self.words))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    return word if word in _DECISIVE else re.sub(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$", "", word)


@lru_cache(maxsize=1000)
def _wording(text: str) -> _Wording:
    identity, words = [], []
    if subject := _SUBJECT.match(text):
        identity.append(subject[1].lower().removeprefix("parse_").replace("_", ""))
        text = text[subject.end() :]
    for pattern, replacement in _COMPILED:
        text = pattern.sub(replacement, text)
    for position, token in enumerate(_TOKEN.findall(text)):
        lower = token.lower()
        singular = lower[:-1] if lower.endswith("s") and lower[:-1] in _DECISIVE | _FILLER else lower
        # A capital in mid-sentence is an operator's name, as in "no kernel for Relu".
        named = position > 0 and token[0].isupper() and singular not in _FILLER and singular not in _DECISIVE
        named = named and not re.search(rf"[:.!] +{token}\b +[a-z]", text)
        if named or _IDENTIFYING.fullmatch(token):
            identity.append(token.strip("`"))
        elif singular not in _FILLER and not re.fullmatch(r"<\w+>", token):
            words.append(_stem(singular))
    return _Wording(tuple(identity), tuple(words))


def _misspelt(one: str, other: str) -> bool:
    """A slip of the keys keeps a word's start, which `packed` and `unpacked` do not."""
    if min(len(one), len(other)) < 6 or one[:2] != other[:2] or {one, other} <= _DECISIVE:
        return False
    if one.replace("_", "") == other.replace("_", ""):
        return True
    swapped = sorted(one) == sorted(other)
    return OSA.distance(one, other) == 1 and (swapped or len(one) != len(other) or "_" not in one)


def _same_meaning(one: _Wording, other: _Wording) -> bool:
    ours, theirs = set(one.words) - set(other.words), set(other.words) - set(one.words)
    slips = [(a, b) for a in ours for b in theirs if _misspelt(a, b)]
    ours, theirs = ours - {a for a, _ in slips}, theirs - {b for _, b in slips}
    if ours and theirs:
        return False
    added = ours | theirs
    if any(word in _DECISIVE or "_" in word for word in added):
        return False
    decisive = [[word for word in side.words if word in _DECISIVE and word != "not"] for side in (one, other)]
    if len(set(decisive[0])) > 1 and sorted(decisive[0]) == sorted(decisive[1]) and decisive[0] != decisive[1]:
        return False  # "input is less than output" is not "output is less than input"
    return len(added) * 4 <= min(len(one.words), len(other.words))


def _head(text: str) -> _Wording | None:
    """The message up to where details start, if that much can stand for it and the details only give figures."""
    subject = _SUBJECT.match(text)
    clause = _CLAUSE.search(text, subject.end() if subject else 0)
    if not clause or not re.search(r"<(?:n|shape)>", text[clause.end() :]):
        return None
    head = _wording(text[: clause.start()])
    return head if len(head.words) >= 3 and head.identity == _wording(text).identity else None


class _Index:
    """The fingerprints that others may join, by their identifying words."""

    def __init__(self) -> None:
        self._texts: dict[tuple[str, ...], list[str]] = defaultdict(list)
        self._entries: dict[tuple[str, ...], list[tuple[_Wording, str, bool]]] = defaultdict(list)

    def add(self, fingerprint: Fingerprint, signature: str) -> None:
        if not fingerprint.silent:
            for wording, whole in self._forms(fingerprint):
                self._texts[wording.identity].append(wording.text)
                self._entries[wording.identity].append((wording, signature, whole))

    def find(self, fingerprint: Fingerprint) -> Match | None:
        if fingerprint.silent:
            return None
        for wording, whole in self._forms(fingerprint):
            texts, entries = self._texts[wording.identity], self._entries[wording.identity]
            close = process.extract(wording.text, texts, scorer=fuzz.ratio, score_cutoff=THRESHOLD, limit=20)
            for _, score, index in close:
                other, signature, other_whole = entries[index]
                # Two messages that each add their own details to one head may be two defects.
                if (whole or other_whole) and _same_meaning(wording, other):
                    return Match(signature, score)
        return None

    @staticmethod
    def _forms(fingerprint: Fingerprint) -> list[tuple[_Wording, bool]]:
        head = _head(fingerprint.text)
        return [(_wording(fingerprint.text), True), *([(head, False)] if head else [])]


def assign(
    fingerprints: Iterable[Fingerprint],
    owners: Mapping[str, str] | None = None,
    anchors: Iterable[tuple[Fingerprint, str]] = (),
) -> dict[str, Match]:
    """Give each fingerprint a signature, whatever their order.

    `owners` maps known fingerprints to their signatures. `anchors` are the fingerprints that founded those
    signatures. Only founders attract others, so matches never chain. A new signature has its founder's id.
    """
    owners = owners or {}
    distinct = {fingerprint.id: fingerprint for fingerprint in fingerprints}
    matches = {key: Match(owners[key]) for key in distinct if key in owners}
    new = sorted((item for item in distinct.values() if item.id not in owners), key=lambda f: (len(f.text), f.text))
    if not new:
        return matches
    known, found = _Index(), _Index()
    for anchor, signature in sorted(anchors, key=lambda pair: pair[0].id):
        known.add(anchor, signature)
    for fingerprint in new:
        match = known.find(fingerprint) or found.find(fingerprint)
        if match is None:
            found.add(fingerprint, fingerprint.id)
        matches[fingerprint.id] = match or Match(fingerprint.id)
    return matches
