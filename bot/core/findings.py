"""What comparing one output with the reference found. Standard library only, since workers import this."""

from dataclasses import dataclass
from typing import Literal

FindingKind = Literal[
    "match", "inconclusive", "count", "type", "shape", "non-finite", "zeros", "drift", "out of bounds", "unwritten"
]

WAYS_TO_BE_WRONG: dict[FindingKind, str] = {
    "count": "wrong number of outputs",
    "type": "wrong type",
    "shape": "wrong shape",
    "non-finite": "NaN or infinity",
    "zeros": "all zeros",
    "drift": "wrong values",
    "out of bounds": "access out of bounds",
    "unwritten": "use of unwritten memory",
}
MEMORY_ERRORS: tuple[FindingKind, ...] = ("out of bounds", "unwritten")  # only the emulator finds these

# The sizes that can be a trigger. Their names are part of fingerprints.
EMPTY_TENSOR = "an empty tensor"
AXIS_OF_ONE = "an axis of 1"
SCALAR = "a scalar"
VERY_LARGE_TENSOR = "a very large tensor"
SPECIAL_SIZES = (EMPTY_TENSOR, AXIS_OF_ONE, SCALAR, VERY_LARGE_TENSOR)


@dataclass(frozen=True)
class Finding:
    kind: FindingKind
    detail: str = ""
    output: str = ""  # its name; empty if the finding is about the number of outputs, or about memory
    padded: bool = False  # only its leading rows were compared
    error: float | None = None  # RMS, as a share of the largest expected magnitude

    @property
    def wrong(self) -> bool:
        return self.kind in WAYS_TO_BE_WRONG

    @property
    def headline(self) -> str:
        """A few words on how a wrong output is wrong."""
        return WAYS_TO_BE_WRONG[self.kind]

    @property
    def description(self) -> str:
        return f"{self.headline}: {self.detail}"
