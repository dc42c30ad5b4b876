"""A sweep as it runs: a bar on a terminal, plain lines elsewhere, and a closing table."""

import os
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from bot.core.console import say, table
from bot.core.records import Result


def outcome(result: Result) -> str:
    if result.status == "fail":
        return f"fail at {result.stage} ({result.blame}): {result.title}"
    return f"skip: {result.reason}" if result.status == "skip" else "pass"


class Progress:
    def __init__(self, quiet: bool = False) -> None:
        self._quiet, self._total = quiet, 0
        self._counts: Counter[str] = Counter()
        self._bar: Any = None

    @contextmanager
    def showing(self, total: int) -> Iterator[None]:
        self._total = total
        if self._quiet or not sys.stdout.isatty() or os.environ.get("CI"):
            yield
            return
        from rich import progress

        columns = (progress.BarColumn(), progress.MofNCompleteColumn(), progress.TimeElapsedColumn())
        with progress.Progress(*columns, progress.TextColumn("{task.description}")) as self._bar:
            self._task = self._bar.add_task("", total=total)
            yield

    def grow(self, more: int) -> None:
        self._total += more

    def add(self, result: Result) -> None:
        self._counts[result.status] += 1
        done = self._counts.total()
        if self._bar:
            tally = ", ".join(f"{self._counts[status]} {status}" for status in ("pass", "fail", "skip"))
            self._bar.update(self._task, completed=done, total=self._total, description=tally)
        elif not self._quiet:
            marks = " (reused)" * result.reused + " (flaky)" * result.flaky
            line = (
                f"[{done}/{self._total}] {result.model} {result.backend} {result.precision}{marks}: {outcome(result)}"
            )
            say(" ".join(line.split()))


def closing_table(results: Iterable[Result]) -> str:
    counts: dict[tuple[str, str], Counter[str]] = {}
    titles: Counter[tuple[str, str]] = Counter()
    for result in results:
        counts.setdefault((result.backend, result.precision), Counter()).update(
            [result.status, *["reused"] * result.reused]
        )
        if result.status != "pass":
            titles[result.blame or "skip", result.title or result.reason] += 1
    columns = ("pass", "fail", "skip", "reused")
    text = table(
        ("backend", "precision", *columns),
        [(*key, *(count[c] for c in columns)) for key, count in sorted(counts.items())],
    )
    if titles:
        text += "\n\n" + table(("cases", "blame", "what"), [(count, *key) for key, count in titles.most_common(15)])
    return text + (f"\n… and {len(titles) - 15} more kinds" if len(titles) > 15 else "")
