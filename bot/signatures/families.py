"""Operators that share one implementation in MIGraphX, and so its defects."""

import re
from collections.abc import Collection

_FAMILIES = {
    "Reduce operators": re.compile(r"Reduce\w+"),
    "Pooling operators": re.compile(r"(?:Max|Average|Lp)Pool"),
    "Loss operators": re.compile(r"SoftmaxCrossEntropyLoss|NegativeLogLikelihoodLoss"),
    "Softmax operators": re.compile(r"Softmax|LogSoftmax"),
    "Casts": re.compile(r"Cast|CastLike"),
    "Loops": re.compile(r"Loop|Scan"),
}
_RESHAPES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze"}
_MOST_NAMED = 2


def family_of(operator: str) -> str:
    return next((name for name, members in _FAMILIES.items() if members.fullmatch(operator)), operator)


def family_in_a_pattern(operator: str) -> str:
    """Return an operator's family in a pass's pattern. Flatten, Squeeze and Unsqueeze all count as Reshape."""
    return "Reshape" if operator in _RESHAPES else family_of(operator)


def subject_of(operators: Collection[str]) -> str:
    """Name these members of one family for a title: one by one, or by the family if there are many."""
    if len(operators) > _MOST_NAMED:
        return family_of(min(operators))
    return " and ".join(sorted(operators))
