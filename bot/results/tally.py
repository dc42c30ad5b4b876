"""Counting results. Every table and every pass rate comes from here."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Literal, TypeVar

from bot.core.records.results import Result
from bot.results.transition import Ending, is_compiler_failure

Key = TypeVar("Key", bound=Hashable)
# What a count is of. Counts that were stored with the two together are of "all".
Subject = Literal["models", "operator tests", "generated models", "all"]


@dataclass
class Tally:
    passed: int = 0
    failed: int = 0  # by the compiler's fault
    skipped: int = 0
    other: int = 0  # failures of the setup, the model or the infrastructure

    def add(self, ending: Ending) -> None:
        if ending.status == "pass":
            self.passed += 1
        elif ending.status == "skip":
            self.skipped += 1
        elif is_compiler_failure(ending):
            self.failed += 1
        else:
            self.other += 1

    def __add__(self, other: "Tally") -> "Tally":
        return Tally(
            passed=self.passed + other.passed,
            failed=self.failed + other.failed,
            skipped=self.skipped + other.skipped,
            other=self.other + other.other,
        )

    def __sub__(self, other: "Tally") -> "Tally":
        return Tally(
            passed=self.passed - other.passed,
            failed=self.failed - other.failed,
            skipped=self.skipped - other.skipped,
            other=self.other - other.other,
        )

    @property
    def total(self) -> int:
        return self.passed + self.failed + self.skipped + self.other

    @property
    def rate(self) -> float | None:
        """The percentage that passed. Only the compiler's failures lower it."""
        judged = self.passed + self.failed
        if not judged:
            return None
        return round(100 * self.passed / judged, 1)


def subject_of(result: Result) -> Subject:
    if result.kind == "generated":
        return "generated models"
    return "operator tests" if result.kind == "operator test" else "models"


def tally_by(results: Iterable[Result], key: Callable[[Result], Key]) -> dict[Key, Tally]:
    """Count results by a key. Stored reproducers are left out, since they fail while their issue is open."""
    tallies: dict[Key, Tally] = defaultdict(Tally)
    for result in results:
        if result.kind != "reproducer":
            tallies[key(result)].add(result)
    return dict(tallies)
