"""The HTML report: one file that needs nothing else. Its data is JSON, which its script shows only as text."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import jinja2
import msgspec
from markupsafe import Markup

from bot.core.config import Settings
from bot.core.files import shipped, write_atomically
from bot.core.records import Build, Input, Result
from bot.core.terms import STAGES, Stage
from bot.ledger import standings
from bot.ledger.records import Ledger, SweepRecord
from bot.reports import commands, views
from bot.reports.escape import shell
from bot.reports.views import View
from bot.results.folder import Folder
from bot.results.tally import Tally
from bot.signatures.fingerprint import Signer

_LOG_CHARACTERS = 4000
_MOST_INPUTS = 12
_PLACE_OF_DATA = "<the data>"


def write_report(
    path: Path,
    folders: Sequence[Folder],
    ledger: Ledger,
    settings: Settings,
    issues_url: str = "",
) -> None:
    table = _Table(ledger, Signer(settings.rules))
    for folder in folders:
        for result in folder.model_results():
            table.add(folder, result)
    started = min(folder.run.started for folder in folders)
    data = {
        "time": f"{started:%Y-%m-%d %H:%M} UTC",
        "builds": sorted({build.label for build in table.builds}),
        "trouble": [folder.run.trouble for folder in folders if folder.run.trouble],
        "history": [_point_in_history(ledger, record) for record in ledger.sweeps],
        "totals": views.counts(sum(table.by_stage.values(), Tally())),
        "stages": [_stage(stage, table.by_stage[stage]) for stage in STAGES],
        "signatures": [view for view in views.ranked(ledger, settings.issues) if view["id"] in table.signatures],
        "issues": issues_url,
        "logs": list(table.logs),
    }
    before_data, after_data = _render(data["time"])
    fields = _script_safe(data).removesuffix(b"}")
    write_atomically(path, before_data, fields, b',"rows":[', table.rows, b"]}", after_data)


def _point_in_history(ledger: Ledger, record: SweepRecord) -> View:
    """A sweep of an older build, or one that stopped early, is no step in the trend."""
    leading = [standing for standing in standings.of_sweep(ledger, record) if standing.leads]
    rates = [views.rate(standing.lane, standing.mode, standing.by_subject) for standing in leading]
    return {"time": f"{record.time:%Y-%m-%d %H:%M}", "rates": rates}


def _stage(stage: Stage, ended_there: Tally) -> tuple[Stage, int, int, int]:
    return stage, ended_there.passed, ended_there.failed + ended_there.other, ended_there.skipped


class _Table:
    """A row for each case, and what the rows add up to."""

    def __init__(self, ledger: Ledger, signer: Signer) -> None:
        self._ledger = ledger
        self._signer = signer
        self._owners = ledger.owners()
        self.rows = bytearray()  # as JSON, since a large sweep's rows would take ten times the memory as objects
        self.logs: dict[str, int] = {}  # each once, with its position
        self.signatures: set[str] = set()
        self.builds: set[Build] = set()
        self.by_stage: dict[Stage, Tally] = defaultdict(Tally)

    def add(self, folder: Folder, result: Result) -> None:
        self.builds.add(result.build)
        self.by_stage[result.stage].add(result)
        row: View = {
            "model": result.model,
            "case": f"{result.variant} {result.build.arch}".rstrip(),
            "status": result.status,
            "stage": result.stage,
        }
        if result.status == "pass" and result.stage == "compile":
            row["word"] = "compiles, no kernels" if result.build.kernels_skipped else "compiles"
        if result.status != "pass" or result.notes or result.flaky:
            row |= _details(result)
        if result.status == "fail":
            row |= self._failure(folder, result)
        if self.rows:
            self.rows += b","
        self.rows += _script_safe(row)

    def _failure(self, folder: Folder, result: Result) -> View:
        log = folder.log(result)
        signature = self._signature_of(folder, result, log)
        if len(log) > _LOG_CHARACTERS:
            log = f"[the start is in {result.log}]\n{log[-_LOG_CHARACTERS:]}"
        self.signatures.add(signature)
        return {
            "blame": result.blame,
            "signature": signature,
            "log": self.logs.setdefault(log, len(self.logs)),
            "node": result.diagnosis.node if result.diagnosis else "",
            "commands": _commands(result),
        }

    def _signature_of(self, folder: Folder, result: Result, log: str) -> str:
        """The ledger has a record of the case's last result, and none of one on an older build."""
        record = self._ledger.cases.get(result.case)
        if record and record.run == folder.run.id:
            signature = self._ledger.resolve(record.last.signature)
            return signature.id if signature else ""
        return self._owners.get(self._signer(log).id, "")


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
        texts.append(shell(driver))
    return texts


def _script_safe(value: object) -> bytes:
    """JSON in which no text can end the script element."""
    return msgspec.json.encode(value).replace(b"<", b"\\u003c")


def _render(time: object) -> tuple[bytes, bytes]:
    """The page before its data, and after."""
    script = _shipped_text("page.js")
    script_hash = hashlib.sha256(script.encode()).digest()
    template = jinja2.Environment(autoescape=True).from_string(_shipped_text("page.html"))
    page = template.render(
        time=time,
        style=Markup(_shipped_text("page.css")),
        script=Markup(script),
        script_hash=base64.b64encode(script_hash).decode(),
        data=Markup(_PLACE_OF_DATA),
    )
    before, after = page.encode().split(_PLACE_OF_DATA.encode())
    return before, after


def _shipped_text(name: str) -> str:
    return shipped(f"templates/report/{name}").read_text()
