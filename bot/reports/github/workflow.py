"""Outputs and the job summary, for when a command runs as a step of a GitHub workflow."""

import os
import uuid
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain
from pathlib import Path

from bot.core.cases import Lane
from bot.issues.plan.changes import Change
from bot.reports import views
from bot.reports.templates import Templates
from bot.reports.views import View
from bot.results.folder import Folder
from bot.results.tally import Subject, Tally, subject_of, tally_by

_SUMMARY_CHARACTERS = 100_000  # a step's summary is dropped whole past 1 MiB


def set_outputs(**values: object) -> None:
    for name, value in values.items():
        _append("GITHUB_OUTPUT", _output_line(name, value))


def summarize(
    templates: str,
    folders: Sequence[Folder],
    done: Sequence[tuple[Change, int | None]] = (),
    notices: Sequence[str] = (),
) -> None:
    if not (os.environ.get("GITHUB_OUTPUT") or os.environ.get("GITHUB_STEP_SUMMARY")):
        return
    results = (result for folder in folders for result in folder.results() if result.is_rated)
    tallies = tally_by(results, lambda result: (result.lane, result.variant.mode, subject_of(result)))
    rates: dict[tuple[Lane, str], dict[Subject, Tally]] = defaultdict(dict)
    for (lane, mode, subject), tally in sorted(tallies.items()):
        rates[lane, mode][subject] = tally
    total = sum(tallies.values(), Tally())
    set_outputs(passed=total.passed, failed=total.failed + total.other, skipped=total.skipped)
    variables = {
        "rates": [views.rate(*key, by_subject) for key, by_subject in rates.items()],
        "failures": _failures(folders),
        "notices": list(notices),
        "changes": [{"act": change.act.value, "issue": number, "title": change.title} for change, number in done],
    }
    text = Templates(templates).render("summary.md", variables, _SUMMARY_CHARACTERS)
    _append("GITHUB_STEP_SUMMARY", f"{text}\n")


def _failures(folders: Sequence[Folder]) -> list[View]:
    results = chain.from_iterable(folder.model_results() for folder in folders)
    kinds = Counter((result.blame, result.title) for result in results if result.status == "fail")
    return [{"blame": blame, "title": title, "cases": count} for (blame, title), count in kinds.most_common()]


def _output_line(name: str, value: object) -> str:
    text = str(value).lower() if isinstance(value, bool) else str(value)
    if "\n" not in text and "\r" not in text:
        return f"{name}={text}\n"
    end = uuid.uuid4().hex
    return f"{name}<<{end}\n{text}\n{end}\n"


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as stream:
            stream.write(text)
