"""A sweep as it runs: a bar on a terminal, plain lines elsewhere, and a closing table."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from bot.core.backends import BACKENDS
from bot.core.cases import Variant
from bot.core.records.results import Result
from bot.core.system import activity
from bot.core.system.console import plural, say, table
from bot.results.folder import Folder
from bot.results.tally import Subject, Tally, subject_of
from bot.results.wording import case_name, outcome

_MOST_KINDS = 15
_LONGEST_NOTE = 150


class Progress:
    def __init__(self, *, quiet: bool = False) -> None:
        self._quiet = quiet
        self._total = 0
        self._tally = Tally()
        self._update_bar: Callable[[], None] | None = None

    @contextmanager
    def showing(self, total: int) -> Iterator[None]:
        self._total = total
        if not sys.stdout.isatty() or os.environ.get("CI"):
            with activity.spoken_by(say):
                yield
            return
        from bot.sweep.bar import Bar

        bar = Bar(transient=self._quiet)
        task = bar.add_task("", total=total)

        def update() -> None:
            tally = self._tally
            counts = f"{tally.passed} pass, {tally.failed} fail, {tally.skipped} skip, {tally.other} other"
            bar.update(task, completed=tally.total, total=self._total, description=counts)

        self._update_bar = update
        with bar, activity.spoken_by(lambda _: None):
            yield

    def grow(self, more: int) -> None:
        self._total += more

    def add(self, result: Result) -> None:
        self._tally.add(result)
        if self._update_bar:
            self._update_bar()
        elif not self._quiet:
            self._print_line(result)

    def note(self, text: str) -> None:
        if not self._update_bar and not self._quiet:
            say(" ".join(text.split()))

    def _print_line(self, result: Result) -> None:
        line = f"[{self._tally.total}/{self._total}] {case_name(result)}"
        if result.reused:
            line += " (reused)"
        if result.flaky:
            line += " (flaky)"
        why = "".join(f": {note[:_LONGEST_NOTE]}" for note in _telling_notes(result))
        words = f"{line}: {outcome(result)}{why}".split()
        say(" ".join(words))


def _telling_notes(result: Result) -> tuple[str, ...]:
    """Select the note that says why a case was skipped, or why a generated model's failure is not filed."""
    if result.status == "skip":
        return result.notes[:1]
    return result.notes[-1:] if result.status == "fail" and result.kind == "generated" else ()


def closing_table(folder: Folder) -> str:
    tallies: dict[tuple[Variant, str, Subject], Tally] = defaultdict(Tally)
    reused: Counter[tuple[Variant, str, Subject]] = Counter()
    not_passed: Counter[tuple[str, str]] = Counter()
    rules: set[str] = set()
    for result in folder.model_results():
        tallies[_row_of(result)].add(result)
        reused[_row_of(result)] += result.reused
        rules.update(result.rules)
        if result.status != "pass":
            not_passed[result.blame or "skip", result.cause] += 1
    rows = []
    for (variant, arch, subject), tally in sorted(tallies.items()):
        counts = (tally.passed, tally.failed, tally.skipped, tally.other, reused[variant, arch, subject])
        rows.append(
            (variant.backend, variant.mode, *counts, f"{subject}, only compiled for {arch}" if arch else subject)
        )
    text = table(("backend", "precision", "pass", "fail", "skip", "other", "reused", "of"), rows)
    if rules:
        text += f"\n\nGenerated models fired {plural(len(rules), 'rewrite rule')}."
    if not_passed:
        text += f"\n\n{_kinds_table(not_passed)}"
    return text


def _row_of(result: Result) -> tuple[Variant, str, Subject]:
    compiled_for = result.build.arch if BACKENDS[result.backend].compiles_only else ""
    if result.build.kernels_skipped:
        compiled_for += ", with kernels skipped"
    return result.variant, compiled_for, subject_of(result)


def _kinds_table(kinds: Counter[tuple[str, str]]) -> str:
    """The commonest ways in which cases did not pass."""
    rows = [(count, *kind) for kind, count in kinds.most_common(_MOST_KINDS)]
    text = table(("cases", "blame", "what"), rows)
    if len(kinds) > _MOST_KINDS:
        text += f"\n… and {len(kinds) - _MOST_KINDS} more kinds"
    return text
