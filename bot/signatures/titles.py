"""Turning a normalized error message into the title of an issue."""

import re
from collections.abc import Collection, Sequence

from bot.signatures.rules import PLACEHOLDER

_LONGEST_TITLE = 140
_OPERATORS_IN_A_GROUP_TITLE = 3
# These are part of the source, so a title keeps them: quoted words in a list or before a noun, and terms of a formula.
_QUOTED = r"""['"][a-z][a-z_]{1,29}['"]"""
_MEANINGFUL_QUOTES = re.compile(
    rf"(?:{_QUOTED},? )+(?:and|or) {_QUOTED}|{_QUOTED}(?= (?:inputs?|outputs?|attributes?|param\w*|arg\w*)\b)"
)
_MEANINGFUL_NUMBER = re.compile(r"(?<![\w.`])\d\d?(?= ?\* ?[a-z])|(?<=[a-z] [*+-] )\d\d?(?![\w.])")
_GENERAL_TAG = re.compile(r"^PARSE_(?:FROM|GRAPH): ")  # these parser tags name no operator
_OPERATOR_TAG = re.compile(
    r"^(?:PARSE|Parse)_(?P<parser>\w+):?"
    r"|^(?!HIP:|MLIR:|HSA_)(?P<operator>[A-Z_]{4,}(?=:)|\w+(?= op_builder|_op:))(?:_op| op_builder)? ?:"
)
_UNSUPPORTED_TYPE = re.compile(r"^Prototensor data type (\w+) not supported")

# The capitals of these operators cannot be worked out from a tag that is all in upper case.
_IRREGULAR_NAMES = (
    "GatherND",
    "GridSample",
    "GroupNorm",
    "InstanceNorm",
    "LayerNorm",
    "LSTM",
    "MatMul",
    "MatMulInteger",
    "MVN",
    "OneHot",
    "QLinearConv",
    "QLinearMatMul",
    "ReverseSequence",
    "ScatterND",
    "TopK",
)
_SPELLINGS = {name.upper(): name for name in _IRREGULAR_NAMES}


def title_of(text: str) -> str:
    title = text
    if not text.startswith("Assertion"):  # an assert's backticks enclose source code
        title = title.replace("`", "")
    title = PLACEHOLDER.sub("…", title)
    title = _GENERAL_TAG.sub("", title)
    title = _OPERATOR_TAG.sub(_respell_tag, title)
    title = _UNSUPPORTED_TYPE.sub(r"Data type \1 is not supported", title)
    title = title.replace("UNDEFINED is not supported", "UNDEFINED, as of a sequence or an optional, is not supported")
    return shortened(title)


def with_meaningful_words_kept(message: str) -> str:
    """Put backticks around the words of a message that the rules would take for a name or a size."""
    message = _MEANINGFUL_QUOTES.sub(lambda found: re.sub(r"['\"]", "`", found[0]), message)
    return _MEANINGFUL_NUMBER.sub(r"`\g<0>`", message)


def _respell_tag(match: re.Match[str]) -> str:
    """Spell a parser's tag, such as CONV_TRANSPOSE, as ONNX spells the operator."""
    tag = match["parser"] or match["operator"]
    if spelling := _SPELLINGS.get(tag.upper()):
        return f"{spelling}:"
    is_camel_case = tag[0].isupper() and not tag.isupper()
    if is_camel_case:
        return f"{tag}:"
    return tag.title().replace("_", "") + ":"


def group_title(subject: str, *, hows: Collection[str], operators: Collection[str]) -> str:
    """Word the title of one regression across operators, as "Scalars: wrong shape or crash in Abs and Exp"."""
    wrong = sorted(set(hows) - {"crash", "hang", "error"})
    symptoms = wrong if len(wrong) <= 1 else ["wrong output"]
    symptoms += [how for how in ("crash", "hang", "error") if how in hows]
    named = sorted(operators)[:_OPERATORS_IN_A_GROUP_TITLE]
    if len(operators) > len(named):
        named.append(f"{len(operators) - len(named)} more")
    places = f" in {listed(named)}" if named else ""
    return shortened(f"{subject}: {listed(symptoms, 'or')}{places}")


def listed(words: Sequence[str], conjunction: str = "and") -> str:
    *others, last = words
    return f"{', '.join(others)} {conjunction} {last}" if others else last


def shortened(title: str) -> str:
    """Cut a long title between two words."""
    if len(title) <= _LONGEST_TITLE:
        return title
    start = title[: _LONGEST_TITLE - 1]
    return start.rsplit(" ", 1)[0] + "…"
