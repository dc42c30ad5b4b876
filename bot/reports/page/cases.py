"""The page's row for each case."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from bot.core.records.results import Input, Rest, Result
from bot.ledger.incoming import Incoming
from bot.reports import commands
from bot.reports.accuracy import Column
from bot.reports.escape import shell
from bot.reports.night import NightResults
from bot.reports.views import View
from bot.results.tally import subject_of
from bot.results.wording import outcome
from bot.signatures.fingerprint import Signer
from bot.signatures.logs import excerpt

_LOG_CHARACTERS = 4000
_MOST_INPUTS = 12


def script_safe(value: object) -> bytes:
    """JSON in which no text can end the script element."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")


class _Model(NamedTuple):
    place: int
    name: str
    source: str
    subject: str
    own_type: str


class CaseRows:
    """The page's rows. Each names its model, its column and its log by their positions in `tables`."""

    def __init__(self, night: NightResults, signer: Signer) -> None:
        self._night = night
        self._signer = signer
        self._models: dict[str, _Model] = {}
        self._columns: dict[Column, tuple[int, View]] = {}
        self._logs: dict[str, int] = {}
        self.by_signature: dict[str, list[Incoming]] = defaultdict(list)

    def encoded(self) -> Iterator[bytes]:
        """Yield the rows as the pieces of a JSON list, since a large sweep's would take much memory together.

        The tables and `by_signature` fill up meanwhile.
        """
        yield b"["
        for position, item in enumerate(self._night.items):
            yield b"," * bool(position) + script_safe(self._row(item))
        yield b"]"

    def tables(self) -> View:
        order = sorted(self._columns)
        return {
            "models": [model[1:] for model in self._models.values()],
            "columns": [view | {"place": order.index(column)} for column, (_, view) in self._columns.items()],
            "logs": list(self._logs),
        }

    def _row(self, item: Incoming) -> View:
        result = item.result
        row: View = {
            "model": self._place_of_model(result),
            "column": self._place_of_column(result),
            "status": result.status,
            "stage": result.stage,
        }
        change = self._night.change_of(item)
        optional = {
            "word": outcome(result) if result.status == "pass" and result.stage != "verify" else None,
            "error": result.error,
            "seconds": round(result.backend_seconds, 2) or None,
            "change": change.transition.value if change else None,
            "was": change.before.title if change and change.before.status == "fail" else None,
        }
        row |= {key: value for key, value in optional.items() if value is not None}
        if result.status != "pass" or result.notes or result.flaky:
            row |= _details(result)
        if result.status == "fail":
            row |= self._failure(item)
        return row

    def _place_of_model(self, result: Result) -> int:
        model = self._models.get(result.model)
        if model is None:
            model = _Model(len(self._models), result.model, result.source, subject_of(result), own_type="")
        if result.model_type and result.kind == "real":
            model = model._replace(own_type=result.model_type)
        self._models[result.model] = model
        return model.place

    def _place_of_column(self, result: Result) -> int:
        column = Column.of(result.case)
        if column not in self._columns:
            view = {"name": column.name, "backend": str(result.lane), "precision": result.variant.mode}
            self._columns[column] = (len(self._columns), view)
        return self._columns[column][0]

    def _failure(self, item: Incoming) -> View:
        result = item.result
        signature = self._night.signature_of(item)
        if signature:
            self.by_signature[signature.id].append(item)
        return self._rest(item) | {
            "blame": result.blame,
            "signature": signature.id if signature else "",
            "log": self._logs.setdefault(self._log(item), len(self._logs)),
            "node": result.diagnosis.node if result.diagnosis else "",
            "commands": _commands(result),
        }

    def _rest(self, item: Incoming) -> View:
        """The case's further defects, whether the rest passes, and its workaround."""
        result = item.result
        if not result.may_hide_defects:
            return {}
        hidden = []
        for defect in item.hidden:
            signature = self._night.signature_of(defect)
            if signature:
                self.by_signature[signature.id].append(defect)
            hidden.append({"signature": signature.id if signature else "", "title": defect.result.title})
        rest = result.rest or Rest()
        view: View = {"rest": {"hidden": hidden, "complete": rest.complete, "untested": rest.untested}}
        if result.workaround:
            command = shell([commands.explain(result, result.build)])
            view["workaround"] = msgspec.structs.asdict(result.workaround) | {"command": command}
        return view

    def _log(self, item: Incoming) -> str:
        """Return the case's log, or of a long one only its error and its end."""
        log = item.folder.log(item.result)
        if len(log) <= _LOG_CHARACTERS:
            return log
        error = excerpt(log, self._signer)[:_LOG_CHARACTERS]
        return f"{error}\n\n[The whole log is {item.result.log}. This is its end.]\n{log[-_LOG_CHARACTERS // 2 :]}"


def _details(result: Result) -> View:
    return {
        "title": result.cause,
        "notes": result.notes,
        "flaky": result.flaky,
        "inputs": list(map(_input, result.inputs[:_MOST_INPUTS])),
    }


def _input(item: Input) -> tuple[object, ...]:
    return item.name, item.type, item.shape, ", ".join(item.origins), item.values


def _commands(result: Result) -> list[str]:
    texts = [shell([commands.repro(result, result.build)])]
    if result.blame == "compiler" and (driver := commands.driver(result, result.build, thrown_by_migraphx=False)):
        texts.append(commands.script(driver))
    return texts
