"""Outputs and the job summary, for when a command runs as a step of a GitHub workflow."""

import os
import uuid
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from bot.core.names import REPRODUCER
from bot.core.records import Result
from bot.issues.plan import Change
from bot.reports import views
from bot.reports.templates import Templates

_SUMMARY_CHARACTERS = 100_000  # a step's summary is dropped whole past 1 MiB


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as stream:
            stream.write(text)


def set_outputs(**values: object) -> None:
    for name, value in values.items():
        text, end = str(value).lower() if isinstance(value, bool) else str(value), uuid.uuid4().hex
        _append(
            "GITHUB_OUTPUT", f"{name}<<{end}\n{text}\n{end}\n" if "\n" in text or "\r" in text else f"{name}={text}\n"
        )


def summarize(templates: str, results: Iterable[Result], done: Sequence[tuple[Change, int | None]] = ()) -> None:
    if not (os.environ.get("GITHUB_OUTPUT") or os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    counts: dict[str, Counter[str]] = {}
    failures: Counter[tuple[str | None, str]] = Counter()
    for result in results:
        if not result.model.startswith(REPRODUCER):
            counts.setdefault(f"{result.backend} {result.precision}", Counter())[result.status] += 1
            failures.update([(result.blame, result.title)] * (result.status == "fail"))
    total = sum(counts.values(), Counter[str]())
    set_outputs(passed=total["pass"], failed=total["fail"], skipped=total["skip"])
    variables = {
        "rates": views.rates(counts),
        "failures": [
            {"blame": blame, "title": title, "cases": count} for (blame, title), count in failures.most_common()
        ],
        "changes": [{"act": change.act.value, "issue": number, "title": change.title} for change, number in done],
    }
    _append("GITHUB_STEP_SUMMARY", Templates(templates).render("summary.md", variables, _SUMMARY_CHARACTERS) + "\n")
