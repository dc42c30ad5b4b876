"""Operators that share one implementation in MIGraphX, and so its defects."""

import re
from collections.abc import Collection, Iterable

_FAMILIES = {
    "Reduce operators": re.compile(r"Reduce\w+"),
    "Pooling operators": re.compile(r"(?:Max|Average|Lp)Pool"),
    "Loss operators": re.compile(r"SoftmaxCrossEntropyLoss|NegativeLogLikelihoodLoss"),
    "Softmax operators": re.compile(r"Softmax|LogSoftmax"),
    "Casts": re.compile(r"Cast|CastLike"),
    "Loops": re.compile(r"Loop|Scan"),
}
_RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_POINTWISE = re.compile(
    r"A(?:bs|dd|nd)|A?(?:[Cc]os|[Ss]in|[Tt]an)h?|Ceil|Clip|Div|Elu|Equal|Erf|Exp|Floor|Greater|HardSigmoid"
    r"|LeakyRelu|Less|Log|Max|Min|Mul|Neg|Not|Or|Pow|PRelu|Reciprocal|Relu|Round|Sigmoid|Sign"
    r"|Softplus|Softsign|Sqrt|Sub|Where|Xor"
)
_MOST_NAMED = 2


def family_of(operator: str) -> str:
    return next((name for name, members in _FAMILIES.items() if members.fullmatch(operator)), operator)


def family_in_a_pattern(operator: str) -> str:
    """Return an operator's family in a pass's pattern. Flatten, Squeeze and Unsqueeze all count as Reshape."""
    return "Reshape" if operator in _RESHAPES else family_of(operator)


def pattern_as_seen_by(pass_name: str, pattern: Iterable[str]) -> list[str]:
    """Return the families of a pattern's operators. To a pass that fuses, all pointwise operators are alike."""
    fuses = pass_name.startswith("fuse_")
    return ["Pointwise" if fuses and _POINTWISE.fullmatch(name) else family_in_a_pattern(name) for name in pattern]


def subject_of(operators: Collection[str]) -> str:
    """Name these members of one family for a title: one by one, or by the family if there are many."""
    if len(operators) > _MOST_NAMED:
        return family_of(min(operators))
    return " and ".join(sorted(operators))
