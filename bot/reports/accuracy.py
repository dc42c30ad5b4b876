"""The accuracy table: a row for each model, and a column for each backend and precision."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from bot.core.backends import BACKENDS
from bot.core.cases import CaseKey
from bot.core.records.results import Result
from bot.core.system.console import printable
from bot.core.terms import PRECISIONS
from bot.reports import escape
from bot.reports.night import NightResults
from bot.results.wording import outcome

# A spreadsheet takes such a cell for a formula, a number, a date or a truth value.
_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sept?(?:ember)?|oct(?:ober)?"
    r"|(?:nov|dec)(?:ember)?)"
)
_FIGURES = r"\d[\d\s.,:/-]*"
_NOT_TAKEN_AS_TEXT = re.compile(
    r"(?i)\s*(?:[=+\-@\uff1d\uff0b\uff0d\uff20].*|true|false"
    r"|[($\u20ac\u00a3]?[\d.][\d\s.,:/%e+-]*(?:\)|(?<=\s)[ap]|[ap]m)?"
    rf"|{_FIGURES}{_MONTH}[\d\s.,:/-]*|{_MONTH}[\s.,/-]*{_FIGURES})",
    re.DOTALL,
)


class Column(NamedTuple):
    """A column of the table. Columns sort by precision first, so that a GPU stands beside `ref`."""

    place: tuple[int, bool, int]
    name: str

    @classmethod
    def of(cls, case: CaseKey) -> "Column":
        variant = case.variant
        place = (PRECISIONS.index(variant.precision), variant.dynamic, list(BACKENDS).index(variant.backend))
        return cls(place, f"{variant} {case.arch}".rstrip())


class _Cell(NamedTuple):
    result: Result
    issue: int | None

    @property
    def error(self) -> str:
        return "" if self.result.error is None else f"{self.result.error:.2g}"

    @property
    def seconds(self) -> str:
        seconds = self.result.backend_seconds
        decimals = 2 if seconds >= 0.01 else 3  # so that a tiny model's time is not shown as zero
        return f"{seconds:.{decimals}f}" if seconds else ""


class AccuracyTable:
    """A night's results by model and column, without generated models."""

    def __init__(self, night: NightResults) -> None:
        self._night = night
        self._cells: dict[str, dict[Column, _Cell]] = defaultdict(dict)
        for item in night.items:
            if item.result.is_rated:
                signature = night.signature_of(item)
                cell = _Cell(item.result, signature.issue if signature else None)
                self._cells[item.result.model][Column.of(item.result.case)] = cell
        self._columns = sorted({column for cells in self._cells.values() for column in cells})

    def _rows(self) -> Iterator[tuple[str, str, list[_Cell | None]]]:
        for model, cells in sorted(self._cells.items()):
            own_type = next((cell.result.model_type for cell in cells.values() if cell.result.model_type), "")
            yield model, own_type, [cells.get(column) for column in self._columns]

    def markdown(self) -> str:
        lines = [f"# Accuracy on {self._night.started:%Y-%m-%d}", ""]
        lines += [f"**This sweep is not whole.** {escape.prose(gap)}\n" for gap in self._night.gaps]
        lines += [f"{escape.prose(notice)}\n" for notice in self._night.notices]
        builds = sorted({item.result.build.label for item in self._night.items})
        lines += [f"Built with {', '.join(map(escape.code, builds))}.", ""]
        lines += ["An error is the largest RMS error of an output, as a share of that output's largest magnitude.", ""]
        lines.append(_markdown_row(["Model", "Type", *(escape.prose(column.name) for column in self._columns)]))
        lines.append("|---" * (len(self._columns) + 2) + "|")
        for model, own_type, cells in self._rows():
            lines.append(_markdown_row([escape.cell(model), escape.prose(own_type), *map(_markdown_cell, cells)]))
        return "\n".join(lines) + "\n"

    def csv(self) -> str:
        """Render the table as CSV, with each figure in a column of its own."""
        text = io.StringIO()
        writer = csv.writer(text)
        headers = (f"{column.name}{part}" for column in self._columns for part in ("", " error", " seconds", " issue"))
        writer.writerow(["model", "type", *map(_as_text, headers)])
        for model, own_type, cells in self._rows():
            writer.writerow(
                [_as_text(model), _as_text(own_type), *(part for cell in cells for part in _csv_cells(cell))]
            )
        return text.getvalue()


def _markdown_row(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"


def _markdown_cell(cell: _Cell | None) -> str:
    if cell is None:
        return "–"
    parts = [str(escape.prose(outcome(cell.result)))]
    if cell.error:
        parts.append(f"error {cell.error}")
    if cell.seconds:
        parts.append(f"{cell.seconds} s")
    if cell.issue:
        parts.append(f"#{cell.issue}")
    return ", ".join(parts)


def _csv_cells(cell: _Cell | None) -> list[str]:
    if cell is None:
        return [""] * 4
    return [_as_text(outcome(cell.result)), cell.error, cell.seconds, f"#{cell.issue}" if cell.issue else ""]


def _as_text(text: str) -> str:
    """Make a spreadsheet read the cell as text, even if it splits cells at semicolons or tabs."""
    pieces = re.split(r"(?<=[;\t\n])", printable(text))
    return "".join(f"'{piece}" if _NOT_TAKEN_AS_TEXT.fullmatch(piece) else piece for piece in pieces)
