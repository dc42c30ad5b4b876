"""Telling what a person wrote from what a program printed."""

import re

COMPLAINT = (
    r"not|cannot|can't|doesn't|must|should|only|required?|needs?|wrong|invalid|unsupported|inconsistent|incorrect"
    r"|mismatch(?:ed)?|failed|unknown|unable|missing|no"
)
_SOUNDS_BAD = re.compile(rf"(?i)\b(?:{COMPLAINT})\b|error|fail|fault|abort")
_WRITTEN_FORM = re.compile(r"(?m)^(?:#+|[-*]) |[a-z][.!?]$")  # a heading, a bullet, or a sentence's end
_PLAIN_WORD = re.compile(r"[(\"'*_]{0,3}[^\W\d_][^\W\d_A-Z]*(?:['\u2019-][^\W\d_]+)*[.,;:!?)\"'*_]{0,4}")
_SENTENCE_BREAK = re.compile(r"[^\W\d_][.!?] +[A-Z]")
_SENTENCE_END = re.compile(r"(?m)[^\W\d_][.!?][\"')]?(?:\s|$)")
_PERSONAL = re.compile(r"\b(?:I|[Ww]e|[Mm]y|[Oo]ur|[Tt]hanks?|[Hh]i|[Hh]ello)\b(?![/:])")

_SAMPLE_CHARACTERS = 20_000
_LEAST_PLAIN_SHARE = 0.8
_WORDS_OF_A_SENTENCE = 7
_WORDS_OF_A_PARAGRAPH = 30  # error messages are shorter


def is_prose(text: str) -> bool:
    """Whether the text is prose: mostly plain words that are in the first person, complain of nothing, or run on."""
    text = text[:_SAMPLE_CHARACTERS]
    if not _is_mostly_plain(text):
        return False
    if _PERSONAL.search(text) or (_WRITTEN_FORM.search(text) and not _SOUNDS_BAD.search(text)):
        return True
    has_sentences = _SENTENCE_BREAK.search(text) or len(_SENTENCE_END.findall(text)) > 1
    return len(text.split()) >= _WORDS_OF_A_PARAGRAPH and bool(has_sentences)


def is_sentence(line: str) -> bool:
    """Whether the line is a sentence of many plain words, unlike a shell's short "Segmentation fault"."""
    return len(line.split()) >= _WORDS_OF_A_SENTENCE and _is_mostly_plain(line)


def _is_mostly_plain(text: str) -> bool:
    words = [word for word in text.split() if any(map(str.isalnum, word))]
    plain = [word for word in words if _PLAIN_WORD.fullmatch(word)]
    return bool(words) and len(plain) >= _LEAST_PLAIN_SHARE * len(words)
