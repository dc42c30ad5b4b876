"""Fuzzy matching of fingerprints into signatures.

Two messages are compared only if their identifying words agree. They then match if they differ by wording
alone: spelling, word order, filler, a few added words or an added clause. One word in place of another
(`start` for `limit`) is never wording, however long the message: a wrong merge hides a bug.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from rapidfuzz import fuzz, process
from rapidfuzz.distance import OSA

from bot.signatures.families import family_of
from bot.signatures.fingerprint import Fingerprint

_LEAST_SCORE = 80  # of 100; less similar messages are not compared word by word
_MOST_CANDIDATES = 20
_SHORTEST_MISSPELT_WORD = 6
_WORDS_PER_ADDED_WORD = 4  # a rewording may add one word for every four that the shorter message has
_FEWEST_HEAD_WORDS = 3
_LEAST_RESEMBLANCE = 80  # of 100

_TOKEN = re.compile(r"`[^`]*`|<\w+>|\w+(?:::\w+)*|[<>=!]=|[<>]")
_CLAUSE_BREAK = re.compile(r"[:;,.] | \(| - ")
_SUBJECT = re.compile(r"(?:(?:Kernel compile error|MLIR): )?(\w+(?:::\w+)*)(?: op_builder)? ?:(?!:)")
_DATA_TYPE = r"(?:u?int|float|fp|bf|[iuf])\d\w*|\w+_type|half|float|double|bool|string"
_IDENTIFYING = re.compile(rf"`.*|\w+::.*|.*\d.*|[a-z_]*[A-Z]\w*[A-Z]\w*|[a-z]+[A-Z]\w*|{_DATA_TYPE}")
_PLACEHOLDER = re.compile(r"<\w+>")
_FIGURE = re.compile(r"<(?:n|shape)>")
_WORD_ENDING = re.compile(r"(?<=\w{3})(?:ing|ed|es|e|(?<!s)s)$")


def _word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


# These plain words tell defects apart. They are modes, and the opposites that messages differ by.
_DECISIVE = _word_set(
    "nearest linear bilinear cubic bicubic reflect edge wrap constant dynamic static min max mean sum forward reverse "
    "backward backwards bidirectional input output start end first second last inner outer upper lower left right "
    "zero negative positive scalar packed broadcasted transposed standard tuple least most less greater number "
    "from count attribute runtime trailing leading event "
    "bias weight scale rank not non no without only < > <= >= == !="
)
_FILLER = _word_set(
    "a an the is are was were be been being of for to in on at as by with that this these it its do does did has "
    "have had currently yet now please sorry and or but arg argument value given provided"
)
_COMMON_WORDS = _DECISIVE | _FILLER

# Each phrase is replaced by one standard wording, in this order.
_SYNONYMS = {
    re.compile(
        r"\b(?:can't|cannot|can not|could not|couldn't|unable to|failed to|fails to|failure to)\b", re.I
    ): "not can",
    re.compile(r"n't\b", re.I): " not",
    re.compile(r"\b(?:unsupported|unimplemented|not implemented|not handled|not can handle)\b", re.I): "not support",
    re.compile(r"\b(?:should|needs? to|has to|have to|required to)\b", re.I): "must",
    re.compile(r"\b(?:identical|equal|matching)\b", re.I): "same",
    re.compile(r"\b(?:mismatch(?:ed|es)?|differs?)\b", re.I): "not match",
    re.compile(r"\b(?:incorrect|bad|illegal|wrong)\b", re.I): "invalid",
    re.compile(r"\bdims?\b", re.I): "dimension",
    re.compile(r"\b(?:unrecogni[sz]ed)\b", re.I): "unknown",
}


class Match(NamedTuple):
    signature: str
    score: float | None = None  # None if the signature already owns the fingerprint, or was founded by it


class _Wording(NamedTuple):
    """A message as it is compared."""

    identifiers: tuple[str, ...]  # operators, types and the like, which must agree exactly
    words: tuple[str, ...]  # the stems of the other words, without filler

    @property
    def sorted_text(self) -> str:
        return " ".join(sorted(self.words))


class _Form(NamedTuple):
    """A wording by which a fingerprint can match: that of its whole message, or of the message's head."""

    wording: _Wording
    is_whole: bool


class _IndexedForm(NamedTuple):
    form: _Form
    signature: str


@lru_cache(maxsize=1000)
def _wording(text: str) -> _Wording:
    identifiers = []
    if subject := _SUBJECT.match(text):
        operator = subject[1].lower().removeprefix("parse_")
        identifiers.append(operator.replace("_", ""))
        text = text[subject.end() :]

    for phrase, standard_wording in _SYNONYMS.items():
        text = phrase.sub(standard_wording, text)

    words = []
    for position, token in enumerate(_TOKEN.findall(text)):
        word = _singular(token.lower())
        # A capital in mid-sentence is an operator's name, as in "no kernel for Relu".
        may_be_operator = position > 0 and token[0].isupper() and word not in _COMMON_WORDS
        is_operator = may_be_operator and not _starts_sentence(token, text)
        if is_operator or _IDENTIFYING.fullmatch(token):
            identifiers.append(token.strip("`"))
        elif word not in _FILLER and not _PLACEHOLDER.fullmatch(token):
            words.append(_stem(word))
    return _Wording(identifiers=tuple(identifiers), words=tuple(words))


def _singular(word: str) -> str:
    """Drop a plural's `s`, if that leaves a decisive or a filler word."""
    singular = word.removesuffix("s")
    return singular if singular in _COMMON_WORDS else word


def _starts_sentence(token: str, text: str) -> bool:
    return bool(re.search(rf"[:.!] +{token}\b +[a-z]", text))


@lru_cache(maxsize=50_000)
def _stem(word: str) -> str:
    if word in _DECISIVE:
        return word
    return _WORD_ENDING.sub("", word)


def _is_misspelling(one: str, other: str) -> bool:
    if min(len(one), len(other)) < _SHORTEST_MISSPELT_WORD:
        return False
    # A typing mistake keeps a word's start, which `packed` and `unpacked` do not.
    if one[:2] != other[:2]:
        return False
    if one in _DECISIVE and other in _DECISIVE:
        return False
    if one.replace("_", "") == other.replace("_", ""):
        return True
    if OSA.distance(one, other) != 1:
        return False
    # In a name from the source code, one letter in place of another makes a different name.
    is_letter_replaced = len(one) == len(other) and sorted(one) != sorted(other)
    return not (is_letter_replaced and "_" in one)


def _same_meaning(one: _Wording, other: _Wording) -> bool:
    only_in_one = set(one.words) - set(other.words)
    only_in_other = set(other.words) - set(one.words)
    misspelt: set[str] = set()
    for word, other_word in product(only_in_one, only_in_other):
        if _is_misspelling(word, other_word):
            misspelt.update((word, other_word))
    only_in_one -= misspelt
    only_in_other -= misspelt

    is_word_replaced = only_in_one and only_in_other
    if is_word_replaced:
        return False
    added = only_in_one | only_in_other
    if any(word in _DECISIVE or "_" in word for word in added):
        return False
    if _swaps_decisive_words(one, other):
        return False
    shorter_length = min(len(one.words), len(other.words))
    return len(added) * _WORDS_PER_ADDED_WORD <= shorter_length


def _swaps_decisive_words(one: _Wording, other: _Wording) -> bool:
    """Whether the same decisive words come in another order, as in "input < output" and "output < input"."""
    in_one = _ordered_decisive_words(one)
    in_other = _ordered_decisive_words(other)
    return in_one != in_other and sorted(in_one) == sorted(in_other)


def _ordered_decisive_words(wording: _Wording) -> list[str]:
    """List the decisive words in order, without `not`, which can move without changing the meaning."""
    return [word for word in wording.words if word in _DECISIVE and word != "not"]


def _head(text: str) -> _Wording | None:
    """Return the message's first clause, if that can stand for all of it because the rest only gives figures."""
    subject = _SUBJECT.match(text)
    start = subject.end() if subject else 0
    clause_break = _CLAUSE_BREAK.search(text, start)
    if not clause_break:
        return None
    details = text[clause_break.end() :]
    if not _FIGURE.search(details):
        return None
    head = _wording(text[: clause_break.start()])
    if len(head.words) < _FEWEST_HEAD_WORDS or head.identifiers != _wording(text).identifiers:
        return None
    return head


def _forms(fingerprint: Fingerprint) -> list[_Form]:
    """List the wordings by which a fingerprint can match. A silent failure has none, so it matches only itself."""
    trace = fingerprint.trace
    if trace and trace.pass_at_fault:
        # One pattern is one defect, unless both sides know their rule, as two that are not whole never match.
        pattern = _Wording(identifiers=(fingerprint.earlier_id or fingerprint.id,), words=("pattern",))
        group = _Wording(identifiers=(fingerprint.group_id,), words=("kin",))
        by_group = [_Form(wording=group, is_whole=True)] if fingerprint.group_id else []
        return [*by_group, _Form(wording=pattern, is_whole=not trace.rule)]
    if fingerprint.silent:
        return []
    forms = [_Form(wording=_wording(fingerprint.text), is_whole=True)]
    if head := _head(fingerprint.text):
        forms.append(_Form(wording=head, is_whole=False))
    return [_in_family(form, family_of(trace.operator)) for form in forms] if trace else forms


def _in_family(form: _Form, family: str) -> _Form:
    wording = form.wording._replace(identifiers=(f"in {family}", *form.wording.identifiers))
    return form._replace(wording=wording)


class _Index:
    """The fingerprints that others may join, by their identifying words."""

    def __init__(self) -> None:
        self._entries: dict[tuple[str, ...], list[_IndexedForm]] = defaultdict(list)
        # RapidFuzz searches plain lists of text, so each entry's text is kept here at the same position.
        self._texts: dict[tuple[str, ...], list[str]] = defaultdict(list)

    def add(self, fingerprint: Fingerprint, signature: str) -> None:
        for form in _forms(fingerprint):
            identifiers = form.wording.identifiers
            self._entries[identifiers].append(_IndexedForm(form=form, signature=signature))
            self._texts[identifiers].append(form.wording.sorted_text)

    def find(self, fingerprint: Fingerprint) -> Match | None:
        for form in _forms(fingerprint):
            if match := self._find_form(form):
                return match
        return None

    def _find_form(self, form: _Form) -> Match | None:
        identifiers = form.wording.identifiers
        candidates = process.extract(
            form.wording.sorted_text,
            self._texts[identifiers],
            scorer=fuzz.ratio,
            score_cutoff=_LEAST_SCORE,
            limit=_MOST_CANDIDATES,
        )
        for _, score, position in candidates:
            entry = self._entries[identifiers][position]
            # Two messages that each add their own details to one head may be two defects.
            if not form.is_whole and not entry.form.is_whole:
                continue
            if _same_meaning(form.wording, entry.form.wording):
                return Match(signature=entry.signature, score=score)
        return None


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
    matches = {}
    unowned = []
    for fingerprint in distinct.values():
        if fingerprint.id in owners:
            matches[fingerprint.id] = Match(signature=owners[fingerprint.id])
        else:
            unowned.append(fingerprint)
    if not unowned:
        return matches

    old_founders = _Index()
    for anchor, signature in sorted(anchors, key=lambda pair: pair[0].id):
        old_founders.add(anchor, signature)

    new_founders = _Index()
    shortest_first = sorted(unowned, key=lambda item: (len(item.text), item.text))
    for fingerprint in shortest_first:
        match = old_founders.find(fingerprint) or new_founders.find(fingerprint)
        if match is None:
            match = Match(signature=fingerprint.id)
            new_founders.add(fingerprint, match.signature)
        matches[fingerprint.id] = match
    return matches


class Resemblances:
    """Finds the messages that a person's loose quote is like. That is enough for a link, and never for a match."""

    def __init__(self, known: Iterable[tuple[Fingerprint, str]]) -> None:
        telling = [(_wording(fingerprint.text), name) for fingerprint, name in known if not fingerprint.silent]
        self._known = [(wording, name) for wording, name in telling if len(wording.words) >= _FEWEST_HEAD_WORDS]
        self._texts = [wording.sorted_text for wording, _ in self._known]

    def signatures_like(self, text: str) -> set[str]:
        quote = _wording(text)
        if len(quote.words) < _FEWEST_HEAD_WORDS:
            return set()
        candidates = process.extract(
            quote.sorted_text,
            self._texts,
            scorer=fuzz.token_set_ratio,
            score_cutoff=_LEAST_RESEMBLANCE,
            limit=_MOST_CANDIDATES,
        )
        alike = (self._known[position] for _, _, position in candidates)
        return {name for wording, name in alike if _names_agree(quote, wording)}


def _names_agree(one: _Wording, other: _Wording) -> bool:
    """Whether the two name no different operators or types. People leave some out, and add their model's."""
    fewer, more = sorted(({name.lower() for name in side.identifiers} for side in (one, other)), key=len)
    return fewer <= more
