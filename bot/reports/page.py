"""The HTML report: one file that needs nothing else. Its data is JSON, which its script shows only as text."""

import base64
import hashlib
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from bot.core.config import Settings
from bot.core.files import shipped, write_atomically
from bot.core.names import REPRODUCER
from bot.core.records import Result
from bot.core.terms import STAGES
from bot.ledger.incoming import read_results
from bot.ledger.records import Ledger
from bot.ledger.update import Folding
from bot.reports import commands, views
from bot.reports.escape import shell
from bot.results.folder import Folder
from bot.signatures.fingerprint import Signer

_LOG_CHARACTERS, _MOST_INPUTS = 4000, 12


def ledger_of(folders: Sequence[Folder], settings: Settings, ledger: Ledger) -> Ledger:
    """The ledger as it would be with these results. Nothing is stored."""
    signer = Signer(settings.rules)
    Folding(ledger, settings).folders(
        folders, {folder.run.id: read_results(folder, settings, signer) for folder in folders}
    )
    return ledger


def _row(folder: Folder, result: Result, signature: str, logs: dict[str, int]) -> dict[str, Any]:
    row: dict[str, Any] = {
        "model": result.model,
        "case": f"{result.backend} {result.precision}" + (f" {result.build.arch}" if result.build.arch else ""),
        "status": result.status,
        "stage": result.stage,
    }
    if result.status != "pass" or result.notes or result.flaky:
        inputs = [
            [item.name, item.type, list(item.shape), ", ".join(item.origins), item.values] for item in result.inputs
        ]
        row |= {
            "title": result.title or result.reason,
            "notes": result.notes,
            "flaky": result.flaky,
            "inputs": inputs[:_MOST_INPUTS],
        }
    if result.status == "fail":
        log = folder.log(result)
        log = log if len(log) <= _LOG_CHARACTERS else f"[the start is in {result.log}]\n{log[-_LOG_CHARACTERS:]}"
        driver = commands.driver(result, False) if result.blame == "compiler" else []
        row |= {
            "blame": result.blame,
            "signature": signature,
            "log": logs.setdefault(log, len(logs)),
            "node": result.diagnosis.node if result.diagnosis else "",
            "commands": [shell(words) for words in ([commands.repro(result)], driver) if words],
        }
    return row


def write_report(
    path: Path, folders: Sequence[Folder], ledger: Ledger, settings: Settings, issues_url: str = ""
) -> None:
    rows, logs, builds = [], dict[str, int](), set[str]()
    ended: Counter[tuple[str, str]] = Counter()
    for folder in folders:
        for result in folder.results():
            if not result.model.startswith(REPRODUCER):
                record = ledger.cases.get(result.case)
                signature = (
                    ledger.resolve(record.last.signature) if record and record.last.time == result.time else None
                )
                rows.append(_row(folder, result, signature.id if signature else "", logs))
                ended[result.status, result.stage] += 1
                builds.add(result.build.label)
    shown = {row.get("signature") for row in rows}
    data = {
        "time": f"{min(folder.run.started for folder in folders):%Y-%m-%d %H:%M} UTC",
        "builds": sorted(builds),
        "trouble": [folder.run.trouble for folder in folders if folder.run.trouble],
        "history": [
            {"time": f"{sweep.time:%Y-%m-%d %H:%M}", "rates": views.rates(sweep.counts)} for sweep in ledger.sweeps
        ],
        "stages": [[stage, *(ended[status, stage] for status in ("pass", "fail", "skip"))] for stage in STAGES],
        "signatures": [view for view in views.ranked(ledger, settings.issues) if view["id"] in shown],
        "issues": issues_url,
        "rows": rows,
        "logs": list(logs),
    }
    files = {name: shipped(f"templates/report/{name}").read_text() for name in ("page.html", "page.css", "page.js")}
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(files["page.html"])
        .render(
            time=data["time"],
            style=Markup(files["page.css"]),
            script=Markup(files["page.js"]),
            script_hash=base64.b64encode(hashlib.sha256(files["page.js"].encode()).digest()).decode(),
            data=Markup(msgspec.json.encode(data).decode().replace("<", "\\u003c")),
        )
    )
    write_atomically(path, page.encode())
